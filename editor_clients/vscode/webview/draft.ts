/** What is in the composer. VS Code keeps it across a reload. */

import { useEffect, useState } from "preact/hooks";

import type { Excerpt } from "../src/bridge";
import type * as p from "../src/protocol";
import { vscode } from "./host";

export interface Picture {
  name: string;
  mediaType: string;
  data: string;
}

export interface Draft {
  text: string;
  excerpts: Excerpt[];
  pictures: Picture[];
}

const BLANK: Draft = { text: "", excerpts: [], pictures: [] };

export function useDraft() {
  const [draft, setDraft] = useState<Draft>(() => ({ ...BLANK, ...(vscode.getState() as Partial<Draft> | undefined) }));
  // Pictures would be copied on every keystroke.
  useEffect(() => void vscode.setState({ ...draft, pictures: [] }), [draft]);
  return [draft, setDraft] as const;
}

/** Adds to a draft. Text goes in front of what is typed there. */
export function merged(more: Partial<Draft>, now: Draft): Draft {
  const { text, excerpts, pictures } = { ...BLANK, ...more };
  return {
    text: [text, now.text].filter(Boolean).join("\n"),
    excerpts: distinct([...now.excerpts, ...excerpts]),
    pictures: [...new Set([...now.pictures, ...pictures])],
  };
}

/** The file's name, or `name` if given, and the lines. */
export function labelOf({ startLine, endLine, ...file }: Excerpt, name = file.name): string {
  return startLine ? `${name}:${startLine}${endLine === startLine ? "" : `-${endLine}`}` : name;
}

/** Equal for the same lines of the same file. */
export function keyOf(excerpt: Excerpt): string {
  return labelOf(excerpt, excerpt.path);
}

export function attachmentsOf({ excerpts, pictures }: Draft, selection?: Excerpt): p.Attachment[] {
  return [
    ...distinct([...(selection ? [selection] : []), ...excerpts]).map(({ path, startLine, endLine }): p.Attachment => ({
      type: "file",
      path,
      startLine,
      endLine,
    })),
    ...pictures.map(({ name, data, mediaType }): p.Attachment => ({ type: "image", path: name, data, mediaType })),
  ];
}

export function readPicture(file: File): Promise<Picture> {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => {
      const url = reader.result as string;
      resolve({ name: file.name, mediaType: file.type, data: url.slice(url.indexOf(",") + 1) });
    };
    reader.readAsDataURL(file);
  });
}

function distinct(excerpts: Excerpt[]): Excerpt[] {
  return [...new Map(excerpts.map((excerpt) => [keyOf(excerpt), excerpt])).values()];
}
