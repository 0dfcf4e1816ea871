// The review, in which the user keeps, reverts and comments on the agent's changes.

import { spotOf } from "./comments.js";
import { diffLine } from "./diff.js";
import { button, counted, fill, h, part } from "./dom.js";

/** @import { Comments, Spot } from "./comments.js" */
/** @import { Comparison, FileReview, FileSummary, Hunk, Reply, Review } from "./types.d.ts" */
/**
 * @typedef {object} Outlet
 * @property {(request: object) => Promise<Reply>} request
 * @property {(request: object) => Promise<void>} restore It ends with the restore, and fails if that does.
 * @property {(text: string) => void} send
 * @property {() => void} onClose
 * @property {() => boolean} isTurnRunning
 * @property {(name: string, sides: Comparison) => void} [showDiff] In an editor's own viewer.
 */

const FATES = { kept: "✓", reverted: "↩" };
/** The second click of a double one must not act on what has moved under the pointer. */
const QUIET_MS = 400;
const MIN_VISIBLE_PX = 60;
const HINT = "Select a line to comment on it.";

export class ReviewDialog {
  #dialog = part("review", HTMLDialogElement);
  /** @type {Review | undefined} */
  #review;
  /** @type {Map<number, keyof FATES>} The files of which nothing is left to show, by their places in the list. */
  #fates = new Map();
  #chosen = 0;
  /** @type {FileReview | undefined} */
  #file;
  /** @type {unknown[]} The paths of the reverts that can be brought back, oldest first. */
  #reverted = [];
  /** @type {Comments | undefined} */
  #comments;
  #arguments = "";
  #isBusy = false;
  /** A turn has ended while a comment was being typed. */
  #isStale = false;
  #changedAt = 0;
  /** Counts the loads, so that a late answer is not shown. */
  #version = 0;
  #outlet;

