/** Seeing the MCP servers, and signing in to them. */

import * as vscode from "vscode";

import type { App } from "./app";
import { count } from "./format";
import type * as p from "./protocol";
import { inTerminal } from "./terminal";
import { busy, confirm, plain, prose } from "./ui";

const STATES: Record<string, string> = { "needs-login": "needs a sign-in" };

export async function showMcpServers({ daemon, chat }: App): Promise<void> {
  const workspace = chat.workspace ?? "";
  const found = (await busy("Starting the MCP servers", daemon.request("mcp.list", { workspace }))).items.map(itemOf);
  if (!found.length) return void vscode.window.showInformationMessage("No MCP server is set up here.");
  const server = (await vscode.window.showQuickPick(found, { title: "MCP servers" }))?.server;
  if (!server) return;
  if (server.loggedIn && server.state !== "needs-login") {
    if (await confirm(`Sign out of ${server.name}?`, "Its tokens are deleted, for all projects.", "Sign Out")) {
      await daemon.request("mcp.logout", { workspace, name: server.name });
      void vscode.window.showInformationMessage(plain(`Signed out of ${server.name}.`));
    }
  } else if (server.canLogIn) {
    void inTerminal(daemon, "MCP sign-in", ["mcp", "login", "--", server.name], workspace);
  } else {
    void vscode.window.showInformationMessage(prose(server.problem ?? `${server.name} needs no sign-in.`));
  }
}

function itemOf(server: p.McpStatus): vscode.QuickPickItem & { server: p.McpStatus } {
  const facts = [STATES[server.state] ?? server.state, server.tools && count(server.tools, "tool")];
  const description = [...facts, server.loggedIn && "signed in"].filter(Boolean).join(" · ");
  return { label: plain(server.name), description, detail: server.problem && prose(server.problem), server };
}
