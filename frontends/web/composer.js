// The draft, its pasted files, and the palette of slash commands.

import { button, fill, h, part } from "./dom.js";

/** @import { Command } from "./types.d.ts" */
/**
 * @typedef {object} Outlet
 * @property {(text: string, files: File[]) => Promise<boolean>} send Says whether it was taken.
 * @property {() => Promise<Command[]>} commands
 * @property {(text: string) => void} keep
 */

export class Composer {
  #draft = part("draft", HTMLTextAreaElement);
  /** @type {File[]} */
  #files = [];
  /** @type {Command[]} */
  #matches = [];
  /** @type {Promise<Command[]> | undefined} */
  #commands;
  #chosen = 0;
  #isSending = false;
  #outlet;

  /** @param {Outlet} outlet */
  constructor(outlet) {
    this.#outlet = outlet;
    part("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
    this.#draft.addEventListener("input", () => this.#follow());
    this.#draft.addEventListener(
      "keydown",
      (event) => this.#press(event) && event.preventDefault(),
    );
    this.#draft.addEventListener("paste", (event) =>
      this.#attach([...this.#files, ...(event.clipboardData?.files ?? [])]),
    );
  }

  get text() {
    return this.#draft.value;
  }

  set text(text) {
    this.#draft.value = text;
    this.#follow();
  }

  dropFiles() {
    this.#attach([]);
  }

  focus() {
    if (!isTouched()) this.#draft.focus();
  }

  async #submit() {
    const sent = this.text;
    if (this.#isSending || (!sent.trim() && this.#files.length === 0)) return;
    this.#isSending = true;
    this.#offer([]);
    if (await this.#outlet.send(sent.trim() || "See the attachment.", this.#files)) {
      this.#attach([]);
      this.text = this.text.replace(sent, "");
    }
    this.#isSending = false;
  }

  /**
   * Says whether the key is used up.
   * @param {KeyboardEvent} event
   */
  #press({ key, shiftKey, isComposing }) {
    const [count, match] = [this.#matches.length, this.#matches[this.#chosen]];
    if (isComposing || shiftKey) return false;
    if (match && (key === "ArrowDown" || key === "ArrowUp")) {
      this.#offer(this.#matches, (this.#chosen + (key === "ArrowDown" ? 1 : count - 1)) % count);
    } else if (match && key === "Escape") {
      this.#offer([]);
    } else if (match && (key === "Tab" || (key === "Enter" && this.text !== `/${match.name}`))) {
      this.text = `/${match.name} `;
    } else if (key === "Enter" && !isTouched()) {
      this.#submit();
    } else {
      return false;
    }
    return true;
  }

  async #follow() {
    const typed = this.text;
    this.#outlet.keep(typed);
    this.#draft.rows = Math.min(typed.split("\n", 8).length, 8);
    this.#offer([]);
    this.#commands = /^\/[\w:-]*$/.test(typed)
      ? (this.#commands ?? this.#outlet.commands())
      : undefined;
    const fitting =
      (await this.#commands)?.filter(({ name }) => `/${name}`.startsWith(typed)) ?? [];
    const exactFirst = fitting.sort(
      (a, b) => Number(`/${b.name}` === typed) - Number(`/${a.name}` === typed),
    );
    if (this.text === typed && !this.#isSending) this.#offer(exactFirst);
  }

  /** @param {Command[]} matches */
  #offer(matches, chosen = 0) {
    [this.#matches, this.#chosen] = [matches, chosen];
    const rows = matches.map((command, index) => {
      const attributes = {
        id: `command-${index}`,
        role: "option",
        "aria-selected": `${index === chosen}`,
      };
      const row = h(
        "li",
        attributes,
        h("code", {}, `/${command.name}`),
        h("small", {}, command.help),
      );
      row.addEventListener("click", () => {
        this.text = `/${command.name} `;
        this.#draft.focus();
      });
      return row;
    });
    fill(part("palette"), rows).toggleAttribute("hidden", rows.length === 0);
    this.#draft.setAttribute("aria-activedescendant", rows[chosen]?.id ?? "");
    rows[chosen]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {File[]} files */
  #attach(files) {
    this.#files = files;
    const chip = (/** @type {File} */ file) =>
      button(`${file.name} ✕`, () => this.#attach(files.filter((it) => it !== file)), "chip");
    fill(part("attached"), files.map(chip));
  }
}

/** There, Enter starts a new line, and the focus would bring up a keyboard. */
function isTouched() {
  return matchMedia("(pointer: coarse)").matches;
}
