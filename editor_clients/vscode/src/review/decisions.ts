import { randomUUID } from "node:crypto";
import type * as vscode from "vscode";

import type { Daemon } from "../daemon/daemon";
import type * as p from "../protocol";
import { busy } from "../ui";
import { announce, choose, chooseTake, reportRest, summary, type Take, warnings } from "./messages";
import type { Review, Target } from "./review";

const REMEMBERED = "decisions";
const MAX_REMEMBERED = 50;

export type Action = "keep" | "revert";

/** One keep or revert. It has several sessions if they all changed the file. */
interface Decision {
  action: Action;
  sessionIds: string[];
  /** Without it, the session's last. */
  undoId?: string;
}

/** Keeps and reverts what the review shows, and undoes either. */
export class Decisions {
  /** This window's, the oldest first. */
  private made: Decision[];
  private readonly underWay = new Set<string>();

  constructor(
    private readonly daemon: Daemon,
    private readonly review: Review,
    private readonly memory: vscode.Memento,
  ) {
    this.made = memory.get(REMEMBERED, []);
  }

  /** The targets differ only in their session. */
  async make(action: Action, ...targets: Target[]): Promise<void> {
    const key = JSON.stringify([action, targets]);
    if (this.underWay.has(key)) return; // the second half of a double click
    this.underWay.add(key);
    try {
      await this[action](targets);
    } finally {
      this.underWay.delete(key);
    }
  }

  /** A rewind's revert is the last one too. */
  rewound(sessionId: string, result: p.Reverted): void {
    if (result.paths.length) this.remember([...this.made, { action: "revert", sessionIds: [sessionId] }]);
    reportRest([result]);
  }

  /** Undoes the last of the open chat, whichever client made it, unless one about an inline edit came after ours. */
  async undoLast(action: Action): Promise<void> {
    const { chatId } = this.review;
    const last = this.made
      .filter((each) => each.action === action && each.sessionIds.some((id) => this.review.of(id)))
      .at(-1);
    if (last?.sessionIds.some((id) => id !== chatId)) return this.undo(last);
    if (!chatId) throw new Error(`This chat has no ${action} to undo.`);
    this.remember(this.made.filter((each) => each !== last));
    await this.undo({ action, sessionIds: [chatId] });
  }

  private async keep(targets: Target[]): Promise<void> {
    const paths = this.filesOf(targets).map(({ path }) => path);
    const decision = decide("keep", targets);
    for (const target of targets) {
      await busy("Keeping", this.daemon.request("changes.keep", { ...shown(target), undoId: decision.undoId }));
    }
    if (paths.length) this.remember([...this.made, decision]);
    if (paths.length && !targets[0]?.hunkId) announce(`Kept ${summary(paths)}.`, () => this.undo(decision));
  }

  private async revert(targets: Target[]): Promise<void> {
    const { path, hunkId } = targets[0] ?? {};
    // Listed anew for the question, as what is shown may be a moment behind.
    const list = async () => {
      const lists = targets.map((target) =>
        this.daemon.request("changes.list", { ...shown(target), brief: true, toRevert: true }),
      );
      return (await Promise.all(lists)).flatMap(({ items }) => items);
    };
    const take = hunkId ? "all" : await chooseTake<never>(list, (files) => askRevert(files, Boolean(path)));
    if (!take) return;
    const decision = decide("revert", targets);
    const results: p.Reverted[] = [];
    for (const target of targets) {
      const reverting = this.daemon.request("changes.revert", { ...shown(target), take, undoId: decision.undoId });
      results.push(await busy("Reverting", reverting));
    }
    const paths = results.flatMap(({ paths }) => paths);
    decision.sessionIds = decision.sessionIds.filter((_, index) => results[index]?.paths.length);
    if (paths.length) this.remember([...this.made, decision]);
    if (paths.length && !hunkId) announce(`Reverted ${summary(paths)}.`, () => this.undo(decision));
    if (!reportRest(results) && !paths.length) announce("There was nothing to revert.");
  }

  private async undo(decision: Decision): Promise<void> {
    const { action, sessionIds, undoId } = decision;
    this.remember(this.made.filter((each) => each !== decision));
    const results: p.Reverted[] = [];
    for (const sessionId of [...sessionIds].reverse()) {
      const params = { sessionId, undoId };
      results.push(
        action === "revert"
          ? await busy("Restoring", this.daemon.request("changes.restore", params))
          : { paths: (await this.daemon.request("changes.unkeep", params)).items, conflicts: [] },
      );
    }
    // What is in conflict stays for another try.
    if (results.some(({ conflicts }) => conflicts.length)) this.remember([...this.made, decision]);
    const paths = results.flatMap(({ paths }) => paths);
    if (paths.length)
      announce(action === "revert" ? `Restored ${summary(paths)}.` : `Back in review: ${summary(paths)}.`);
    if (!reportRest(results) && !paths.length) announce(`The ${action} is undone, and no file changed.`);
  }

  private filesOf(targets: Target[]): p.FileChange[] {
    return targets.flatMap(({ sessionId, path }) => {
      const files = this.review.of(sessionId)?.files;
      return path ? (files?.get(path) ?? []) : [...(files?.values() ?? [])];
    });
  }

  private remember(made: Decision[]): void {
    this.made = made.slice(-MAX_REMEMBERED);
    void this.memory.update(REMEMBERED, this.made);
  }
}

function decide(action: Action, targets: Target[]): Decision {
  return { action, sessionIds: targets.map(({ sessionId }) => sessionId), undoId: randomUUID() };
}

/** Just what is shown: nothing that is committed, nor, as with `path`, what lies under a link or a former folder. */
function shown({ sessionId, path, hunkId }: Target) {
  return { sessionId, hunkId, paths: path ? [path] : undefined, committed: false };
}

/** One file that only the agent's edits changed needs no question. */
async function askRevert(files: p.FileChange[], oneFile: boolean): Promise<Take | undefined> {
  const doubts = warnings(files);
  if (!files.length || (oneFile && !doubts)) return "commands";
  const sure = files.filter(({ uncertain }) => !uncertain);
  const allSure = sure.length === files.length;
  const mixed = sure.some((file) => file.duringCommand) && sure.some((file) => !file.duringCommand);
  return choose(`Revert the changes in ${summary(files.map(({ path }) => path))}?`, `Your own edits stay.${doubts}`, {
    commands: allSure ? "Revert" : sure.length > 0 && "Revert the Rest",
    edits: mixed && "Revert Only Edits",
    all: !allSure && (sure.length ? "Revert All" : "Revert Anyway"),
  });
}
