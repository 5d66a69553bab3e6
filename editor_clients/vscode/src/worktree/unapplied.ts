import * as vscode from "vscode";

import type { WorktreeState } from "../bridge";
import type { Chat } from "../chat/chat";
import type { Daemon } from "../daemon/daemon";
import { totalOf } from "../format";
import type * as p from "../protocol";
import type { Review } from "../review/review";
import type { Sessions } from "../sessions/sessions";
import { coalesced, Component, errorOf, setContext } from "../ui";

const PAUSE_MS = 300;
const MAX_ROWS = 200;

/** The work in the open session's worktree that has not been applied, as it was when the session last stood still. */
export class Unapplied extends Component {
  private listed?: { worktreeId: string; diff: p.WorktreeDiff };
  private state = "";
  private requests = 0;
  readonly update = coalesced(PAUSE_MS, () => this.daemon.ready && this.daemon.background(this.list()));

  constructor(
    private readonly daemon: Daemon,
    private readonly chat: Chat,
    sessions: Sessions,
    review: Review,
  ) {
    super();
    const outdate = () => chat.session?.worktree && this.update();
    this.own(
      ...[chat, sessions, daemon].map((source) => source.onChange(() => this.follow())),
      review.onListed(outdate),
      vscode.workspace.onDidSaveTextDocument(outdate),
      vscode.window.onDidChangeWindowState(({ focused }) => focused && outdate()),
    );
  }

  /** For the chat's panel. */
  summary(): WorktreeState | undefined {
    if (!this.listed || this.listed.worktreeId !== this.chat.session?.worktree?.id) return undefined;
    const { items, notes = [] } = this.listed.diff;
    const conflicts = items.filter(({ conflict }) => conflict);
    return {
      files: [...conflicts, ...items.filter(({ conflict }) => !conflict)].slice(0, MAX_ROWS),
      fileCount: items.length,
      conflictCount: conflicts.length,
      resolvable: conflicts.some(({ byHand }) => !byHand),
      stat: totalOf(items.map(({ stat }) => stat)),
      notes,
    };
  }

  private follow(): void {
    const { worktree, status } = this.chat.session ?? {};
    const state = worktree ? [worktree.id, status, this.daemon.ready].join() : "";
    if (state === this.state) return;
    this.state = state;
    setContext("hasWorktree", Boolean(worktree));
    this.update();
  }

  private async list(): Promise<void> {
    const { session } = this.chat;
    if (!session?.worktree || session.status !== "idle") return;
    const request = ++this.requests;
    const diff = await this.daemon
      .request("worktree.diff", { sessionId: session.id, brief: true })
      .catch((error: unknown) => ({ items: [], notes: [errorOf(error).message] }));
    if (request !== this.requests) return;
    this.listed = { worktreeId: session.worktree.id, diff };
    this.changed.fire();
  }
}
