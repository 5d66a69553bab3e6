import * as vscode from "vscode";

import type { Chat } from "../chat/chat";
import type { ChatView } from "../chat/view";
import type { Daemon } from "../daemon/daemon";
import { isBuffer } from "../editor/buffers";
import { openDocument, VirtualDocuments } from "../editor/documents";
import { fileName } from "../format";
import { uriOf } from "../paths";
import type * as p from "../protocol";
import { Sight } from "../seen";
import type { Sessions } from "../sessions/sessions";
import { commands, Component, report, setContext, setting, tooSoon } from "../ui";
import { HeldKey } from "./heldKey";
import { Notifications } from "./notifications";
import { Words } from "./words";

const SCHEME = "agentls-ask";

/** Brings asks to the user outside the chat: as a diff, and as a notification when the chat does not show them. */
export class Asks extends Component {
  private readonly documents = new VirtualDocuments(SCHEME, (path, query) => this.read(path, query));
  private readonly previewed = new Set<string>();
  /** The asks to which an answer is on its way. */
  private readonly answering = new Set<string>();
  private readonly notifications = new Notifications({
    isOpen: (askId) => Boolean(this.find(askId)),
    answer: (params) => this.answer(params),
    show: (ask, session) => this.show(ask, session),
  });
  private readonly heldKey = new HeldKey();
  private readonly inChat = new Sight();
  private readonly inDiff: Sight = new Sight(() => setContext("diffSeen", this.inDiff.settled));
  readonly words: Words;
  /** The user has typed in an editor since the last prompt or answer. A diff that opened now would take their keys. */
  private typing = false;
  /** The ask whose diff hands the focus to the editor behind it, as it closes. */
  private handsOver?: string;

  constructor(
    private readonly daemon: Daemon,
    private readonly sessions: Sessions,
    private readonly chat: Chat,
    private readonly view: ChatView,
    memory: vscode.Memento,
  ) {
    super();
    this.words = new Words(memory);
    const answering = (answer: string) => (uri?: unknown) => this.answerInFront(answer, uri);
    this.own(
      this.documents,
      this.heldKey,
      ...[sessions, chat, view].map((source) => source.onChange(() => this.update())),
      vscode.window.onDidChangeTextEditorSelection(({ kind, textEditor }) => {
        this.typing ||= kind === vscode.TextEditorSelectionChangeKind.Keyboard && isBuffer(textEditor.document.uri);
      }),
      vscode.window.tabGroups.onDidChangeTabs(() => this.inDiff.show(askInActiveTab())),
      vscode.window.tabGroups.onDidChangeTabGroups(() => this.inDiff.show(askInActiveTab())),
      chat.onSend(() => (this.typing = false)),
      commands({ allow: answering("once"), allowAlways: answering("always"), reject: answering("reject") }),
      // The diff's buttons. VS Code would squeeze the keys of the commands above into their labels.
      commands({ allowDiff: answering("once"), rejectDiff: answering("reject") }),
    );
  }

