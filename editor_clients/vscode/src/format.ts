/** Wording that the extension and the webview share. */

import type * as p from "./protocol";

export const MODES = {
  ask: { label: "Ask", icon: "shield", detail: "Reads the workspace freely, and asks before edits and commands" },
  edits: { label: "Edits", icon: "edit", detail: "Edits the workspace freely, and asks before commands" },
  auto: { label: "Auto", icon: "zap", detail: "Also runs sandboxed commands without asking" },
  all: { label: "All", icon: "unlock", detail: "Asks nothing; only deny rules stop it" },
} as const;

/** The lines added and removed in some files. */
export function totalOf(stats: (p.DiffStat | undefined)[]): p.DiffStat {
  const total = (side: "added" | "removed") => stats.reduce((sum, stat) => sum + (stat?.[side] ?? 0), 0);
  return { added: total("added"), removed: total("removed") };
}

export function count(n: number, noun: string): string {
  return `${n} ${noun}${n === 1 ? "" : "s"}`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function tokens(n: number): string {
  return compact.format(n);
}

export function dollars(cost: number): string {
  return `$${cost.toFixed(cost > 0 && cost < 0.01 ? 4 : 2)}`;
}

export function ago(time: number): string {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

/** For a wait that ends at this time. */
export function tryingAgain(time: number): string {
  const seconds = Math.ceil((time - Date.now()) / 1000);
  if (seconds < 60) return seconds > 0 ? `Trying again in ${seconds} s` : "Trying again";
  const minutes = Math.ceil(seconds / 60);
  const span =
    minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
  return `Trying again in ${span}, at ${new Date(time).toLocaleTimeString([], { timeStyle: "short" })}`;
}

export function basename(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function dirname(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

export function isUri(path: string): boolean {
  return /^[a-z][a-z\d+.-]+:/i.test(path);
}

/** The last part of an absolute path or a URI, for a person. */
export function fileName(path: string): string {
  if (!isUri(path)) return basename(path);
  const name = basename(path.slice(path.indexOf(":") + 1).replace(/[?#].*/s, "")) || path;
  try {
    return decodeURIComponent(name);
  } catch {
    return name; // another editor's URI, with a bare percent sign
  }
}

export function contains(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}

export function relative(folder: string, path: string): string {
  return path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;
}

/** What a changed file's lines cannot show. Empty for a plain edit. */
export function remarkOn(
  { detail, binary, movedFrom }: p.FileChange | p.WorktreeChange,
  name: (path: string) => string,
): string {
  return [detail ?? (binary && "binary"), movedFrom && `moved from ${name(movedFrom)}`].filter(Boolean).join(", ");
}

/** Spells out characters that could hide or reorder part of what the user is about to allow. */
export function unmasked(text: string): string {
  return text.replace(/[^\P{C}\n\t]|[\u2028\u2029]/gu, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

export function titleOf(session: p.Session): string {
  return session.title || "New chat";
}

/** A codicon and a word for a session's state. */
export function statusOf(session: p.Session): { icon: string; label: string } {
  if (session.status === "waiting") return { icon: "bell-dot", label: "Needs you" };
  if (session.retry) return { icon: "watch", label: "Waits for the provider" };
  if (session.status === "running") return { icon: "loading", label: "Working" };
  const { ending } = session;
  if (ending) return { icon: ending.severity === "error" ? "error" : "circle-slash", label: ending.label };
  return { icon: "comment-discussion", label: "" };
}
