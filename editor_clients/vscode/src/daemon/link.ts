import { type ChildProcess, spawn } from "node:child_process";
import { homedir } from "node:os";
import type * as vscode from "vscode";
import { CloseAction, ErrorAction, LanguageClient, RevealOutputChannelOn } from "vscode-languageclient/node";

import type * as p from "../protocol";

const OPTIONS: p.InitializationOptions = { editor: ["save", "diagnostics", "navigate"] };

/** One run of `agentls stdio`, with the open documents synced over it. */
export class Link extends LanguageClient {
  /** Settles when the process is gone, with the last that it wrote to stderr. */
  readonly ended: Promise<string>;
  private readonly child: ChildProcess;

  constructor(executable: string, env: NodeJS.ProcessEnv, log: vscode.LogOutputChannel) {
    const child = spawn(executable, ["stdio"], { env, cwd: homedir() });
    super("agentls", "agentls", () => Promise.resolve({ reader: child.stdout, writer: child.stdin }), {
      documentSelector: [{ scheme: "file" }, { scheme: "untitled" }],
      initializationOptions: { agentls: OPTIONS },
      outputChannel: log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: () => ({ action: CloseAction.DoNotRestart, handled: true, message: "The connection closed." }),
      },
    });
    this.child = child;
    let stderr = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      log.warn(text.trimEnd());
      stderr = (stderr + text).slice(-600);
    });
    child.stdin.on("error", () => undefined); // a broken pipe is followed by "close"
    child.on("error", (error) => (stderr = error.message));
    this.ended = new Promise((resolve) => child.on("close", () => resolve(stderr.trim())));
  }

  /** Logs only. The library would show up to three notifications for one failure; the chat explains it once. */
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }

  /** Ends the forwarder. The daemon and its work go on. */
  close(): Promise<string> {
    this.child.kill();
    return this.ended;
  }
}
