/** Finding and opening the files that a chat mentions. */

import { execFile } from "node:child_process";
import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";

import type { Excerpt } from "../bridge";
import { basename, relative } from "../format";
import { expandHome, folders, pathOf, uriOf } from "../paths";

const SHOWN = 30;
const MAX_FILES = 50_000;

let listing: { workspace: string; names: Promise<string[]> } | undefined;

/** The files that best fit what follows an `@`, open ones first. */
export async function findFiles(workspace: string, query: string, fresh: boolean): Promise<Excerpt[]> {
  if (fresh || listing?.workspace !== workspace) listing = { workspace, names: listAll(workspace) };
  const open = new Set(
    vscode.window.tabGroups.all
      .flatMap(({ tabs }) => tabs)
      .flatMap(({ input }) => (input instanceof vscode.TabInputText ? [relative(workspace, pathOf(input.uri))] : [])),
  );
  return [...new Set([...open, ...(await listing.names)])]
    .map((name) => ({ name, rank: rank(name.toLowerCase(), query.toLowerCase()) - (open.has(name) ? 0.5 : 0) }))
    .filter(({ rank }) => rank < Infinity)
    .sort((a, b) => a.rank - b.rank || a.name.length - b.name.length)
    .slice(0, SHOWN)
    .map(({ name }) => ({ name, path: locate(workspace, name) }));
}

export async function isFile(workspace: string, path: string): Promise<boolean> {
  return (await stat(locate(workspace, path)).catch(() => undefined))?.isFile() ?? false;
}

export async function openFile(workspace: string, path: string, line?: number): Promise<void> {
  const selection = line ? new vscode.Range(line - 1, 0, line - 1, 0) : undefined;
  await vscode.commands.executeCommand("vscode.open", uriOf(locate(workspace, path)), { selection });
}

function locate(workspace: string, path: string): string {
  return path.startsWith("untitled:") ? path : resolve(workspace, expandHome(path));
}

function rank(name: string, query: string): number {
  if (basename(name).startsWith(query)) return 0;
  if (basename(name).includes(query)) return 1;
  if (name.includes(query)) return 2;
  let from = 0;
  for (const character of query) {
    from = name.indexOf(character, from) + 1;
    if (!from) return Infinity;
  }
  return 3;
}

async function listAll(workspace: string): Promise<string[]> {
  const roots = new Set([workspace, ...folders().map(({ path }) => path)]);
  const paths = await Promise.all([...roots].map(list));
  return paths.flat().map((path) => relative(workspace, path));
}

async function list(folder: string): Promise<string[]> {
  try {
    // VS Code's own search API does not heed .gitignore.
    const args = ["-c", "core.fsmonitor=", "ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    const { stdout } = await promisify(execFile)("git", args, { cwd: folder, maxBuffer: 1 << 26 });
    const names = stdout.split("\0", MAX_FILES).filter(Boolean);
    if (names.length) return names.map((name) => `${folder}/${name}`);
  } catch {
    // Not a repository, or no git.
  }
  const root = uriOf(folder);
  const noise = "**/{.git,node_modules,.venv,__pycache__}/**";
  const found = await vscode.workspace.findFiles(new vscode.RelativePattern(root, "**"), noise, MAX_FILES);
  return found.map(({ path }) => `${folder}/${relative(root.path, path)}`);
}
