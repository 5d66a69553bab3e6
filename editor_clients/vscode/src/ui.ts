/** Small helpers around VS Code's own interface. */

import * as vscode from "vscode";

import { buttonsFor } from "./actions";
import type * as p from "./protocol";
import { TOO_SOON } from "./seen";

/** Notifications turn `[text](command:…)` into a link, and labels turn `$(name)` into an icon. */
export function plain(text: string): string {
  return text.replaceAll("](", "]\u200b(").replaceAll("$(", "$\u200b(");
}

/** One of the daemon's sentences, for where the commands and settings in its backticks cannot be drawn as code. */
export function prose(sentence: string): string {
  return plain(sentence.replace(/`([^`\n]+)`/g, "“$1”"));
}

export function errorOf(error: unknown): p.Error {
  const { message, data } = error as { message?: string; data?: Partial<p.Error> };
  return { type: data?.type ?? "unknown", message: message ?? String(error), remedies: data?.remedies };
}

/** Shows an error, with a button for each of its remedies. */
export function report(error: unknown): void {
  const { message, remedies } = errorOf(error);
  const buttons = buttonsFor(remedies).map(({ label, ...rest }) => ({ title: label, ...rest }));
  void vscode.window.showErrorMessage(prose(message), ...buttons).then((chosen) => {
    if (chosen) void vscode.commands.executeCommand(`agentls.${chosen.command}`, chosen.argument);
  });
}

export function tooSoon(): void {
  vscode.window.setStatusBarMessage(`$(shield) ${TOO_SOON}`, 5000);
}

/** Registers each function as `agentls.NAME`. A failure is shown as one sentence. */
export function commands(table: Record<string, (...args: never[]) => unknown>): vscode.Disposable {
  return vscode.Disposable.from(
    ...Object.entries(table).map(([name, run]) =>
      vscode.commands.registerCommand(`agentls.${name}`, async (...args: never[]) => {
        try {
          await run(...args);
        } catch (error) {
          report(error);
        }
      }),
    ),
  );
}

/** Says so in the status bar while `work` lasts. */
export function busy<T>(title: string, work: Promise<T>): Thenable<T> {
  return vscode.window.withProgress({ location: vscode.ProgressLocation.Window, title }, () => work);
}

export function setContext(key: string, value: unknown): void {
  void vscode.commands.executeCommand("setContext", `agentls.${key}`, value);
}

export function setting<T>(name: string, fallback: T): T {
  return vscode.workspace.getConfiguration("agentls").get(name, fallback);
}

export async function confirm(question: string, detail: string, action: string): Promise<boolean> {
  return (await vscode.window.showWarningMessage(question, { modal: true, detail }, action)) === action;
}

/** Runs `work` once, `ms` after the first of a burst of calls. */
export function coalesced(ms: number, work: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  return () => {
    timer ??= setTimeout(() => {
      timer = undefined;
      work();
    }, ms);
  };
}

/** Something that owns subscriptions and tells others when it has changed. */
export class Component implements vscode.Disposable {
  protected readonly changed = new vscode.EventEmitter<void>();
  readonly onChange = this.changed.event;
  private readonly owned: vscode.Disposable[] = [this.changed];

  protected own(...items: vscode.Disposable[]): void {
    this.owned.push(...items);
  }

  dispose(): void {
    for (const item of this.owned.splice(0)) item.dispose();
  }
}
