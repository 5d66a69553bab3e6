import { useMemo, useState } from "preact/hooks";

import { count, fileName, unmasked } from "../src/format";
import type * as p from "../src/protocol";
import { draw, type Token, useColours } from "./highlight";

const MAX_LINES = 60;

interface Line {
  /** A `note` is no part of the file. */
  kind: p.DiffBlock["kind"] | "note";
  number?: number;
  text: string;
  /** The start and end of each run of changed words. */
  changed?: number[][];
}

function linesOf({ hunks = [], stat }: p.FileDiff): Line[] {
  const note = (text: string): Line => ({ kind: "note", text });
  const ofBlock = ({ kind, newStart, lines, noNewline, changed }: p.DiffBlock): Line[] => [
    ...lines.map((text, index) => ({
      kind,
      text,
      changed: changed?.[index],
      number: kind === "removed" ? undefined : newStart + index,
    })),
    ...(noNewline && kind !== "context" ? [note("No newline at the end")] : []),
  ];
  return [
    ...hunks.flatMap(({ blocks }, index) => [...(index ? [note("⋯")] : []), ...blocks.flatMap(ofBlock)]),
    ...(stat?.truncated ? [note("The rest is too long to show here")] : []),
  ];
}

const SIGNS = { added: "+", removed: "−", context: "", note: "" };

/** Without the indentation that all share, for which a side bar has no room. */
function dedented(lines: Line[]): Line[] {
  const code = lines.filter(({ kind, text }) => kind !== "note" && text.trim());
  let shared = /^[ \t]*/.exec(code[0]?.text ?? "")?.[0] ?? "";
  for (const { text } of code) while (!text.startsWith(shared)) shared = shared.slice(0, -1);
  return lines.map(({ text, changed = [], ...line }) => {
    const cut = text.startsWith(shared) ? shared.length : 0;
    // The daemon counts code points, in the text as the file has it.
    const points = changed.length ? Array.from(text) : [];
    const offset = (at: number) => unmasked(points.slice(cut, at).join("")).length;
    return { ...line, text: unmasked(text.slice(cut)), changed: changed.map((run) => run.map(offset)) };
  });
}

function marked(tokens: Token[], changed: number[][]) {
  const between = (start: number, end: number) => {
    let at = 0;
    return tokens.flatMap(({ text, classes }) => {
      const piece = text.slice(Math.max(0, start - at), Math.max(0, end - at));
      at += text.length;
      return piece ? draw({ text: piece, classes }) : [];
    });
  };
  const edges = [0, ...changed.flat()];
  return edges.map((start, index) => {
    const pieces = between(start, edges[index + 1] ?? Infinity);
    return index % 2 ? <mark>{pieces}</mark> : pieces;
  });
}

export function Diff({ file }: { file: p.FileDiff }) {
  const lines = useMemo(() => linesOf(file), [file.diff]);
  const [limit, setLimit] = useState(MAX_LINES);
  const shown = useMemo(() => dedented(lines.slice(0, limit)), [lines, limit]);
  const language = fileName(file.path).split(".").at(-1) ?? "";
  const { tokens } = useColours(shown.map(({ text }) => text).join("\n"), language);
  return (
    <div class="diff">
      {shown.map(({ kind, number, text, changed = [] }, index) => (
        <div class={`line ${kind}`}>
          <span class="number">{number}</span>
          <span class="sign">{SIGNS[kind]}</span>
          <span class="text">{marked(tokens[index] ?? [{ text }], changed)}</span>
        </div>
      ))}
      {lines.length > limit && (
        <button class="link" onClick={() => setLimit(limit + 500)}>
          {count(lines.length - limit, "more line")}
        </button>
      )}
    </div>
  );
}
