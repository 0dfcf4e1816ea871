"""Calls tools on the official `server-filesystem` and `server-everything`."""

import os
import socket
import subprocess
import unittest

from turn import PROGRAMS, Json, Result, turn_with

EVERYTHING = str(PROGRAMS / "mcp-server-everything")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class OfficialServers(unittest.TestCase):
    def assert_result(self, result: Result, part: str, is_error: bool = False) -> None:
        self.assertIn(part, result.text)
        self.assertEqual(result.is_error, is_error, result.text)

    def test_filesystem(self) -> None:
        with turn_with({"command": str(PROGRAMS / "mcp-server-filesystem"), "args": ["."]}) as turn:
            self.assert_result(turn.call("write_file", path="a.txt", content="one"), "a.txt")
            edits = [{"oldText": "one", "newText": "två"}]
            self.assert_result(turn.call("edit_file", path="a.txt", edits=edits), "+två")
            self.assertEqual((turn.project / "a.txt").read_text(), "två")
            self.assert_result(turn.call("read_text_file", path="a.txt"), "två")
            self.assert_result(turn.call("list_directory", path="."), "[FILE] a.txt")
            self.assert_result(turn.call("read_text_file", path="none"), "ENOENT", is_error=True)

    def test_everything_over_stdio(self) -> None:
        self.use_everything({"command": EVERYTHING})

    def test_everything_over_http(self) -> None:
        port = free_port()
        with subprocess.Popen(
            [EVERYTHING, "streamableHttp"],
            env=os.environ | {"PORT": str(port)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                self.assertTrue(any("listening" in line for line in server.stderr or []))
                self.use_everything({"url": f"http://127.0.0.1:{port}/mcp"})
            finally:
                server.kill()

    def use_everything(self, server: Json) -> None:
        with turn_with(server, typed="Ada\n") as turn:
            self.assert_result(turn.call("echo", message="hi"), "Echo: hi")
            self.assert_result(turn.call("get-sum", a=19, b=23), "42")
            self.assert_result(turn.call("get-sum"), "-32602", is_error=True)
            self.assertEqual(turn.call("get-tiny-image").images, 1)
            self.assert_result(turn.call("get-structured-content", location="Chicago"), "humidity")
            self.assert_result(turn.call("get-resource-links"), "demo://")
            self.assert_result(turn.call("trigger-elicitation-request"), "Name: Ada")
            self.assert_result(turn.call_builtin("ListMcpResources"), "demo://resource/static")
            read = turn.call_builtin("ReadMcpResource", uri="demo://resource/dynamic/text/1")
            self.assert_result(read, "Resource 1")
            self.assert_result(turn.call_builtin("ListMcpPrompts"), "args-prompt")
            got = turn.call_builtin("GetMcpPrompt", name="args-prompt", arguments={"city": "Oslo"})
            self.assert_result(got, "Oslo")


if __name__ == "__main__":
    unittest.main()
