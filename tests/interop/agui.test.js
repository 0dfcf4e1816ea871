// The official AG-UI client, which checks each event and their order, against `POST /v1/agui`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { World, bash, call } from "./world.js";

async function agentIn(world) {
  const { url } = await world.serve("--auth-token=secret");
  const agent = new HttpAgent({
    url: `${url}/v1/agui`,
    headers: { authorization: "Bearer secret" },
  });
  agent.addMessage({ id: "first", role: "user", content: "Go." });
  return agent;
}

/** Returns the outcome. */
async function run(agent, interrupt, approved) {
  const resume = interrupt && [
    { interruptId: interrupt.id, status: "resolved", payload: { approved } },
  ];
  let outcome;
  await agent.runAgent(
    { resume },
    { onRunFinishedEvent: ({ event }) => void (outcome = event.outcome) },
  );
  return outcome;
}

test("a turn with an approval and a denial", async (t) => {
  const world = await World.start(t, ["Creating.", bash("touch a")], bash("touch b"), "Over.");
  const agent = await agentIn(world);
  const [first] = (await run(agent)).interrupts;
  assert.equal(first.reason, "tool_call");
  assert.ok(!world.has("a"));
  const [second] = (await run(agent, first, true)).interrupts;
  assert.equal((await run(agent, second, false)).type, "success");
  assert.deepEqual([world.has("a"), world.has("b")], [true, false]);
  const roles = agent.messages.map((message) => message.role).join(" ");
  assert.equal(roles, "user assistant tool assistant tool assistant");
  assert.equal(agent.messages.at(-1).content, "Over.");
});

test("a subagent's prompt", async (t) => {
  const task = call("Agent", { subagent_type: "general-purpose", prompt: "Create it." });
  const world = await World.start(t, task, bash("touch a"), "Made.", "Over.");
  const agent = await agentIn(world);
  const [interrupt] = (await run(agent)).interrupts;
  assert.equal((await run(agent, interrupt, true)).type, "success");
  assert.ok(world.has("a"));
});
