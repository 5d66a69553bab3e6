import * as vscode from "vscode";

import { ANY_SCHEME } from "../editor/buffers";
import { count } from "../format";
import { pathOf, uriOf } from "../paths";
import type * as p from "../protocol";
import { commands, Component, setContext } from "../ui";
import type { PlacedHunk, Review } from "./review";

const color = (id: string) => new vscode.ThemeColor(id);

function tint(background: string, ruler: string): vscode.DecorationRenderOptions {
  return {
    isWholeLine: true,
    backgroundColor: color(background),
    // High-contrast themes have no tints, so each kind has a bar too.
    borderStyle: "solid",
    borderWidth: "0 0 0 2px",
    borderColor: color(ruler),
    overviewRulerColor: color(ruler),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  };
}

/** Shows the agent's hunks in the editor, each with Keep and Revert above it. */
export class Hunks extends Component implements vscode.CodeLensProvider {
  readonly onDidChangeCodeLenses = this.onChange;
  private readonly styles = {
    added: vscode.window.createTextEditorDecorationType(
      tint("diffEditor.insertedLineBackground", "editorGutter.addedBackground"),
    ),
    removed: vscode.window.createTextEditorDecorationType({
      ...tint("", "editorGutter.deletedBackground"),
      backgroundColor: undefined,
      borderWidth: "2px 0 0 0",
    }),
    conflict: vscode.window.createTextEditorDecorationType(
      tint("editor.rangeHighlightBackground", "editorWarning.foreground"),
    ),
  };

  constructor(private readonly review: Review) {
    super();
    const update = () => this.update();
    this.own(
      ...Object.values(this.styles),
      review.onChange(update),
      vscode.window.onDidChangeVisibleTextEditors(update),
      vscode.window.onDidChangeActiveTextEditor(update),
      vscode.languages.registerCodeLensProvider(ANY_SCHEME, this),
      commands({
        keepHunk: async (target?: p.ChangesParams) => review.keep(target ?? (await this.atCursor())),
        revertHunk: async (target?: p.ChangesParams) => review.revert(target ?? (await this.atCursor())),
        showDiff: (target: p.ChangesParams) => review.open(target),
        keepFile: (uri?: vscode.Uri) => this.wholeFile("keep", uri),
        revertFile: (uri?: vscode.Uri) => this.wholeFile("revert", uri),
        nextHunk: () => this.jump(1),
        previousHunk: () => this.jump(-1),
      }),
    );
  }

  provideCodeLenses(document: vscode.TextDocument): vscode.CodeLens[] {
    return this.review.hunksIn(document.uri).flatMap((hunk) => {
      const lens = (icon: string, label: string, command: string) => {
        const title = `$(${icon})\u2009${label}`; // VS Code drops a plain space after an icon
        return new vscode.CodeLens(rangeOf(hunk, document), { title, command, arguments: [hunk.target] });
      };
      const sizes = [hunk.added.length && `+${hunk.added.length}`, hunk.removed.length && `−${hunk.removed.length}`];
      return [
        lens("check", "Keep", "agentls.keepHunk"),
        hunk.conflict ? lens("warning", "Edited since", "") : lens("discard", "Revert", "agentls.revertHunk"),
        lens("diff", sizes.filter(Boolean).join(" "), "agentls.showDiff"),
      ];
    });
  }

  private update(): void {
    const active = vscode.window.activeTextEditor?.document;
    setContext("hasHunks", Boolean(active && this.review.hunksIn(active.uri).length));
    setContext("hasChanges", this.review.paths().length > 0);
    for (const editor of vscode.window.visibleTextEditors) {
      const hunks = this.review.hunksIn(editor.document.uri);
      for (const [kind, style] of Object.entries(this.styles)) {
        const marks = hunks
          .filter((hunk) => kind === (hunk.conflict ? "conflict" : hunk.added.length ? "added" : "removed"))
          .map((hunk) => ({ range: rangeOf(hunk, editor.document), hoverMessage: replaced(hunk) }));
        editor.setDecorations(style, marks);
      }
    }
    this.changed.fire();
  }

  private async atCursor(): Promise<p.ChangesParams> {
    await this.review.refresh(); // typing may just have moved them
    const editor = vscode.window.activeTextEditor;
    const hunk =
      editor &&
      this.review
        .hunksIn(editor.document.uri)
        .find((hunk) => rangeOf(hunk, editor.document).contains(editor.selection.active));
    if (!hunk) throw new Error("The cursor is not on one of the agent's changes.");
    return hunk.target;
  }

  private async wholeFile(action: "keep" | "revert", uri = vscode.window.activeTextEditor?.document.uri) {
    if (!uri) return;
    for (const sessionId of new Set(this.review.hunksIn(uri).map(({ target }) => target.sessionId))) {
      await this.review[action]({ sessionId, path: pathOf(uri) });
    }
  }

  /** Goes to the neighbouring hunk, in another file if this one has no more. */
  private async jump(direction: 1 | -1): Promise<void> {
    await this.review.refresh();
    const editor = vscode.window.activeTextEditor;
    const here = { path: editor ? pathOf(editor.document.uri) : "", line: editor?.selection.active.line ?? 0 };
    const places = this.review
      .paths()
      .flatMap((path) => this.review.hunksIn(uriOf(path)).map((hunk) => ({ path, line: hunk.startLine - 1, hunk })))
      .filter(({ path, hunk }) =>
        this.review.of(hunk.target.sessionId).some((f) => f.path === path && f.status !== "deleted"),
      );
    const order = (a: typeof here, b: typeof here) => direction * (a.path.localeCompare(b.path) || a.line - b.line);
    const next = places.sort(order).find((place) => order(place, here) > 0) ?? places[0];
    if (!next) return;
    await vscode.window.showTextDocument(uriOf(next.path), { selection: new vscode.Range(next.line, 0, next.line, 0) });
  }
}

function rangeOf({ startLine, added }: p.Hunk, document: vscode.TextDocument): vscode.Range {
  const first = Math.min(startLine, document.lineCount) - 1;
  return document.validateRange(new vscode.Range(first, 0, first + Math.max(0, added.length - 1), Infinity));
}

function replaced({ removed }: PlacedHunk): vscode.MarkdownString | undefined {
  if (!removed.length) return undefined;
  const lines = removed.slice(0, 40).map((line) => `-${line}`); // the prefix also keeps a line from closing the fence
  return new vscode.MarkdownString(`agentls removed ${count(removed.length, "line")}:`).appendCodeblock(
    lines.join("\n"),
    "diff",
  );
}
