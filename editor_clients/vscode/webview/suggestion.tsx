import { useEffect, useRef, useState } from "preact/hooks";

import { unmasked } from "../src/format";
import type * as p from "../src/protocol";
import { Button } from "./controls";
import { act, keep, kept } from "./host";
import { consenting, type Seen } from "./seen";

type Scope = NonNullable<p.AnswerParams["scope"]>;
const SCOPES: Record<Scope, string> = {
  session: "in this session",
  project: "in this project",
  user: "in all projects",
};

export function Rules({ of }: { of: string[] }) {
  return <>{of.map((rule, index) => [index ? ", " : "", <code>{unmasked(rule)}</code>])}</>;
}

interface Wording {
  askId: string;
  rules: string[];
  scope: Scope;
  editing: boolean;
}

function suggestedFor({ id, suggested, rules, suggestedScope = "project" }: p.Ask): Wording {
  return { askId: id, rules: suggested.length ? suggested : rules, scope: suggestedScope as Scope, editing: false };
}

/** The suggestion as the user has reworded it, which outlasts a reload and a look at another chat. */
export function useWording(ask: p.Ask) {
  const [wording, setWording] = useState(() => {
    const { wording } = kept() as { wording?: Wording };
    return wording?.askId === ask.id ? wording : suggestedFor(ask);
  });
  const reword = (change: Partial<Wording>) => {
    keep({ wording: { ...wording, ...change } });
    setWording({ ...wording, ...change });
  };
  return { ...wording, reword };
}

type Props = { ask: p.Ask; seen: Seen } & ReturnType<typeof useWording>;

/** The rules that the daemon suggests, to save as they are, or in other words and for another scope. */
export function Suggestion({ ask, seen, rules, scope, editing, reword }: Props) {
  const form = useRef<HTMLDivElement>(null);
  const wasEditing = useRef(editing);
  useEffect(() => {
    if (wasEditing.current !== editing)
      form.current?.querySelector<HTMLElement>("textarea, button:last-child")?.focus();
    wasEditing.current = editing;
  }, [editing]);
  if (!rules.length) return null;

  const save = () => {
    act("answer", { askId: ask.id, answer: "always", rules: rules.map((rule) => rule.trim()).filter(Boolean), scope });
  };
  const edit = () => {
    seen.restart(); // a second Enter would land in the rule, and save it
    reword({ editing: true });
  };
  const onKeyDown = (event: KeyboardEvent) => {
    // Left to the ask, Ctrl+Enter on the scope would allow once and drop the rule.
    const inField = event.target instanceof HTMLTextAreaElement;
    const saving = event.key === "Enter" && (inField || event.ctrlKey || event.metaKey);
    if (!editing || event.isComposing || !(saving || event.key === "Escape")) return;
    event.preventDefault();
    if (saving) seen.guard(save)();
    else reword({ editing: false });
  };
  const suggested = suggestedFor(ask);
  const reworded = scope !== suggested.scope || rules.join("\n") !== suggested.rules.join("\n");
  const saysMore = scope !== "project" || rules.join("\n") !== ask.rules.join("\n");
  return (
    <div class="suggestion" ref={form} onKeyDown={onKeyDown}>
      {editing
        ? rules.map((rule, index) => (
            <textarea
              rows={1}
              value={rule}
              spellcheck={false}
              aria-label="Rule"
              placeholder="An empty rule is not saved"
              onInput={({ currentTarget }) =>
                reword({ rules: rules.map((old, at) => (at === index ? currentTarget.value : old)) })
              }
            />
          ))
        : saysMore && (
            <div class="aside prose">
              {reworded ? "Your wording" : "Suggested"}: <Rules of={rules} /> {SCOPES[scope]}
            </div>
          )}
      <div class="buttons">
        {(editing || saysMore) && <Button {...consenting(seen, save)}>Allow and Save</Button>}
        {editing ? (
          <select
            aria-label="Where it holds"
            value={scope}
            onChange={({ currentTarget }) => reword({ scope: currentTarget.value as Scope })}
          >
            {Object.entries(SCOPES).map(([value, label]) => (
              <option value={value}>{label}</option>
            ))}
          </select>
        ) : (
          <Button onClick={edit}>Edit Rule…</Button>
        )}
      </div>
    </div>
  );
}
