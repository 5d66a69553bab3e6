import * as vscode from "vscode";

import type { FeedItem, SessionEvent } from "../bridge";
import type { Daemon } from "../daemon/daemon";
import { Component } from "../ui";

export const PAGE = 30;
/** Notices and retries are events only, not history. This many past events are searched for them. */
const LOOK_BACK = 100;

/** Follows one session: its latest messages, then every event and delta, across lost connections. */
export class Follower extends Component {
  private readonly fed = new vscode.EventEmitter<FeedItem>();
  readonly onFeed = this.fed.event;
  private following?: { sessionId: string; seq?: number };

  constructor(private readonly daemon: Daemon) {
    super();
    daemon.listen("session.event", (event) => {
      const { following } = this;
      if (following?.sessionId !== event.sessionId || following.seq === undefined) return;
      following.seq = event.seq;
      this.fed.fire({ kind: "event", event: event as SessionEvent });
    });
    daemon.listen("session.delta", (delta) => {
      const { following } = this;
      if (following?.sessionId === delta.sessionId && following.seq !== undefined) {
        this.fed.fire({ kind: "delta", delta });
      }
    });
    this.own(this.fed);
  }

  async follow(sessionId: string | undefined): Promise<void> {
    const previous = this.following?.sessionId;
    const following: typeof this.following = sessionId === undefined ? undefined : { sessionId };
    this.following = following;
    if (previous !== sessionId) this.fed.fire({ kind: "cleared" });
    if (previous) this.daemon.background(this.daemon.request("session.unsubscribe", { sessionId: previous }));
    if (following) await this.start(following);
  }

  /** Catches up on a new connection. */
  async rejoin(): Promise<void> {
    const { following } = this;
    if (following?.seq === undefined) return;
    await this.daemon.request("session.subscribe", { sessionId: following.sessionId, afterSeq: following.seq });
  }

  get started(): boolean {
    return this.following?.seq !== undefined;
  }

  private async start(following: { sessionId: string; seq?: number }): Promise<void> {
    const { sessionId } = following;
    const [page, inputs] = await Promise.all([
      this.daemon.request("session.messages", { sessionId, order: "desc", limit: PAGE }),
      this.daemon.request("input.list", { sessionId }),
    ]);
    if (this.following !== following) return;
    this.fed.fire({ kind: "history", page, inputs: inputs.items });
    following.seq = Math.max(0, page.seq - LOOK_BACK);
    await this.rejoin();
  }
}
