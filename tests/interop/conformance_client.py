"""The client that the conformance suite starts for each scenario, with the server's URL."""

import json
import os
import re
import sys

from turn import Json, Turn, turn_with

METADATA_URL = "https://conformance-test.local/client-metadata.json"


def use_resources_and_prompts(turn: Turn) -> None:
    for uri in re.findall(r"\w+://\S+", turn.call_builtin("ListMcpResources").text):
        turn.call_builtin("ReadMcpResource", uri=uri)
    for name in re.findall(r"^- ([\w-]+)", turn.call_builtin("ListMcpPrompts").text, re.MULTILINE):
        turn.call_builtin("GetMcpPrompt", name=name)


def play(turn: Turn, scenario: str, context: Json) -> None:
    if "authenticate" in turn.server_tools() and turn.call("authenticate").is_error:
        return
    tools = [tool for tool in turn.server_tools() if tool != "authenticate"]
    arguments = {"a": 1, "b": 2} if scenario == "tools_call" else {}
    for call in context.get("toolCalls", [{"name": it, "arguments": arguments} for it in tools]):
        print(turn.call(call["name"], **call["arguments"]))
    if scenario == "http-standard-headers":
        use_resources_and_prompts(turn)


def main() -> None:
    scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {key: context[key] for key in ("client_id", "client_secret") if key in context}
    if scenario == "auth/basic-cimd":
        oauth["client_metadata_url"] = METADATA_URL
    with turn_with({"url": sys.argv[-1], "oauth": oauth}) as turn:
        play(turn, scenario, context)


if __name__ == "__main__":
    main()
