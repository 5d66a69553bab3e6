/**
 * Syncs each notebook that has unsaved changes as one text document: the JSON that saving it would give. The daemon then
 * needs to know nothing of cells. A saved notebook is not synced, and VS Code reloads it when its file changes.
 */

import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { ApplyWorkspaceEditParams, TextDocumentEdit, TextEdit } from "vscode-languageclient";

import type * as p from "../protocol";
import { coalesced, Component } from "../ui";
import { type Cell, fromJson, type Ipynb, joined, serialize, toJson } from "./ipynb";

/** Tells it from the same file opened as text. */
const FRAGMENT = "#cells";
const DELAY = 100;

interface Synced {
  notebook: vscode.NotebookDocument;
  version: number;
  text: string;
  /** The notebook's own version that `text` stands for. */
  source: number;
  /** An edit is under way, whose steps the daemon must not see. */
  editing?: boolean;
}

export function isNotebook(uri: string | undefined): boolean {
  return uri?.endsWith(FRAGMENT) ?? false;
}

export class Notebooks extends Component {
  private readonly synced = new Map<string, Synced>();

  constructor(private readonly notify: (method: string, params: unknown) => void) {
    super();
    const changed = coalesced(DELAY, () => this.syncAll());
    this.own(
      vscode.workspace.onDidOpenNotebookDocument(changed),
      vscode.workspace.onDidChangeNotebookDocument(changed),
      vscode.workspace.onDidCloseNotebookDocument(changed),
      vscode.window.tabGroups.onDidChangeTabs(changed), // the only sign that a notebook is no longer dirty
      vscode.workspace.onDidSaveNotebookDocument((notebook) => this.saved(notebook)),
    );
    this.syncAll();
  }

  /** Undefined if the edit is not for a notebook. */
  async apply({ edit }: ApplyWorkspaceEditParams): Promise<{ applied: boolean } | undefined> {
    const change = edit.documentChanges?.[0] as TextDocumentEdit | undefined;
    if (!change || !isNotebook(change.textDocument.uri)) return undefined;
    const { uri, version } = change.textDocument;
    this.syncAll();
    const synced = this.synced.get(uri);
    if (synced?.version !== version) return { applied: false };
    const text = edited(synced.text, change.edits as TextEdit[]);
    synced.editing = true;
    try {
      const applied = await vscode.workspace.applyEdit(towards(synced.notebook, JSON.parse(text) as Ipynb));
      if (applied) this.send(uri, synced, text);
      return { applied };
    } finally {
      synced.editing = false;
      this.syncAll();
    }
  }

  async save({ uri, version }: p.SaveParams): Promise<p.Saved> {
    this.syncAll();
    const synced = this.synced.get(uri);
    return { saved: synced?.version === version && (await synced.notebook.save()) };
  }

  syncAll(): void {
    for (const [uri, { notebook, editing }] of this.synced) {
      if (!editing && (notebook.isClosed || !notebook.isDirty)) this.close(uri);
    }
    for (const notebook of vscode.workspace.notebookDocuments) {
      if (notebook.isDirty && notebook.notebookType === "jupyter-notebook" && notebook.uri.scheme === "file") {
        this.sync(notebook);
      }
    }
  }

  private sync(notebook: vscode.NotebookDocument): void {
    const uri = notebook.uri.toString() + FRAGMENT;
    const synced = this.synced.get(uri);
    if (!synced) {
      const text = serialize(notebook, onDisk(notebook));
      this.synced.set(uri, { notebook, version: 1, text, source: notebook.version });
      this.notify("textDocument/didOpen", { textDocument: { uri, languageId: "json", version: 1, text } });
    } else if (!synced.editing && synced.source !== notebook.version) {
      synced.source = notebook.version;
      this.send(uri, synced, serialize(notebook, synced.text));
    }
  }

