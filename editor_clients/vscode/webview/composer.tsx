import { memo } from "preact/compat";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

import { commandFor } from "../src/actions";
import type { ViewState } from "../src/bridge";
import { basename } from "../src/format";
import type * as p from "../src/protocol";
import { ALLOW_KEY } from "./ask";
import { Chip, useMentions } from "./chips";
import { IconButton } from "./controls";
import {
  attachmentsOf,
  distinct,
  forget,
  type Held,
  isBlank,
  type Item,
  keyOf,
  merged,
  pasted,
  useDraft,
  withText,
} from "./draft";
import { Footer, Picker } from "./footer";
import { useHistory } from "./history";
import { act, call, command, usePosted } from "./host";
import { Remark } from "./messages";
import { Inbox } from "./panels";
import type { Seen } from "./seen";
import { type Suggestion, SuggestionList, useSlashCommands, useSuggestions, wordAt } from "./suggestions";

const MISPLACED = "You began this for an earlier request. Enter again sends it to the one above.";

interface Props {
  state: ViewState;
  inputs: p.Input[];
  ask?: p.Ask;
  /** The id of the ask or the plan above, which words may answer. */
  subject?: string;
  seen: Seen;
}

export const Composer = memo(({ state, inputs, ask, subject, seen }: Props) => {
  const [draft, setDraft] = useDraft();
  /** Where the last character was typed; 0 once the cursor has moved away, which closes the suggestions. */
  const [cursor, setCursor] = useState(0);
  const [active, setActive] = useState(0);
  /** The selection that was sent or removed. It goes with one prompt, not with every one while it stays. */
  const [declined, decline] = useState<number>();
  /** What the last built-in command did, or why nothing was sent. */
  const [remark, setRemark] = useState<{ icon: string; text: string }>();
  /** Enter waits for the files that match what was typed, so that it does not pick from an earlier list. */
  const [entered, setEntered] = useState(false);
  const field = useRef<HTMLTextAreaElement>(null);
  const moveTo = useRef<number | undefined>(undefined);
  /** The subject that was on screen when the draft was begun. */
  const begunFor = useRef<string | undefined>(undefined);
  if (isBlank(draft)) begunFor.current = subject;
  const word = wordAt(draft.text, cursor);
  const commands = useSlashCommands(draft.text);
  const { suggestions, stale } = useSuggestions(word, commands);
  const mentions = useMentions(draft.text);
  const recall = useHistory(draft, setDraft);
  const chosen = Math.min(active, suggestions.length - 1);
  const { session, choices } = state;
  const running = Boolean(session && session.status !== "idle");
  const selection = state.selection?.id === declined ? undefined : state.selection;
  const attached = distinct([...(selection ? [selection.lines] : []), ...draft.attachments]);
  const sendable = !isBlank(draft);
  const update = (change: Partial<Held>) => setDraft((now) => ({ ...now, ...change }));
  const add = (more: Partial<Held>) => setDraft((now) => merged(more, now));

  usePosted("compose", ({ draft, late }) => {
    add(draft);
    if (late) begunFor.current = late;
    if (!late || document.hasFocus()) field.current?.focus();
  });
  useLayoutEffect(() => {
    if (moveTo.current !== undefined) field.current?.setSelectionRange(moveTo.current, moveTo.current);
    moveTo.current = undefined;
  });
  useLayoutEffect(() => {
    if (!entered || stale) return;
    setEntered(false);
    if (word) enter();
  });
  useLayoutEffect(() => {
    setRemark(undefined);
    // The first prompt gives a new chat its id, which is no change of chat.
    return () => void (state.sessionId && decline(undefined));
  }, [state.sessionId]);

  async function send(delivery: "steer" | "queue", text = draft.text.trim()) {
    if (!sendable) return;
    // Words that were under way when an ask or a plan came are no answer to it, until it has been seen.
    const meant = begunFor.current === subject || seen.settled;
    const answering = ask && meant && delivery === "steer" && !commandOf(text, commands ?? []);
    if (answering && begunFor.current && begunFor.current !== subject) {
      begunFor.current = subject;
      return setRemark({ icon: "info", text: MISPLACED });
    }
    field.current?.focus();
    seen.restart(); // the same key again would now allow
    update({ text: "" });
    setCursor(0);
    setRemark(undefined);
    try {
      const named = text.startsWith("/") ? commandOf(text, commands ?? (await call("slashCommands"))) : undefined;
      const action = named?.builtin && text === `/${named.name}` && commandFor(named.action);
      if (action) return act("command", action);
      // Other built-in commands take no attachments, so they wait for the next prompt.
      if (named?.builtin && !named.takesAttachments) {
        const { message } = await call("send", { text, delivery });
        return setRemark(message ? { icon: "check", text: message } : undefined);
      }
      update({ attachments: [] });
      if (selection) decline(selection.id);
      const [askId, attachments] = [answering ? ask.id : undefined, await attachmentsOf(attached)];
      await call("send", { text, attachments, delivery, askId, mentions: true, typed: meant });
      forget(attached);
    } catch {
      // The extension has shown why.
      add({ ...draft, text });
      decline(declined);
    }
  }

  function insert({ text }: Suggestion) {
    const before = draft.text.slice(0, cursor - (word?.length ?? 0)) + text;
    update({ text: before + draft.text.slice(cursor) });
    setCursor((moveTo.current = before.length));
  }

  function pick(suggestion: Suggestion) {
    if (suggestion.complete && draft.text.trim() === word) void send("steer", suggestion.text.trim());
    else insert(suggestion);
  }

  /** A mention that is typed out already needs no picking. */
  function enter() {
    const suggestion = suggestions[chosen];
    if (suggestion && (!word?.startsWith("@") || suggestion.text.trim() !== word)) pick(suggestion);
    else void send("steer");
  }

  function keyAction({
    key,
    shiftKey,
    altKey,
    ctrlKey,
    metaKey,
    isComposing,
  }: KeyboardEvent): (() => void) | undefined {
    if (isComposing || shiftKey) return undefined;
    const suggestion = suggestions[chosen];
    if (key === "Enter" && word && !altKey && !ctrlKey && !metaKey) return stale ? () => setEntered(true) : enter;
    if (suggestion && !ctrlKey && !metaKey) {
      const step = { ArrowDown: 1, ArrowUp: suggestions.length - 1 }[key];
      if (step !== undefined) return () => setActive((chosen + step) % suggestions.length);
      if (key === "Tab") return () => insert(suggestion);
      if (key === "Escape") return () => setCursor(0);
    }
    // With nothing to send, Ctrl+Enter is the ask's.
    if (key === "Enter" && (sendable || !(ctrlKey || metaKey))) return () => void send(altKey ? "queue" : "steer");
    if (key === "Escape" && running) return command("stop");
    // Away from the end of a recalled prompt, the arrows move through its lines.
    const step = field.current?.selectionStart === draft.text.length && { ArrowUp: 1, ArrowDown: -1 }[key];
    return step && !altKey && !ctrlKey && !metaKey ? recall(step) : undefined;
  }

  function addPictures(event: Event, transfer: DataTransfer | null) {
    const files = [...(transfer?.files ?? [])].filter(({ type }) => type.startsWith("image/"));
    if (!files.length) return;
    // Text that comes with them is pasted as usual.
    if (!transfer?.getData("text/plain")) event.preventDefault();
    add({ attachments: files.map(pasted) });
  }

  function remove(item: Item) {
    if (selection && keyOf(selection.lines) === keyOf(item)) decline(selection.id);
    update({ attachments: draft.attachments.filter((each) => keyOf(each) !== keyOf(item)) });
    forget([item]);
  }

  return (
    <>
      <Inbox inputs={inputs} />
      {remark && <Remark {...remark} />}
      <div class="composer" onDrop={(event) => addPictures(event, event.dataTransfer)}>
        {suggestions.length > 0 && <SuggestionList items={suggestions} active={chosen} onPick={pick} />}
        <div class="attachments">
          {attached
            .filter(({ mention }) => !mention)
            .map((item) => (
              <Chip
                key={keyOf(item)}
                item={item}
                icon={item === selection?.lines ? "selection" : undefined}
                onRemove={() => remove(item)}
              />
            ))}
          {distinct(mentions).map((item) => (
            <Chip item={item} icon="mention" />
          ))}
        </div>
        <textarea
          ref={field}
          rows={2}
          value={draft.text}
          placeholder={hint(running, ask)}
          aria-label="Prompt"
          aria-controls="suggestions"
          aria-activedescendant={chosen < 0 ? undefined : `suggestion-${chosen}`}
          onInput={({ currentTarget: { value, selectionStart } }) => {
            setDraft((now) => withText(now, value));
            setCursor(selectionStart);
            setActive(0);
            setEntered(false);
            setRemark(undefined);
          }}
          onKeyDown={(event) => {
            const action = keyAction(event);
            if (action) event.preventDefault();
            else if (/^(Arrow|Home|End)/.test(event.key)) setCursor(0);
            action?.();
          }}
          onClick={() => setCursor(0)}
          onBlur={() => setCursor(0)}
          onPaste={(event) => addPictures(event, event.clipboardData)}
        />
        <div class="row">
          <div class="row grow pickers">
            {choices && <Picker icon="robot" label={choices.agent} hint="Agent" opens="pickAgent" />}
            {choices && <Picker label={basename(choices.model ?? "No model")} hint="Model" opens="pickModel" />}
            {choices?.model && (
              <Picker icon="lightbulb" label={choices.effort ?? "default"} hint="Effort" opens="pickEffort" />
            )}
          </div>
          {running && sendable && (
            <IconButton icon="list-ordered" label="Queue (Alt+Enter)" onClick={() => void send("queue")} />
          )}
          {(sendable || !running) && (
            <IconButton
              icon="send"
              label={`${verb(running, ask)} (Enter)`}
              disabled={!sendable}
              onClick={() => void send("steer")}
            />
          )}
          {running && <IconButton icon="stop-circle" label="Stop (Escape)" onClick={command("stop")} />}
        </div>
      </div>
      <Footer {...state} />
    </>
  );
});

function commandOf(text: string, commands: p.CommandInfo[]): p.CommandInfo | undefined {
  const [word] = text.split(/\s/, 1);
  return commands.find(({ name }) => word === `/${name}`);
}

function verb(running: boolean, ask?: p.Ask): string {
  if (ask) return ask.kind === "permission" ? "Reject with these words" : "Answer";
  return running ? "Steer" : "Send";
}

function hint(running: boolean, ask?: p.Ask): string {
  if (ask) return ask.kind === "permission" ? `${ALLOW_KEY} allows, or type why not` : "Enter answers, Escape stops";
  return running ? "Enter steers, Alt+Enter queues" : "Prompt, @file or /command";
}
