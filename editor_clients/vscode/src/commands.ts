/** The commands that belong to no one component. */

import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import * as vscode from "vscode";

import type { App } from "./app";
import * as pickers from "./chat/pickers";
import { fork } from "./chat/rewind";
import { inlineEdit } from "./editor/inlineEdit";
import { titleOf, unmasked } from "./format";
import { removeKey, setKey } from "./login";
import { showMcpServers } from "./mcp";
import { searchSessions } from "./sessions/search";
import { commands, confirm } from "./ui";
import { unlessWorkIsLost } from "./worktree/commands";

export function sessionCommands(app: App): vscode.Disposable {
  const { daemon, sessions, chat, view, review, decisions, diffs } = app;
  const open = async (sessionId: string | undefined) => {
    if (sessionId) await Promise.all([chat.open(sessionId), view.compose({})]);
  };
  return commands({
    focusChat: () => view.compose({}),
    newChat: () => Promise.all([chat.startOver(), view.compose({})]),
    openSession: open,
    searchSessions: async () => open(await searchSessions(daemon, sessions)),
    stop: (id?: unknown) => daemon.request("session.interrupt", chat.targetOf(id)),
    async resume() {
      const { outcome } = await daemon.request("session.resume", { ...chat.target, wait: false });
      if (outcome) void vscode.window.showInformationMessage("There is nothing to resume.");
    },
    compact: () => daemon.request("session.compact", chat.target),
    fork: () => fork(app),
    async rename(id?: unknown) {
      const params = chat.targetOf(id);
      const title = await vscode.window.showInputBox({ prompt: "Title", value: sessions.get(params.sessionId)?.title });
      if (title?.trim()) await daemon.request("session.update", { ...params, title });
    },
    async delete(id?: unknown) {
      const params = chat.targetOf(id);
      const title = titleOf(await sessions.fetch(params.sessionId));
      const detail = "Its history is deleted. Its changes stay in your files, and can no longer be reverted.";
      if (await confirm(`Delete "${title}"?`, detail, "Delete"))
        await unlessWorkIsLost((force) => daemon.request("session.delete", { ...params, force }));
    },
    async export(id?: unknown) {
      const { text } = await daemon.request("session.export", chat.targetOf(id));
      await showText(text);
    },
    inlineEdit: () => inlineEdit(app),
    reviewChanges: () => diffs.open(review.target),
    keepAll: () => decisions.make("keep", review.target),
    revertAll: () => decisions.make("revert", review.target),
    undoKeep: () => decisions.undoLast("keep"),
    undoRevert: () => decisions.undoLast("revert"),
    pickModel: () => pickers.pickModel(app),
    pickEffort: () => pickers.pickEffort(app),
    pickAgent: () => pickers.pickAgent(app),
    pickMode: () => pickers.pickMode(app),
    pickFolder: () => pickers.pickFolder(app),
    showUsage: () => pickers.showUsage(app),
    openArtifact: () => pickers.openArtifact(app),
    forgetRules: () => pickers.forgetRules(app),
  });
}

export function setupCommands(app: App): vscode.Disposable {
  const { daemon, chat } = app;
  const builtIn =
    (...args: [string, ...unknown[]]) =>
    () =>
      vscode.commands.executeCommand(...args);
  return commands({
    setKey: (provider?: unknown) => setKey(app, provider),
    removeKey: () => removeKey(app),
    showMcpServers: () => showMcpServers(app),
    reconnect: () => daemon.connect(),
    showLog: () => daemon.log.show(),
    setPath: builtIn("workbench.action.openSettings", "agentls.path"),
    openFolder: builtIn("workbench.action.files.openFolder"),
    trustWorkspace: builtIn("workbench.trust.manage"),
    async openSettings() {
      const { config } = await daemon.request("daemon.status", {});
      await mkdir(dirname(config), { recursive: true, mode: 0o700 });
      await writeFile(config, "", { flag: "a", mode: 0o600 });
      await vscode.window.showTextDocument(vscode.Uri.file(config));
    },
    async trustSettings() {
      const workspace = chat.workspace ?? "";
      const { waiting, digest, grants } = await daemon.request("trust.get", { workspace });
      if (!waiting) {
        void vscode.window.showInformationMessage("This folder has no agentls settings that need your trust.");
      } else if (await confirm("Trust this folder's agentls settings?", unmasked(grants.join("\n")), "Trust")) {
        await daemon.request("trust.set", { workspace, digest });
      }
      await chat.loadSettings();
    },
    async doctor() {
      const { items } = await daemon.request("daemon.doctor", { workspace: chat.workspace });
      const lines = items.map(({ status, name, message, fix }) => `- **${name}** (${status}): ${message} ${fix ?? ""}`);
      await showText(`# agentls setup\n\n${lines.map((line) => line.trimEnd()).join("\n")}\n`);
    },
  });
}

async function showText(content: string): Promise<void> {
  await vscode.window.showTextDocument(await vscode.workspace.openTextDocument({ language: "markdown", content }));
}
