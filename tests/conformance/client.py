"""Puts the real daemon in front of one scenario of the conformance suite.

This script plays the model, which calls each tool once, and the person, who signs in and answers
whenever the run asks. It never speaks to the MCP server.

Usage: NIGHTDESK=BINARY client.py SERVER_URL
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

BINARY = os.environ["NIGHTDESK"]
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
# More than the suite allows, so that it is the daemon's limit that is tested.
MAX_LOGINS = 6
SECONDS = 280
SAMPLES = {"string": "x", "number": 2, "integer": 2, "boolean": True, "array": [], "object": {}}


def calls_for(tools: list[dict[str, Any]]) -> list[tuple[str, dict[str, Any]]]:
    if "toolCalls" in CONTEXT:
        # The gate refuses a null that the tool's schema does not allow, so it is left out.
        return [
            (f"s__{call['name']}", {k: v for k, v in call["arguments"].items() if v is not None})
            for call in CONTEXT["toolCalls"]
        ]
    calls = []
    for tool in (it["function"] for it in tools if it["function"]["name"].startswith("s__")):
        fields, required = tool["parameters"]["properties"], tool["parameters"].get("required", [])
        calls.append((tool["name"], {it: SAMPLES.get(fields[it].get("type")) for it in required}))
    return calls


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        has_called = any(message["role"] == "tool" for message in request["messages"])
        calls = [] if has_called else calls_for(request.get("tools", []))
        tool_calls = [
            {
                "index": index,
                "id": f"call_{index}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for index, (name, arguments) in enumerate(calls)
        ]
        choice = {
            "index": 0,
            "delta": {"tool_calls": tool_calls} if calls else {"content": "Done."},
            "finish_reason": "tool_calls" if calls else "stop",
        }
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())


def oauth() -> str:
    if not SCENARIO.startswith("auth/"):
        return ""
    keys = {key: CONTEXT[key] for key in ("client_id", "client_secret") if key in CONTEXT}
    if SCENARIO == "auth/basic-cimd":
        keys["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return f"oauth = {{ {', '.join(f'{key} = {json.dumps(it)}' for key, it in keys.items())} }}"


def config(model_port: int) -> str:
    return f"""
[daemon]
listen = "127.0.0.1:0"

[models.default]
api = "openai-chat"
base_url = "http://127.0.0.1:{model_port}/v1"
model = "scripted"

[mcp.s]
url = {json.dumps(sys.argv[-1])}
{oauth()}

[triggers.go]
type = "webhook"
verify = "none"
agent = "caller"
prompt = "Call each tool."

[agents.caller]
instructions = "Do the task."
tools = ["s__*"]
allow_untrusted = ["s__*"]
"""


def ask(*arguments: str) -> Any:
    return json.loads(subprocess.check_output([BINARY, "--json", *arguments]))


def sign_in() -> None:
    command = [BINARY, "login", "mcp.s"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as login:
        assert login.stdout
        try:
            if address := login.stdout.readline().decode().strip():
                urllib.request.urlopen(address, timeout=SECONDS).close()
            login.wait(SECONDS)
        finally:
            login.kill()
    if login.returncode != 0:
        sys.exit("the login failed")


def address_of(daemon: subprocess.Popen[bytes], log: Path) -> str:
    while daemon.poll() is None:
        for line in log.read_text().splitlines(keepends=True):
            if "nightdesk is ready" in line and line.endswith("\n"):
                return line[line.index("127.0.0.1:") :].split()[0].strip('"')
        time.sleep(0.1)
    sys.exit("the daemon did not start")


def attend(address: str) -> None:
    hook = urllib.request.Request(
        f"http://{address}/hooks/go", b"{}", {"content-type": "application/json"}
    )
    with urllib.request.urlopen(hook, timeout=SECONDS) as answer:
        run_id = json.load(answer)["runs"][0]
    logins, deadline = 0, time.monotonic() + SECONDS
    while not (run := ask("runs", "show", run_id)).get("ended") and time.monotonic() < deadline:
        reason = run["reason"] if run["status"] == "waiting" else ""
        if "nightdesk login" in reason and logins < MAX_LOGINS:
            logins += 1
            sign_in()
        elif "an answer to question" in reason:
            request = ask("approvals", "list")[0]
            ask("answer", request["id"], "defaults" if "`defaults`" in request["text"] else "yes")
        elif reason:
            break
        else:
            time.sleep(0.5)
    subprocess.run([BINARY, "runs", "show", run_id], check=True)
    if run["status"] != "done":
        sys.exit(f"the run is {run['status']}: {run['reason']}")


def main() -> None:
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("agent.toml").write_text(config(model.server_port))
        log = Path("daemon.log")
        with log.open("w") as file, subprocess.Popen([BINARY, "serve"], stderr=file) as daemon:
            try:
                attend(address_of(daemon, log))
            finally:
                daemon.terminate()
                print(log.read_text(), file=sys.stderr)


main()
