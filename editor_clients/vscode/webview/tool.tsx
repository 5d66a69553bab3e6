/** A tool call: one line, which unfolds to what it did. */

import { useContext, useEffect, useMemo } from "preact/hooks";

import { basename, count, dollars, relative, standing, titleOf, tokens } from "../src/format";
import type * as p from "../src/protocol";
import { Attachments } from "./attachments";
import { Code, Output } from "./code";
import { Asking, Children, Workspace } from "./context";
import { Fold, Icon, IconButton, Stat } from "./controls";
import { Diff, type DiffLine, parseDiff, tally } from "./diff";
import { act } from "./host";
import { Markdown } from "./markdown";
import { isBusy, type LiveTool } from "./transcript";

const KNOWN = new Map<string, [icon: string, label: string]>([
  ["read", ["file", "Read"]],
  ["edit", ["edit", "Edit"]],
  ["write", ["new-file", "Write"]],
  ["apply_patch", ["edit", "Patch"]],
  ["grep", ["search", "Search"]],
  ["glob", ["folder", "Find files"]],
  ["shell", ["terminal", "Run"]],
  ["job", ["server-process", "Job"]],
  ["diagnostics", ["pulse", "Check problems"]],
  ["navigate", ["symbol-method", "Look up"]],
  ["question", ["question", "Ask"]],
  ["todo", ["checklist", "Update todos"]],
  ["fetch", ["globe", "Fetch"]],
  ["web_search", ["globe", "Search the web"]],
  ["skill", ["book", "Use skill"]],
  ["delegate", ["type-hierarchy-sub", "Delegate"]],
  ["cell", ["notebook", "Run cell"]],
  ["submit", ["pass", "Submit"]],
]);
/** Their title says all that matters of their input. */
const TITLED = new Set([
  "read",
  "edit",
  "write",
  "apply_patch",
  "glob",
  "question",
  "todo",
  "fetch",
  "skill",
  "delegate",
]);
const FILE_TOOLS = ["read", "edit", "write"];
/** An input of this many characters takes long enough to arrive to be worth counting. */
const LONG_INPUT = 1000;
const STOPPED: Record<string, string> = { aborted: "stopped", "permission.rejected": "rejected" };

export function ToolCard({ part }: { part: LiveTool }) {
  const { name, status, input, details, error, liveSize = 0 } = part;
  const workspace = useContext(Workspace);
  const asking = useContext(Asking) === part.id;
  const [icon, label] = KNOWN.get(name) ?? ["plug", name];
  const diffs = useMemo(
    () => (details?.diffs ?? []).map((file) => ({ ...file, lines: parseDiff(file.diff) })),
    [details],
  );
  const stopped = error && STOPPED[error.type];
  const path = FILE_TOOLS.includes(name) ? input.path : undefined;
  const title = relative(workspace, subjectOf(part));
  const head = (
    <>
      <Icon name={asking ? "bell-dot" : isBusy(part) ? "loading" : stopped ? "circle-slash" : error ? "error" : icon} />
      <span class="label">{label}</span>
      <Subject name={name} text={title} />
      {status === "streaming" && liveSize > LONG_INPUT && <span class="aside">{tokens(liveSize)} characters</span>}
      {diffs.length > 0 && <Stat {...tally(diffs.flatMap(({ lines }) => lines))} />}
      {Boolean(details?.exitCode) && <span class="minus">exit {details?.exitCode}</span>}
      {error && <span class="badge">{stopped ?? "failed"}</span>}
    </>
  );
  const line =
    typeof input.offset === "number" ? input.offset : diffs[0]?.lines.find(({ kind }) => kind === "added")?.number;
  const actions = typeof path === "string" && status === "completed" && (
    <span class="reveal">
      <IconButton icon="go-to-file" label={`Open ${basename(path)}`} onClick={() => act("openFile", path, line ?? 0)} />
    </span>
  );
  const ran = ["shell", "cell"].includes(name) && ["running", "completed"].includes(status);
  const answered = name === "question" && status === "completed";
  return (
    <>
      <Fold
        class={`tool ${stopped ? "stopped" : status}`}
        head={head}
        actions={actions}
        open={diffs.length > 0 || ran || answered || (error && !stopped)}
      >
        {() => (answered ? <Answered {...part} /> : <Details part={part} diffs={diffs} />)}
      </Fold>
      {details?.images && <Attachments items={details.images} />}
      {part.children && <ChildList ids={part.children} />}
    </>
  );
}