  /** Sends only the lines that differ, since outputs can be megabytes. */
  private send(uri: string, synced: Synced, text: string): void {
    if (text === synced.text) return;
    const [before, after] = [synced.text.split(/(?<=\n)/), text.split(/(?<=\n)/)];
    const [head, tail] = commonEnds(before, after, (a, b) => a === b);
    const range = { start: { line: head, character: 0 }, end: { line: before.length - tail, character: 0 } };
    const contentChanges = [{ range, text: after.slice(head, after.length - tail).join("") }];
    synced.text = text;
    this.notify("textDocument/didChange", { textDocument: { uri, version: ++synced.version }, contentChanges });
  }

  /** The daemon learns that its edits are on disk, in whatever layout VS Code gave them. */
  private saved(notebook: vscode.NotebookDocument): void {
    const uri = notebook.uri.toString() + FRAGMENT;
    const synced = this.synced.get(uri);
    if (!synced) return;
    this.send(uri, synced, onDisk(notebook));
    this.notify("textDocument/didSave", { textDocument: { uri } });
    this.close(uri);
  }

  private close(uri: string): void {
    this.synced.delete(uri);
    this.notify("textDocument/didClose", { textDocument: { uri } });
  }
}

function onDisk({ uri }: vscode.NotebookDocument): string {
  try {
    return readFileSync(uri.fsPath, "utf8");
  } catch {
    return "";
  }
}

/** How many items two lists share at their start, and then at their end. */
function commonEnds<T>(a: ArrayLike<T>, b: ArrayLike<T>, same: (a: T, b: T) => boolean): [number, number] {
  const most = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < most && same(a[head] as T, b[head] as T)) head++;
  while (head + tail < most && same(a[a.length - 1 - tail] as T, b[b.length - 1 - tail] as T)) tail++;
  return [head, tail];
}

function edited(text: string, edits: TextEdit[]): string {
  const starts = [0, ...Array.from(text.matchAll(/\n/g), ({ index }) => index + 1)];
  const offset = ({ line, character }: p.Position) => (starts[line] ?? text.length) + character;
  return [...edits]
    .sort((a, b) => offset(a.range.start) - offset(b.range.start))
    .reduceRight((now, { range, newText }) => {
      return now.slice(0, offset(range.start)) + newText + now.slice(offset(range.end));
    }, text);
}

/** A cell that changes only in its text stays the same cell, with its cursor and its running output. */
function towards(notebook: vscode.NotebookDocument, wanted: Ipynb): vscode.WorkspaceEdit {
  const cells = notebook.getCells();
  const bare = (cell: Cell): unknown => JSON.parse(JSON.stringify({ ...cell, source: undefined }));
  const [head, tail] = commonEnds(cells.map(toJson).map(bare), wanted.cells.map(bare), isDeepStrictEqual);
  const edit = new vscode.WorkspaceEdit();
  cells.forEach(({ document }, index) => {
    const kept = wanted.cells.at(index < head ? index : index - cells.length);
    if (!kept || (index >= head && index < cells.length - tail)) return;
    const [before, after] = [document.getText(), joined(kept.source)];
    if (before.replaceAll("\r\n", "\n") === after) return;
    const [a, b] = [before.split(/(?<=\n)/), after.split(/(?<=\n)/)];
    const [first, last] = commonEnds(a, b, (one, other) => one === other);
    const at = (line: number) => document.positionAt(a.slice(0, line).join("").length);
    const range = new vscode.Range(at(first), at(a.length - last));
    edit.replace(document.uri, range, b.slice(first, b.length - last).join(""));
  });
  const changes: vscode.NotebookEdit[] = [];
  if (head + tail < Math.max(cells.length, wanted.cells.length)) {
    const isCode = (cell: vscode.NotebookCell) => toJson(cell).cell_type === "code";
    const language = cells.find(isCode)?.document.languageId ?? "python";
    const added = wanted.cells.slice(head, wanted.cells.length - tail).map((cell) => fromJson(cell, language));
    changes.push(vscode.NotebookEdit.replaceCells(new vscode.NotebookRange(head, cells.length - tail), added));
  }
  if (!isDeepStrictEqual(notebook.metadata.metadata ?? {}, wanted.metadata)) {
    changes.push(vscode.NotebookEdit.updateNotebookMetadata({ ...notebook.metadata, metadata: wanted.metadata }));
  }
  if (changes.length) edit.set(notebook.uri, changes);
  return edit;
}
