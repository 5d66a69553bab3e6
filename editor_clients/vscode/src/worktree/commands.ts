/** Starting a session in a worktree, reading its work, and bringing that back. */

import * as vscode from "vscode";

import type { App } from "../app";
import { VirtualDocuments } from "../editor/documents";
import { count, fileName, remarkOn } from "../format";
import type * as p from "../protocol";
import { MAX_DIFFS } from "../review/diffs";
import { hasLines } from "../review/listing";
import { announce, announceNoLines, nameOf, reportRest, summary } from "../review/messages";
import { busy, commands, confirm, errorOf, plain, prose } from "../ui";

/** For a request that removes a worktree. It is sent again, with force, if the user agrees to lose work. */
export function unlessWorkIsLost<T>(attempt: (force?: true) => Promise<T>): Promise<T | undefined> {
  return unlessDeclined("worktree.unapplied", "Drop this work for good?", "Drop the Work", attempt);
}

export function worktreeCommands(app: App): vscode.Disposable {
  const { daemon, sessions, chat, view, unapplied } = app;
  const originals = new VirtualDocuments("agentls-base", async (path, query) => {
    const sessionId = query.get("sessionId");
    const params = { sessionId: sessionId ?? "", paths: [path], brief: true, texts: true };
    const items = sessionId ? (await daemon.request("worktree.diff", params)).items : [];
    return items.find((file) => file.worktreePath === path)?.before ?? "";
  });
  const list = async (params: p.WorktreeDiffParams) =>
    (await busy("Reading the worktree", daemon.request("worktree.diff", { ...params, brief: true }))).items;
  // Each look gets documents of its own, since an apply moves what a file is compared with.
  const sides = ({ sessionId }: p.SessionParams, { worktreePath, status }: p.WorktreeChange) => [
    originals.uri(worktreePath, { sessionId, time: String(Date.now()) }),
    status === "deleted" ? originals.uri(worktreePath, {}) : vscode.Uri.file(worktreePath),
  ];

  async function showFile(params: p.SessionParams, file: p.WorktreeChange | undefined): Promise<void> {
    if (file && hasLines(file)) {
      await vscode.commands.executeCommand("vscode.diff", ...sides(params, file), `${fileName(file.path)} (worktree)`);
    } else if (file) {
      announceNoLines(file);
    } else {
      announce("This file has nothing left to apply.");
    }
  }

  async function pick(items: p.WorktreeChange[]): Promise<p.WorktreeChange | undefined> {
    const choices = items.map((file) => ({
      label: plain(nameOf(file.path)),
      description: plain(file.conflict ?? (remarkOn(file, nameOf) || file.status)),
      file,
    }));
    return (await vscode.window.showQuickPick(choices, { title: `${count(items.length, "file")} to apply` }))?.file;
  }

  async function apply(params: p.WorktreeFilesParams): Promise<void> {
    const { sessionId } = params;
    const result = await busy("Applying", daemon.request("worktree.apply", params));
    const { paths, turnId } = result;
    unapplied.update();
    const undo = async () => void reportRest([await daemon.request("changes.revert", { sessionId, turnId })]);
    if (paths.length) announce(`Applied ${summary(paths)}.`, undo);
    if (!reportRest([result]) && !paths.length) announce("There is nothing to apply.");
    if (result.conflicts.length) await chat.open(sessionId); // its panel hands them to the agent
  }

  const start = () => Promise.all([chat.startOver(undefined, true), view.compose({})]);

  async function show(id?: unknown): Promise<void> {
    const params = chat.targetOf(id);
    const items = await list(params);
    const diffs = items.filter(hasLines);
    if (!items.length) return announce("The worktree has nothing to apply.");
    if (diffs.length && diffs.length <= MAX_DIFFS) {
      const rows = diffs.map((file) => {
        const [before, after] = sides(params, file);
        const { path, status } = file;
        return [vscode.Uri.file(path), status === "added" ? null : before, status === "deleted" ? null : after];
      });
      await vscode.commands.executeCommand("vscode.changes", "Worktree", rows);
    } else {
      const picked = await pick(items);
      if (picked) await showFile(params, picked);
    }
  }

  return vscode.Disposable.from(
    originals,
    commands({
      newWorktreeChat: start,
      showWorktree: show,
      worktree: () => (chat.session?.worktree ? show() : start()),
      applyWorktree: (id?: unknown) => apply(chat.targetOf(id)),
      applyWorktreeFile: (path: string) => apply({ ...chat.target, paths: [path] }),
      async showWorktreeFile(path?: string) {
        const items = await list({ ...chat.target, paths: path ? [path] : undefined });
        const file = path ? items.find((each) => each.path === path) : await pick(items);
        if (path ?? file) await showFile(chat.target, file);
      },
      async resolveWorktree(id?: unknown) {
        await busy("Bringing in your work", daemon.request("worktree.resolve", chat.targetOf(id)));
        await chat.open(chat.targetOf(id).sessionId);
      },
      async branchWorktree(id?: unknown) {
        const params = chat.targetOf(id);
        const prompt = "The branch's name. Leave it empty for one from the session's title.";
        const name = await vscode.window.showInputBox({ prompt });
        if (name === undefined) return;
        const make = (uncommitted?: true) =>
          daemon.request("worktree.branch", { ...params, name: name.trim() || undefined, uncommitted });
        const made = await unlessDeclined("worktree.uncommitted", "Add your uncommitted work?", "Add It", make);
        if (made)
          announce([`The branch ${made.name} is at ${made.commit.slice(0, 10)}.`, ...(made.notes ?? [])].join(" "));
      },
      async openWorktree(id?: unknown) {
        const { worktree } = await sessions.fetch(chat.targetOf(id).sessionId);
        if (!worktree) throw new Error("The session has no worktree.");
        await vscode.commands.executeCommand("vscode.openFolder", vscode.Uri.file(worktree.folder), {
          forceNewWindow: true,
        });
      },
      async discardWorktree(id?: unknown) {
        const params = chat.targetOf(id);
        if (await unlessWorkIsLost((force) => daemon.request("worktree.discard", { ...params, ifApplied: !force })))
          announce("The worktree is discarded. The session goes on in your own folder.");
      },
    }),
  );
}

async function unlessDeclined<T>(
  type: string,
  question: string,
  yes: string,
  attempt: (agreed?: true) => Promise<T>,
): Promise<T | undefined> {
  try {
    return await attempt();
  } catch (error) {
    if (errorOf(error).type !== type) throw error;
    return (await confirm(question, prose(errorOf(error).message), yes)) ? attempt(true) : undefined;
  }
}
