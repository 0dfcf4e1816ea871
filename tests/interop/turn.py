"""One headless turn of the real biu, in which the caller plays the model."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "node_modules/.bin"
BIU = Path(os.environ.get("BIU", HERE.parents[1] / "target/debug/biu")).resolve()
PREFIX = "mcp__tested__"
PATIENCE_SECONDS = 60
BROWSER = [sys.executable, "-c", "import sys, urllib.request as web; web.urlopen(sys.argv[1])"]


@dataclass
class Result:
    text: str
    is_error: bool
    images: int


class Turn:
    """biu waits for the model's reply to `request`."""

    def __init__(self, project: Path) -> None:
        self.project = project
        self.requests: SimpleQueue[Json] = SimpleQueue()
        self.replies: SimpleQueue[Json] = SimpleQueue()
        self.request: Json = {}

    def await_request(self) -> None:
        self.request = self.requests.get(timeout=PATIENCE_SECONDS)

    def server_tools(self) -> list[str]:
        names = (tool["name"] for tool in self.request["tools"])
        return [name.removeprefix(PREFIX) for name in names if name.startswith(PREFIX)]

    def await_server(self) -> None:
        """The first request does not wait for a slow server. One may also have no tools."""
        for _ in range(20):
            if self.server_tools():
                return
            self.call_builtin("Bash", command="sleep 0.25")

    def call(self, tool: str, /, **arguments: object) -> Result:
        return self.call_builtin(PREFIX + tool, **arguments)

    def call_builtin(self, tool: str, /, **arguments: object) -> Result:
        call_id = os.urandom(8).hex()
        self.replies.put({"type": "tool_use", "id": call_id, "name": tool, "input": arguments})
        self.await_request()
        blocks = (block for message in self.request["messages"] for block in message["content"])
        result = next(block for block in blocks if block.get("tool_use_id") == call_id)
        content = result["content"]
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return Result(
            text="".join(part.get("text", "") for part in parts),
            is_error=result.get("is_error", False),
            images=sum(part["type"] == "image" for part in parts),
        )


def stream_of(block: Json) -> bytes:
    """A reply of one block, in Anthropic's Messages API."""
    if block["type"] == "tool_use":
        start: Json = {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        stop = "tool_use"
    else:
        start, delta, stop = {"text": ""}, block | {"type": "text_delta"}, "end_turn"
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block | start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def serve_model(turn: Turn) -> HTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            turn.requests.put(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            reply = stream_of(turn.replies.get())
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(reply)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    Thread(target=server.serve_forever, daemon=True).start()
    return server


def set_up(home: Path, project: Path, model_port: int, server: Json) -> None:
    project.mkdir()
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"tested": server}}))
    (home / ".biu").mkdir()
    (home / ".biu/config.toml").write_text(
        "default.model = 'claude-sonnet-4-6'\n"
        "[providers.scripted]\napi = 'anthropic'\napi_key = 'none'\n"
        f"endpoint = 'http://127.0.0.1:{model_port}'\n"
    )


@contextmanager
def turn_with(server: Json, typed: str = "") -> Iterator[Turn]:
    """`server` is an entry of `.mcp.json`. After `typed`, every question gets its default."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        turn = Turn(home / "project")
        set_up(home, turn.project, serve_model(turn).server_port, server)
        env = {
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "BROWSER": shlex.join(BROWSER),
            "BIU_LOCAL_SERVERS": "",
            "BIU_TRUST": "1",
        }
        command = [
            str(BIU),
            "--prompt=Go.",
            "--permission-mode=bypass",
            "--permission-policy=stdin",
        ]
        (home / "input").write_text(typed + "\n" * 100)
        with (home / "input").open() as answers:
            biu = subprocess.Popen(command, cwd=turn.project, env=env, stdin=answers)
        try:
            turn.await_request()
            turn.await_server()
            yield turn
            turn.replies.put({"type": "text", "text": "Done."})
            if code := biu.wait(PATIENCE_SECONDS):
                raise subprocess.CalledProcessError(code, command)
        finally:
            biu.kill()
            biu.wait()
