// What the bridge sends the page, and what the page needs from where it runs.

export type Tree = string | [string, Record<string, string>, ...Tree[]];

export interface Attempts {
  type: "attempts";
  attempts: {
    id: string;
    model: string;
    outcome: string;
    files: number;
    added: number;
    removed: number;
    usd: number | null;
    changed_tests: unknown[];
    check_files: unknown[];
  }[];
  awaits_pick: boolean;
}

/** A subagent or an attempt that is at work. */
export interface Agent {
  id: string;
  name: string;
  doing: string | null;
}

export type Section =
  | { type: "text" | "copy"; text: string }
  | { type: "table"; rows: string[][] }
  | { type: "checkpoints" }
  | Attempts
  | Restoring;

export interface RestoreRequest {
  action: "undo" | "rewind" | "redo";
  message: string | null;
  take?: unknown[];
  conversation?: boolean;
  dry_run?: boolean;
}

export interface Restoring {
  type: "restoring";
  files: { path: string; real_paths: unknown[]; status: "restored" | "unsure" | "left" }[];
  request: RestoreRequest;
}

export interface Output {
  sections: Section[];
  failure?: string | null;
}

export interface Piece {
  text: string;
  token: string;
  is_changed: boolean;
}

export interface DiffLine {
  kind: "context" | "added" | "removed" | "header" | "remark";
  number: number | null;
  pieces: Piece[];
}

export interface FileSummary {
  path: unknown;
  name: string;
  remark: string;
  added: number;
  removed: number;
  parts: string[];
  is_reviewed: boolean;
}

export interface Review {
  scope: { message: string | null; attempt?: string; with_reviewed: boolean };
  title: string;
  files: FileSummary[];
  hidden: number;
  notice: string | null;
}

export interface Hunk {
  id: string;
  number: number | null;
  lines: DiffLine[];
  is_reviewed: boolean;
  is_changed_since: boolean;
}

export interface FileReview {
  summary: FileSummary;
  hunks: Hunk[];
  sides: Comparison | null;
}

export interface Todo {
  content: string;
  status: string;
}

export interface Plan {
  text: string;
  blocks: Tree[];
}

export interface CallCell {
  kind: "call";
  tool: string;
  is_users: boolean;
  subject: string;
  agent: string | null;
  state: "waiting" | "running" | "ok" | "error" | "denied" | "interrupted";
  output: string;
  lines?: DiffLine[];
  plan: Tree[] | null;
  seconds?: number | null;
}

export interface FilesCell {
  kind: "files";
  count: number;
  files: { name: string; path: unknown; fate: string }[];
  message: string | null;
}

export type Cell = { id: number } & (
  | { kind: "user"; text: string; attached: string[]; uuid: string | null }
  | { kind: "unsent"; uuid: string; text: string }
  /** The first `keep` blocks stay, and `blocks` follow them. */
  | { kind: "reply" | "reasoning"; keep: number; blocks: Tree[] }
  | { kind: "note"; tone: string; text: string }
  | { kind: "tasks"; todos: Todo[] }
  | ({ kind: "output" } & Output)
  | CallCell
  | FilesCell
);

export interface Prompt {
  seq: number;
  call: string;
  title: string;
  subject: string;
  lines?: DiffLine[];
  plan: Plan | null;
  reason: string;
  grant: string;
  suggestions: string[];
}

export interface Question {
  text: string;
  options: { label: string; description: string }[];
  is_multiple: boolean;
  takes_text: boolean;
  default?: string;
}

export interface Inquiry {
  seq: number;
  server: string | null;
  message: string;
  questions: Question[];
}

export interface Status {
  turn_running: boolean;
  running_tasks: number;
  permission_mode: string;
  sandbox: "off" | "on" | "unavailable";
  forwarded_ports: { inside: number; outside: number }[];
  model: { model: string } | null;
  window: number | null;
  context_tokens: number;
  usd: number;
  is_cost_incomplete: boolean;
}

export interface Turn {
  number: number;
  usd: number;
  cost: string;
  hit_rate: number;
}

export interface Tokens {
  input: number;
  output: number;
  cache_read: number;
  cache_write: number;
}

/** A part is there only if it has changed. A connection's first patch has all, and `left_out`. */
export interface Patch {
  type: "patch";
  agents?: Agent[];
  can_continue?: boolean;
  cells: Cell[];
  notices: string[];
  left_out?: number;
  status?: Status;
  prompt?: Prompt | null;
  inquiry?: Inquiry | null;
  /** How far a running restore has got. */
  progress?: string | null;
  queue?: { uuid: string; text: string }[];
  turns?: Turn[];
  /** The messages whose changes have all been taken back. */
  undone?: string[];
  /** The restore that a redo would take back, and whether it has come after the last message. */
  redo?: { message: string | null; is_recent: boolean } | null;
  /** The end of the latest turn. */
  ended?: { seq: number; problem: string | null } | null;
  /** The task list, while a part of it is open. */
  todos?: Todo[];
  tokens?: Tokens;
}

export interface Command {
  name: string;
  arguments: string;
  help: string;
  effect: string;
}

export interface Comparison {
  before: string | null;
  after: string | null;
  diff: string;
}

export interface Reply {
  command?: Output;
  commands?: Command[];
  comparison?: Comparison;
  uploaded?: string;
  paths?: string[];
  queued?: { uuid: string };
  work_started?: { turn: number };
  review?: Review;
  file_review?: FileReview | null;
}

export type Told =
  | Patch
  | { type: "reply"; id: number; reply: Reply }
  | { type: "refusal"; id: number; refusal: { kind: string; message: string } };

export interface Listed {
  id: string;
  title: string;
  running: boolean;
  waiting: boolean;
  elsewhere: boolean;
  branch: boolean;
  updated: string | null;
  log: string | null;
}

/** A file that waits to be sent. */
export interface KeptFile {
  key: string;
  name: string;
}

export interface Draft {
  text: string;
  files: KeptFile[];
}

export interface Sent extends Draft {
  uuid: string;
  session: string;
  /** The session has answered that it has it. */
  isAccepted: boolean;
}

/** What the page shows. `review` has the arguments of `/changes`. */
export interface Address {
  session: string | null;
  review: string | null;
}

/** A session, and how many of its last cells to start with. */
export interface View {
  session: string;
  cells: number;
}

export interface Socket {
  send(text: string): void;
  close(): void;
}

/** The way to the bridge. */
export interface Link {
  sessions(): Promise<Listed[]>;
  create(): Promise<string>;
  /** Without a view, the socket sends the list of sessions. */
  open(view: View | null, onText: (text: string) => void, onClose: () => void): Socket;
}

/** Where the page runs: in a browser, or in an editor. */
export interface Place {
  link: Link;
  /** Where to start. */
  address: Address;
  /** With `isStep`, the user may want to go back to the address before it. */
  onMove(address: Address, isStep: boolean): void;
  recall(key: string): string | null;
  remember(key: string, value: string): void;
  /** In a viewer of its own. */
  showDiff?(path: string, sides: Comparison): void;
  onAsked?(what: string): void;
}

/** What the parts of the page can do. A failure is shown, and nothing comes of it. */
export interface Actions {
  op(op: object): Promise<Reply | undefined>;
  restore(request: RestoreRequest): Promise<boolean>;
  review(typed: string, path?: unknown): Promise<void>;
  run(text: string): void;
  addToDraft(text: string): void;
  hasReturned(uuid: string): boolean;
  /** Shows an edit that waits for approval in the editor's own viewer. */
  showProposal(path: string, call: string): Promise<void>;
  hasViewer: boolean;
}
