"""Routes messages through the daemon and the local model, before and after corrections."""

import csv
import json
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SERVE_MODEL = Path(__file__).resolve().parents[2] / "deploy/local-model/serve"
INSTRUCTIONS = "Name the intent of the customer's message."
EXAMPLES = 5
# The model writes several answers in little more than the time of one.
AT_ONCE = 4
PATIENCE = 600
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Message:
    text: str
    intent: str


@dataclass(frozen=True)
class Routed:
    run: str
    # None if the run gave no valid answer.
    intent: str | None


def read(file: Path) -> list[Message]:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return [Message(row["text"], row["category"]) for row in csv.DictReader(lines)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def config(train: list[Message], port: int, model_port: int) -> str:
    intents = json.dumps(sorted({message.intent for message in train}), ensure_ascii=False)
    # The first message of each intent, in the file's order.
    firsts: dict[str, Message] = {}
    for message in train:
        firsts.setdefault(message.intent, message)
    lines = [f"{it.text} -> {json.dumps({'intent': it.intent})}" for it in firsts.values()]
    fixed = "\n".join([INSTRUCTIONS, "Examples:", *lines[:EXAMPLES]])
    text = f"""
        [daemon]
        listen = "127.0.0.1:{port}"

        [models.default]
        provider = "llama.cpp"
        base_url = "http://127.0.0.1:{model_port}/v1"
        model = "local"

        [triggers.training]
        type = "webhook"
        verify = "none"
        agent = "router"
        prompt = "{{{{ event.payload.text }}}}"
    """
    for name, instructions, examples in [("router", INSTRUCTIONS, EXAMPLES), ("fixed", fixed, 0)]:
        text += f"""
            [agents.{name}]
            instructions = {json.dumps(instructions, ensure_ascii=False)}
            examples = {examples}

            [agents.{name}.output]
            type = "object"
            properties.intent.enum = {intents}
            required = ["intent"]
            additionalProperties = false

            [triggers.{name}]
            type = "webhook"
            verify = "none"
            agent = "{name}"
            prompt = "{{{{ event.payload.text }}}}"
            wait = "10m"
        """
    return text


@contextmanager
def serving(command: list[str], health: str, log: Path) -> Iterator[None]:
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + PATIENCE
        while not answers(health):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield
    finally:
        server.terminate()
        server.wait()


def answers(url: str) -> bool:
    try:
        HTTP.open(url, timeout=5).close()
    except OSError:
        return False
    return True


@dataclass(frozen=True)
class Desk:
    command: list[str]
    url: str

    def cli(self, *words: str) -> Any:
        return json.loads(subprocess.check_output([*self.command, "--json", *words]))

    def post(self, trigger: str, message: Message) -> Any:
        body = json.dumps({"text": message.text}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/hooks/{trigger}", body, headers)
        with HTTP.open(request, timeout=2 * PATIENCE) as response:
            return json.load(response)

    def route(self, trigger: str, messages: list[Message], label: str) -> list[Routed]:
        def one(number: int) -> Routed:
            run = self.post(trigger, messages[number])
            intent = run["output"]["intent"] if run["status"] == "done" else None
            print(f"{label} {number + 1}: {messages[number].intent} {intent}", file=sys.stderr)
            return Routed(run["id"], intent)

        with ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(one, range(len(messages))))

    def teach(self, message: Message) -> None:
        """An example holds nothing of the agent's own answer, so the model is spared the run."""
        [run] = self.post("training", message)["runs"]
        self.cli("runs", "cancel", run)
        self.cli("feedback", run, "bad", "--answer", message.intent, "--example")

    def nearest_intent(self, routed: Routed) -> str | None:
        """That of the nearest example which the run was shown."""
        journal = self.cli("runs", "show", routed.run)["journal"]
        shown = [example for record in journal for example in record.get("examples", [])]
        return str(json.loads(shown[0]["answer"])["intent"]) if shown else None


def paired(before: list[bool], after: list[bool]) -> str:
    """McNemar's exact test, as `nightdesk eval` makes it."""
    pairs = list(zip(before, after, strict=True))
    better, worse = pairs.count((False, True)), pairs.count((True, False))
    tail = sum(math.comb(better + worse, heads) for heads in range(min(better, worse) + 1))
    return f"{better} better, {worse} worse, p = {min(1, 2 * tail / 2 ** (better + worse)):.2g}"


def report(test: list[Message], results: dict[str, list[str | None]]) -> None:
    marks = {
        name: [intent == message.intent for intent, message in zip(intents, test, strict=True)]
        for name, intents in results.items()
    }
    first, *_, last = marks.values()
    print(f"| Router | Errors of {len(test)} | No answer | Against the first | Against the last |")
    print("|---|--:|--:|---|---|")
    for name, right in marks.items():
        tests = " | ".join(
            "" if other is right else paired(other, right) for other in (first, last)
        )
        print(f"| {name} | {right.count(False)} | {results[name].count(None)} | {tests} |")


def measure(desk: Desk, train: list[Message], test: list[Message]) -> bool:
    before = desk.route("router", test, "before")
    desk.cli("pause", "trigger", "training")
    for message in train:
        desk.teach(message)
    after = desk.route("router", test, "after")
    fixed = desk.route("fixed", test, "fixed")
    results = {
        "The agent, before corrections": [it.intent for it in before],
        f"The agent with {EXAMPLES} fixed examples": [it.intent for it in fixed],
        "The nearest correction, with no model": [desk.nearest_intent(it) for it in after],
        f"The agent after corrections, `examples = {EXAMPLES}`": [it.intent for it in after],
    }
    report(test, results)
    return all(it.intent for it in before + after)


def main(binary: str, data: Path) -> None:
    train, test = read(data / "train.csv"), read(data / "test.csv")
    port, model_port = free_port(), free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "agent.toml").write_text(config(train, port, model_port), encoding="utf-8")
        command = [os.path.abspath(binary), "--config", str(folder / "agent.toml")]
        desk = Desk(command, f"http://127.0.0.1:{port}")
        model = [str(SERVE_MODEL), str(model_port), "--parallel", str(AT_ONCE)]
        with (
            serving(model, f"http://127.0.0.1:{model_port}/health", folder / "model.log"),
            serving([*command, "serve"], f"{desk.url}/healthz", folder / "daemon.log"),
        ):
            if not measure(desk, train, test):
                sys.exit(
                    "Some runs gave no valid answer, so the gain is not the corrections' alone."
                )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
