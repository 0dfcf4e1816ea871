// Goals, attempts and subagents on the page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { photograph } from "./browser.js";
import { SIZES, visit } from "./page.js";
import { NEVER, World, bash, call, until } from "./world.js";

const BYPASS = "--permission-mode=bypass";

for (const [name, options] of SIZES) {
  test(`an attempt is reviewed, applied and undone: ${name}`, async (t) => {
    const world = await World.start(t, bash("echo new > a.txt"), "Written.");
    const { page, say, see, press } = await visit(t, (await world.serve(BYPASS)).url, options);
    await say("/try 1 Write it.");
    await see("attempt-1: done");
    assert(!world.has("a.txt"));
    await photograph(page, `attempts ${name}`);
    await press("Review");
    const review = page.locator("#review");
    await review.getByText("Changes of attempt-1").waitFor();
    await review.locator(".diff").getByText("new").waitFor();
    assert.equal(await review.getByRole("button", { name: /Revert|Keep/ }).count(), 0);
    await press("Apply this attempt");
    await see("1 file changed");
    assert.equal(world.read("a.txt"), "new\n");
    await press("Undo");
    await until("it is undone", () => !world.has("a.txt"));
  });
}

test("a goal that was stopped goes on at the press of a button", async (t) => {
  const world = await World.start(t, "Done.", NEVER, bash("touch it"), "Now.");
  const { page, say, see, press } = await visit(t, (await world.serve(BYPASS)).url);
  await say("/goal Make it. --until test -e it");
  await until("the second round", () => world.sent.length === 2);
  await press("Stop");
  await press("Continue");
  await see("The check passes");
  await page.getByRole("button", { name: "Continue" }).waitFor({ state: "hidden" });
});

test("a subagent in the background is listed until it is stopped", async (t) => {
  const task = { prompt: "Count.", description: "Count things", run_in_background: true };
  const world = await World.start(t, [call("Agent", task), call("Bash", { command: "sleep 1" })]);
  world.script.push(bash("sleep 600"), "I wait.", "It was stopped.");
  const { page, say, see } = await visit(t, (await world.serve(BYPASS)).url);
  await say("Go.");
  const list = page.getByRole("list", { name: "Subagents at work" });
  await list.getByText("agent-1 (Count things)").waitFor();
  await see("I wait.");
  await list.getByRole("button", { name: "Stop" }).click();
  await see("It was stopped.");
  await list.waitFor({ state: "hidden" });
});
