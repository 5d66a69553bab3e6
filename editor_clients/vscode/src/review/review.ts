import * as vscode from "vscode";

import type { Chat } from "../chat/chat";
import type { Daemon } from "../daemon/daemon";
import { VirtualDocuments } from "../editor/documents";
import { count, fileName } from "../format";
import { pathOf, uriOf } from "../paths";
import type * as p from "../protocol";
import { coalesced, Component, confirm, errorOf, plain, report } from "../ui";

const REMEMBERED = "inlineSessions";

export interface PlacedHunk extends p.Hunk {
  target: p.ChangesParams;
}

/** The changes under review: those of the open session, and of this window's inline edits. */
export class Review extends Component {
  private lists = new Map<string, p.ChangeList>();
  private inline: string[];
  private refreshes = 0;
  private applied = 0;
  private lastReverted?: string;
  private readonly originals = new VirtualDocuments("agentls-before", (path, query) => this.original(path, query));

  constructor(
    private readonly daemon: Daemon,
    private readonly chat: Chat,
    private readonly memory: vscode.Memento,
  ) {
    super();
    this.inline = memory.get(REMEMBERED, []);
    const soon = coalesced(100, () => daemon.ready && daemon.background(this.refresh()));
    const touched = (document: vscode.TextDocument) => {
      if (this.lists.size && this.hunksIn(document.uri).length) soon();
    };
    this.own(
      this.originals,
      daemon.onChange(soon),
      chat.follower.onUpdate((update) => {
        if (update.kind === "delta") return;
        if (update.kind !== "event" || ["changes.updated", "session.rewound"].includes(update.event.type)) soon();
      }),
      vscode.workspace.onDidChangeTextDocument(({ document }) => touched(document)),
      vscode.workspace.onDidOpenTextDocument(touched),
      vscode.workspace.onDidCloseTextDocument(touched),
    );
  }

  of(sessionId: string | undefined): p.FileChange[] {
    return this.lists.get(sessionId ?? "")?.items ?? [];
  }

  skipped(sessionId: string | undefined): p.Skipped[] {
    return this.lists.get(sessionId ?? "")?.skipped ?? [];
  }

  paths(): string[] {
    return [...new Set([...this.lists.values()].flatMap(({ items }) => items.map(({ path }) => path)))];
  }

  hunksIn(uri: vscode.Uri): PlacedHunk[] {
    const path = pathOf(uri);
    return [...this.lists]
      .flatMap(([sessionId, { items }]) =>
        (items.find((file) => file.path === path)?.hunks ?? []).map((hunk) => ({
          ...hunk,
          target: { sessionId, path, hunkId: hunk.id },
        })),
      )
      .sort((a, b) => a.startLine - b.startLine);
  }

  include(sessionId: string): void {
    this.remember([...this.inline, sessionId]);
  }

  async refresh(): Promise<void> {
    const turn = ++this.refreshes;
    const { session } = this.chat;
    const lists = new Map<string, p.ChangeList>();
    for (const sessionId of new Set([...(session && !session.parentId ? [session.id] : []), ...this.inline])) {
      const list = await this.list(sessionId);
      if (list?.items.length || list?.skipped.length) lists.set(sessionId, list);
      else if (this.inline.includes(sessionId) && (!list || (await this.isOver(sessionId)))) {
        this.remember(this.inline.filter((id) => id !== sessionId));
      }
    }
    if (turn < this.applied) return;
    [this.applied, this.lists] = [turn, lists];
    this.originals.refresh();
    this.changed.fire();
  }

  async keep(target: p.ChangesParams): Promise<void> {
    await this.daemon.request("changes.keep", target);
    await this.refresh();
  }

