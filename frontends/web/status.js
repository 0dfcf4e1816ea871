// The mode, the sandbox, the task list, the cost and the context, and their plots by turn.

import { tasks } from "./cells.js";
import { button, counted, fill, h, part } from "./dom.js";

/** @import { Agent, Patch, Status, Todo, Tokens, Turn } from "./types.d.ts" */

const PLOT = { left: 46, right: 336, top: 8, bottom: 78, width: 340, height: 96 };
const FEWEST_SLOTS = 8;

/**
 * @param {Partial<Patch>} state It has no status before a session has begun.
 * @param {string | undefined} trouble What is wrong with the connection, if anything.
 */
export function showStatus(
  { status, turns = [], tokens: totals, progress, prompt, inquiry },
  trouble,
) {
  const isRunning = status?.turn_running ?? false;
  const doing =
    (prompt ?? inquiry) ? "Waiting" : isRunning ? (progress ?? "Working") : status?.model?.model;
  const running = status?.running_tasks ? counted(status.running_tasks, "task") : undefined;
  part("stop").hidden = !isRunning;
  part("send").textContent = isRunning ? "Steer" : "Send";
  part("state").classList.toggle("busy", isRunning || trouble !== undefined);
  part("state").classList.toggle("stalled", trouble !== undefined);
  fill(part("state"), trouble ?? [doing, running].filter(Boolean).join(" · "));
  part("totals").hidden = !status;
  part("mode", HTMLSelectElement).value = status?.permission_mode ?? "";
  fill(part("sandbox"), status && confinement(status));
  if (!status) return;
  const { usd, is_cost_incomplete, context_tokens, window } = status;
  const cost =
    is_cost_incomplete && usd === 0
      ? "unknown cost"
      : `$${usd.toFixed(4)}${is_cost_incomplete ? " + unknown" : ""}`;
  const tokens = context_tokens.toLocaleString("en");
  const share = window ? `${Math.round((100 * context_tokens) / window)}%` : tokens;
  fill(part("totals"), cost, h("span", {}, ` · ctx ${share}`));
  fill(
    part("usage"),
    h("div", { class: "bar" }, h("b", {}, "Cost"), cost),
    h(
      "div",
      { class: "bar" },
      h("b", {}, "Context"),
      `${tokens}${window ? ` of ${window.toLocaleString("en")}` : ""} tokens`,
    ),
    window !== null &&
      h("progress", { value: context_tokens, max: window, "aria-label": "Context in use" }),
    totals && tokenRows(totals),
    turns.length > 0 && [costPlot(turns), cachePlot(turns)],
  );
}

/** @param {Tokens} totals */
function tokenRows({ input, output, cache_read, cache_write }) {
  const counts = {
    Input: input,
    Output: output,
    "Read from the cache": cache_read,
    "Written to the cache": cache_write,
  };
  const row = (/** @type {Node | string} */ label, /** @type {number} */ count) =>
    h("div", { class: "bar" }, h("span", {}, label), count.toLocaleString("en"));
  return [
    row(h("b", {}, "Tokens in all"), input + output + cache_read + cache_write),
    ...Object.entries(counts).map(([label, count]) => row(h("small", {}, label), count)),
  ];
}

/**
 * Keeps the task list in view while a part of it is open.
 * @param {Todo[]} todos
 */
export function showTodos(todos) {
  const done = todos.filter(({ status }) => status === "completed").length;
  const current = todos.find(({ status }) => status === "in_progress")?.content;
  const summary = h(
    "summary",
    {},
    `Tasks: ${done} of ${todos.length} done`,
    current && ` · ${current}`,
  );
  fill(part("todos"), summary, tasks(todos)).toggleAttribute("hidden", todos.length === 0);
}

/**
 * Lists the subagents and attempts that are at work.
 * @param {Agent[]} agents
 * @param {(id: string) => void} stop
 */
export function showAgents(agents, stop) {
  const list = part("agents");
  const shown = new Map([...list.children].map((row) => [row.getAttribute("data-id"), row]));
  // A row stays the same element, so that a click on its button is not lost to the agent's next step.
  for (const { id, name, doing } of agents) {
    const row =
      shown.get(id) ??
      list.appendChild(
        h(
          "li",
          { class: "bar", "data-id": id },
          h("b", {}, name),
          h("small"),
          button("Stop", () => stop(id), "link"),
        ),
      );
    row.querySelector("small")?.replaceChildren(doing ?? "Thinking");
    shown.delete(id);
  }
  for (const ended of shown.values()) ended.remove();
}

/**
 * Says whether commands are confined, and links to the servers that they run.
 * @param {Status} status
 */
function confinement({ sandbox, forwarded_ports }) {
  const words = {
    on: "Commands are confined",
    off: "Commands are not confined",
    unavailable: "Commands are not confined: there is no sandbox here",
  };
  const links = forwarded_ports.map(({ outside }) =>
    h(
      "a",
      { href: `http://localhost:${outside}/`, target: "_blank", rel: "noreferrer" },
      ` :${outside}`,
    ),
  );
  return [words[sandbox], ...links];
}

/** @param {Turn[]} turns */
function costPlot(turns) {
  const most = Math.max(...turns.map((turn) => turn.usd)) || 0.01;
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = Math.ceil(most / unit) * unit;
  const label = `$${Number(top.toPrecision(2))}`;
  return plot("Cost by turn", "cost", label, turns, (turn) => [turn.usd / top, turn.cost]);
}

/** @param {Turn[]} turns */
function cachePlot(turns) {
  return plot("Cache hits by turn", "cache", "100%", turns, ({ hit_rate }) => [
    hit_rate,
    `${Math.round(100 * hit_rate)}%`,
  ]);
}

/**
 * @param {string} title
 * @param {string} style
 * @param {string} topLabel
 * @param {Turn[]} turns
 * @param {(turn: Turn) => [number, string]} measure A bar's share of the height, and its value in words.
 */
function plot(title, style, topLabel, turns, measure) {
  const { left, right, top, bottom, width, height } = PLOT;
  const slot = (right - left) / Math.max(turns.length, FEWEST_SLOTS);
  const every = Math.ceil(turns.length / FEWEST_SLOTS);
  const words = turns.map((turn) => `Turn ${turn.number}: ${measure(turn)[1]}`);
  const bars = turns.flatMap((turn, index) => {
    const [x, size] = [left + index * slot, Math.max(1, measure(turn)[0] * (bottom - top))];
    return [
      h(
        "rect",
        { x: x + 0.15 * slot, y: bottom - size, width: 0.7 * slot, height: size },
        h("title", {}, words[index]),
      ),
      index % every === 0 &&
        h("text", { x: x + slot / 2, y: height - 4, "text-anchor": "middle" }, `${turn.number}`),
    ];
  });
  const rule = (/** @type {number} */ y, /** @type {string} */ label) => [
    h("line", { x1: left, x2: right, y1: y, y2: y }),
    h("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, label),
  ];
  const attributes = {
    viewBox: `0 0 ${width} ${height}`,
    class: style,
    role: "img",
    "aria-label": words.join(", "),
  };
  return h(
    "figure",
    {},
    h("figcaption", {}, title),
    h("svg", attributes, rule(top, topLabel), rule(bottom, "0"), bars),
  );
}
