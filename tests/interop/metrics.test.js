// Prometheus's own checker, on a daemon that has had a call and a cancellation.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { NEVER, World, call, until } from "./world.js";

test("promtool accepts /metrics", async (t) => {
  const world = await World.start(t, call("Glob", { pattern: "*" }), ["Half", NEVER]);
  const { url } = await world.serve();
  const post = (path, body) => fetch(`${url}/v1/code/${path}`, { method: "POST", body });
  const metrics = async () => (await fetch(`${url}/metrics`)).text();
  const { id } = await (await post("sessions")).json();
  for (const requests of [2, 3]) {
    await post(`sessions/${id}/messages`, '{"prompt": "Go."}');
    await until("the model is asked", () => world.sent.length === requests);
  }
  await until("both turns count", async () => (await metrics()).includes('"answered"} 1'));
  const input = await metrics();
  assert.match(input, /agent_cancel_latency_seconds_count.* 1\n[^]*tool="Glob"/);
  execFileSync("promtool", ["check", "metrics"], { input });
});