function Subject({ name, text }: { name: string; text: string }) {
  const kind = name === "question" ? "gist" : ["delegate", "web_search"].includes(name) ? "" : "subject";
  const file = FILE_TOOLS.includes(name) && basename(text);
  // Where there is no room, a path loses its folders first.
  return file ? (
    <span class="subject path" title={text}>
      <span class="clip">{text.slice(0, -file.length)}</span>
      <span class="clip">{file}</span>
    </span>
  ) : (
    <span class={`${kind} clip`} title={text}>
      {text}
    </span>
  );
}

function subjectOf({ name, title, children, input }: p.ToolPart): string {
  if (children) return count(children.length, "task");
  if (name === "question") return title?.replace(/\*\*|`/g, "") ?? "";
  if (title || KNOWN.has(name)) return title ?? "";
  const scalars = Object.entries(input).filter(([, value]) => typeof value !== "object");
  return scalars.map(([key, value]) => `${key}: ${String(value).slice(0, 100)}`).join(", ");
}

/** A question in full, with what the user said. */
function Answered({ input, output = "" }: p.ToolPart) {
  return (
    <div class="card answered">
      <Markdown text={String(input.question)} />
      <div class="remark">
        <Icon name="indent" />
        <span class="prose">{output.replace(/^The user answered: /, "")}</span>
      </div>
    </div>
  );
}

function Details({ part, diffs }: { part: LiveTool; diffs: (p.FileDiff & { lines: DiffLine[] })[] }) {
  const { details, error } = part;
  const workspace = useContext(Workspace);
  const output = part.output ?? part.liveOutput;
  // An edit's first line of output repeats its diff. What follows, such as new diagnostics, does not.
  const shown = diffs.length ? output?.split("\n").slice(1).join("\n").trim() : output;
  const whole = details?.fullOutput;
  return (
    <div class="card">
      <Input part={part} />
      {diffs.map(({ path, status, lines }) => (
        <>
          {(diffs.length > 1 || status === "deleted") && (
            <button class="link caption" disabled={status === "deleted"} onClick={() => act("openFile", path, 0)}>
              {relative(workspace, path)} {status !== "modified" && `(${status})`}
            </button>
          )}
          <Diff path={path} lines={lines} />
        </>
      ))}
      {shown && <Output text={shown} tail={["shell", "cell"].includes(part.name)} />}
      {error && <div class="caption prose problem">{error.message}</div>}
      {whole && (
        <button class="link caption" onClick={() => act("openBlob", whole, `${part.name}-output.txt`)}>
          Open the whole output
        </button>
      )}
    </div>
  );
}

function Input({ part: { name, input, rawInput, liveInput, status } }: { part: LiveTool }) {
  const { command, code, language } = input;
  const raw = rawInput ?? liveInput;
  if (raw) return <Output text={raw} tail />;
  if (name === "shell" && typeof command === "string") {
    return /\n|.{28}/.test(command) ? <Code code={command} language="bash" wrap /> : null;
  }
  if (name === "cell" && typeof code === "string") {
    return <Code code={code} language={typeof language === "string" ? language.toLowerCase() : "python"} />;
  }
  if (!Object.keys(input).length || (TITLED.has(name) && status !== "pending")) return null;
  return <Code code={JSON.stringify(input, null, 2)} language="json" wrap />;
}

function ChildList({ ids }: { ids: string[] }) {
  const known = useContext(Children);
  useEffect(() => act("watchChildren", ids), [ids]);
  const children = ids.flatMap((id) => known.filter((child) => child.id === id));
  return (
    <div class="children">
      {children.map((child) => {
        const { icon, label } = standing(child);
        return (
          <button
            key={child.id}
            class="flat item"
            title="Open this child's chat"
            onClick={() => act("openSession", child.id)}
          >
            <Icon name={label ? icon : "check"} label={label || "Done"} />
            <span class="clip grow">{titleOf(child)}</span>
            <span class="aside">{label || (child.cost ? dollars(child.cost) : child.agent)}</span>
          </button>
        );
      })}
    </div>
  );
}
