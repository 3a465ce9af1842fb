"""A server on a 1.x release of the Python SDK.

Usage: python_1.py stdio|sse|streamable-http PORT
"""

import sys
from typing import Any

from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

server = FastMCP("sample", host="127.0.0.1", port=int(sys.argv[2]), log_level="ERROR")


class Booking(BaseModel):
    name: str
    seats: int = 2


@server.tool()
def width(span: tuple[int, int]) -> str:
    """Give the distance between two numbers."""
    return f"width {span[1] - span[0]}"


@server.tool()
async def book(table: str, context: Context) -> str:  # type: ignore[type-arg]
    """Book a table. Only the later releases can ask."""
    reply = await context.elicit(f"Who sits at {table}?", Booking)
    if reply.action != "accept":
        return reply.action
    return f"{table}: {reply.data.seats} for {reply.data.name}"


transport: Any = sys.argv[1]
server.run(transport)
