import { useMemo, useState } from "preact/hooks";

import { basename, count } from "../src/format";
import { unmasked } from "./code";
import { useColours } from "./highlight";

const MAX_LINES = 60;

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

/** Without the indentation that all share, for which a side bar has no room. */
function dedented(lines: DiffLine[]): string[] {
  const code = lines.filter(({ kind, text }) => kind !== "gap" && text.trim());
  let shared = /^[ \t]*/.exec(code[0]?.text ?? "")?.[0] ?? "";
  for (const { text } of code) while (!text.startsWith(shared)) shared = shared.slice(0, -1);
  return lines.map(({ text }) => unmasked(text.startsWith(shared) ? text.slice(shared.length) : text));
}

export function Diff({ path, lines }: { path: string; lines: DiffLine[] }) {
  const [most, setMost] = useState(MAX_LINES);
  const texts = useMemo(() => dedented(lines.slice(0, most)), [lines, most]);
  const coloured = useColours(texts.join("\n"), basename(path).split(".").at(-1) ?? "").lines;
  return (
    <div class="diff">
      <div class="lines">
        {lines.slice(0, most).map(({ kind, number }, index) => (
          <div class={`line ${kind}`}>
            <span class="number">{number}</span>
            <span class="sign">{SIGNS[kind]}</span>
            {coloured[index] ?? texts[index]}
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
