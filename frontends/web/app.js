// Joins the parts of the page to the open session. It draws what the bridge sends, and folds nothing.

import { keepTyped, permission, questions } from "./asking.js";
import { output } from "./cells.js";
import { Comments } from "./comments.js";
import { Composer } from "./composer.js";
import { button, fill, h, part } from "./dom.js";
import { Drafts } from "./drafts.js";
import { clearErrors, clearNotices, notice, tell } from "./notices.js";
import { Outbox } from "./outbox.js";
import { ReviewDialog } from "./review.js";
import { Refusal, Session } from "./session.js";
import { showSessions, watchSessions } from "./sessions.js";
import { showAgents, showStatus, showTodos } from "./status.js";
import { Transcript } from "./transcript.js";

/** @import { Actions, Address, Draft, Listed, Patch, Place, Reply, RestoreRequest } from "./types.d.ts" */

const STALLED =
  "biu has not answered for a while, so this page may be out of date. It keeps trying.";

/** @param {Place} place */
export function start(place) {
  return new App(place);
}

/** @implements {Actions} */
class App {
  /** @type {Session | undefined} */
  #session;
  /** @type {Promise<Session> | undefined} */
  #creating;
  /** @type {Partial<Patch>} Each part as it was last sent. */
  #state = {};
  /** @type {Listed[]} */
  #sessions = [];
  /** @type {number | undefined} The record of the prompt or the questions that are shown. */
  #asked;
  /** @type {string | undefined} What is wrong with the connection. */
  #trouble;
  /** @type {Element | undefined} */
  #stallNotice;
  /** @type {Set<string>} The messages that have gone back to the draft. */
  #returned = new Set();
  /** @type {(() => void) | undefined} It is called with each patch, while the review waits for a restore. */
  #onPatch;
  #place;
  #drafts;
  #outbox;
  #review;
  #transcript = new Transcript(this);
  #composer = new Composer({
    send: (draft) => this.send(draft),
    keep: (draft) => this.#drafts.keep(this.#id, draft),
    commands: async () => {
      const commands = (await this.#lookUp({ type: "commands" }))?.commands ?? [];
      return commands.filter(({ effect }) => effect !== "screen");
    },
    paths: async (typed) => (await this.#lookUp({ type: "paths", typed }))?.paths ?? [],
  });

