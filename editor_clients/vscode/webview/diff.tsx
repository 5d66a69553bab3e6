import { useMemo, useState } from "preact/hooks";

import { count, fileName } from "../src/format";
import type * as p from "../src/protocol";
import { unmasked } from "./code";
import { useColours } from "./highlight";

const MAX_LINES = 60;

interface Line {
  /** A `note` is no part of the file. */
  kind: p.DiffBlock["kind"] | "note";
  number?: number;
  text: string;
}

function linesOf({ hunks = [], stat }: p.FileDiff): Line[] {
  const note = (text: string): Line => ({ kind: "note", text });
  const ofBlock = ({ kind, newStart, lines, noNewline }: p.DiffBlock): Line[] => [
    ...lines.map((text, index) => ({ kind, text, number: kind === "removed" ? undefined : newStart + index })),
    ...(noNewline && kind !== "context" ? [note("No newline at the end")] : []),
  ];
  return [
    ...hunks.flatMap(({ blocks }, index) => [...(index ? [note("⋯")] : []), ...blocks.flatMap(ofBlock)]),
    ...(stat?.truncated ? [note("The rest is too long to show here")] : []),
  ];
}

const SIGNS = { added: "+", removed: "−", context: "", note: "" };

/** Without the indentation that all share, for which a side bar has no room. */
function dedented(lines: Line[]): string[] {
  const code = lines.filter(({ kind, text }) => kind !== "note" && text.trim());
  let shared = /^[ \t]*/.exec(code[0]?.text ?? "")?.[0] ?? "";
  for (const { text } of code) while (!text.startsWith(shared)) shared = shared.slice(0, -1);
  return lines.map(({ text }) => unmasked(text.startsWith(shared) ? text.slice(shared.length) : text));
}

export function Diff({ file }: { file: p.FileDiff }) {
  const lines = useMemo(() => linesOf(file), [file.diff]);
  const [limit, setLimit] = useState(MAX_LINES);
  const texts = useMemo(() => dedented(lines.slice(0, limit)), [lines, limit]);
  const coloured = useColours(texts.join("\n"), fileName(file.path).split(".").at(-1) ?? "").lines;
  return (
    <div class="diff">
      <div class="lines">
        {lines.slice(0, limit).map(({ kind, number }, index) => (
          <div class={`line ${kind}`}>
            <span class="number">{number}</span>
            <span class="sign">{SIGNS[kind]}</span>
            {coloured[index] ?? texts[index]}
          </div>
        ))}
      </div>
      {lines.length > limit && (
        <button class="link" onClick={() => setLimit(limit + 500)}>
          {count(lines.length - limit, "more line")}
        </button>
      )}
    </div>
  );
}
