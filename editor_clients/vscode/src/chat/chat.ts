import * as vscode from "vscode";

import type { Choices, Prompt } from "../bridge";
import type { Daemon } from "../daemon/daemon";
import { activeEditor } from "../editor/focus";
import { folderOf, folders } from "../paths";
import type * as p from "../protocol";
import type { Sessions } from "../sessions/sessions";
import { Component, errorOf, setContext } from "../ui";
import { Follower } from "./follower";

const REMEMBERED = "session";

type Picked = Pick<p.CreateParams, "agent" | "model" | "effort" | "mode">;

interface WorkspaceSettings {
  defaults?: Choices;
  problem?: p.Error;
  trusted: boolean;
}

/** The session that the chat shows. A new chat has none until its first prompt. */
export class Chat extends Component {
  sessionId: string | undefined;
  settings: WorkspaceSettings = { trusted: true };
  /** Whether the new chat will start in a worktree. */
  inWorktree = false;
  readonly follower: Follower;
  private readonly sending = new vscode.EventEmitter<void>();
  readonly onSend = this.sending.event;
  /** Saves what a prompt to this session must see. */
  beforeSend?: (sessionId: string) => Promise<unknown>;
  private folder?: string;
  private picked: Picked = {};
  private creating?: Promise<string>;

  constructor(
    private readonly daemon: Daemon,
    private readonly sessions: Sessions,
    private readonly memory: vscode.Memento,
  ) {
    super();
    this.sessionId = memory.get(REMEMBERED);
    this.follower = new Follower(daemon);
    const reload = () => daemon.ready && daemon.background(this.loadSettings());
    this.own(
      this.follower,
      this.sending,
      daemon.onReady(() => this.restore()),
      sessions.onDelete((id) => id === this.sessionId && daemon.background(this.startOver())),
      sessions.onChange(() => this.publish()),
      this.onChange(() => this.publish()),
      vscode.workspace.onDidChangeWorkspaceFolders(reload),
      vscode.workspace.onDidSaveTextDocument(
        ({ uri }) => /agentls|config\.toml$|\.mcp\.json$/.test(uri.path) && reload(),
      ),
      vscode.window.onDidChangeWindowState(({ focused }) => focused && reload()),
    );
  }

  get session(): p.Session | undefined {
    return this.sessions.get(this.sessionId);
  }

  /** False too while it is not yet known whether the session is a child. */
  get showsComposer(): boolean {
    return !this.sessionId || (this.session !== undefined && !this.session.parentId);
  }

  get workspace(): string | undefined {
    const open = folders().map(({ path }) => path);
    return this.session?.workspace ?? open.find((path) => path === this.folder) ?? open[0];
  }

  get choices(): Choices | undefined {
    const { defaults } = this.settings;
    const chosen = this.session ?? (defaults && { ...defaults, ...this.picked });
    // A session made before there was a model takes the default one.
    const model = chosen?.model ?? defaults?.model ?? null;
    // The next prompt from here does not get the mode of `agentls run --mode`.
    const lapses = this.session?.oneOff && this.session.status === "idle";
    return chosen && { ...chosen, model, mode: lapses && defaults ? defaults.mode : chosen.mode };
  }

  /** The params that name the open session. */
  get target(): p.SessionParams {
    if (!this.sessionId) throw new Error("No session is open. Send a prompt, or pick a session.");
    return { sessionId: this.sessionId };
  }

  /** For a command. The Sessions view passes an id; elsewhere it is about the open session. */
  targetOf(id: unknown): p.SessionParams {
    return typeof id === "string" ? { sessionId: id } : this.target;
  }

  async open(sessionId: string): Promise<void> {
    if (sessionId === this.sessionId) return;
    if (!this.sessions.get(sessionId)) await this.sessions.fetch(sessionId);
    await this.show(sessionId);
  }

  /** Opens a new chat, with the model and the effort of the last one. */
  async startOver(folder = folderOf(activeEditor()?.document.uri), inWorktree = false): Promise<void> {
    this.inWorktree = inWorktree;
    this.folder = folder ?? this.workspace;
    const { model, effort } = this.picked;
    if (this.sessionId) this.picked = { ...(model && { model }), ...(effort && { effort }) };
    await this.show(undefined);
  }

  async choose(picked: Picked): Promise<void> {
    if (this.sessionId) await this.daemon.request("session.update", { ...this.target, ...picked });
    this.keepForNewChats(picked);
  }

  async send(prompt: Prompt): Promise<p.Admitted> {
    this.sending.fire();
    const sessionId =
      this.sessionId ?? (await (this.creating ??= this.create().finally(() => (this.creating = undefined))));
    await this.beforeSend?.(sessionId);
    const before = this.choices?.model;
    const admitted = await this.daemon.request("session.prompt", { sessionId, typed: true, hold: true, ...prompt });
    if (admitted.sessionId) await this.open(admitted.sessionId);
    // A built-in command may have changed the model, which counts as much as picking it.
    const model = admitted.message ? (await this.sessions.fetch(sessionId)).model : before;
    if (model && model !== before) this.keepForNewChats({ model });
    return admitted;
  }

  async loadSettings(): Promise<void> {
    const { workspace } = this;
    const settings: WorkspaceSettings = { trusted: true };
    try {
      if (workspace) {
        const [defaults, trust] = await Promise.all([
          this.daemon.request("session.defaults", { workspace }),
          this.daemon.request("trust.get", { workspace }),
        ]);
        Object.assign(settings, { defaults: { ...defaults, workspace }, trusted: !trust.waiting });
      }
    } catch (error) {
      settings.problem = errorOf(error);
    }
    if (workspace !== this.workspace) return;
    this.settings = settings;
    this.changed.fire();
  }

  private keepForNewChats(picked: Picked): void {
    this.picked = { ...this.picked, ...picked };
    // Back at the default model, new chats follow the settings again.
    if (this.picked.model === this.settings.defaults?.model) delete this.picked.model;
    this.changed.fire();
  }

  private async create(): Promise<string> {
    const { workspace } = this;
    if (!workspace) throw new Error("Open a folder first: a session works in one.");
    const { id } = await this.daemon.request("session.create", {
      workspace,
      worktree: this.inWorktree || undefined,
      ...this.picked,
    });
    await this.open(id);
    return id;
  }

  private async show(sessionId: string | undefined): Promise<void> {
    this.sessionId = sessionId;
    void this.memory.update(REMEMBERED, sessionId);
    this.changed.fire();
    await this.follower.follow(sessionId);
    this.daemon.background(this.loadSettings());
  }

  private async restore(): Promise<void> {
    try {
      if (this.sessionId) await this.sessions.fetch(this.sessionId);
    } catch (error) {
      if (errorOf(error).type !== "session.not-found") throw error;
      return this.startOver();
    }
    if (!this.follower.started) return this.show(this.sessionId);
    await Promise.all([this.follower.rejoin(), this.loadSettings()]);
  }

  private publish(): void {
    setContext("hasSession", Boolean(this.sessionId));
    setContext("running", Boolean(this.session && this.session.status !== "idle"));
  }
}
