"""The workload on LangGraph, with a checkpoint in SQLite before each next step."""

import asyncio
import json
import operator
from collections.abc import AsyncIterator
from typing import Annotated, TypedDict

import aiosqlite
from aiohttp import web
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph

import exchanges
from exchanges import Event, Message


class State(TypedDict):
    messages: Annotated[list[Message], operator.add]
    stream: bool


class Update(TypedDict):
    messages: list[Message]


async def model(state: State) -> Update:
    return {"messages": [await exchanges.ask_model(state["messages"], state["stream"])]}


async def tools(state: State) -> Update:
    calls = state["messages"][-1]["tool_calls"]
    return {"messages": [await exchanges.use_tool(call) for call in calls]}


async def deliver(state: State) -> None:
    await exchanges.deliver(state["messages"][-1]["content"])


async def after_model(state: State) -> str:
    """Async, because LangGraph would run a plain function on a thread."""
    return "tools" if state["messages"][-1].get("tool_calls") else "deliver"


class Service:
    """The library has no intake, so a table of keys stands in front of it."""

    async def lifetime(self, _: web.Application) -> AsyncIterator[None]:
        builder = StateGraph(State)
        builder.add_node(model).add_node(tools).add_node(deliver)
        builder.add_edge(START, "model").add_edge("tools", "model")
        builder.add_conditional_edges("model", after_model)
        async with (
            AsyncSqliteSaver.from_conn_string("data/checkpoints.sqlite") as saver,
            aiosqlite.connect("data/intake.sqlite", isolation_level=None) as self.intake,
            asyncio.TaskGroup() as self.runs,
        ):
            await self.intake.executescript(
                "PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS runs (key PRIMARY KEY, event)"
            )
            self.graph = builder.compile(checkpointer=saver)
            yield

    async def accept(self, key: str, event: Event) -> None:
        row = (key, json.dumps(event))
        added = await self.intake.execute("INSERT OR IGNORE INTO runs VALUES (?, ?)", row)
        if added.rowcount:
            state = State(messages=[exchanges.task_of(event)], stream=exchanges.is_streamed(event))
            config: RunnableConfig = {"configurable": {"thread_id": key}, "recursion_limit": 100}
            self.runs.create_task(self.graph.ainvoke(state, config, durability="sync"))


service = Service()
exchanges.serve(service.accept, service.lifetime)
