"""A server on the Python SDK that speaks the stateless revision.

Usage: python_2.py stdio|streamable-http PORT
"""

import sys
from typing import Annotated

from mcp.server.caching import CacheHint
from mcp.server.mcpserver import Context, Elicit, ElicitationResult, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer(
    "sample", log_level="ERROR", cache_hints={"tools/list": CacheHint(ttl_ms=3_600_000)}
)


class Booking(BaseModel):
    name: str
    seats: int = 2


def ask(table: str) -> Elicit[Booking]:
    return Elicit(f"Who sits at {table}?", Booking)


@server.tool()
def width(span: tuple[int, int]) -> str:
    """Give the distance between two numbers."""
    return f"width {span[1] - span[0]}"


@server.tool()
def book(table: str, reply: Annotated[ElicitationResult[Booking], Resolve(ask)]) -> str:
    """Book a table."""
    if reply.action != "accept":
        return reply.action
    return f"{table}: {reply.data.seats} for {reply.data.name}"


@server.tool()
async def grow(context: Context) -> str:
    """Add the tool `grown`, and tell those who listen."""
    server.add_tool(lambda: "here", name="grown", description="Be new.")
    await context.notify_tools_changed()
    return "grown"


if sys.argv[1] == "stdio":
    server.run()
else:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
