import { useContext, useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { relative, unmasked } from "../src/format";
import type * as p from "../src/protocol";
import { Code } from "./code";
import { Children, Workspace } from "./context";
import { Button, Icon, Stat } from "./controls";
import { Diff } from "./diff";
import { isBlank } from "./draft";
import { act } from "./host";
import { sentence } from "./links";
import { Markdown } from "./markdown";
import { consenting, Notice, type Seen, TooSoon } from "./seen";
import { Rules, Suggestion, useWording } from "./suggestion";

export const ALLOW_KEY = navigator.userAgent.includes("Mac") ? "⌘Enter" : "Ctrl+Enter";

interface Props {
  ask: p.Ask;
  waiting: number;
  /** What was in its field when it was last on screen. */
  words: string;
  seen: Seen;
}

export function AskCard({ ask, waiting, words, seen }: Props) {
  const [text, setText] = useState(words);
  const [unsent, setUnsent] = useState(false);
  const child = useContext(Children).find(({ id }) => id === ask.childId);
  const { heading = "" } = ask;
  const typed = text.trim();
  const permission = ask.kind === "permission";
  const wording = useWording(ask);
  // Beside a rule that is being narrowed, it would save the wider one.
  const offersAlways = ask.rules.length > 0 && !wording.editing;
  // The extension adds the words in the field.
  const answer = (answer: string) => act("answer", { askId: ask.id, answer });
  const answering = (value: string) => consenting(seen, () => answer(value));
  const submit = () => {
    if (!typed) return;
    seen.restart();
    act("sendWords", ask.id);
  };
  const field = useRef<HTMLTextAreaElement>(null);
  useEffect(() => {
    if (!permission && isBlank() && document.hasFocus()) field.current?.focus();
  }, []);
  useLayoutEffect(() => {
    const onKeyDown = (event: KeyboardEvent) => {
      const { key, ctrlKey, metaKey, shiftKey, altKey, isComposing, defaultPrevented, target } = event;
      if (defaultPrevented || isComposing || shiftKey || altKey) return;
      if (key === "Escape") return act("command", "stop");
      const modified = ctrlKey || metaKey;
      if (key !== "Enter" || !(modified || target === field.current)) return;
      if (target instanceof HTMLButtonElement && target.closest(".ask .buttons")) return;
      event.preventDefault();
      // Words that are not sent yet may well say no.
      if (typed) submit();
      else if (modified && !isBlank()) setUnsent(true);
      else if (modified && permission) seen.guard(() => answer("once"))();
    };
    window.addEventListener("keydown", onKeyDown);
    return () => window.removeEventListener("keydown", onKeyDown);
  });

  return (
    <section class="ask" aria-label={permission ? "Permission request" : "Question"}>
      <div class="row heading" role="alert">
        <Icon name={permission ? "shield" : "question"} />
        <strong class="grow">{permission ? unmasked(heading) : "Question"}</strong>
        {waiting > 1 && <span class="aside">1 of {waiting}</span>}
      </div>
      <div class="detail">
        {ask.childId && <div class="aside clip">From a child{child && `: ${child.title}`}</div>}
        {permission ? <Proposal {...ask} /> : <Markdown text={heading} />}
      </div>
      {offersAlways && (
        <div class="aside prose rules">
          Always Allow saves <Rules of={ask.rules} />
        </div>
      )}
      <div class="options">
        {ask.options.map((option) => (
          <button class="flat option" {...answering(option)}>
            <Icon name="arrow-right" />
            {option}
          </button>
        ))}
      </div>
      <textarea
        class="words"
        ref={field}
        rows={1}
        value={text}
        placeholder={permission ? "Or say what to do instead" : `${ask.options.length ? "Or type" : "Type"} an answer`}
        aria-label={permission ? "What to do instead" : "Your answer"}
        onInput={({ currentTarget: { value } }) => {
          setText(value);
          act("keepWords", ask.id, value);
        }}
      />
      <div class="buttons">
        {permission ? (
          <Button primary title={`Allow once (${ALLOW_KEY})`} {...answering("once")}>
            Allow
          </Button>
        ) : (
          <Button primary disabled={!typed} onClick={submit}>
            Answer
          </Button>
        )}
        {ask.unsaved && <Button {...answering("save")}>Save and Allow</Button>}
        {offersAlways && <Button {...answering("always")}>Always Allow</Button>}
        <Button {...answering("reject")}>{permission ? "Reject" : "Dismiss"}</Button>
      </div>
      <Suggestion ask={ask} seen={seen} {...wording} />
      {unsent ? <Notice text="Send or clear what is in the composer first." /> : <TooSoon {...seen} />}
    </section>
  );
}

function Proposal({ id, command, language, cwd, reason, diffs }: p.Ask) {
  const workspace = useContext(Workspace);
  return (
    <>
      {reason && <div class="prose">{sentence(unmasked(reason))}</div>}
      {command !== undefined && <Code code={unmasked(command)} language={language} wrap />}
      {cwd && cwd !== workspace && <div class="aside prose">in {unmasked(relative(workspace, cwd))}</div>}
      {diffs.map((file) => (
        <div class="card">
          <button class="flat item" title="Open in the diff editor" onClick={() => act("openAsk", id, file.path)}>
            <Icon name="diff" />
            <span class="clip grow">{unmasked(relative(workspace, file.path))}</span>
            {file.status !== "modified" && <span class="aside">{file.status}</span>}
            <Stat of={[file.stat]} />
          </button>
          <Diff file={file} />
        </div>
      ))}
    </>
  );
}