  /** What was typed into the ask's field goes with the answer, wherever that is given. */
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
    await this.withWords(params.askId, (words) =>
      this.daemon.request("ask.answer", { ...params, feedback: words || undefined }),
    );
  }

  /** A refusal is sent as a prompt, so its mentions are attached, and a plain yes is not taken for a no. */
  async sendWords(askId: string): Promise<void> {
    this.typing = false;
    const ask = this.find(askId);
    await this.withWords(askId, (text) =>
      ask?.kind === "permission" && !text.startsWith("/")
        ? this.daemon.request("session.prompt", { sessionId: ask.sessionId, askId, text, mentions: true })
        : this.daemon.request("ask.answer", {
            askId,
            ...(ask?.kind === "question" ? { answer: text } : { answer: "reject", feedback: text }),
          }),
    );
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

  /** One answer at a time: the daemon takes longer over words than over an Allow, which would overtake them. */
  async alone<T>(askId: string, send: () => Promise<T>): Promise<T> {
    if (this.answering.has(askId)) throw new Error("Your first answer is still on its way, so this one was not sent.");
    this.answering.add(askId);
    try {
      return await send();
    } finally {
      this.answering.delete(askId);
      this.update();
    }
  }

  private withWords(askId: string, send: (words: string) => Promise<unknown>): Promise<void> {
    return this.alone(askId, () => this.words.sending(askId, send));
  }

  private find(askId: string | undefined): p.Ask | undefined {
    return this.sessions.allAsks().find(({ id }) => id === askId);
  }

  /** A command is meant for the ask of the diff that it was run on, or else for the one that the chat shows. */
  private async answerInFront(answer: string, clicked: unknown): Promise<void> {
    const fromDiff = clicked instanceof vscode.Uri ? askIdOf(clicked) : askInActiveTab();
    const ask = fromDiff ? this.find(fromDiff) : this.sessions.asksOf(this.chat.sessionId)[0];
    if (ask?.kind !== "permission") throw new Error("Nothing is waiting for permission here.");
    if (answer !== "reject" && !fromDiff && !this.view.visible) return this.view.compose({});
    if (answer !== "reject" && !(fromDiff ? this.inDiff : this.inChat).consents(ask.id)) return tooSoon();
    if (!fromDiff) return this.answer({ askId: ask.id, answer });
    await this.heldKey.ignoreRepeats();
    const inChat = this.view.visible;
    this.handsOver = inChat ? undefined : ask.id;
    await Promise.all([this.answer({ askId: ask.id, answer }), inChat && this.view.compose({})]);
    if (!inChat) await vscode.commands.executeCommand("workbench.action.focusActiveEditorGroup");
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
    this.inChat.show(this.view.visible ? first?.id : undefined);
    this.closeStalePreviews();
    this.inDiff.show(askInActiveTab()); // a tab that a reload restored brings no event
    // A child's chat has no composer to take them.
    if (this.sessions.loaded && this.view.visible && this.chat.showsComposer) {
      const late = this.words.takeLate((id) => !this.find(id) && !this.answering.has(id));
      for (const [askId, text] of late) this.view.putBack({ text }, askId);
    }
    if (first && this.view.visible && setting("openDiffs", true) && !this.previewed.has(first.id)) {
      this.previewed.add(first.id);
      if (!this.typing) this.preview(first.id, { preserveFocus: true }).catch(report);
    }
    const { session: open } = this.chat;
    for (const session of new Set([...this.sessions.here(), ...(open ? [open] : [])])) {
      const [ask] = this.sessions.asksOf(session.id);
      if (ask && !(ask === first && this.view.visible)) this.notifications.add(ask, session);
    }
  }

  private async show(ask: p.Ask, session: p.Session): Promise<void> {
    this.previewed.add(ask.id);
    await vscode.commands.executeCommand("agentls.openSession", session.id);
    await this.preview(ask.id, {});
  }

  private closeStalePreviews(): void {
    if (!this.sessions.loaded) return;
    const stale = vscode.window.tabGroups.all
      .flatMap(({ tabs }) => tabs)
      .filter((tab) => askInTab(tab) && !this.find(askInTab(tab)));
    // To focus the next editor afterwards is not enough: that does nothing until it has loaded its text.
    const preserveFocus = !stale.some((tab) => askInTab(tab) === this.handsOver);
    if (stale.length) this.daemon.background(Promise.resolve(vscode.window.tabGroups.close(stale, preserveFocus)));
  }
}

function askIdOf(uri: vscode.Uri): string | undefined {
  return (uri.scheme === SCHEME && new URLSearchParams(uri.query).get("askId")) || undefined;
}

function askInTab(tab: vscode.Tab | undefined): string | undefined {
  return tab?.input instanceof vscode.TabInputTextDiff ? askIdOf(tab.input.modified) : undefined;
}

function askInActiveTab(): string | undefined {
  return askInTab(vscode.window.tabGroups.activeTabGroup.activeTab);
}
