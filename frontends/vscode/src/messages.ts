// What passes between the extension and its panel. The token never does.

import type { Comparison } from "../../web/types.d.ts";

export type FromPanel =
  | { type: "ready" | "asked" }
  | { type: "sessions" | "create"; id: number }
  | { type: "open"; id: number; session: string; cells: number }
  | { type: "text"; id: number; text: string }
  | { type: "close"; id: number }
  | { type: "diff"; path: string; sides: Comparison };

export type Order = { type: "new" | "interrupt" } | { type: "send" | "draft"; text: string };

export type ToPanel =
  | Order
  | { type: "answer"; id: number; value?: unknown; problem?: string }
  | { type: "text"; id: number; text: string }
  | { type: "close"; id: number };
