import * as vscode from "vscode";

import type { Chat } from "../chat/chat";
import type { ChatView } from "../chat/view";
import type { Daemon } from "../daemon/daemon";
import { contains, relative } from "../format";
import { folderOf, folders, pathOf } from "../paths";
import type * as p from "../protocol";
import type { Review } from "../review/review";
import { commands, Component, plain } from "../ui";
import { activeEditor, excerpt } from "./focus";

const CONTEXT_LINES = 10;
const INLINE_TOOLS = ["read", "grep", "glob", "edit", "apply_patch", "diagnostics", "navigate"];

/** What starts from the code: adding to the chat, fixing a diagnostic, and editing in place. */
export class EditorActions extends Component implements vscode.CodeActionProvider {
  constructor(
    private readonly daemon: Daemon,
    private readonly chat: Chat,
    private readonly view: ChatView,
    private readonly review: Review,
  ) {
    super();
    this.own(
      vscode.languages.registerCodeActionsProvider([{ scheme: "file" }, { scheme: "untitled" }], this, {
        providedCodeActionKinds: [vscode.CodeActionKind.QuickFix],
      }),
      commands({
        addToChat: (uri?: unknown) => this.addToChat(uri),
        fix: (uri: vscode.Uri, problems: vscode.Diagnostic[]) => this.fix(uri, problems),
        inlineEdit: () => this.inlineEdit(),
      }),
    );
  }

  provideCodeActions({ uri }: vscode.TextDocument, _: vscode.Range, { diagnostics }: vscode.CodeActionContext) {
    const problems = diagnostics.filter(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning);
    if (!problems.length || !this.daemon.ready) return [];
    const action = new vscode.CodeAction("Fix with agentls", vscode.CodeActionKind.QuickFix);
    action.diagnostics = problems;
    action.command = { title: action.title, command: "agentls.fix", arguments: [uri, problems] };
    return [action];
  }

  private async addToChat(clicked: unknown): Promise<void> {
    const editor = activeEditor();
    const uri = clicked instanceof vscode.Uri ? clicked : editor?.document.uri;
    const selection = uri?.toString() === editor?.document.uri.toString() ? editor?.selection : undefined;
    await this.view.compose({ excerpt: uri && excerpt(uri, selection) });
  }

  private async fix(uri: vscode.Uri, problems: vscode.Diagnostic[]): Promise<void> {
    const path = pathOf(uri);
    const folder = folderOf(uri);
    if (this.chat.session?.parentId || (folder && !contains(this.chat.workspace ?? folder, path))) {
      await this.chat.startOver(folder);
    }
    const name = relative(this.chat.workspace ?? "", path);
    const lines = problems.map(({ range }) => range.start.line + 1);
    const list = problems.map(({ range, message }) => `${name}:${range.start.line + 1}: ${message}`);
    const around = {
      startLine: Math.max(1, Math.min(...lines) - CONTEXT_LINES),
      endLine: Math.max(...lines) + CONTEXT_LINES,
    };
    await this.view.compose({});
    await this.chat.send({
      text: `Fix ${list.length > 1 ? "these problems" : "this problem"}:\n${list.join("\n")}`,
      attachments: [{ type: "file", path, ...around }],
      delivery: "queue",
    });
  }

  /** Runs in a session of its own, so the chat is not disturbed. The result arrives as hunks to review. */
  private async inlineEdit(): Promise<void> {
    const editor = activeEditor();
    const workspace = folderOf(editor?.document.uri) ?? folders()[0]?.path;
    if (!editor || !workspace) throw new Error("Open a folder and a file first.");
    const { document, selection } = editor;
    const range = selection.isEmpty ? document.lineAt(selection.active).rangeIncludingLineBreak : selection;
    const { name, ...lines } = excerpt(document.uri, range);
    const where = lines.startLine ? `${name}:${lines.startLine}-${lines.endLine}` : name;
    const instruction = await vscode.window.showInputBox({
      title: `Edit ${where}`,
      placeHolder: "What should change?",
    });
    if (!instruction?.trim()) return;

    const model = this.chat.choices?.model ?? undefined;
    const { id } = await this.daemon.request("session.create", { workspace, model, tools: INLINE_TOOLS });
    this.review.include(id);
    const busy = vscode.window.createTextEditorDecorationType({
      isWholeLine: true,
      backgroundColor: new vscode.ThemeColor("editor.rangeHighlightBackground"),
    });
    editor.setDecorations(busy, [range]);
    try {
      const result = await this.run({
        sessionId: id,
        text: `${instruction}\n\nMake this change in the attached lines, and leave the rest as it is.`,
        attachments: [{ type: "file", ...lines }],
        allow: [`edit:${literal(relative(workspace, lines.path))}`],
      });
      await this.review.refresh();
      if (result.outcome === "interrupted" || (result.outcome === "completed" && this.review.of(id).length)) return;
      const why = result.error?.message ?? `agentls changed nothing. ${result.text.slice(0, 300)}`;
      void vscode.window.showWarningMessage(plain(why), "Open Chat").then((open) => {
        if (open) void vscode.commands.executeCommand("agentls.openSession", id);
      });
    } finally {
      busy.dispose();
    }
  }

  private run(prompt: p.PromptParams): Thenable<p.RunResult> {
    const { sessionId } = prompt;
    const options = { location: vscode.ProgressLocation.Notification, title: "agentls is editing…", cancellable: true };
    return vscode.window.withProgress(options, async (_, cancelled) => {
      await this.daemon.request("session.prompt", prompt);
      cancelled.onCancellationRequested(() => {
        this.daemon.background(this.daemon.request("session.interrupt", { sessionId }));
      });
      return this.daemon.request("session.wait", { sessionId });
    });
  }
}

/** A rule's pattern that matches only this path. */
function literal(path: string): string {
  return path.replace(/[*?\\]/g, "\\$&");
}
