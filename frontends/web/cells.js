// How each piece of the transcript looks.

import { button, diff, fill, grow, h } from "./dom.js";

/** @import { Actions, CallCell, Cell, FilesCell, Output } from "./types.d.ts" */

const MARKS = { waiting: "○", running: "●", ok: "✓", error: "✗", denied: "⊘", interrupted: "⊘" };

/**
 * @param {Cell} cell
 * @param {Element | undefined} earlier What showed it until now.
 * @param {Actions} actions
 * @returns {Element}
 */
export function draw(cell, earlier, actions) {
  switch (cell.kind) {
    case "user": {
      const files = cell.attached.map((name) => h("span", { class: "chip" }, name));
      return h("div", { class: "user" }, cell.text, files.length > 0 && h("div", {}, files));
    }
    case "reply":
    case "reasoning": {
      const element = earlier ?? h("div", { class: `prose ${cell.kind}` });
      [...element.childNodes].slice(cell.keep).forEach((block) => block.remove());
      cell.blocks.forEach((block) => element.append(grow(block)));
      return element;
    }
    case "note":
      return h("p", { class: `note ${cell.tone}` }, cell.text);
    case "tasks": {
      const items = cell.todos.map((todo) => h("li", { class: todo.status }, todo.content));
      return h("ul", { class: "tasks", "aria-label": "Tasks" }, items);
    }
    case "output":
      return output(cell);
    case "call":
      return call(cell, earlier ?? h("details"));
    case "files":
      return earlier ?? files(cell, actions);
  }
}

/** @param {Output} printed */
export function output({ sections, failure }) {
  const row = (/** @type {string[]} */ texts) =>
    h(
      "tr",
      {},
      texts.map((text) => h("td", {}, text)),
    );
  const parts = sections.map((section) => {
    if (section.type === "table") return h("table", {}, section.rows.map(row));
    return section.type === "text" && h("div", {}, section.text.replace(/^\n+/, ""));
  });
  return h("div", { class: "output" }, parts, failure && h("p", { class: "note error" }, failure));
}

/**
 * It opens or folds by itself only when its state changes, so the user's choice holds.
 * @param {CallCell} cell
 * @param {Element} element
 */
function call({ tool, subject, agent, state, output, is_diff, seconds }, element) {
  if (!element.classList.contains(state)) {
    const isWorthAGlance = is_diff || tool === "!" || state === "running" || state === "error";
    element.toggleAttribute("open", isWorthAGlance);
    element.className = `call ${state}`;
  }
  const time = seconds && seconds >= 0.1 && `${seconds.toFixed(1)} s`;
  const summary = h(
    "summary",
    {},
    h("span", { class: "mark", "aria-hidden": "true" }, MARKS[state]),
    h("b", {}, agent ? `${agent} › ${tool}` : tool),
    h("code", {}, subject),
    h("small", {}, [state !== "ok" && state, time].filter(Boolean).join(" · ")),
  );
  return fill(element, summary, output && (is_diff ? diff(output) : h("pre", {}, output)));
}

/**
 * @param {FilesCell} cell
 * @param {Actions} actions
 */
function files({ count, files, message }, actions) {
  const rows = files.map(({ path, fate, comparison }) => {
    const place = h("div");
    const toggle = async (/** @type {object} */ query) => {
      const sides = place.hasChildNodes() ? undefined : await actions.compare(path, query);
      fill(place, sides && diff(sides.diff));
    };
    const name = comparison ? button(path, () => toggle(comparison), "link") : h("code", {}, path);
    return h("li", {}, name, h("small", { class: fate }, fate), place);
  });
  const heading = h("b", {}, count === 1 ? "1 file changed" : `${count} files changed`);
  const undo = message ? button("Undo", () => actions.send(`/undo ${message}`)) : undefined;
  if (message) undo?.setAttribute("data-undoes", message);
  const more = count > files.length && h("li", {}, `and ${count - files.length} more`);
  return h(
    "div",
    { class: "files" },
    h("div", { class: "bar" }, heading, undo),
    h("ul", {}, rows, more),
  );
}
