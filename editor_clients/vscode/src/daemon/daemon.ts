import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";

import type { Connection } from "../bridge";
import type { Notebooks } from "../editor/notebooks";
import type * as p from "../protocol";
import { VERSION } from "../protocol";
import { Component, errorOf, setContext, setting } from "../ui";
import { findExecutable } from "./executable";
import type { Keys } from "./keys";
import { DaemonClient } from "./client";
import { proxyEnvironment } from "./proxy";

/** The methods that set the model to work wait this many seconds for a provider or the network. */
const PATIENCE = 6 * 3600;
const PATIENT =
  /^(session\.(prompt|resume|compact)|plan\.(approve|revise)|review\.start|finding\.fix|worktree\.resolve)$/;

const RECONNECT_DELAYS = [200, 1000, 3000];
const START_TIMEOUT = 60_000;
/** A connection that lasted this long was no crash loop. */
const STABLE_AFTER = 10_000;

/** The connection to the daemon, made again whenever it is lost. */
export class Daemon extends Component {
  /** Where `agentls` was last found. */
  executable = "";
  connection: Connection = { state: "connecting" };
  status?: p.DaemonStatus;
  private client?: DaemonClient;
  private attempt = new AbortController();
  private readonly handlers: ((client: DaemonClient) => void)[] = [];

  constructor(
    private readonly keys: Keys,
    readonly log: vscode.LogOutputChannel,
  ) {
    super();
    this.own({ dispose: () => this.attempt.abort() });
  }

  get ready(): boolean {
    return this.connection.state === "ready";
  }

  get notebooks(): Notebooks | undefined {
    return this.client?.notebooks;
  }

  /** Runs `work` on each new connection. */
  onReady(work: () => Promise<unknown>): vscode.Disposable {
    return this.onChange(() => {
      if (this.ready) this.background(work());
    });
  }

  /** For work that nobody waits for: a failure goes to the log. */
  background(work: Promise<unknown>): void {
    work.catch((error: unknown) => this.log.warn(errorOf(error).message));
  }

  async request<M extends keyof p.ClientRequests>(
    method: M,
    params: p.ClientRequests[M]["params"],
  ): Promise<p.ClientRequests[M]["result"]> {
    while (["connecting", "reconnecting"].includes(this.connection.state)) await this.nextChange();
    if (!this.ready || !this.client) throw new Error("agentls is not connected. Its chat view says why.");
    this.notebooks?.syncAll(); // a prompt must not overtake what was just typed
    return this.client.sendRequest(method, PATIENT.test(method) ? { patience: PATIENCE, ...params } : params);
  }

  notify<M extends keyof p.ClientNotifications>(method: M, params: p.ClientNotifications[M]): void {
    if (this.ready && this.client) this.background(this.client.sendNotification(method, params));
  }

  listen<M extends keyof p.DaemonNotifications>(method: M, handler: (params: p.DaemonNotifications[M]) => void): void {
    this.handlers.push((client) => client.onNotification(method, handler));
  }

  serve<M extends keyof p.DaemonRequests>(
    method: M,
    handler: (params: p.DaemonRequests[M]["params"]) => Promise<p.DaemonRequests[M]["result"]>,
  ): void {
    this.handlers.push((client) => client.onRequest(method, handler));
  }

  /** Starts over, with the current settings and keys. */
  connect(): void {
    this.attempt.abort();
    const { signal } = (this.attempt = new AbortController());
    this.become({ state: this.status ? "reconnecting" : "connecting" });
    this.stayConnected(signal).then(
      (end) => signal.aborted || this.become(end),
      (error: unknown) => signal.aborted || this.become({ state: "failed", detail: errorOf(error).message }),
    );
  }

  /** Returns only when it gives up, with the reason. */
  private async stayConnected(signal: AbortSignal): Promise<Connection> {
    if (!vscode.workspace.isTrusted) return { state: "untrusted" };
    const command = setting("path", "") || "agentls";
    const executable = await findExecutable(command);
    if (!executable) return { state: "missing", detail: command };
    this.executable = executable;
    const env = { ...process.env, ...proxyEnvironment(), ...(await this.keys.environment()) };
    for (let losses = 0; ; losses++) {
      signal.throwIfAborted();
      const client = new DaemonClient(executable, env, this.log);
      const close = () => void client.close();
      signal.addEventListener("abort", close);
      const status = await this.handshake(client);
      signal.throwIfAborted();
      if (!status && !losses) {
        return { state: "failed", detail: (await client.close()) || `${executable} did not answer as agentls does.` };
      }
      if (status && isOlder(status.version, VERSION)) {
        close();
        return { state: "incompatible", detail: `The daemon is ${status.version}; this extension needs ${VERSION}.` };
      }
      const since = Date.now();
      if (status) {
        [this.client, this.status] = [client, status];
        this.become({ state: "ready" });
      }
      const stderr = await (status ? client.ended : client.close());
      signal.removeEventListener("abort", close);
      signal.throwIfAborted();
      if (Date.now() - since > STABLE_AFTER) losses = 0;
      const delay = RECONNECT_DELAYS[losses];
      if (delay === undefined) return { state: "failed", detail: stderr || "The daemon keeps stopping." };
      this.become({ state: "reconnecting" });
      await sleep(delay);
    }
  }

  private async handshake(client: DaemonClient): Promise<p.DaemonStatus | undefined> {
    for (const register of this.handlers) register(client);
    const timeout = setTimeout(() => void client.close(), START_TIMEOUT);
    try {
      const status = client.start().then(() => client.sendRequest<p.DaemonStatus>("daemon.status", {}));
      return await Promise.race([status, client.ended.then(() => undefined)]);
    } catch (error) {
      this.log.error(errorOf(error).message);
      return undefined;
    } finally {
      clearTimeout(timeout);
    }
  }

  private become(connection: Connection): void {
    this.connection = connection;
    setContext("ready", this.ready);
    this.changed.fire();
  }

  private nextChange(): Promise<void> {
    return new Promise((resolve) => {
      const once = this.onChange(() => {
        once.dispose();
        resolve();
      });
    });
  }
}

/** The protocol only grows, and never in a patch release. */
function isOlder(version: string, than: string): boolean {
  const minor = (text: string) => text.split(".", 2).join(".");
  return minor(version).localeCompare(minor(than), "en", { numeric: true }) < 0;
}
