"""The HTTP side of the Python peers: aiohttp on uvloop, with no model SDK to slow them."""

import functools
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import uvloop
from aiohttp import ClientSession, TCPConnector, web

Event = dict[str, Any]
Message = dict[str, Any]

REQUEST = json.loads(os.environ["REQUEST"])


@functools.cache
def session() -> ClientSession:
    return ClientSession(connector=TCPConnector(limit=0), raise_for_status=True)


async def post(url: str, body: object) -> str:
    async with session().post(url, json=body) as response:
        return await response.text()


def task_of(event: Event) -> Message:
    issue = event.get("issue")
    text = f"{issue['title']}\n\n{issue['body']}" if issue else event["task"]
    return {"role": "user", "content": text}


def is_streamed(event: Event) -> bool:
    return "issue" in event


def assemble(events: str) -> Message:
    """The message in a streamed reply."""
    message: Message = {"role": "assistant", "content": ""}
    for line in events.splitlines():
        if not line.startswith("data: {"):
            continue
        for choice in json.loads(line.removeprefix("data: "))["choices"]:
            message["content"] += choice["delta"].get("content", "")
            for part in choice["delta"].get("tool_calls", []):
                if "id" in part:
                    message["tool_calls"] = [part]
                else:
                    function = message["tool_calls"][0]["function"]
                    function["arguments"] += part["function"]["arguments"]
    return message


async def ask_model(messages: list[Message], stream: bool) -> Message:
    request = REQUEST | {"messages": REQUEST["messages"] + messages, "stream": stream}
    reply = await post(os.environ["MODEL_URL"] + "/chat/completions", request)
    return assemble(reply) if stream else json.loads(reply)["choices"][0]["message"]


async def use_tool(call: Message) -> Message:
    result = await post(os.environ["TOOL_URL"], json.loads(call["function"]["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


async def deliver(text: str) -> None:
    await post(os.environ["RECEIVER_URL"], {"text": text})


def serve(
    accept: Callable[[str, Event], Awaitable[None]],
    lifetime: Callable[[web.Application], AsyncIterator[None]],
) -> None:
    """`accept` takes a key and an event, and returns once they are stored."""

    async def receive(request: web.Request) -> web.Response:
        await accept(request.headers["Idempotency-Key"], await request.json())
        return web.Response(status=202)

    app = web.Application()
    app.router.add_post("/hooks/{trigger}", receive)
    app.cleanup_ctx.append(lifetime)
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(os.environ["PORT"]),
        backlog=2048,
        access_log=None,
        loop=uvloop.new_event_loop(),
    )
