"""The HTTP side of the Python peers: aiohttp on uvloop, with no model SDK to slow them."""

import functools
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import uvloop
from aiohttp import ClientSession, TCPConnector, web

Message = dict[str, Any]

REQUEST = json.loads(os.environ["REQUEST"])


@functools.cache
def session() -> ClientSession:
    return ClientSession(connector=TCPConnector(limit=0), raise_for_status=True)


async def post(url: str, body: object) -> str:
    async with session().post(url, json=body) as response:
        return await response.text()


async def ask_model(messages: list[Message]) -> Message:
    request = REQUEST | {"messages": REQUEST["messages"] + messages}
    reply = await post(os.environ["MODEL_URL"] + "/chat/completions", request)
    message: Message = json.loads(reply)["choices"][0]["message"]
    return message


async def use_tool(call: Message) -> Message:
    result = await post(os.environ["TOOL_URL"], json.loads(call["function"]["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


async def deliver(text: str) -> None:
    await post(os.environ["RECEIVER_URL"], {"text": text})


def serve(
    accept: Callable[[str, str], Awaitable[None]],
    lifetime: Callable[[web.Application], AsyncIterator[None]],
) -> None:
    """`accept` takes a key and a task, and returns once they are stored."""

    async def receive(request: web.Request) -> web.Response:
        await accept(request.headers["Idempotency-Key"], (await request.json())["task"])
        return web.Response(status=202)

    app = web.Application()
    app.router.add_post("/hooks/runs", receive)
    app.cleanup_ctx.append(lifetime)
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(os.environ["PORT"]),
        backlog=2048,
        access_log=None,
        loop=uvloop.new_event_loop(),
    )
