/** The buttons around the composer. Each opens one of VS Code's quick picks. */

import type { ViewCommand, ViewState } from "../src/bridge";
import { basename, dollars, MODES, tokens } from "../src/format";
import type * as p from "../src/protocol";
import { Icon } from "./controls";
import { command } from "./host";

export function Picker({
  icon,
  label,
  hint,
  opens,
}: {
  icon?: string;
  label: string;
  hint: string;
  opens: ViewCommand;
}) {
  return (
    <button class="flat picker" title={`${hint}: ${label}`} aria-label={`${hint}: ${label}`} onClick={command(opens)}>
      {icon && <Icon name={icon} />}
      <span class="clip">{label}</span>
      <Icon name="chevron-down" />
    </button>
  );
}

export function Footer({ choices, folders, session }: ViewState) {
  if (!choices) return <div class="row footer" />;
  const { label, icon } = MODES[choices.mode as keyof typeof MODES] ?? { label: choices.mode, icon: "shield" };
  return (
    <div class="row footer">
      <Picker {...{ label, icon }} hint="Mode" opens="pickMode" />
      {folders > 1 && <Picker icon="folder" label={basename(choices.workspace)} hint="Folder" opens="pickFolder" />}
      <span class="grow" />
      {session && <Meter {...session} />}
    </div>
  );
}

function Meter({ contextTokens, contextWindow, cost }: p.Session) {
  if (!contextTokens && !cost) return null;
  const size = contextWindow
    ? `${tokens(contextTokens)} / ${tokens(contextWindow)}`
    : `${tokens(contextTokens)} tokens`;
  return (
    <button class="flat picker meter" title="Context and cost" onClick={command("showUsage")}>
      {contextWindow && (
        <svg viewBox="0 0 16 16" aria-hidden>
          <circle cx="8" cy="8" r="6" />
          <circle cx="8" cy="8" r="6" pathLength={1} stroke-dasharray={`${contextTokens / contextWindow} 1`} />
        </svg>
      )}
      <span class="clip">{cost === null ? size : `${size} · ${dollars(cost)}`}</span>
    </button>
  );
}
