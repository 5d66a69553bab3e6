import * as vscode from "vscode";

import type { Chat } from "./chat/chat";
import type { ChatView } from "./chat/view";
import type { Daemon } from "./daemon/daemon";
import { isBuffer } from "./editor/buffers";
import { openDocument, VirtualDocuments } from "./editor/documents";
import { fileName, titleOf } from "./format";
import { uriOf } from "./paths";
import type * as p from "./protocol";
import type { Sessions } from "./sessions/sessions";
import { commands, Component, plain, report, setContext, setting } from "./ui";

const SCHEME = "agentls-ask";
/** A notification shows little, on one line. What does not fit cannot be allowed from there. */
const MAX_NOTIFIED = 120;

/** Brings asks to the user outside the chat: as a diff, and as a notification when the chat does not show them. */
export class Asks extends Component {
  private readonly documents = new VirtualDocuments(SCHEME, (path, query) => this.read(path, query));
  private readonly previewed = new Set<string>();
  private readonly notified = new Set<string>();
  /** The user has typed in an editor since the last prompt or answer. A diff that opened now would take their keys. */
  private typing = false;

  constructor(
    private readonly daemon: Daemon,
    private readonly sessions: Sessions,
    private readonly chat: Chat,
    private readonly view: ChatView,
  ) {
    super();
    const answering = (answer: string) => (uri?: unknown) => this.answer({ askId: this.inFront(uri).id, answer });
    this.own(
      this.documents,
      ...[sessions, chat, view].map((source) => source.onChange(() => this.update())),
      vscode.window.onDidChangeTextEditorSelection(({ kind, textEditor }) => {
        this.typing ||= kind === vscode.TextEditorSelectionChangeKind.Keyboard && isBuffer(textEditor.document.uri);
      }),
      chat.onSend(() => (this.typing = false)),
      commands({ allow: answering("once"), allowAlways: answering("always"), reject: answering("reject") }),
      // The diff's buttons. VS Code would squeeze the keys of the commands above into their labels.
      commands({ allowDiff: answering("once"), rejectDiff: answering("reject") }),
    );
  }

  async answer(params: p.AnswerParams): Promise<void> {
    this.typing = false;
    // The file takes its diff's place. Only the active tab can be saved without being formatted.
    const tab = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
    if (
      params.answer !== "reject" &&
      tab instanceof vscode.TabInputTextDiff &&
      askIdOf(tab.modified) === params.askId
    ) {
      const document = openDocument(uriOf(this.documents.pathOf(tab.modified)));
      if (document) await vscode.window.showTextDocument(document, { preserveFocus: true });
    }
    await this.daemon.request("ask.answer", params);
  }

  /** Opens a proposed edit in the diff editor. Both sides are read-only, so saving cannot be taken for consent. */
  async preview(askId: string, { path, preserveFocus }: { path?: string; preserveFocus?: boolean }): Promise<void> {
    const diffs = this.find(askId)?.diffs ?? [];
    const index = path ? diffs.findIndex((diff) => diff.path === path) : 0;
    const diff = diffs[index];
    if (!diff) return;
    const [before, after] = ["before", "after"].map((side) => this.documents.uri(diff.path, { askId, side }));
    const title = `${fileName(diff.path)} (proposed${diffs.length > 1 ? `, ${index + 1} of ${diffs.length} files` : ""})`;
    await vscode.commands.executeCommand("vscode.diff", before, after, title, { preserveFocus, preview: false });
    this.closeStalePreviews(); // it may have been answered meanwhile
  }

  private find(askId: string | null): p.Ask | undefined {
    return this.sessions.allAsks().find(({ id }) => id === askId);
  }

  /** The ask that a command is meant for: that of the diff it was run on, or else the one that the chat shows. */
  private inFront(clicked: unknown): p.Ask {
    const fromDiff = askIdOf(clicked instanceof vscode.Uri ? clicked : vscode.window.activeTextEditor?.document.uri);
    const ask = fromDiff ? this.find(fromDiff) : this.sessions.asksOf(this.chat.sessionId)[0];
    if (ask?.kind !== "permission") throw new Error("Nothing is waiting for permission.");
    return ask;
  }

  private async read(path: string, query: URLSearchParams): Promise<string> {
    // A tab restored after a reload may outlive its ask; it is about to be closed.
    const previews = await this.daemon.request("ask.preview", { askId: query.get("askId") ?? "" }).catch(() => null);
    const file = previews?.items.find((item) => item.path === path);
    return (query.get("side") === "before" ? file?.before : file?.after) ?? "";
  }

  private update(): void {
    const [first] = this.sessions.asksOf(this.chat.sessionId);
    setContext("asking", this.sessions.allAsks().length > 0);
    this.closeStalePreviews();
    if (first && this.view.visible && setting("openDiffs", true) && !this.previewed.has(first.id)) {
      this.previewed.add(first.id);
      if (!this.typing) this.preview(first.id, { preserveFocus: true }).catch(report);
    }
    const { session: open } = this.chat;
    for (const session of new Set([...this.sessions.here(), ...(open ? [open] : [])])) {
      const [ask] = this.sessions.asksOf(session.id);
      if (!ask || (ask === first && this.view.visible) || this.notified.has(ask.id)) continue;
      this.notified.add(ask.id);
      this.notify(ask, session).catch(report);
    }
  }

  private async notify(ask: p.Ask, session: p.Session): Promise<void> {
    const subject = ask.command === undefined ? (ask.heading ?? "") : `${ask.call?.label}: ${ask.command}`;
    const fits = subject.length <= MAX_NOTIFIED && !/\p{C}/u.test(subject);
    const show = ask.kind !== "permission" ? "Answer" : ask.diffs.length ? "Show Diff" : "Show";
    const buttons = ask.kind === "permission" && fits && !ask.reason ? ["Allow", "Reject", show] : [show];
    const text = `${titleOf(session)} — ${fits ? subject : `${subject.slice(0, MAX_NOTIFIED)}…`}`;
    const choice = await vscode.window.showWarningMessage(plain(text), ...buttons);
    if (choice === show) {
      this.previewed.add(ask.id);
      await vscode.commands.executeCommand("agentls.openSession", session.id);
      await this.preview(ask.id, {});
    } else if (choice) {
      await this.answer({ askId: ask.id, answer: choice === "Allow" ? "once" : "reject" });
    }
  }

  private closeStalePreviews(): void {
    if (!this.sessions.loaded) return;
    const stale = vscode.window.tabGroups.all
      .flatMap(({ tabs }) => tabs)
      .filter(({ input }) => {
        const askId = input instanceof vscode.TabInputTextDiff && askIdOf(input.modified);
        return askId && !this.find(askId);
      });
    if (stale.length) this.daemon.background(Promise.resolve(vscode.window.tabGroups.close(stale, true)));
  }
}

function askIdOf(uri: vscode.Uri | undefined): string | null {
  return uri?.scheme === SCHEME ? new URLSearchParams(uri.query).get("askId") : null;
}
