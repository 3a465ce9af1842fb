"""An MCP server on the protocol's Python SDK, with tools that misbehave.

Usage: misbehaving.py EXTRA_TOOLS [PORT]
"""

import os
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("sample", log_level="WARNING")


@server.tool(name="about.me")
def about(context: Context) -> str:
    """Give the process id, the protocol's revision and the caller's token."""
    token = (context.headers or {}).get("x-token") or os.environ.get("TOKEN")
    return f"{os.getpid()} {context.protocol_version} {token}"


@server.tool()
def die() -> str:
    """Exit without an answer."""
    os._exit(1)


@server.tool()
async def freeze() -> str:
    """Leave the process id in the file `frozen`, and block the whole server."""
    Path("frozen").write_text(f"{os.getpid()}\n")
    time.sleep(300)
    return "thawed"


def add_constant(name: str, description: str) -> None:
    server.add_tool(lambda: name, name=name, description=description)


add_constant("about_me", "Clash with another name.")
add_constant("long" * 20, "Have a long name.")
if "FLOOD" in os.environ:
    server.add_tool(lambda: "x" * (16 << 20), name="flood", description="Say too much.")
for number in range(int(sys.argv[1])):
    add_constant(f"stock_{number}", f"Count the goods in warehouse {number}.")

if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
