import { lstatSync } from "node:fs";
import * as vscode from "vscode";

import { VirtualDocuments } from "../editor/documents";
import { count, fileName, remarkOn } from "../format";
import { uriOf } from "../paths";
import type * as p from "../protocol";
import { Component, plain } from "../ui";
import { hasLines } from "./listing";
import { announceNoLines, nameOf } from "./messages";
import type { Review, Target } from "./review";

/** The multi-file diff editor reads all of its files at once. */
export const MAX_DIFFS = 100;

/** Shows the files under review in the diff editor. */
export class Diffs extends Component {
  private readonly originals = new VirtualDocuments("agentls-before", (path, query) => this.original(path, query));

  constructor(private readonly review: Review) {
    super();
    this.own(
      this.originals,
      review.onListed((paths) => this.originals.refresh(paths)),
    );
  }

  /** One file, or else all of them. */
  async open({ sessionId, path }: Target): Promise<void> {
    const files = [...(this.review.of(sessionId)?.files.values() ?? [])];
    const file = files.find((file) => file.path === path);
    const diffs = files.filter(hasDiff);
    if (file) {
      await this.openFile(sessionId, file);
    } else if (path || !files.length) {
      void vscode.window.showInformationMessage(`This ${path ? "file" : "session"} has no changes to review.`);
    } else if (diffs.length && diffs.length <= MAX_DIFFS) {
      const rows = diffs.map((file) => {
        const [before, after] = this.sides(sessionId, file);
        return [uriOf(file.path), file.status === "added" ? null : before, file.status === "deleted" ? null : after];
      });
      await vscode.commands.executeCommand("vscode.changes", "Agent's changes", rows);
    } else {
      await this.pick(sessionId);
    }
  }

  /** Lets the user search all the files for one to open. */
  async pick(sessionId: string): Promise<void> {
    const items = [...(this.review.of(sessionId)?.files.values() ?? [])].map((file) => ({
      label: plain(nameOf(file.path)),
      description: plain(remarkOn(file, nameOf) || file.status),
      path: file.path,
    }));
    const picked = await vscode.window.showQuickPick(items, { title: `${count(items.length, "file")} to review` });
    if (picked) await this.open({ sessionId, path: picked.path });
  }

  private async openFile(sessionId: string, file: p.FileChange): Promise<void> {
    const { path, status } = file;
    if (hasDiff(file)) {
      const title = `${fileName(path)} (agent's changes)`;
      await vscode.commands.executeCommand("vscode.diff", ...this.sides(sessionId, file), title);
    } else if (status !== "deleted" && !isLink(path)) {
      await vscode.commands.executeCommand("vscode.open", uriOf(path));
    } else {
      announceNoLines(file);
    }
  }

  private sides(sessionId: string, { path, status }: p.FileChange): vscode.Uri[] {
    return [this.originals.uri(path, { sessionId }), status === "deleted" ? this.originals.uri(path, {}) : uriOf(path)];
  }

  /** The file as it would be with the session's hunks taken back. */
  private async original(path: string, query: URLSearchParams): Promise<string> {
    if (!query.has("sessionId")) return "";
    const listing = this.review.of(query.get("sessionId") ?? "");
    const file = listing?.files.get(path);
    const deleted = file?.status === "deleted";
    const document = deleted
      ? undefined
      : await vscode.workspace.openTextDocument(uriOf(path)).then(undefined, () => undefined);
    const hunks = listing && file ? (listing.hunks.get(path) ?? (await listing.hunksNow(path))) : [];
    if (deleted) return hunks.flatMap(({ removed }) => removed).join("\n") + "\n";
    let lines = document?.getText().split(/\r?\n/) ?? [];
    for (const { startLine, added, removed, conflict } of [...hunks].reverse()) {
      if (!conflict)
        lines = [...lines.slice(0, startLine - 1), ...removed, ...lines.slice(startLine - 1 + added.length)];
    }
    return lines.join("\n");
  }
}

/** To open a link would show what it leads to. */
function isLink(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
}

function hasDiff(file: p.FileChange): boolean {
  return hasLines(file) && !(file.detail && isLink(file.path));
}