  async revert(target: p.ChangesParams): Promise<void> {
    const { sessionId, path, hunkId } = target;
    const files = this.of(sessionId).filter((file) => !path || file.path === path);
    const warning = commandWarning(files);
    if (!hunkId && (warning || !path)) {
      const question = `Revert the agent's changes in ${count(files.length, "file")}?`;
      if (!(await confirm(question, `Your own edits stay.${warning}`, "Revert"))) return;
    }
    const reverted = await this.daemon.request("changes.revert", target);
    this.lastReverted = sessionId;
    reportConflicts(reverted);
    await this.refresh();
    if (hunkId || !reverted.paths.length) return;
    void vscode.window
      .showInformationMessage(`Reverted ${count(reverted.paths.length, "file")}.`, "Undo")
      .then((undo) => {
        if (undo) this.undoRevert(sessionId).catch(report);
      });
  }

  async undoRevert(sessionId = this.lastReverted ?? this.chat.target.sessionId): Promise<void> {
    reportConflicts(await this.daemon.request("changes.restore", { sessionId }));
    await this.refresh();
  }

  /** Opens one file in the diff editor, or all in the multi-file one. */
  async open({ sessionId, path }: p.ChangesParams): Promise<void> {
    const sides = ({ path, status }: p.FileChange) => [
      this.originals.uri(path, { sessionId }),
      status === "deleted" ? this.originals.uri(path, {}) : uriOf(path),
    ];
    const files = this.of(sessionId);
    const file = files.find((file) => file.path === path);
    if (file?.binary) {
      await vscode.commands.executeCommand("vscode.open", uriOf(file.path));
    } else if (file) {
      await vscode.commands.executeCommand("vscode.diff", ...sides(file), `${fileName(file.path)} (agent's changes)`);
    } else if (files.length) {
      const rows = files
        .filter(({ binary }) => !binary)
        .map((file) => {
          const [before, after] = sides(file);
          return [uriOf(file.path), file.status === "added" ? null : before, file.status === "deleted" ? null : after];
        });
      await vscode.commands.executeCommand("vscode.changes", "Agent's changes", rows);
    } else {
      void vscode.window.showInformationMessage("This session has no changes to review.");
    }
  }

  /** The file as it would be with the session's hunks taken back. */
  private async original(path: string, query: URLSearchParams): Promise<string> {
    const sessionId = query.get("sessionId");
    if (!sessionId) return "";
    const file = this.of(sessionId).find((file) => file.path === path);
    if (file?.status === "deleted") return file.hunks.flatMap(({ removed }) => removed).join("\n") + "\n";
    const document = await vscode.workspace.openTextDocument(uriOf(path)).then(undefined, () => undefined);
    let lines = document?.getText().split(/\r?\n/) ?? [];
    for (const { startLine, added, removed, conflict } of [...(file?.hunks ?? [])].reverse()) {
      if (!conflict)
        lines = [...lines.slice(0, startLine - 1), ...removed, ...lines.slice(startLine - 1 + added.length)];
    }
    return lines.join("\n");
  }

  private async list(sessionId: string): Promise<p.ChangeList | undefined> {
    try {
      return await this.daemon.request("changes.list", { sessionId });
    } catch (error) {
      if (errorOf(error).type !== "session.not-found") throw error;
      return undefined;
    }
  }

  /** Whether an inline edit has ended with nothing left to review. */
  private async isOver(sessionId: string): Promise<boolean> {
    const { status, outcome } = await this.daemon.request("session.get", { sessionId });
    return status === "idle" && Boolean(outcome) && !(await this.list(sessionId))?.items.length;
  }

  private remember(inline: string[]): void {
    this.inline = inline;
    void this.memory.update(REMEMBERED, inline);
  }
}

export function commandWarning(files: p.FileChange[]): string {
  const names = files
    .filter((file) => file.duringCommand)
    .map(({ path }) => vscode.workspace.asRelativePath(uriOf(path)));
  const listed = names.length > 15 ? [...names.slice(0, 15), `and ${names.length - 15} more`] : names;
  return names.length ? `\n\nThese changed while a command ran, perhaps by another program:\n${listed.join("\n")}` : "";
}

export function reportConflicts({ conflicts }: p.Reverted): void {
  const reasons = conflicts.map(({ path, reason }) => `${fileName(path)}: ${reason}`);
  if (reasons.length) void vscode.window.showWarningMessage(plain(`Some changes were left. ${reasons.join("; ")}`));
}