  /** @param {Outlet} outlet */
  constructor(outlet) {
    this.#outlet = outlet;
    const chooser = part("review-chooser", HTMLSelectElement);
    chooser.addEventListener("change", () => this.#choose(chooser.selectedIndex));
    part("review-previous").addEventListener("click", () => this.#step(-1));
    part("review-next").addEventListener("click", () => this.#step(1));
    part("review-all").addEventListener("change", () => this.#reload());
    part("review-file").addEventListener("focusout", () => {
      if (this.#isStale) setTimeout(() => this.#isStale && this.refresh(), QUIET_MS);
    });
    part("review-file").addEventListener(
      "click",
      (event) => {
        const isButton = event.target instanceof HTMLButtonElement;
        const isSecond =
          event.detail > 1 || (event.detail > 0 && performance.now() - this.#changedAt < QUIET_MS);
        if (isButton && isSecond) event.stopPropagation();
      },
      { capture: true },
    );
    part("review-back").addEventListener("click", () => this.#bringBack());
    part("review-apply").addEventListener("click", () => {
      outlet.send(`/pick ${this.#attempt}`);
      outlet.onClose();
    });
    part("review-close").addEventListener("click", () => outlet.onClose());
    part("review-send").addEventListener("click", () => {
      if (this.#comments) outlet.send(this.#comments.takeMessage());
      outlet.onClose();
    });
    this.#dialog.addEventListener("cancel", (event) => {
      event.preventDefault();
      outlet.onClose();
    });
    this.#dialog.addEventListener("keydown", (event) => this.#press(event));
  }

  /** The attempt that is shown, if any. Its changes are not in the files, so they can only be looked at. */
  get #attempt() {
    return this.#review?.scope.attempt;
  }

  get isOpen() {
    return this.#dialog.open;
  }

  /**
   * Fails if the arguments are wrong, or there is nothing to review.
   * @param {string} typed The arguments of `/changes`.
   * @param {Comments} comments
   * @param {unknown} [path] The file to start with. It is shown even if it has been reviewed.
   */
  async open(typed, comments, path) {
    this.#arguments = typed;
    this.#comments = comments;
    this.#reverted = [];
    const all = part("review-all", HTMLInputElement);
    all.checked = false;
    let review = await this.#list();
    if (review.files.length === 0 && review.hidden === 0)
      throw new Error(`There are no changes by the agent to review. ${review.notice ?? ""}`);
    if (path !== undefined && indexOf(path, review) < 0 && review.hidden > 0) {
      all.checked = true;
      review = await this.#list();
    }
    if (!this.isOpen) this.#dialog.showModal();
    await this.#show(review, path);
  }

  close() {
    this.#version++;
    this.#dialog.close();
  }

  /** Follows a turn, unless that is the review's own revert. `/redo` may no longer mean the last revert then. */
  async refresh() {
    if (!this.isOpen || this.#isBusy) return;
    this.#reverted = [];
    // Without its box, the letters of a comment would keep and revert hunks.
    this.#isStale = isTyping();
    if (!this.#isStale) await this.#reload();
  }

  async #reload() {
    const { scrollTop } = part("review-file");
    await this.#trying(async () =>
      this.#show(await this.#list(), this.#review?.files[this.#chosen]?.path),
    );
    part("review-file").scrollTop = scrollTop;
  }

  /** @param {string} text */
  warn(text) {
    if (this.isOpen) this.#note(text, "warning");
  }

  async #list() {
    const with_reviewed = part("review-all", HTMLInputElement).checked;
    const query = { type: "review", arguments: this.#arguments, with_reviewed };
    return /** @type {Review} */ ((await this.#outlet.request({ query })).review);
  }

  /**
   * @param {Review} review
   * @param {unknown} path
   */
  async #show(review, path) {
    this.#review = review;
    this.#fates.clear();
    fill(part("review-title"), review.title);
    part("review-apply").hidden = !this.#attempt;
    part("review-all-label").hidden = Boolean(this.#attempt);
    this.#note(review.notice ?? "", "warning");
    await this.#choose(Math.max(indexOf(path, review), 0));
  }

  /** @param {number} by */
  #step(by) {
    const count = this.#review?.files.length ?? 0;
    if (count > 0) this.#choose((this.#chosen + by + count) % count);
  }

  /** @param {number} index */
  async #choose(index) {
    this.#chosen = index;
    await this.#trying(() => this.#load("reverted"));
    part("review-file").scrollTop = 0;
  }

  /** @param {keyof FATES} fate What has become of the file if nothing is left of it. */
  async #load(fate) {
    const version = ++this.#version;
    const { files = [], scope } = this.#review ?? {};
    const summary = files[this.#chosen];
    const query = {
      type: "file_review",
      scope,
      path: summary?.path,
      with_sides: this.#outlet.showDiff !== undefined,
    };
    const file = summary && ((await this.#outlet.request({ query })).file_review ?? undefined);
    if (version !== this.#version) return;
    // The user has begun a comment while this file was loading anew.
    if (isTyping() && `${file?.summary.path}` === `${this.#file?.summary.path}`) {
      this.#isStale = true;
      return;
    }
    this.#file = file;
    if (file) {
      files[this.#chosen] = file.summary;
      this.#fates.delete(this.#chosen);
      if (file.sides) this.#outlet.showDiff?.(file.summary.name, file.sides);
    } else if (summary && !this.#fates.has(this.#chosen)) {
      this.#fates.set(this.#chosen, fate);
    }
    this.#drawList(files);
    this.#drawFile(files);
  }

  /**
   * Makes one change at a time, and goes on to the next file if that finishes this one.
   * @param {keyof FATES} fate
   * @param {() => Promise<unknown>} work
   */
  async #change(fate, work) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.#note("");
    await this.#trying(work);
    await this.#trying(() => this.#load(fate));
    const open = [...(this.#review?.files.keys() ?? [])].filter((index) => !this.#fates.has(index));
    const next = open.find((index) => index > this.#chosen) ?? open[0];
    if (!this.#file && next !== undefined) await this.#choose(next);
    this.#isBusy = false;
    this.#changedAt = performance.now();
  }

  /** @param {string[]} parts */
  #keep(parts) {
    const marks = [{ path: this.#file?.summary.path, parts }];
    this.#change("kept", () => this.#outlet.request({ op: { type: "mark_reviewed", marks } }));
  }

  /**
   * @param {string[]} parts
   * @param {string} what What those are, for the user.
   */
  #revert(parts, what) {
    if (this.#outlet.isTurnRunning())
      return this.warn("A revert has to wait until the turn has ended.");
    const path = this.#file?.summary.path;
    const request = { action: "undo", message: this.#review?.scope.message, paths: [path], parts };
    this.#change("reverted", async () => {
      await this.#outlet.restore(request);
      this.#reverted.push(path);
      this.#note(`${what} is reverted. The model will be told.`);
    });
  }

  #bringBack() {
    const path = this.#reverted.at(-1);
    if (path === undefined) return;
    this.#change("reverted", async () => {
      await this.#outlet.restore({ action: "redo" });
      this.#reverted.pop();
      const index = this.#review ? indexOf(path, this.#review) : -1;
      if (index >= 0) this.#chosen = index;
      else await this.#show(await this.#list(), path);
    });
  }

  /** @param {() => Promise<unknown>} work */
  async #trying(work) {
    await work().catch((problem) => this.#note(problem.message, "error"));
  }

  /** @param {string} text */
  #note(text, tone = "quiet") {
    fill(part("review-note"), text || (this.#attempt ? "" : HINT)).className =
      `note ${text ? tone : "quiet"}`;
  }

  /**
   * The keys of the terminal's review. Those for a hunk act on one that is in view, and of those
   * on the one with the focus.
   * @param {KeyboardEvent} event
   */
  #press(event) {
    const { key, target, ctrlKey, metaKey, altKey } = event;
    if (
      !(target instanceof Element) ||
      target.closest("textarea, select") ||
      ctrlKey ||
      metaKey ||
      altKey
    )
      return;
    const hunks = [...part("review-file").querySelectorAll(".hunk")];
    const pane = part("review-file").getBoundingClientRect();
    const inView = hunks.filter((hunk) => {
      const { top, bottom } = hunk.getBoundingClientRect();
      return bottom > pane.top + MIN_VISIBLE_PX && top < pane.bottom;
    });
    const current = inView.find((hunk) => hunk.contains(target)) ?? inView[0];
    const index = current ? hunks.indexOf(current) : 0;
    const hunk = hunks[index];
    const moved = key === "n" ? hunks[index + 1] : key === "p" ? hunks[index - 1] : undefined;
    const pressed = (hunk && "yr".includes(key) ? hunk : part("review-file")).querySelector(
      `[title="${CSS.escape(key)}"]`,
    );
    if (moved instanceof HTMLElement) moved.focus();
    else if (key === "n" || key === "ArrowRight") this.#step(1);
    else if (key === "p" || key === "ArrowLeft") this.#step(-1);
    else if (key === "u") this.#bringBack();
    else if (pressed instanceof HTMLElement) pressed.click();
    else return;
    event.preventDefault();
  }

  /** @param {FileSummary[]} files */
  #drawList(files) {
    const markOf = (/** @type {FileSummary} */ file, /** @type {number} */ index) => {
      const fate = this.#fates.get(index) ?? (file.is_reviewed ? "kept" : undefined);
      return fate ? FATES[fate] : "";
    };
    const rows = files.map((file, index) => {
      const row = button("", () => this.#choose(index), markOf(file, index) && "done");
      row.setAttribute("aria-current", `${index === this.#chosen}`);
      const cut = file.name.lastIndexOf("/") + 1;
      const name = h(
        "span",
        { class: "path" },
        h("code", {}, file.name.slice(cut)),
        h("small", {}, file.name.slice(0, cut)),
      );
      row.setAttribute("title", file.name);
      return h("li", {}, fill(row, h("span", {}, markOf(file, index)), name, size(file)));
    });
    fill(part("review-files"), rows);
    rows[this.#chosen]?.scrollIntoView({ block: "nearest" });
    const option = (/** @type {FileSummary} */ file, /** @type {number} */ index) =>
      h("option", {}, `${index + 1}/${files.length} ${markOf(file, index)} ${file.name}`);
    fill(part("review-chooser"), files.map(option));
    part("review-chooser", HTMLSelectElement).selectedIndex = this.#chosen;
    part("review-steps").hidden = files.length < 2;
    part("review-back").hidden = this.#reverted.length === 0;
    this.#drawSend();
  }

  #drawSend() {
    const count = this.#comments?.count ?? 0;
    fill(part("review-send"), `Send ${counted(count, "comment")}`).toggleAttribute(
      "hidden",
      count === 0 || Boolean(this.#attempt),
    );
  }

  /** @param {FileSummary[]} files */
  #drawFile(files) {
    const pane = part("review-file");
    const focused = [...pane.querySelectorAll(".hunk")].findIndex((hunk) =>
      hunk.contains(document.activeElement),
    );
    if (!this.#file) {
      const isAllDone = this.#fates.size === files.length;
      const fate = this.#fates.get(this.#chosen) === "kept" ? "Reviewed." : "Reverted.";
      fill(pane, h("p", { class: "empty" }, isAllDone ? "Nothing new is left to review." : fate));
      return pane.focus();
    }
    const { summary, hunks, sides } = this.#file;
    const title = h(
      "span",
      { class: "name" },
      h("code", {}, summary.name),
      h("small", {}, summary.remark),
    );
    const heading = h(
      "div",
      { class: "bar heading" },
      title,
      sides && button("Open diff", () => this.#outlet.showDiff?.(summary.name, sides), "link"),
      !this.#attempt && [
        keyed(
          "Y",
          button("Keep file", () => this.#keep(summary.parts)),
        ),
        keyed(
          "R",
          button("Revert file", () => this.#revert(summary.parts, summary.name)),
        ),
      ],
    );
    const sections = hunks.map((hunk) => this.#hunk(hunk, summary, hunks.length === 1));
    const instead = hunks.length === 0 && [
      h("p", { class: "empty" }, "There are no lines to show."),
      !this.#attempt && this.#commentBox(spotOf(summary.name)),
    ];
    fill(pane, heading, sections, instead);
    const next = sections[Math.min(focused, sections.length - 1)];
    (next instanceof HTMLElement ? next : pane).focus({ preventScroll: true });
  }

  /**
   * @param {Hunk} hunk
   * @param {FileSummary} summary
   * @param {boolean} isOnly
   */
  #hunk({ id, number, lines, is_reviewed, is_changed_since }, summary, isOnly) {
    const title = number === null ? "New in a reviewed hunk" : `Hunk ${number}`;
    const remark = is_changed_since
      ? " · these lines have been changed since"
      : is_reviewed
        ? " · reviewed"
        : "";
    const revert = keyed(
      "r",
      button("Revert", () => this.#revert([id], `${title} of ${summary.name}`)),
    );
    revert.toggleAttribute("disabled", is_changed_since);
    // With the last hunk goes what has happened to the file itself, which its heading shows.
    const keep = keyed(
      "y",
      button("Keep", () => this.#keep(isOnly ? summary.parts : [id])),
    );
    const rows = lines.slice(1).flatMap((line) => {
      const row = diffLine(line);
      if (line.number === null || this.#attempt) return row;
      const spot = spotOf(summary.name, line);
      row.addEventListener("click", () => {
        // The user may be selecting text to copy.
        if (getSelection()?.isCollapsed === false) return;
        if (!(row.nextElementSibling instanceof HTMLTextAreaElement))
          row.after(this.#commentBox(spot, true));
        /** @type {HTMLElement} */ (row.nextElementSibling).focus();
      });
      return this.#comments?.at(spot) ? [row, this.#commentBox(spot, true)] : row;
    });
    return h(
      "section",
      { class: "hunk", tabindex: -1, "aria-label": title },
      h("div", { class: "bar" }, h("small", {}, title + remark), !this.#attempt && [keep, revert]),
      h("div", { class: "diff" }, rows),
    );
  }

  /**
   * What is typed is stored at once, so there is nothing to save.
   * @param {Spot} spot
   */
  #commentBox(spot, goesWhenEmpty = false) {
    const label = spot.number === null ? "Comment on this file" : `Comment on line ${spot.number}`;
    const attributes = { rows: 1, placeholder: label, "aria-label": label };
    const box = /** @type {HTMLTextAreaElement} */ (h("textarea", attributes));
    box.value = this.#comments?.at(spot) ?? "";
    box.addEventListener("input", () => {
      this.#comments?.set(spot, box.value);
      this.#drawSend();
    });
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.preventDefault();
      const hunk = box.closest(".hunk");
      (hunk instanceof HTMLElement ? hunk : part("review-file")).focus({ preventScroll: true });
      if (goesWhenEmpty && !box.value.trim()) box.remove();
    });
    return box;
  }
}

function isTyping() {
  return document.activeElement?.matches("#review textarea") ?? false;
}

/**
 * @param {unknown} path A text, or the bytes of a name that is not UTF-8.
 * @param {Review} review
 */
function indexOf(path, { files }) {
  return files.findIndex((file) => `${file.path}` === `${path}`);
}

/**
 * @param {string} key
 * @param {Element} element
 */
function keyed(key, element) {
  element.setAttribute("title", key);
  return element;
}

/** @param {FileSummary} file */
function size({ added, removed }) {
  return h(
    "small",
    {},
    added > 0 && h("span", { class: "more" }, `+${added} `),
    removed > 0 && h("span", { class: "less" }, `−${removed}`),
  );
}
