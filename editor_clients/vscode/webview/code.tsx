/** Code and output. */

import { useLayoutEffect, useRef } from "preact/hooks";

import { CopyButton } from "./controls";
import { useColours } from "./highlight";

export function Code({ code, language = "", wrap }: { code: string; language?: string; wrap?: boolean }) {
  const { lines, head } = useColours(code, language);
  // Long code is cut into blocks, so that only the last is laid out again as it grows.
  const [plain, ...more] = code.slice(head.length).match(/(?:[^\n]+\n?|\n){1,100}/g) ?? [];
  return (
    <div class="code">
      <pre class={wrap ? "wrap" : undefined}>
        <code>
          {lines}
          {plain}
          {more.map((text) => (
            <div>{text}</div>
          ))}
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
