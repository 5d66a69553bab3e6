import * as vscode from "vscode";

import type { Daemon } from "../daemon/daemon";
import { basename } from "../format";
import { Component } from "../ui";

const SCHEME = "agentls-blob";

/** Stored content as read-only files, so that text, images and notebooks each open in their own editor. */
export class Blobs extends Component implements vscode.FileSystemProvider {
  readonly onDidChangeFile = new vscode.EventEmitter<vscode.FileChangeEvent[]>().event;

  constructor(private readonly daemon: Daemon) {
    super();
    this.own(vscode.workspace.registerFileSystemProvider(SCHEME, this, { isReadonly: true, isCaseSensitive: true }));
  }

  async open(sessionId: string, blob: string, name: string): Promise<void> {
    const path = `/${sessionId}/${blob}/${basename(name) || "content"}`;
    await vscode.commands.executeCommand("vscode.open", vscode.Uri.from({ scheme: SCHEME, path }));
  }

  async readFile({ path }: vscode.Uri): Promise<Uint8Array> {
    const [, sessionId = "", blob = ""] = path.split("/");
    return Buffer.from((await this.daemon.request("blob.get", { sessionId, blob })).data, "base64");
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    return { type: vscode.FileType.File, ctime: 0, mtime: 0, size: (await this.readFile(uri)).length };
  }

  watch = () => new vscode.Disposable(() => undefined);
  readDirectory = refuse;
  createDirectory = refuse;
  writeFile = refuse;
  delete = refuse;
  rename = refuse;
}

function refuse(): never {
  throw vscode.FileSystemError.NoPermissions();
}
