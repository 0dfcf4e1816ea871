// The web page inside the panel. It reaches the bridge through the extension.

import { start } from "../../web/app.js";
import type { Link } from "../../web/types.d.ts";
import type { FromPanel, ToPanel } from "./messages.js";

const editor = acquireVsCodeApi<Record<string, string>>();
const post = (message: FromPanel): void => editor.postMessage(message);
const askers = new Map<number, { resolve(value: unknown): void; reject(problem: Error): void }>();
const sockets = new Map<number, { onText(text: string): void; onClose(): void }>();
let lastId = 0;

function ask<T>(type: "sessions" | "create"): Promise<T> {
  const id = ++lastId;
  post({ type, id });
  return new Promise((resolve, reject) =>
    askers.set(id, { resolve: (value) => resolve(value as T), reject }),
  );
}

const link: Link = {
  sessions: () => ask("sessions"),
  create: () => ask("create"),
  open(session, cells, onText, onClose) {
    const id = ++lastId;
    sockets.set(id, { onText, onClose });
    post({ type: "open", id, session, cells });
    return {
      send: (text) => post({ type: "text", id, text }),
      close: () => post({ type: "close", id }),
    };
  },
};

const app = start({
  link,
  recall: (key) => editor.getState()?.[key] ?? null,
  remember: (key, value) => editor.setState({ ...editor.getState(), [key]: value }),
  showDiff: (path, sides) => post({ type: "diff", path, sides }),
  onAsked: () => post({ type: "asked" }),
});

async function take(message: ToPanel): Promise<void> {
  switch (message.type) {
    case "answer": {
      const asker = askers.get(message.id);
      askers.delete(message.id);
      return message.problem === undefined
        ? asker?.resolve(message.value)
        : asker?.reject(new Error(message.problem));
    }
    case "text":
      return sockets.get(message.id)?.onText(message.text);
    case "close":
      sockets.get(message.id)?.onClose();
      return void sockets.delete(message.id);
    case "new":
      return app.open(null);
    case "interrupt":
      return app.interrupt();
    case "draft":
      return app.addToDraft(message.text);
    case "send":
      if (!(await app.send(message.text))) app.addToDraft(message.text);
  }
}

addEventListener("message", ({ data, origin }) => origin === location.origin && take(data));
post({ type: "ready" });
