// A scratch home and project, a scripted model server, and the real binary.

import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const ROOT = path.resolve(import.meta.dirname, "../..");
export const BIU = path.resolve(process.env.BIU ?? path.join(ROOT, "target/debug/biu"));
const PATIENCE_MS = 60_000;

/** A reply is a list of texts and calls. It waits at each promise among them. */
export const call = (name, input) => ({ name, input });
export const bash = (command) => call("Bash", { command });
export const NEVER = new Promise(() => {});

export function gate() {
  let open;
  const passed = new Promise((resolve) => (open = resolve));
  return Object.assign(passed, { open });
}

export async function until(what, holds) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await holds()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
  }
}

export class World {
  /** After the script, every reply is "done". */
  script = [];
  sent = [];
  #children = [];

  /** All of it ends with the test `t`. */
  static async start(t, ...script) {
    const world = new World();
    const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "biu-")));
    const model = http.createServer((request, response) => world.#answer(request, response));
    await once(model.listen(0, "127.0.0.1"), "listening");
    [world.home, world.project] = [path.join(root, "home"), path.join(root, "project")];
    [world.script, world.modelUrl] = [script, `http://127.0.0.1:${model.address().port}`];
    world.env = { HOME: world.home, PATH: process.env.PATH, BIU_LOCAL_SERVERS: "" };
    fs.mkdirSync(world.project);
    world.write(
      "../home/.biu/config.toml",
      `default.model = 'claude-sonnet-4-6'
      [providers.scripted]
      api = 'anthropic'
      api_key = 'none'
      endpoint = '${world.modelUrl}'`,
    );
    t.after(async () => {
      await Promise.all(world.#children.map(stopWithDescendants));
      model.close().closeAllConnections();
      fs.rmSync(root, { recursive: true, maxRetries: 5 });
    });
    return world;
  }

  path(name) {
    return path.join(this.project, name);
  }

  write(name, text) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), text);
  }

  read(name) {
    return fs.readFileSync(this.path(name), "utf8");
  }

  has(name) {
    return fs.existsSync(this.path(name));
  }

  spawn(program, args) {
    const stdio = ["pipe", "pipe", process.env.VERBOSE ? "inherit" : "ignore"];
    const child = spawn(program, args, { cwd: this.project, env: this.env, stdio, detached: true });
    this.#children.push(child);
    return child;
  }

  async serve(...flags) {
    const child = this.spawn(BIU, ["serve", ...flags]);
    for await (const line of readline.createInterface(child.stdout)) {
      return { url: line.replace("BIU_BRIDGE_URL=", ""), kill: () => stop(child, "SIGKILL") };
    }
    throw new Error("biu serve has not started");
  }

  /** In Anthropic's Messages API. All but the first request read from the cache. */
  async #answer(request, response) {
    if (request.method !== "POST") return response.writeHead(404).end();
    const serial = this.sent.push(JSON.stringify(await json(request)));
    const send = (type, fields) =>
      response.write(`data: ${JSON.stringify({ type, ...fields })}\n\n`);
    const block = (index, content_block, delta) => {
      send("content_block_start", { index, content_block });
      send("content_block_delta", { index, delta });
      send("content_block_stop", { index });
    };
    const usage = { input_tokens: 3000, cache_read_input_tokens: 3000 * (serial - 1) };
    send("message_start", { message: { usage } });
    let [index, stop_reason] = [0, "end_turn"];
    for (const part of [this.script.shift() ?? "done"].flat()) {
      if (part instanceof Promise) {
        await part;
      } else if (typeof part === "string") {
        block(index++, { type: "text", text: "" }, { type: "text_delta", text: part });
      } else {
        const start = { type: "tool_use", id: `c${serial}_${index}`, name: part.name, input: {} };
        const partial_json = JSON.stringify(part.input);
        block(index++, start, { type: "input_json_delta", partial_json });
        stop_reason = "tool_use";
      }
    }
    send("message_delta", { delta: { stop_reason }, usage: { output_tokens: 200 } });
    send("message_stop");
    response.end();
  }
}

async function stop(child, signal = "SIGTERM") {
  if (child.kill(signal)) await once(child, "exit");
}

async function stopWithDescendants(child) {
  await stop(child);
  child.stdout.destroy();
  try {
    process.kill(-child.pid, "SIGKILL");
  } catch {
    // It has left nothing behind.
  }
}
