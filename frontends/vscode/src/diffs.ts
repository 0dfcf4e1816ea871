// Both sides of a change, in the editor's own viewer.

import { basename } from "node:path";
import * as vscode from "vscode";
import type { Comparison } from "../../web/types.d.ts";

export const DIFF_SCHEME = "biu-diff";

export class Diffs implements vscode.TextDocumentContentProvider {
  readonly #texts = new Map<string, string>();
  #count = 0;

  provideTextDocumentContent(uri: vscode.Uri): string | undefined {
    return this.#texts.get(uri.query);
  }

  async show(path: string, sides: Comparison): Promise<void> {
    const [before, after] = [sides.before, sides.after].map((text) => {
      const query = `${++this.#count}`;
      this.#texts.set(query, text ?? "");
      return vscode.Uri.from({ scheme: DIFF_SCHEME, path: `/${basename(path)}`, query });
    });
    await vscode.commands.executeCommand("vscode.diff", before, after, `${basename(path)} (biu)`);
  }

  forget({ uri }: vscode.TextDocument): void {
    if (uri.scheme === DIFF_SCHEME) this.#texts.delete(uri.query);
  }
}
