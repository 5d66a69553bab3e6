import * as vscode from "vscode";

import type { Chat } from "../chat/chat";
import type { Daemon } from "../daemon/daemon";
import { count, dollars, titleOf } from "../format";
import { Component } from "../ui";
import type { Sessions } from "./sessions";

/** The status bar item. */
export class Status extends Component {
  private readonly item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);

  constructor(
    private readonly daemon: Daemon,
    private readonly sessions: Sessions,
    private readonly chat: Chat,
  ) {
    super();
    this.item.name = "agentls";
    this.own(this.item, ...[daemon, sessions, chat].map((source) => source.onChange(() => this.update())));
    this.update();
    this.item.show();
  }

  private update(): void {
    const here = this.daemon.ready ? this.sessions.here() : [];
    const waiting = here.find(({ status }) => status === "waiting");
    const running = here.filter(({ status }) => status === "running").length;
    const cost = this.chat.session?.cost;
    const { item } = this;
    item.backgroundColor = waiting && new vscode.ThemeColor("statusBarItem.warningBackground");
    item.command = waiting
      ? { title: "Answer", command: "agentls.openSession", arguments: [waiting.id] }
      : "agentls.focusChat";
    if (waiting) {
      [item.text, item.tooltip] = ["$(bell-dot) agentls needs you", titleOf(waiting)];
    } else if (running) {
      [item.text, item.tooltip] = ["$(loading~spin) agentls", `${count(running, "session")} working`];
    } else if (this.daemon.ready) {
      [item.text, item.tooltip] = [`$(sparkle) agentls${cost ? ` ${dollars(cost)}` : ""}`, "Open the chat"];
    } else {
      [item.text, item.tooltip] = ["$(debug-disconnect) agentls", "Not connected. Open the chat to see why."];
    }
  }
}
