/** Which of VS Code's documents are the user's buffers, and so are synced to the daemon. */

import * as vscode from "vscode";
import type { Middleware } from "vscode-languageclient";

/** A wildcard alone scores lower, which would list the quick fix and the lenses behind those of other extensions. */
export const ANY_SCHEME = [{ scheme: "file" }, { scheme: "untitled" }, { scheme: "*" }];

/**
 * A file, an untitled document, or text of any other scheme that has a tab. VS Code also keeps output channels, commit
 * messages and the old sides of diffs as documents, which the user never opened.
 */
export function isBuffer(uri: vscode.Uri): boolean {
  if (uri.scheme === "file" || uri.scheme === "untitled") return true;
  if (uri.scheme.startsWith("agentls-")) return false;
  return vscode.window.tabGroups.all.some(({ tabs }) => tabs.some((tab) => textOf(tab)?.toString() === uri.toString()));
}

function textOf({ input }: vscode.Tab): vscode.Uri | undefined {
  if (input instanceof vscode.TabInputTextDiff) return input.modified;
  return input instanceof vscode.TabInputText ? input.uri : undefined;
}

/** Lets a language client sync only buffers. It adds those that the daemon has to `opened`. */
export function onlyBuffers(opened: Set<vscode.TextDocument>): Middleware {
  return {
    async didOpen(document, next) {
      if (opened.has(document) || !isBuffer(document.uri)) return;
      opened.add(document);
      await next(document);
    },
    didChange: async (event, next) => (opened.has(event.document) ? next(event) : undefined),
    didSave: async (document, next) => (opened.has(document) ? next(document) : undefined),
    didClose: async (document, next) => (opened.delete(document) ? next(document) : undefined),
  };
}
