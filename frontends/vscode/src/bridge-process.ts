// The `biu bridge` of this window. It starts when it is first needed, and again after it has died.

import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { homedir } from "node:os";
import { createInterface } from "node:readline";
import * as vscode from "vscode";
import { bridgeAt } from "../../web/bridge.js";
import type { Link } from "../../web/types.d.ts";

const NOT_FOUND =
  "The biu binary was not found. Install biu, or set biu.binaryPath to where it is.";

export class BridgeProcess {
  readonly #log = vscode.window.createOutputChannel("biu");
  #child: ChildProcess | undefined;
  /** A failure stays until a restart, so that it is told once. */
  #link: Promise<Link> | undefined;

  link(): Promise<Link> {
    return (this.#link ??= this.#start());
  }

  get isRunning(): boolean {
    return this.#child !== undefined;
  }

  async stop(): Promise<void> {
    const child = this.#child;
    if (child?.kill()) await once(child, "exit");
    this.#link = undefined;
  }

  async #start(): Promise<Link> {
    const folder = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
    if (!folder) throw new Error("Open a folder for biu to work in.");
    const settings = vscode.workspace.getConfiguration("biu");
    const binary = (settings.get("binaryPath", "").trim() || "biu").replace(/^~(?=\/)/, homedir);
    const flags = ["--watch-parent", `--listen=127.0.0.1:${settings.get("bridgePort", 0)}`];
    const mode = settings.get<string>("permissionMode", "default");
    if (mode !== "default") flags.push(`--permission-mode=${mode}`);
    const token = randomBytes(32).toString("hex");
    // In the environment, the token stays out of the process list.
    const env = { ...process.env, BIU_BRIDGE_TOKEN: token, BIUMIND_LOG_LEVEL: "info" };
    const child = spawn(binary, ["bridge", ...flags], {
      cwd: folder,
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.#child = child;
    try {
      const address = await this.#addressOf(child);
      child.once("exit", () => (this.#child = this.#link = undefined));
      return bridgeAt(`http://${address}/`, token);
    } catch (problem) {
      this.#child = undefined;
      const isMissing = (problem as NodeJS.ErrnoException).code === "ENOENT";
      void this.#offerHelp(isMissing);
      throw isMissing ? new Error(NOT_FOUND) : problem;
    }
  }

  #addressOf(child: ChildProcess & { stderr: NodeJS.ReadableStream }): Promise<string> {
    return new Promise((resolve, reject) => {
      let lastLine = "biu bridge ended at once.";
      createInterface(child.stderr).on("line", (line) => {
        this.#log.appendLine((lastLine = line));
        const address = /bridge listening on (127\.0\.0\.1:\d+) /.exec(line)?.[1];
        if (address) resolve(address);
      });
      child.once("error", reject).once("close", () => reject(new Error(lastLine)));
    });
  }

  /** A notification makes links of what it is given, so biu's own words go to the log and the panel. */
  async #offerHelp(isMissing: boolean): Promise<void> {
    const [message, help] = isMissing
      ? [NOT_FOUND, "Open Settings"]
      : ["biu could not start.", "Show Log"];
    const choice = await vscode.window.showErrorMessage(message, help, "Try Again");
    if (choice === "Open Settings")
      await vscode.commands.executeCommand("workbench.action.openSettings", "biu.binaryPath");
    if (choice === "Show Log") this.#log.show();
    if (choice === "Try Again") await vscode.commands.executeCommand("biu.restart");
  }
}
