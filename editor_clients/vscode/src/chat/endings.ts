import * as vscode from "vscode";

import type { App } from "../app";
import { titleOf } from "../format";
import { plain } from "../ui";

/** Says so when the open session's run ends while its chat is hidden. */
export function announceEndings({ chat, view }: App): vscode.Disposable {
  let seen = 0;
  return chat.follower.onFeed((item) => {
    if (item.kind === "history") seen = item.page.seq;
    const { session } = chat;
    if (item.kind !== "event" || item.event.type !== "run.ended" || item.event.seq <= seen) return;
    const { outcome, error } = item.event.data;
    if (view.visible || !session || outcome === "interrupted") return;
    const [show, text] =
      outcome === "completed"
        ? [vscode.window.showInformationMessage, "Done"]
        : [vscode.window.showWarningMessage, error?.message ?? "Stopped early"];
    void show(plain(`${titleOf(session)} — ${text}`), "Show").then((chosen) => {
      if (chosen) void vscode.commands.executeCommand("agentls.openSession", session.id);
    });
  });
}
