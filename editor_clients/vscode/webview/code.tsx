/** Code, output and diffs. */

import type { RootContent } from "hast";
import { common, createLowlight } from "lowlight";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { count } from "../src/format";
import { CopyButton } from "./controls";

const lowlight = createLowlight(common);
/** Beyond this many characters code stays plain, so that one block cannot stall typing. */
const MOST_HIGHLIGHTED = 6000;
const MOST_DIFF_LINES = 60;

// One block per task, the newest first: colour never delays text or a keystroke.
const jobs = new Map<object, () => void>();

function schedule(owner: object, job: () => void): void {
  if (!jobs.size) setTimeout(work, 50);
  jobs.set(owner, job);
}

function work(): void {
  const [owner, job] = [...jobs].at(-1) ?? [];
  if (owner) jobs.delete(owner);
  if (jobs.size) setTimeout(work);
  job?.();
}

function spans(nodes: RootContent[]): ComponentChildren {
  return nodes.map((node) => {
    if (node.type !== "element") return "value" in node ? node.value : null;
    return <span class={(node.properties.className as string[]).join(" ")}>{spans(node.children)}</span>;
  });
}

export function Code({ code, language = "", wrap }: { code: string; language?: string; wrap?: boolean }) {
  const [coloured, setColoured] = useState<{ code: string; nodes: ComponentChildren }>();
  const head = code.length > MOST_HIGHLIGHTED ? code.slice(0, code.lastIndexOf("\n", MOST_HIGHLIGHTED) + 1) : code;
  useEffect(() => {
    if (!lowlight.registered(language)) return;
    schedule(setColoured, () =>
      setColoured({ code: head, nodes: <>{spans(lowlight.highlight(language, head).children)}</> }),
    );
  }, [head, language]);
  const done = coloured && code.startsWith(coloured.code) ? coloured : undefined;
  return (
    <div class="code">
      <pre class={wrap ? "wrap" : undefined}>
        <code>
          {done?.nodes}
          {code.slice(done?.code.length)}
        </code>
      </pre>
      <CopyButton text={code} />
    </div>
  );
}

// eslint-disable-next-line no-control-regex
const ESCAPE_SEQUENCE = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))/g;

/** What a terminal would be left showing: no escape sequences, and only the last state of a progress bar. */
function settled(output: string): string {
  const lines = output.replace(ESCAPE_SEQUENCE, "").split("\n");
  return lines
    .map((line) => line.split("\r").findLast(Boolean))
    .join("\n")
    .trimEnd();
}

/** With `tail` it starts at its end, where a command's verdict is, and stays there as more comes. */
export function Output({ text, tail }: { text: string; tail?: boolean }) {
  const box = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    if (tail) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text, tail]);
  return (
    <pre class="output" ref={box}>
      {settled(text)}
    </pre>
  );
}

/** Spells out characters that could hide or reorder part of what the user is about to allow. */
export function unmasked(text: string): string {
  return text.replace(/[^\P{C}\n\t]|[\u2028\u2029]/gu, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

export interface DiffLine {
  kind: "added" | "removed" | "same" | "gap";
  number?: number;
  text: string;
}

export function parseDiff(diff: string): DiffLine[] {
  const lines: DiffLine[] = [];
  let next: number | undefined;
  for (const line of diff.split(/\r?\n/)) {
    const header = /^@@ -\S+ \+(\d+)/.exec(line);
    const text = line.slice(1);
    if (header) {
      if (next !== undefined) lines.push({ kind: "gap", text: "⋯" });
      next = Number(header[1]);
    } else if (next === undefined) continue;
    else if (line.startsWith("-")) lines.push({ kind: "removed", text });
    else if (line.startsWith("+")) lines.push({ kind: "added", number: next++, text });
    else if (line.startsWith(" ")) lines.push({ kind: "same", number: next++, text });
  }
  return lines;
}

export function tally(lines: DiffLine[]): { added: number; removed: number } {
  const of = (kind: string) => lines.filter((line) => line.kind === kind).length;
  return { added: of("added"), removed: of("removed") };
}

const SIGNS = { added: "+", removed: "−", same: "", gap: "" };

export function Diff({ lines }: { lines: DiffLine[] }) {
  const [most, setMost] = useState(MOST_DIFF_LINES);
  return (
    <div class="diff">
      <div class="lines">
        {lines.slice(0, most).map(({ kind, number, text }) => (
          <div class={`line ${kind}`}>
            <span class="number">{number}</span>
            <span class="sign">{SIGNS[kind]}</span>
            {unmasked(text)}
          </div>
        ))}
      </div>
      {lines.length > most && (
        <button class="link" onClick={() => setMost(most + 500)}>
          {count(lines.length - most, "more line")}
        </button>
      )}
    </div>
  );
}
