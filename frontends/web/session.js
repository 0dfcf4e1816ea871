// One session's socket. It connects again by itself, and each connection starts with all that is shown.

/** @import { Link, Patch, Reply, Socket, Told } from "./types.d.ts" */

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;
const CELLS_PER_PAGE = 400;

export class Refusal extends Error {
  /** @param {{ kind: string, message: string }} refusal */
  constructor({ kind, message }) {
    super(message);
    this.kind = kind;
  }
}

export class Session {
  /** @type {Socket | undefined} */
  #socket;
  /** @type {Map<number, { resolve(reply: Reply): void, reject(problem: Error): void }>} */
  #waiting = new Map();
  #lastId = 0;
  #cells = CELLS_PER_PAGE;
  #pause = FIRST_PAUSE_MS;
  #isLive = false;
  #isClosed = false;
  #link;
  #listener;
  /** @type {() => void} */
  #settleFirst = () => {};
  /** The first connection is up, or has failed. */
  #first = new Promise((resolve) => (this.#settleFirst = () => resolve(undefined)));

  /**
   * @param {Link} link
   * @param {string} id
   * @param {{ onPatch(patch: Patch): void, onLoss(): void }} listener
   */
  constructor(link, id, listener) {
    this.id = id;
    this.#link = link;
    this.#listener = listener;
    this.#connect();
  }

  /**
   * It is never sent twice.
   * @param {object} request
   * @returns {Promise<Reply>}
   */
  async request(request) {
    await this.#first;
    if (!this.#isLive) throw new Error("biu cannot be reached, so nothing was sent.");
    const id = ++this.#lastId;
    this.#socket?.send(JSON.stringify({ id, request }));
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }

  showEarlier() {
    this.#cells *= 2;
    this.#drop();
    this.#connect();
  }

  close() {
    this.#isClosed = true;
    this.#drop();
  }

  #connect() {
    if (this.#isClosed || this.#socket) return;
    const onText = (/** @type {string} */ text) =>
      this.#socket === socket && this.#hear(JSON.parse(text));
    const onClose = () => this.#socket === socket && this.#retry();
    /** @type {Socket} */
    const socket = this.#link.open(this.id, this.#cells, onText, onClose);
    this.#socket = socket;
  }

  /** @param {Told} told */
  #hear(told) {
    if (told.type === "patch") {
      [this.#isLive, this.#pause] = [true, FIRST_PAUSE_MS];
      this.#settleFirst();
      return this.#listener.onPatch(told);
    }
    const asker = this.#waiting.get(told.id);
    this.#waiting.delete(told.id);
    if (told.type === "reply") asker?.resolve(told.reply);
    else asker?.reject(new Refusal(told.refusal));
  }

  #retry() {
    this.#drop();
    setTimeout(() => this.#connect(), this.#pause);
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE_MS);
    this.#listener.onLoss();
  }

  #drop() {
    const socket = this.#socket;
    [this.#socket, this.#isLive] = [undefined, false];
    socket?.close();
    this.#settleFirst();
    const lost = new Error("The connection was lost before the answer came.");
    for (const { reject } of this.#waiting.values()) reject(lost);
    this.#waiting.clear();
  }
}
