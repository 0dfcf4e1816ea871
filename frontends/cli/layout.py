#!/usr/bin/env python3
"""Writes layout.ld, which puts the code that most runs need side by side in the binary.

    CARGO_PROFILE_RELEASE_STRIP=false cargo build --release
    frontends/cli/layout.py target/release/biu > frontends/cli/layout.ld

The kernel maps a binary in pieces of 64 kB, so a run's memory depends on how closely its code lies
together. This runs a few ordinary sessions under valgrind, and lists the functions that they call.
It needs valgrind, nm, git and tmux.
"""

import itertools
import json
import re
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# One more name in the list is worth it if it leaves out this much code that is not needed.
BYTES_PER_NAME = 1500
# Commands cannot be traced under valgrind, so this code is listed by hand.
TRACING = ["_ZN10biu_engine6system7process5trace", "_ZN10biu_engine9workspace6tracer"]
CALLS = [("Bash", {"command": "ls > list"}), ("Read", {"file_path": "README.md"})]
HEAD = """\
/* Written by layout.py, which says why and how. A name that has gone stale costs only memory. */
SECTIONS {
  .text.common : {
    *(.text.main .text.unlikely.*
"""
TAIL = """
    )
  }
} INSERT BEFORE .text;"""


class Model(BaseHTTPRequestHandler):
    """Answers in the Messages API: first with each of the calls, and from then on with text."""

    protocol_version = "HTTP/1.1"
    calls = iter(CALLS)

    def answer(self, content_type: str, body: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self) -> None:
        self.answer("application/json", '{"data": [{"id": "claude-sonnet-4-6"}]}')

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        name, arguments = next(self.calls, ("", {}))
        block: dict[str, object] = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "It is **done**.\n"}
        if name:
            block = {"type": "tool_use", "id": f"call_{name}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        stop = {"stop_reason": "tool_use" if name else "end_turn"}
        events = [
            {"type": "message_start", "message": {"usage": {"input_tokens": 900}}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 9}},
            {"type": "message_stop"},
        ]
        self.answer("text/event-stream", "".join(f"data: {json.dumps(it)}\n\n" for it in events))


def called_functions(biu: Path, folder: Path) -> set[str]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    project = folder / "project"
    subprocess.run(["git", "init", "--quiet", project], check=True)
    (project / "README.md").write_text("# A project\n")
    env = {
        "HOME": str(folder),
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "ANTHROPIC_API_KEY": "no-real-key",
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
    }

    def run(*words: str) -> None:
        subprocess.run(
            words, cwd=project, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True
        )

    valgrind = ["valgrind", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
    valgrind += ["--quiet", f"--callgrind-out-file={folder}/calls.%p", str(biu)]
    run(*valgrind, "--permission-policy=allow", "--prompt", "Look around.")
    run(*valgrind, "--continue", "--prompt", "Go on.")
    socket = folder / "tmux"
    run("tmux", "-S", str(socket), "new-session", "-d", *valgrind)
    for keys in ("Hello.", "Enter", "/quit", "Enter"):
        time.sleep(3)
        run("tmux", "-S", str(socket), "send-keys", keys)
    time.sleep(3)
    profiles = [file.read_text() for file in folder.glob("calls.*")]
    if sum(1 for profile in profiles if profile) < 3:
        sys.exit("a session has left no profile")
    return set(re.findall(r"^fn=([^'\n]+)", "\n".join(profiles), re.MULTILINE))


def without_hash(name: str) -> str:
    """The hash in a name changes with the compiler, so all instances of a function count as one."""
    return re.sub(r"17h[0-9a-f]{16}E.*", "", name)


def prefixes(names: list[str], length: int, unused: dict[str, int], used: set[str]) -> list[str]:
    """Covers the used ones among sorted names, which have their first `length` letters in common."""
    if used.isdisjoint(names):
        return []
    whole = [names[0][:length]]
    if len(names[0]) == length:
        return whole
    parts = []
    for _, group in itertools.groupby(names, key=lambda name: name[length]):
        parts += prefixes(list(group), length + 1, unused, used)

    def cost(chosen: list[str]) -> int:
        covered = (name for name in names if name.startswith(tuple(chosen)))
        return len(chosen) * BYTES_PER_NAME + sum(unused.get(name, 0) for name in covered)

    return whole if cost(whole) <= cost(parts) else parts


def main(biu: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        used = {without_hash(name) for name in called_functions(biu, Path(folder))}
    sizes: dict[str, int] = {}
    for line in subprocess.check_output(["nm", "--print-size", biu], text=True).splitlines():
        match line.split():
            case [_, size, "t" | "T", name] if name.startswith("_ZN"):
                sizes[without_hash(name)] = sizes.get(without_hash(name), 0) + int(size, 16)
    unused = {name: size for name, size in sizes.items() if name not in used}
    # The standard library's own functions have names of another form, and are few.
    chosen = ["_R", *TRACING, *prefixes(sorted(sizes), len("_ZN"), unused, used)]
    patterns = " ".join(f".text.{prefix}*" for prefix in chosen)
    print(HEAD + textwrap.fill(patterns, 100, break_long_words=False) + TAIL)


if __name__ == "__main__":
    sys.setrecursionlimit(10_000)
    main(Path(sys.argv[1]).resolve())
