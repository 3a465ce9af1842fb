"""The workload on DBOS: one workflow, and a step for each exchange."""

import os
from collections.abc import AsyncIterator

from aiohttp import web
from dbos import DBOS, SetWorkflowID

import exchanges
from exchanges import Event, Message

DBOS(config={"name": "desk", "system_database_url": os.environ["DATABASE_URL"]})

ask_model = DBOS.step()(exchanges.ask_model)
use_tool = DBOS.step()(exchanges.use_tool)
deliver = DBOS.step()(exchanges.deliver)


@DBOS.workflow()
async def run(event: Event) -> None:
    messages: list[Message] = [exchanges.task_of(event)]
    while (reply := await ask_model(messages, exchanges.is_streamed(event))).get("tool_calls"):
        messages += [reply] + [await use_tool(call) for call in reply["tool_calls"]]
    await deliver(reply["content"])


async def accept(key: str, event: Event) -> None:
    with SetWorkflowID(key):
        await DBOS.start_workflow_async(run, event)


async def lifetime(_: web.Application) -> AsyncIterator[None]:
    DBOS.launch()
    yield
    DBOS.destroy()


exchanges.serve(accept, lifetime)
