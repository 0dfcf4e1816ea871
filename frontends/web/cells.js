// How each piece of the transcript looks.

import { diff } from "./diff.js";
import { button, counted, fill, grow, h } from "./dom.js";

/** @import { Actions, Attempts, CallCell, Cell, FilesCell, Output, Restoring, Todo } from "./types.d.ts" */

const MARKS = { waiting: "○", running: "●", ok: "✓", error: "✗", denied: "⊘", interrupted: "⊘" };
const NEAR_THE_END_PX = 20;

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
    case "tasks":
      return tasks(cell.todos);
    case "unsent":
      if (actions.hasReturned(cell.uuid))
        return h("p", { class: "note" }, "Your message is back in the draft.");
      return h(
        "div",
        { class: "bar" },
        h("p", { class: "note warning" }, `Not sent: ${cell.text}`),
        button("Put in draft", () => actions.addToDraft(cell.text), "link"),
      );
    case "output":
      return earlier ?? output(cell, actions);
    case "call":
      return call(cell, earlier ?? h("details"));
    case "files":
      return earlier ?? files(cell, actions);
  }
}

/** @param {Todo[]} todos */
export function tasks(todos) {
  const items = todos.map((todo) => h("li", { class: todo.status }, todo.content));
  return h("ul", { class: "tasks", "aria-label": "Tasks" }, items);
}

/**
 * @param {Output} printed
 * @param {Actions} actions
 */
export function output({ sections, failure }, actions) {
  const row = (/** @type {string[]} */ texts) =>
    h(
      "tr",
      {},
      texts.map((text) => h("td", {}, text)),
    );
  const compared = sections.find((section) => section.type === "attempts");
  if (compared) return attempts(compared, actions);
  const parts = sections.map((section) => {
    if (section.type === "table") return h("table", {}, section.rows.map(row));
    if (section.type === "restoring") return unsureChanges(section, actions);
    return section.type === "text" && h("div", {}, section.text.replace(/^\n+/, ""));
  });
  return h("div", { class: "output" }, parts, failure && h("p", { class: "note error" }, failure));
}

/**
 * @param {Attempts} compared
 * @param {Actions} actions
 */
function attempts({ attempts, awaits_pick }, actions) {
  const rows = attempts.map((attempt) => {
    const { id, model, outcome, files, added, removed, usd, changed_tests, check_files } = attempt;
    const facts = [
      model,
      `${counted(files, "file")} +${added} −${removed}`,
      usd === null ? "unknown cost" : `$${usd.toFixed(4)}`,
      check_files.length > 0 && "changed the check",
      changed_tests.length > 0 && "changed tests",
    ];
    return h(
      "li",
      { class: "bar" },
      h(
        "span",
        {},
        h("b", {}, `${id}: ${outcome}`),
        h("small", {}, facts.filter(Boolean).join(" · ")),
      ),
      files > 0 && button("Review", () => actions.review(id)),
      files > 0 && awaits_pick && button("Apply", () => actions.run(`/pick ${id}`)),
    );
  });
  return h("ul", { class: "attempts", "aria-label": "Attempts" }, rows);
}

/**
 * The changes that a restore has left because they may not be the agent's, for the user to tick.
 * @param {Restoring} restoring
 * @param {Actions} actions
 */
function unsureChanges({ files, request }, actions) {
  const unsure = files.filter((file) => file.status === "unsure");
  if (unsure.length === 0 || request.dry_run) return undefined;
  const boxes = unsure.map(
    () => /** @type {HTMLInputElement} */ (h("input", { type: "checkbox" })),
  );
  const takeBack = button("Take back the ticked ones", async () => {
    const take = unsure.flatMap((file, index) => (boxes[index]?.checked ? file.real_paths : []));
    if (!(await actions.restore({ ...request, take, conversation: false }))) return;
    for (const box of boxes.filter((box) => box.checked)) {
      box.checked = false;
      box.disabled = true;
    }
    takeBack.toggleAttribute("disabled", true);
  });
  takeBack.toggleAttribute("disabled", true);
  const rows = unsure.map((file, index) => h("label", {}, boxes[index], h("code", {}, file.path)));
  const list = h("fieldset", { class: "unsure", "aria-label": "Unsure changes" }, rows, takeBack);
  list.addEventListener("change", () =>
    takeBack.toggleAttribute("disabled", !boxes.some((box) => box.checked)),
  );
  return list;
}

/**
 * It opens or folds by itself only when its state changes, so the user's choice holds.
 * @param {CallCell} cell
 * @param {Element} element
 */
function call({ tool, is_users, subject, agent, state, output, lines, plan, seconds }, element) {
  if (!element.classList.contains(state)) {
    const isWorthAGlance = Boolean(lines) || is_users || state === "running" || state === "error";
    // What the user has scrolled up in, they are reading.
    const box = element.querySelector(":scope > pre");
    element.toggleAttribute("open", isWorthAGlance || (box !== null && !isAtEnd(box)));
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
  const shown = [
    summary,
    plan && h("div", { class: "prose" }, plan.map(grow)),
    lines && diff(lines),
  ];
  // The box of a running command stays the same element, so that it can be scrolled while it grows.
  const box = element.querySelector(":scope > pre");
  if (!box || !output || lines) {
    const added = output && !lines ? h("pre", { tabindex: 0 }, output) : undefined;
    fill(element, shown, added);
    if (added && state === "running")
      requestAnimationFrame(() => (added.scrollTop = added.scrollHeight));
    return element;
  }
  const followsTheEnd = isAtEnd(box);
  element.querySelector("summary")?.replaceWith(summary);
  fill(box, output);
  if (followsTheEnd) box.scrollTop = box.scrollHeight;
  return element;
}

/** @param {Element} box */
function isAtEnd({ scrollHeight, scrollTop, clientHeight }) {
  return scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX;
}

/**
 * @param {FilesCell} cell
 * @param {Actions} actions
 */
function files({ count, files, message }, actions) {
  const rows = files.map(({ name, path, fate }) =>
    h(
      "li",
      {},
      button(name, () => actions.review(message ?? "", path), "link"),
      fate !== "changed" && h("small", { class: fate }, fate),
    ),
  );
  const buttons = [];
  if (message) {
    const undo = button("Undo", () => actions.restore({ action: "undo", message }));
    const redo = button("Redo", () => actions.restore({ action: "redo", message: null }));
    undo.setAttribute("data-undoes", message);
    redo.setAttribute("data-redoes", message);
    redo.toggleAttribute("hidden", true);
    buttons.push(
      button("Review", () => actions.review(message)),
      undo,
      redo,
    );
  }
  const heading = h(
    "div",
    { class: "bar" },
    h("b", {}, `${counted(count, "file")} changed`),
    buttons,
  );
  return h("div", { class: "files" }, heading, h("ul", {}, rows));
}
