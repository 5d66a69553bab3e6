import * as vscode from "vscode";

import type { Daemon } from "../daemon/daemon";
import { contains } from "../format";
import { folders } from "../paths";
import type * as p from "../protocol";
import { Component } from "../ui";

/** The live state of sessions and their open asks, whichever client started them. */
export class Sessions extends Component {
  private readonly known = new Map<string, p.Session>();
  private readonly asks = new Map<string, p.Ask[]>();
  private readonly deleted = new vscode.EventEmitter<string>();
  readonly onDelete = this.deleted.event;
  /** False until the daemon's lists have come. */
  loaded = false;

  constructor(private readonly daemon: Daemon) {
    super();
    daemon.listen("session.changed", ({ session, asks, deleted }) => {
      this.known.set(session.id, session);
      if (!session.parentId) this.asks.set(session.id, asks);
      if (deleted) {
        this.known.delete(session.id);
        this.asks.delete(session.id);
        this.deleted.fire(session.id);
      }
      this.changed.fire();
    });
    this.own(
      this.deleted,
      daemon.onReady(async () => {
        await daemon.request("session.watch", {});
        await this.load();
      }),
      vscode.workspace.onDidChangeWorkspaceFolders(() => daemon.background(this.load())),
    );
  }

  get(id: string | undefined): p.Session | undefined {
    return id === undefined ? undefined : this.known.get(id);
  }

  /** The sessions in this window's folders, the most recently active first. */
  here(): p.Session[] {
    const open = folders();
    return [...this.known.values()]
      .filter(({ parentId, workspace }) => !parentId && open.some(({ path }) => contains(path, workspace)))
      .sort((a, b) => b.updated - a.updated);
  }

  childrenOf(id: string | undefined): p.Session[] {
    // A child's ask opens in its root, so its own status does not tell.
    const asking = new Set(this.allAsks().map(({ childId }) => childId));
    return [...this.known.values()]
      .filter(({ parentId }) => id !== undefined && parentId === id)
      .map((child) => (asking.has(child.id) ? { ...child, status: "waiting" } : child));
  }

  /** A root's asks include its children's. */
  asksOf(id: string | undefined): p.Ask[] {
    return this.allAsks().filter((ask) => id !== undefined && (ask.sessionId === id || ask.childId === id));
  }

  allAsks(): p.Ask[] {
    return [...this.asks.values()].flat();
  }

  async fetch(sessionId: string): Promise<p.Session> {
    const session = await this.daemon.request("session.get", { sessionId });
    this.known.set(sessionId, session);
    this.changed.fire();
    return session;
  }

  private async load(): Promise<void> {
    const before = new Map(this.known);
    const seen = new Set<string>();
    // The list without a workspace finds recent sessions in subfolders.
    for (const workspace of [undefined, ...folders().map(({ path }) => path)]) {
      const { items } = await this.daemon.request("session.list", { workspace, limit: 100 });
      for (const session of items) {
        this.known.set(session.id, session);
        seen.add(session.id);
      }
    }
    // What was only remembered from an earlier connection may be stale or deleted.
    for (const [id, session] of before) {
      if (!seen.has(id) && this.known.get(id) === session) await this.fetch(id).catch(() => this.known.delete(id));
    }
    const { items } = await this.daemon.request("ask.list", {});
    this.asks.clear();
    for (const ask of items) this.asks.set(ask.sessionId, [...(this.asks.get(ask.sessionId) ?? []), ask]);
    this.loaded = true;
    this.changed.fire();
  }
}
