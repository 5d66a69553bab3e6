/** The list that opens on `@` and `/`. */

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import type { Excerpt, ViewCommand } from "../src/bridge";
import { basename } from "../src/format";
import type * as p from "../src/protocol";
import { Icon } from "./controls";
import { call, ignore } from "./host";

export interface Suggestion {
  label: string;
  detail: string;
  /** Replaces the word being typed. */
  text: string;
  file?: Excerpt;
  command?: ViewCommand;
}

const BUILT_IN: [name: string, detail: string, command: ViewCommand][] = [
  ["new", "Start a new chat", "newChat"],
  ["sessions", "Search sessions", "searchSessions"],
  ["mode", "Change what needs asking", "pickMode"],
  ["model", "Change the model", "pickModel"],
  ["agent", "Change the agent", "pickAgent"],
  ["compact", "Summarise the earlier conversation", "compact"],
  ["review", "Review the agent's changes", "reviewChanges"],
  ["fork", "Go on in a copy of this chat", "fork"],
  ["export", "Open this chat as Markdown", "export"],
];

/** The user's own commands come first, and replace built-in ones of the same name. */
export function slashCommands(own: p.CommandInfo[]): Suggestion[] {
  const builtIn = BUILT_IN.filter(([name]) => !own.some((other) => other.name === name));
  return [
    ...own.map(({ name, description }) => ({ label: `/${name}`, detail: description, text: `/${name} ` })),
    ...builtIn.map(([name, detail, command]) => ({ label: `/${name}`, detail, text: "", command })),
  ];
}

/** Fetched each time that one is begun: listing them starts MCP servers, and their files may have changed. */
export function useOwnCommands(text: string): p.CommandInfo[] {
  const [own, setOwn] = useState<p.CommandInfo[]>([]);
  const begun = text.startsWith("/");
  useEffect(() => void (begun && call("slashCommands").then(setOwn, ignore)), [begun]);
  return own;
}

/** The `@word`, or the leading `/word`, that ends at the cursor. */
export function wordAt(text: string, cursor: number): string | undefined {
  const before = text.slice(Math.max(0, cursor - 200), cursor);
  return (cursor < 200 ? /^\/[\w:-]*$/.exec(before)?.[0] : undefined) ?? /(?<!\S)@\S*$/.exec(before)?.[0];
}

export function useSuggestions(word: string | undefined, commands: p.CommandInfo[]): Suggestion[] {
  const [files, setFiles] = useState<Excerpt[]>([]);
  const query = word?.startsWith("@") ? word.slice(1) : undefined;
  const listed = useRef(false);
  useEffect(() => {
    const fresh = !listed.current;
    listed.current = query !== undefined;
    if (query === undefined) return setFiles([]);
    let current = true;
    call("findFiles", query, fresh).then((found) => current && setFiles(found), ignore);
    return () => void (current = false);
  }, [query]);
  if (!word) return [];
  if (query === undefined) {
    const matching = slashCommands(commands).filter(({ label }) => label.startsWith(word));
    return matching.sort((a, b) => Number(b.label === word) - Number(a.label === word));
  }
  return files.map((file) => ({
    label: basename(file.name),
    detail: file.name.slice(0, Math.max(0, file.name.lastIndexOf("/"))),
    text: `@${file.name} `,
    file,
  }));
}

export function SuggestionList(props: { items: Suggestion[]; active: number; onPick: (item: Suggestion) => void }) {
  const list = useRef<HTMLDivElement>(null);
  useLayoutEffect(
    () => void list.current?.children[props.active]?.scrollIntoView({ block: "nearest" }),
    [props.active],
  );
  return (
    <div class="suggestions" id="suggestions" role="listbox" ref={list} onMouseDown={(event) => event.preventDefault()}>
      {props.items.map((item, index) => (
        <div
          class="row"
          id={`suggestion-${index}`}
          role="option"
          aria-selected={index === props.active}
          onClick={() => props.onPick(item)}
        >
          {item.file && <Icon name="file" />}
          <span class="clip">{item.label}</span>
          <span class="aside clip grow">{item.detail}</span>
        </div>
      ))}
    </div>
  );
}
