// The selected code, as a part of a message.

import * as vscode from "vscode";

/** All of it is marked as code, so that nothing in a file can be a command or attach another file. */
export function quotedSelection(): string | undefined {
  const editor = vscode.window.activeTextEditor;
  const selections = editor?.selections.filter((selection) => !selection.isEmpty) ?? [];
  if (!editor || selections.length === 0) {
    void vscode.window.showInformationMessage("Select some code first.");
    return undefined;
  }
  const { document } = editor;
  const name = vscode.workspace.asRelativePath(document.uri, false).replace(/[`\n]/g, "?");
  const quote = (selection: vscode.Selection): string => {
    const code = document.getText(selection).replaceAll("\r\n", "\n").replace(/\n$/, "");
    const longest = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
    const fence = "`".repeat(longest + 1);
    const [first, last] = [
      selection.start.line + 1,
      selection.start.line + code.split("\n").length,
    ];
    const lines = first === last ? `line ${first}` : `lines ${first}-${last}`;
    return `In \`${name}\`, ${lines}${document.isDirty ? " (not saved)" : ""}:\n${fence}\n${code}\n${fence}\n`;
  };
  return selections.map(quote).join("");
}