  /** @param {Place} place */
  constructor(place) {
    this.#place = place;
    this.hasViewer = place.showDiff !== undefined;
    this.#drafts = new Drafts(place);
    this.#outbox = new Outbox(place, {
      onReturn: (session, draft, problem) => this.#giveBack(session, draft, problem),
      onDoubt: (text) =>
        tell("warning", `The connection was lost, so this may not have run: ${text}`),
      onOutput: (typed, printed) => notice(h("div", {}, h("b", {}, typed), output(printed, this))),
      onChange: () => this.#showQueue(),
    });
    this.#review = new ReviewDialog({
      request: (request) => this.#request(request),
      restore: (request) => this.#restoreToTheEnd(request),
      send: (text) => this.run(text),
      onClose: () => {
        // Back must not open the review again.
        this.#place.onMove({ session: this.#id, review: null }, false);
        this.show({ session: this.#id, review: null });
      },
      isTurnRunning: () => this.#state.status?.turn_running ?? false,
      showDiff: place.showDiff,
    });
    const mode = part("mode", HTMLSelectElement);
    mode.addEventListener("change", () =>
      this.op({ type: "set_mode", mode: mode.value }).then(() => this.#showStatus()),
    );
    part("new").addEventListener("click", () => this.open(null));
    part("changes").addEventListener("click", () => this.review(""));
    part("redo").addEventListener("click", () => this.restore({ action: "redo", message: null }));
    part("earlier").addEventListener("click", () => this.#session?.showEarlier());
    part("continue").addEventListener("click", () => this.run("/continue"));
    part("stop").addEventListener("click", () => this.interrupt());
    part("todos").toggleAttribute("open", matchMedia("(min-height: 48rem)").matches);
    addEventListener("keydown", ({ key, defaultPrevented }) => {
      if (
        key === "Escape" &&
        !defaultPrevented &&
        !document.querySelector(":popover-open, dialog[open]")
      )
        this.interrupt();
    });
    this.#switchTo(place.address.session);
    this.show(place.address);
    // The page was reloaded before its first message had a session to go to.
    if (!this.#session)
      for (const sent of this.#outbox.unanswered(""))
        this.#outbox.deliver(sent, this.#connection());
    watchSessions(place.link, (sessions) => this.#showSessions(sessions));
  }

  /** The open session's id. It is empty until that has begun. */
  get #id() {
    return this.#session?.id ?? "";
  }

  /** @param {string | null} id Without one, a session begins when it is first needed. */
  open(id) {
    // A session that has only a draft and a mode is still the new one.
    const hasDraft = (/** @type {Listed} */ { id }) =>
      this.#drafts.of(id).text || this.#drafts.of(id).files.length > 0;
    const unused = this.#sessions.find(
      (listed) => !listed.title && !listed.running && hasDraft(listed),
    );
    part("sessions").hidePopover();
    this.#go({ session: id ?? unused?.id ?? null, review: null });
  }

  /** @param {Address} address */
  #go(address) {
    this.#place.onMove(address, true);
    this.show(address);
  }

  /** @param {Address} address */
  show({ session, review }) {
    if ((session ?? "") !== this.#id) this.#switchTo(session);
    if (review !== null && this.#session) return void this.review(review);
    this.#review.close();
    this.#composer.focus();
  }

  /**
   * @param {string} typed The arguments of `/changes`.
   * @param {unknown} [path] The file to start with.
   */
  async review(typed, path) {
    try {
      const { id } = await this.#connection();
      await this.#review.open(typed, new Comments(this.#place, id), path);
      this.#place.onMove({ session: id, review: typed }, true);
    } catch (problem) {
      this.#place.onMove({ session: this.#session?.id ?? null, review: null }, false);
      tell(problem instanceof Refusal ? "error" : "quiet", /** @type {Error} */ (problem).message);
    }
  }

  interrupt() {
    if (this.#session) this.op({ type: "interrupt" });
  }

  /** @param {string} text */
  addToDraft(text) {
    const draft = this.#drafts.of(this.#id);
    this.#drafts.keep(this.#id, { ...draft, text: [draft.text, text].filter(Boolean).join("\n") });
    this.#composer.draft = this.#drafts.of(this.#id);
    this.#composer.focus();
  }

  /** @param {string} uuid */
  hasReturned(uuid) {
    return this.#returned.has(uuid);
  }

  /** @param {object} op */
  op(op) {
    clearErrors();
    return this.#request({ op }).catch((problem) => {
      // Such as an answer that another screen gave first.
      if (!(problem instanceof Refusal && problem.kind === "stale")) tell("error", problem.message);
      return undefined;
    });
  }

  /** @param {string} text A message or a command, which is sent as if it had been typed. */
  run(text) {
    this.send({ text, files: [] });
  }

  /** @param {Draft} draft */
  send(draft) {
    this.#clearNotices();
    this.#transcript.followTheEnd();
    const [, command, typed = ""] = /^\/(changes|resume)(?:\s+([^]*))?$/i.exec(draft.text) ?? [];
    if (command === undefined) this.#outbox.send(draft, this.#id, this.#connection());
    else if (command.toLowerCase() === "changes") this.review(typed);
    else this.#resume(typed);
  }

  /**
   * Other screens may be following this session, so the page moves and the session stays.
   * @param {string} word As `/resume` takes it.
   */
  #resume(word) {
    const titled = this.#sessions.filter(({ title }) => title);
    const others = titled.filter(({ id }) => id !== this.#id);
    if (!word) {
      const choices = others.slice(0, 20).map(({ id, title }) =>
        h(
          "li",
          {},
          button(title, () => this.open(id), "link"),
        ),
      );
      return void notice(
        choices.length > 0
          ? h("ul", {}, choices)
          : h("p", { class: "note" }, "There is no other session."),
      );
    }
    const named =
      word === "latest"
        ? others[0]
        : /^#?\d+$/.test(word)
          ? titled[Number(word.replace("#", "")) - 1]
          : titled.find(({ id, log }) => word === id || word === log);
    if (named) this.open(named.id);
    else tell("error", `There is no session ${word} here. /resume lists them.`);
  }

  /** @param {RestoreRequest} request */
  async restore(request) {
    this.#clearNotices();
    this.#transcript.followTheEnd();
    try {
      const reply = await this.#request({ op: { type: "restore", ...request } });
      // One that has nothing to do does not run as a turn, and only replies.
      if (reply.command) notice(output(reply.command, this));
      return true;
    } catch (problem) {
      tell("error", /** @type {Error} */ (problem).message);
      return false;
    }
  }

  /**
   * Waits for the end of a restore, and fails if that does.
   * @param {object} request
   */
  async #restoreToTheEnd(request) {
    const { work_started, command } = await this.#request({ op: { type: "restore", ...request } });
    if (!work_started) throw new Error(command?.failure ?? "There was nothing to change.");
    const session = this.#session;
    while (session === this.#session && (this.#state.ended?.seq ?? 0) < work_started.turn)
      await new Promise((resolve) => (this.#onPatch = () => resolve(undefined)));
    if (this.#state.ended?.problem) throw new Error(this.#state.ended.problem);
  }

  /**
   * @param {string} path
   * @param {string} call
   */
  async showProposal(path, call) {
    const reply = await this.#request({ query: { type: "proposal", call } }).catch((problem) =>
      tell("error", problem.message),
    );
    if (reply?.comparison) this.#place.showDiff?.(path, reply.comparison);
  }

  /**
   * @param {object} request
   * @returns {Promise<Reply>}
   */
  async #request(request) {
    return (await this.#connection()).request(request);
  }

  /**
   * Asks for something that the page can do without.
   * @param {object} query
   */
  #lookUp(query) {
    return this.#request({ query }).catch(() => undefined);
  }

  /** @returns {Promise<Session>} */
  #connection() {
    if (this.#session) return Promise.resolve(this.#session);
    return (this.#creating ??= this.#create());
  }

  async #create() {
    const creating = this.#place.link.create();
    const shown = this.#state;
    const id = await creating.finally(() => shown === this.#state && (this.#creating = undefined));
    if (shown !== this.#state) {
      // The user has moved on meanwhile. What they have sent still goes out, unseen.
      const unseen = new Session(this.#place.link, id, { onPatch() {}, onLoss() {}, onStall() {} });
      setTimeout(() => unseen.close());
      return unseen;
    }
    this.#drafts.keep(id, this.#drafts.of(""));
    this.#drafts.keep("", { text: "", files: [] });
    this.#place.onMove({ session: id, review: null }, false);
    // The bridge sends no new list until something happens in the session.
    if (!this.#sessions.some((listed) => listed.id === id))
      this.#sessions.unshift({
        id,
        title: "",
        running: false,
        waiting: false,
        elsewhere: false,
        branch: false,
        updated: null,
        log: null,
      });
    return /** @type {Session} */ (this.#switchTo(id));
  }

  /** @param {string | null} id */
  #switchTo(id) {
    this.#session?.close();
    this.#review.close();
    const listener = {
      onPatch: (/** @type {Patch} */ patch) => this.#apply(patch),
      onLoss: () => this.#noteLoss(),
      onStall: (/** @type {boolean} */ isStalled) => this.#noteStall(isStalled),
    };
    this.#session = id ? new Session(this.#place.link, id, listener) : undefined;
    this.#creating = undefined;
    this.#state = {};
    this.#trouble = undefined;
    this.#stallNotice = undefined;
    this.#composer.draft = this.#drafts.of(this.#id);
    this.#transcript.clear();
    clearNotices();
    this.#apply({ type: "patch", cells: [], notices: [], queue: [], todos: [], agents: [] });
    this.#showSessions(this.#sessions);
    return this.#session;
  }

  /** @param {Patch} patch */
  #apply(patch) {
    const isFirst = patch.left_out !== undefined;
    const isReconnected = isFirst && this.#state.status !== undefined;
    Object.assign(this.#state, patch);
    if (isFirst) this.#trouble = undefined;
    if (this.#session)
      for (const uuid of this.#outbox.follow(patch, this.#session)) this.#returned.add(uuid);
    this.#transcript.apply({
      ...patch,
      ...((patch.undone || patch.redo !== undefined) && { redo: this.#state.redo }),
    });
    if (!isReconnected) patch.notices.forEach((text) => tell("warning", text));
    if (patch.queue) this.#showQueue();
    if (patch.todos) showTodos(patch.todos);
    if (patch.agents) showAgents(patch.agents, (id) => this.run(`/agents stop ${id}`));
    part("cut-short").hidden = !this.#state.can_continue;
    if (patch.ended && !isFirst) this.#review.refresh();
    part("changes").hidden = !part("cells").querySelector(".files") && !this.#state.left_out;
    if (isFirst || patch.cells.length === 0 || patch.status || patch.turns || "progress" in patch)
      this.#showStatus();
    this.#showAsked();
    this.#onPatch?.();
  }

  #showStatus() {
    showStatus(this.#state, this.#trouble);
  }

  #showAsked() {
    const { prompt, inquiry } = this.#state;
    if ((prompt ?? inquiry)?.seq === this.#asked) return;
    this.#asked = (prompt ?? inquiry)?.seq;
    this.#showStatus();
    if (part("asking").contains(document.activeElement)) this.#composer.focus();
    fill(part("asking"), prompt ? permission(prompt, this) : inquiry && questions(inquiry, this));
    if (!prompt && !inquiry) return;
    keepTyped(part("asking"), this.#place, `answer ${this.#id}`, this.#asked);
    this.#review.warn("biu waits for your answer. Close the review to give it.");
    this.#place.onAsked?.(prompt ? prompt.title : "A question waits for your answer.");
  }

  #showQueue() {
    const queue = this.#state.queue ?? [];
    const takeBack = async (/** @type {string} */ uuid, /** @type {string} */ text) => {
      const session = this.#id;
      if (await this.op({ type: "withdraw", uuid }))
        this.#giveBack(session, this.#outbox.take(uuid) ?? { text, files: [] });
    };
    const row = (
      /** @type {string} */ state,
      /** @type {string} */ text,
      /** @type {Element[]} */ ...more
    ) => h("li", { class: "bar" }, h("small", {}, state), h("span", {}, text), more);
    const sending = this.#outbox
      .unanswered(this.#id)
      .filter((sent) => !queue.some(({ uuid }) => uuid === sent.uuid));
    fill(
      part("queue"),
      queue.map(({ uuid, text }) =>
        row(
          "Waiting",
          text,
          button("Take back", () => takeBack(uuid, text), "link"),
        ),
      ),
      sending.map(({ text }) => row("Sending", text)),
    );
  }

  /**
   * @param {string} session
   * @param {Draft} draft
   * @param {string} [problem]
   */
  #giveBack(session, draft, problem) {
    this.#drafts.giveBack(session, draft);
    if (session === this.#id) this.#composer.draft = this.#drafts.of(session);
    if (problem)
      tell(
        "error",
        session === this.#id
          ? problem
          : `Your message to another session is back in its draft: ${problem}`,
      );
  }

  #clearNotices() {
    clearNotices();
    if (this.#stallNotice) part("notices").append(this.#stallNotice);
  }

  /** @param {boolean} isStalled */
  #noteStall(isStalled) {
    this.#trouble = isStalled ? "No answer from biu" : undefined;
    this.#stallNotice?.remove();
    this.#stallNotice = isStalled
      ? notice(h("p", { class: "note warning", role: "alert" }, STALLED))
      : undefined;
    this.#showStatus();
  }

  async #noteLoss() {
    const lost = this.#session;
    this.#trouble = "Connecting again";
    this.#showStatus();
    const sessions = await this.#place.link.sessions().catch(() => undefined);
    if (!sessions || lost !== this.#session || this.#trouble === undefined) return;
    const listed = sessions.find(({ id }) => id === lost?.id);
    if (listed?.elsewhere) {
      this.#trouble = "Open in another program";
      this.#showStatus();
    } else if (!listed) {
      const draft = this.#drafts.of(this.#id);
      this.#place.onMove({ session: null, review: null }, false);
      this.#switchTo(null);
      this.#giveBack("", draft);
      tell("warning", "That session is not on this bridge.");
    }
  }

  /** @param {Listed[]} sessions */
  #showSessions(sessions) {
    this.#sessions = sessions;
    showSessions(
      sessions,
      this.#session?.id,
      (id) => this.#drafts.of(id),
      (id) => this.open(id),
    );
  }
}
