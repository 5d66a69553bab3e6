/** The small pieces that everything else is made of. */

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

import { totalOf } from "../src/format";
import type * as p from "../src/protocol";
import { act } from "./host";

export function Icon({ name, label }: { name: string; label?: string }) {
  const spin = name === "loading" ? " codicon-modifier-spin" : "";
  return (
    <span class={`codicon codicon-${name}${spin}`} role="img" title={label} aria-label={label} aria-hidden={!label} />
  );
}

interface Pressable {
  onClick: () => void;
  disabled?: boolean;
}

export function IconButton({ icon, label, ...rest }: Pressable & { icon: string; label: string }) {
  return (
    <button class="flat icon" title={label} aria-label={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}

export function Button({
  primary,
  ...rest
}: Pressable & { primary?: boolean; title?: string; "aria-disabled"?: boolean; children: ComponentChildren }) {
  return <button class={primary ? "button primary" : "button"} {...rest} />;
}

export function CopyButton({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  const copy = () => {
    act("copy", text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1200);
  };
  return <IconButton icon={copied ? "check" : "copy"} label="Copy" onClick={copy} />;
}

interface CollapsibleProps {
  class: string;
  head: ComponentChildren;
  /** Buttons at the end of the head. */
  actions?: ComponentChildren;
  /** Holds until the user chooses otherwise. */
  open?: boolean;
  /** Called only while it is open. */
  children: () => ComponentChildren;
}

export function Collapsible({ class: className, head, actions, open = false, children }: CollapsibleProps) {
  const [chosen, choose] = useState<boolean>();
  const shown = chosen ?? open;
  return (
    <div class={`collapsible ${className}`}>
      <div class="row">
        <button class="flat head" aria-expanded={shown} onClick={() => choose(!shown)}>
          {head}
          <Icon name={shown ? "chevron-down" : "chevron-right"} />
        </button>
        {actions}
      </div>
      {shown && <div class="body">{children()}</div>}
    </div>
  );
}

export function Banner(props: {
  kind: "info" | "warning" | "error";
  children: ComponentChildren;
  actions?: ComponentChildren;
}) {
  return (
    <div class={`banner ${props.kind}`} role={props.kind === "error" ? "alert" : "status"}>
      <Icon name={props.kind} />
      <div class="grow">
        <div class="prose">{props.children}</div>
        {props.actions && <div class="buttons">{props.actions}</div>}
      </div>
    </div>
  );
}

/** The lines added and removed in some files, summed. */
export function Stat({ of }: { of: (p.DiffStat | undefined)[] }) {
  const { added, removed } = totalOf(of);
  return (
    <span class="stat">
      {added > 0 && <span class="plus">+{added}</span>}
      {removed > 0 && <span class="minus">−{removed}</span>}
    </span>
  );
}
