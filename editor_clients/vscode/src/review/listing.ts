import type { ReviewState } from "../bridge";
import type { Daemon } from "../daemon/daemon";
import { totalOf } from "../format";
import type * as p from "../protocol";
import { coalesced } from "../ui";

const PAUSE_MS = 80;
/** With more stale files than this, all are listed again. */
const MAX_PATHS = 2000;
const MAX_ROWS = 200;

/** One session's review, kept current from what the daemon says is stale. */
export class Listing {
  /** By path and in its order, without their hunks. */
  files = new Map<string, p.FileChange>();
  /** Only for files that are on screen, or were since they last changed. */
  readonly hunks = new Map<string, p.Hunk[]>();
  loaded = false;
  private skipped: p.Skipped[] = [];
  private notes: string[] = [];
  private stale = new Set<string>();
  private allStale = false;
  /** The files that were listed by themselves since the whole list was asked for, which may be behind on them. */
  private readonly newer = new Set<string>();
  // The whole list can take seconds, and what is on screen does not wait for it.
  private readonly updateAll = inTurn(() => this.listAll());
  private readonly updateSome = inTurn(() => this.listSome());
  private readonly updateSoon = coalesced(PAUSE_MS, () => this.daemon.background(this.update()));

  constructor(
    private readonly daemon: Daemon,
    private readonly sessionId: string,
    private readonly onScreen: () => Set<string>,
    private readonly onChange: (paths?: string[]) => void,
  ) {}

  get empty(): boolean {
    return !this.files.size && !this.skipped.length && !this.notes.length;
  }

  /** For the chat's panel, once all of it is known. */
  summary(): ReviewState | undefined {
    if (!this.loaded) return undefined;
    const { skipped, notes } = this;
    const files = [...this.files.values()];
    return {
      files: files.slice(0, MAX_ROWS),
      fileCount: files.length,
      stat: totalOf(files.map(({ stat }) => stat)),
      skipped: [...skipped.filter(({ minor }) => !minor), ...skipped.filter(({ minor }) => minor)].slice(0, MAX_ROWS),
      skippedCount: skipped.length,
      notes,
    };
  }

  /** Starts it, on each connection. */
  async watch(): Promise<void> {
    await this.daemon.request("changes.watch", { sessionId: this.sessionId });
    this.markStale();
    await this.update();
  }

  outdate(paths?: string[]): void {
    this.markStale(paths);
    this.updateSoon();
  }

  /** Lists what is stale, and the hunks that have come on screen. */
  async update(): Promise<void> {
    await Promise.all([this.updateSome(), this.updateAll()]);
  }

  /** Asks at once, and so counts the last keystroke. */
  async hunksNow(path: string): Promise<p.Hunk[]> {
    return (await this.list({ paths: [path], ownText: true })).items[0]?.hunks ?? [];
  }

  private markStale(paths?: string[]): void {
    const few = paths && this.stale.size + paths.length <= MAX_PATHS;
    this.allStale ||= !few;
    for (const path of few ? paths : this.onScreen()) this.stale.add(path);
  }

  private async listAll(): Promise<void> {
    if (!this.allStale) return;
    this.allStale = false;
    this.newer.clear();
    const list = await this.list({ brief: true });
    this.take(list, (path) => !this.newer.has(path));
    [this.notes, this.loaded] = [list.notes ?? [], true];
    for (const path of this.hunks.keys()) if (!this.newer.has(path)) this.hunks.delete(path);
    await this.updateSome();
    this.onChange();
  }

  private async listSome(): Promise<void> {
    const asked = this.stale;
    this.stale = new Set();
    for (const path of asked) this.newer.add(path);
    if (asked.size) {
      const list = await this.list({ paths: [...asked], brief: true });
      this.take(list, (path) => asked.has(path));
    }
    const paths = [...this.onScreen()].filter(
      (path) => this.files.has(path) && (asked.has(path) || !this.hunks.has(path)),
    );
    const items = paths.length ? (await this.list({ paths, ownText: true })).items : [];
    for (const path of asked) this.hunks.delete(path);
    for (const path of paths) this.hunks.set(path, items.find((file) => file.path === path)?.hunks ?? []);
    if (asked.size || paths.length) this.onChange([...asked, ...paths]);
  }

  /** Replaces what is known of the files that the list `covers`. */
  private take({ items, skipped }: p.ChangeList, covers: (path: string) => boolean): void {
    const merged = <T extends { path: string }>(known: T[], listed: T[]) =>
      [...known.filter(({ path }) => !covers(path)), ...listed.filter(({ path }) => covers(path))].sort((a, b) =>
        a.path < b.path ? -1 : 1,
      );
    this.files = new Map(merged([...this.files.values()], items).map((file) => [file.path, file]));
    this.skipped = merged(this.skipped, skipped);
  }

  private async list(params: Partial<p.ListChangesParams>): Promise<p.ChangeList> {
    try {
      return await this.daemon.request("changes.list", { sessionId: this.sessionId, committed: false, ...params });
    } catch (error) {
      this.allStale = true; // for the next update
      throw error;
    }
  }
}

/** Returns a function that runs `work` once the calls before it are over. */
function inTurn(work: () => Promise<void>): () => Promise<void> {
  let last = Promise.resolve();
  return () => (last = last.then(work, work));
}

/** Whether a file's change can be shown as lines: it is not only to a mode, a link or bytes. */
export function hasLines({ stat, binary }: p.FileChange | p.WorktreeChange): boolean {
  return !binary && Boolean(stat && stat.added + stat.removed);
}
