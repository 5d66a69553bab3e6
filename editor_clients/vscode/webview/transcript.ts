/** What the feed does to the conversation on screen. What did not change keeps its identity, and is not drawn again. */

import type { FeedItem, Message, Part, SessionEvent } from "../src/bridge";
import type * as p from "../src/protocol";

/** A running tool shows only the end of what it has printed. */
const LIVE_TAIL = 8000;

export type LiveTool = p.ToolPart & { liveInput?: string; liveSize?: number; liveOutput?: string };
type Aside = { type: "notice"; text: string } | ({ type: "artifact" } & p.Artifact);
export type Entry = Message | (Aside & { id: string; time: number });

export interface Transcript {
  loaded: boolean;
  entries: Entry[];
  /** For the page before the first entry. */
  cursor: string | null;
  /** The last event that the entries reflect. */
  seq: number;
  inputs: p.Input[];
  retry?: p.RetryScheduled & { at: number };
  /** The last run's outcome belongs to messages that are gone. */
  rewound?: boolean;
}

export const EMPTY: Transcript = { loaded: false, entries: [], cursor: null, seq: 0, inputs: [] };

export function advance(now: Transcript, item: FeedItem): Transcript {
  switch (item.kind) {
    case "cleared":
      return EMPTY;
    case "history":
      return withOlder({ ...EMPTY, loaded: true, seq: item.page.seq, inputs: item.inputs }, item.page);
    case "delta":
      return withPart(now, item.delta.messageId, item.delta.partId, (part) => extend(part, item.delta));
    case "event": {
      const next = remark(now, item.event);
      return item.event.seq > now.seq ? { ...project(next, item.event), seq: item.event.seq } : next;
    }
  }
}

export function withOlder(now: Transcript, newestFirst: p.MessagePage): Transcript {
  return { ...now, entries: [...newestFirst.items.toReversed(), ...now.entries], cursor: newestFirst.nextCursor };
}

export function lastPrompt({ entries }: Transcript): p.UserMessage | undefined {
  return entries.findLast((entry): entry is p.UserMessage => entry.type === "user" && !entry.synthetic);
}

export function isBusy({ status }: p.ToolPart): boolean {
  return ["streaming", "pending", "running"].includes(status);
}

/** What history does not hold, and so is also taken from events that it already reflects. */
function remark(now: Transcript, event: SessionEvent): Transcript {
  switch (event.type) {
    case "notice":
      return withAside(now, event, { type: "notice", text: event.data.message });
    case "artifact.saved":
      return withAside(now, event, { type: "artifact", ...event.data });
    case "retry.scheduled":
      return { ...now, retry: { ...event.data, at: event.time + event.data.delay * 1000 } };
    case "session.rewound":
      return { ...now, rewound: true };
    case "step.started":
    case "step.failed":
    case "compaction.started":
    case "compaction.ended":
    case "run.ended":
      return { ...now, retry: undefined, rewound: false };
    default:
      return now;
  }
}

function withAside(now: Transcript, { seq, time }: SessionEvent, aside: Aside): Transcript {
  const id = `aside ${seq}`;
  const later = now.entries.findIndex((entry) => entry.time > time);
  if (now.entries.some((entry) => entry.id === id) || (later === 0 && now.cursor)) return now;
  const index = later < 0 ? now.entries.length : later;
  return { ...now, entries: now.entries.toSpliced(index, 0, { ...aside, id, time }) };
}

function project(now: Transcript, { type, data, time }: SessionEvent): Transcript {
  switch (type) {
    case "input.admitted":
      return { ...now, inputs: [...without(now.inputs, data.input.id), data.input] };
    case "input.withdrawn":
      return { ...now, inputs: without(now.inputs, data.inputId) };
    case "input.promoted":
    case "compaction.started":
    case "message.copied":
      return { ...appended(now, data.message), inputs: without(now.inputs, data.message.id) };
    case "session.rewound": {
      const index = now.entries.findIndex(({ id }) => id === data.messageId);
      return { ...now, entries: now.entries.slice(0, Math.max(index, 0)) };
    }
    case "step.started": {
      const { messageId: id, agent, model } = data;
      const tokens = { input: 0, output: 0, reasoning: 0, cacheRead: 0, cacheWrite: 0 };
      return appended(now, { type: "assistant", id, time, agent, model, parts: [], finish: null, tokens });
    }
    case "step.ended":
    case "step.failed":
      return withEntry(now, data.messageId, (entry) => ({ ...entry, ...data }));
    case "compaction.ended":
    case "compaction.failed": {
      const status = type === "compaction.ended" ? "completed" : "failed";
      return withEntry(now, data.messageId, (entry) => ({ ...entry, ...data, status }));
    }
    case "part.started":
      return withParts(now, data.messageId, (parts) => [...parts, data.part]);
    case "part.ended":
      return withPart(now, data.messageId, data.part.id, () => data.part);
    case "tool.called":
    case "tool.started":
    case "tool.delegated":
    case "tool.completed":
    case "tool.failed":
      return withPart(now, data.messageId, data.partId, (part) => ({ ...part, ...data, ...TOOL_STATUS[type] }));
    default:
      return now;
  }
}

const TOOL_STATUS = {
  "tool.called": { status: "pending", liveInput: undefined },
  "tool.started": { status: "running" },
  "tool.delegated": {},
  "tool.completed": { status: "completed", liveOutput: undefined },
  "tool.failed": { status: "failed", liveOutput: undefined },
};

function extend(part: Part, { kind, text, reset }: p.Delta): Part {
  const grown = (held = "") => (reset ? text : held + text);
  if (part.type !== "tool") return kind === part.type ? { ...part, text: grown(part.text) } : part;
  const tool: LiveTool = { ...part };
  if (kind === "toolOutput") tool.liveOutput = grown(tool.liveOutput).slice(-LIVE_TAIL);
  if (kind === "toolInput") {
    const input = grown(tool.liveInput);
    tool.title ??= /^\{\s*"path":\s*"([^"\\]+)"/.exec(input)?.[1]; // a long write names its file long before it is whole
    tool.liveInput = input.slice(-LIVE_TAIL);
    tool.liveSize = (reset ? 0 : (tool.liveSize ?? 0)) + text.length;
  }
  return tool;
}

function without<T extends { id: string }>(items: T[], id: string): T[] {
  return items.filter((item) => item.id !== id);
}

function appended(now: Transcript, entry: Entry): Transcript {
  return { ...now, entries: [...without(now.entries, entry.id), entry] };
}

function withEntry(now: Transcript, id: string, change: (entry: Entry) => Entry): Transcript {
  return { ...now, entries: now.entries.map((entry) => (entry.id === id ? change(entry) : entry)) };
}

function withParts(now: Transcript, id: string, change: (parts: Part[]) => Part[]): Transcript {
  return withEntry(now, id, (entry) => (entry.type === "assistant" ? { ...entry, parts: change(entry.parts) } : entry));
}

function withPart(now: Transcript, messageId: string, partId: string, change: (part: Part) => Part): Transcript {
  return withParts(now, messageId, (parts) => parts.map((part) => (part.id === partId ? change(part) : part)));
}
