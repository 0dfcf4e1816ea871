// `biu acp` with acpx, and with a client on the official SDK. Each message is held against the schema.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import * as acp from "@agentclientprotocol/sdk";
import Ajv from "ajv/dist/2020.js";
import { BIU, NEVER, World, bash, call, until } from "./world.js";

const MODULES = path.join(import.meta.dirname, "node_modules");
const schema = JSON.parse(
  fs.readFileSync(path.join(MODULES, "@agentclientprotocol/sdk/schema/v1/schema.json")),
);
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "acp");

/** By its method's own definition, as the schema's union also takes any extension. */
function validate(messages) {
  const unanswered = new Map();
  for (const message of messages) {
    const { id, method, params, result, error } = message;
    if (method && id !== undefined) unanswered.set(id, [...(unanswered.get(id) ?? []), method]);
    const subject = method ?? unanswered.get(id).pop();
    const fits = ([name, definition]) =>
      definition["x-method"] === subject && name.endsWith("Response") === !method;
    const [name] = error ? ["Error"] : Object.entries(schema.$defs).find(fits);
    assert.ok(
      ajv.validate(`acp#/$defs/${name}`, params ?? result ?? error),
      `${JSON.stringify(message)}: ${ajv.errorsText()}`,
    );
  }
}

async function acpx(world, policy) {
  const flags = ["--agent", `${BIU} acp`, policy, "--format", "json", "exec", "Go."];
  const child = world.spawn(path.join(MODULES, ".bin/acpx"), flags);
  child.stdin.end();
  const [printed, [code]] = await Promise.all([text(child.stdout), once(child, "exit")]);
  validate(printed.trim().split("\n").map(JSON.parse));
  assert.match(printed, /session\/request_permission[^]*"stopReason":"end_turn"/);
  return code;
}

/** `permit` answers each prompt. */
async function connect(t, world, permit) {
  const child = world.spawn(BIU, ["acp"]);
  const [wire, updates] = [[], []];
  const tap = () =>
    new TransformStream({
      transform: (message, out) => (wire.push(message), out.enqueue(message)),
    });
  const [stream, outgoing] = [
    acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)),
    tap(),
  ];
  outgoing.readable.pipeTo(stream.writable).catch(() => {});
  const { agent } = acp
    .client({ name: "test" })
    .onNotification("session/update", ({ params }) => void updates.push(params.update))
    .onRequest("session/request_permission", async ({ params }) => ({
      outcome: await permit(params),
    }))
    .connect({ readable: stream.readable.pipeThrough(tap()), writable: outgoing.writable });
  t.after(() => validate(wire));
  await agent.request("initialize", { protocolVersion: 1, clientCapabilities: {} });
  const prompt = async (sessionId, text) =>
    (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] }))
      .stopReason;
  const heard = (kind) => JSON.stringify(updates.filter((update) => update.sessionUpdate === kind));
  return { agent, child, prompt, heard, place: { cwd: world.project, mcpServers: [] } };
}

test("acpx approves", async (t) => {
  const world = await World.start(t, ["Creating.", bash("touch a")]);
  assert.deepEqual([await acpx(world, "--approve-all"), world.has("a")], [0, true]);
});

test("acpx denies", async (t) => {
  const world = await World.start(t, call("Write", { file_path: "a", content: "text" }));
  assert.deepEqual([await acpx(world, "--deny-all"), world.has("a")], [5, false]);
});

test("the SDK's client cancels, and loads the session after a crash", async (t) => {
  const todos = [{ content: "Mend it", status: "in_progress", activeForm: "Mending" }];
  const work = [
    "Writing.",
    call("TodoWrite", { todos }),
    call("Write", { file_path: "a", content: "new-text" }),
  ];
  const world = await World.start(t, work, ["Half-said", NEVER], "Last-words.");
  const first = await connect(t, world, () => ({ outcome: "selected", optionId: "allow" }));
  const { sessionId } = await first.agent.request("session/new", first.place);
  const ending = first.prompt(sessionId, "First-question.");
  await until("the reply streams", () => first.heard("agent_message_chunk").includes("Half-said"));
  await first.agent.notify("session/cancel", { sessionId });
  assert.equal(await ending, "cancelled");
  first.child.kill("SIGKILL");
  await once(first.child, "exit");

  const { agent, prompt, heard, place } = await connect(t, world);
  const { sessions } = await agent.request("session/list", { cwd: world.project });
  assert.deepEqual(
    sessions.map((session) => session.sessionId),
    [sessionId],
  );
  await agent.request("session/load", { sessionId, ...place });
  assert.match(heard("user_message_chunk"), /First-question/);
  assert.match(heard("agent_message_chunk"), /Writing.*Half-said/);
  assert.match(heard("tool_call_update"), /"newText":"new-text"/);
  assert.match(heard("plan"), /Mend it/);
  await agent.request("session/set_mode", { sessionId, modeId: "plan" });
  await agent.request("session/set_config_option", {
    sessionId,
    configId: "model",
    value: "claude-haiku-4-5",
  });
  assert.equal(await prompt(sessionId, "Go on."), "end_turn");
  assert.match(world.sent.at(-1), /claude-haiku-4-5.*First-question/);
  assert.equal(await prompt(sessionId, "/cost"), "end_turn");
  assert.match(heard("available_commands_update"), /"undo"/);
  await agent.request("session/close", { sessionId });
});

test("a cancellation while a prompt is open runs nothing", async (t) => {
  const world = await World.start(t, bash("touch a"));
  const client = await connect(t, world, async ({ sessionId }) => {
    await client.agent.notify("session/cancel", { sessionId });
    return { outcome: "cancelled" };
  });
  const { sessionId } = await client.agent.request("session/new", client.place);
  assert.deepEqual([await client.prompt(sessionId, "Go."), world.has("a")], ["cancelled", false]);
});
