/** The daemon names a file by its real path, and any other buffer by its exact URI. VS Code names both by URIs. */

import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import * as vscode from "vscode";

import { contains, isUri } from "./format";

export function pathOf(uri: vscode.Uri): string {
  if (uri.scheme !== "file") return uri.toString();
  try {
    return realpathSync.native(uri.fsPath);
  } catch {
    return uri.fsPath;
  }
}

export function folders(): { uri: vscode.Uri; name: string; path: string }[] {
  return (vscode.workspace.workspaceFolders ?? [])
    .filter(({ uri }) => uri.scheme === "file")
    .map(({ uri, name }) => ({ uri, name, path: pathOf(uri) }));
}

/** The workspace folder on disk that holds a document. */
export function folderOf(uri: vscode.Uri | undefined): string | undefined {
  const folder = uri && vscode.workspace.getWorkspaceFolder(uri);
  return folder?.uri.scheme === "file" ? pathOf(folder.uri) : undefined;
}

export function uriOf(path: string): vscode.Uri {
  if (isUri(path)) return vscode.Uri.parse(path);
  const folder = folders().find((folder) => contains(folder.path, path));
  return folder ? vscode.Uri.joinPath(folder.uri, path.slice(folder.path.length)) : vscode.Uri.file(path);
}

export function expandHome(path: string): string {
  return path.replace(/^~(?=\/|$)/, homedir());
}
