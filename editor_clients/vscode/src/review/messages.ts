/** What the user is asked before a revert or a rewind, and told after one. */

import * as vscode from "vscode";

import { count, remarkOn } from "../format";
import { uriOf } from "../paths";
import type * as p from "../protocol";
import { busy, prose, report } from "../ui";

const MAX_IN_DIALOG = 10;
const MAX_IN_NOTIFICATION = 3;

export type Take = NonNullable<p.RevertParams["take"]>;

export function nameOf(path: string): string {
  return vscode.workspace.asRelativePath(uriOf(path));
}

/** "a.py", or "3 files". */
export function summary(paths: string[]): string {
  const [only, ...others] = new Set(paths);
  return only && !others.length ? nameOf(only) : count(others.length + 1, "file");
}

/** Paragraphs for a dialog, on the files that may not be the agent's work, or that are no longer shown. */
export function warnings(files: p.FileChange[]): string {
  const section = (heading: string, lines: string[]) =>
    lines.length ? `\n\n${heading}:\n${capped(lines, MAX_IN_DIALOG).join("\n")}` : "";
  const names = (test: (file: p.FileChange) => unknown) => files.filter(test).map(({ path }) => nameOf(path));
  const uncertain = files.flatMap(({ path, uncertain }) => (uncertain ? `${nameOf(path)}: ${uncertain}` : []));
  return (
    section("These are uncertain, and stay unless you say otherwise", uncertain) +
    section(
      "These changed while a command ran, perhaps by another program",
      names((file) => file.duringCommand && !file.uncertain),
    ) +
    section(
      "These have been committed since",
      names((file) => file.committed),
    )
  );
}

/**
 * Has `ask` choose how far to go with the files that `list` gives. `all` covers only files that the user was shown, so
 * it asks again if more became uncertain while the dialog was open.
 */
export async function chooseTake<T extends string>(
  list: () => Promise<p.FileChange[]>,
  ask: (files: p.FileChange[]) => Promise<T | Take | undefined>,
): Promise<T | Take | undefined> {
  for (let files = await busy("Listing changes", list()); ;) {
    const choice = await ask(files);
    if (choice !== "all") return choice;
    const named = new Set(files.filter(({ uncertain }) => uncertain).map(({ path }) => path));
    files = await busy("Listing changes", list());
    if (files.every(({ path, uncertain }) => !uncertain || named.has(path))) return choice;
  }
}

/** A dialog with a button for each choice that has a title. The first is the default. */
export async function choose<T extends string>(
  question: string,
  detail: string,
  titles: Record<T, string | false>,
): Promise<T | undefined> {
  const buttons = (Object.entries(titles) as [T, string | false][]).flatMap(([choice, title]) =>
    title ? { title, choice } : [],
  );
  return (await vscode.window.showWarningMessage(question, { modal: true, detail }, ...buttons))?.choice;
}

/** A notification. Its Undo button, if it has one, does just this `undo`. */
export function announce(message: string, undo?: () => Promise<void>): void {
  void vscode.window.showInformationMessage(prose(message), ...(undo ? ["Undo"] : [])).then((chosen) => {
    if (chosen) undo?.().catch(report);
  });
}

export function announceNoLines(file: p.FileChange | p.WorktreeChange): void {
  const what = [file.status, remarkOn(file, nameOf)].filter(Boolean).join(", ");
  announce(`${nameOf(file.path)}: ${what}. It has no lines to compare.`);
}

/** Names what a revert, a restore or a rewind left as it is, and what else the daemon has to say of it. */
export function reportRest(results: p.Reverted[]): boolean {
  const left = results.flatMap(({ conflicts, skipped = [] }) => {
    const named = new Set(conflicts.map(({ path }) => path));
    return [
      ...conflicts.map(({ path, reason }) => `${nameOf(path)}: ${reason}`),
      ...skipped.flatMap(({ path, reason }) => (named.has(path) ? [] : `${nameOf(path)} is not tracked (${reason}).`)),
    ];
  });
  const notes = results.flatMap(({ notes = [] }) => notes);
  if (!left.length && !notes.length) return false;
  const heading = left.length ? ["Some changes were left."] : [];
  const shown = [...heading, ...capped(left, MAX_IN_NOTIFICATION), ...capped(notes, MAX_IN_NOTIFICATION)];
  // The button is there even for little, as a notification without one is cut to a line.
  void vscode.window.showWarningMessage(prose(shown.join(" ")), "Show as Text").then(async (chosen) => {
    const content = [...heading, ...left, ...notes].join("\n");
    if (chosen) await vscode.window.showTextDocument(await vscode.workspace.openTextDocument({ content }));
  });
  return true;
}

function capped(lines: string[], limit: number): string[] {
  return lines.length > limit ? [...lines.slice(0, limit), `… and ${lines.length - limit} more`] : lines;
}
