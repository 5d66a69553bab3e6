import { useContext, useEffect, useMemo, useState } from "preact/hooks";

import { relative } from "../src/format";
import type * as p from "../src/protocol";
import { Code, Diff, parseDiff, tally, unmasked } from "./code";
import { Children, Workspace } from "./context";
import { Button, Icon, Stat } from "./controls";
import { act } from "./host";
import { Markdown } from "./markdown";

const ALLOW_KEY = navigator.userAgent.includes("Mac") ? "⌘Enter" : "Ctrl+Enter";

export function AskCard({ ask, waiting }: { ask: p.Ask; waiting: number }) {
  const [text, setText] = useState("");
  const child = useContext(Children).find(({ id }) => id === ask.childId);
  const answer = (answer: string, feedback?: string) => act("answer", { askId: ask.id, answer, feedback });
  const typed = text.trim();
  const permission = ask.kind === "permission";
  const reject = () => answer("reject", permission && typed ? typed : undefined);
  const submit = () => typed && (permission ? reject() : answer(typed));
  useEffect(() => {
    const onKeyDown = ({ key, ctrlKey, metaKey, repeat, target }: KeyboardEvent) => {
      // With text in the field, the key is more likely meant to send it.
      const writing = Boolean((target as Partial<HTMLInputElement>).value);
      if (permission && !writing && key === "Enter" && (ctrlKey || metaKey) && !repeat) answer("once");
    };
    window.addEventListener("keydown", onKeyDown);
    return () => window.removeEventListener("keydown", onKeyDown);
  }, []);

  return (
    <section class="ask" aria-label={permission ? "Permission request" : "Question"}>
      <div class="row heading" role="alert">
        <Icon name={permission ? "shield" : "question"} />
        <strong class="grow">
          {permission ? (ask.tool === "shell" ? "Run this command?" : unmasked(ask.title)) : "Question"}
        </strong>
        {waiting > 1 && <span class="aside">1 of {waiting}</span>}
      </div>
      <div class="detail">
        {ask.childId && <div class="aside clip">From a child{child && `: ${child.title}`}</div>}
        {permission ? <Proposal {...ask} /> : <Markdown text={ask.title} />}
        {ask.options.map((option) => (
          <button class="flat option" onClick={() => answer(option)}>
            {option}
          </button>
        ))}
      </div>
      <input
        type="text"
        value={text}
        placeholder={permission ? "Or say what to do instead" : "Type an answer"}
        aria-label={permission ? "What to do instead" : "Your answer"}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
        onKeyDown={({ key, isComposing }) => key === "Enter" && !isComposing && submit()}
      />
      <div class="buttons">
        {permission ? (
          <Button primary title={`Allow once (${ALLOW_KEY})`} onClick={() => answer("once")}>
            Allow
          </Button>
        ) : (
          <Button primary disabled={!typed} onClick={submit}>
            Answer
          </Button>
        )}
        {ask.rules.length > 0 && <Button onClick={() => answer("always")}>Always Allow</Button>}
        <Button onClick={reject}>{permission ? "Reject" : "Dismiss"}</Button>
      </div>
    </section>
  );
}

function languageOf(tool: string, rules: string[]): string | undefined {
  if (tool === "cell") return /^cell:(\w+)/.exec(rules[0] ?? "")?.[1];
  return tool === "shell" ? "bash" : "json";
}

function Proposal({ id, tool, command, cwd, reason, diffs, rules }: p.Ask) {
  const workspace = useContext(Workspace);
  const files = useMemo(() => diffs.map((file) => ({ ...file, lines: parseDiff(file.diff) })), [id]);
  return (
    <>
      {reason && <div class="prose">{reason}</div>}
      {command !== undefined && (
        <Code code={unmasked(command)} language={languageOf(tool, rules)} wrap />
      )}
      {cwd && cwd !== workspace && <div class="aside prose">in {relative(workspace, cwd)}</div>}
      {files.map(({ path, status, lines }) => (
        <div class="card">
          <button class="flat item" title="Open in the diff editor" onClick={() => act("openAsk", id, path)}>
            <Icon name="diff" />
            <span class="clip grow">{relative(workspace, path)}</span>
            {status !== "modified" && <span class="aside">{status}</span>}
            <Stat {...tally(lines)} />
          </button>
          <Diff lines={lines} />
        </div>
      ))}
      {rules.length > 0 && (
        <div class="aside prose">
          Always Allow saves {rules.map((rule, index) => [index ? ", " : "", <code>{unmasked(rule)}</code>])}
        </div>
      )}
    </>
  );
}
