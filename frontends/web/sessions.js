// The list of sessions, and the title of the open one.

import { button, fill, h, part } from "./dom.js";

/** @import { Listed } from "./types.d.ts" */

const UNTITLED = "New session";
let lastShown = "";

/**
 * @param {Listed[]} sessions
 * @param {string | undefined} current
 * @param {(id: string) => void} open
 */
export function showSessions(sessions, current, open) {
  const title = sessions.find(({ id }) => id === current)?.title;
  fill(part("title"), title || UNTITLED);
  document.title = title ? `${title} · biu` : "biu";
  const worthListing = sessions.filter(
    ({ id, title, running }) => title || running || id === current,
  );
  const rows = worthListing.map(({ id, title, running, waiting, updated }) => {
    const row = button("", () => open(id));
    row.setAttribute("aria-current", `${id === current}`);
    const when =
      updated && new Date(updated).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    return h(
      "li",
      {},
      fill(
        row,
        h("span", {}, title || UNTITLED),
        h(
          "small",
          { class: running ? "busy" : "" },
          waiting ? "Waits for you" : running ? "Working" : when,
        ),
      ),
    );
  });
  // Drawing it anew would take the keyboard's focus.
  const shown = JSON.stringify([
    current,
    worthListing.map(({ id }) => id),
    rows.map((row) => row.textContent),
  ]);
  if (shown !== lastShown) fill(part("list"), rows);
  lastShown = shown;
}
