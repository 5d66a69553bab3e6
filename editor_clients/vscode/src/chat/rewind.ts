/** Going back in a conversation. The prompt at that point returns to the composer, ready to be changed. */

import * as vscode from "vscode";

import type { App } from "../app";
import { commandWarning, reportConflicts } from "../review/review";

export async function rewind({ daemon, chat, review, view }: App, messageId: string, text: string): Promise<void> {
  const { target } = chat;
  const [both, chatOnly] = ["Rewind Chat and Files", "Rewind Chat Only"];
  const detail = `This prompt and all that follows leave the conversation. Your own edits stay.${commandWarning(review.of(target.sessionId))}`;
  const choice = await vscode.window.showWarningMessage("Rewind to here?", { modal: true, detail }, both, chatOnly);
  if (!choice) return;
  await daemon.request("session.interrupt", target);
  reportConflicts(await daemon.request("session.rewind", { ...target, messageId, revert: choice === both }));
  await view.compose({ text });
}

export async function fork({ daemon, chat, view }: App, messageId?: string, text?: string): Promise<void> {
  const { id } = await daemon.request("session.fork", { ...chat.target, messageId });
  await chat.open(id);
  await view.compose({ text });
}
