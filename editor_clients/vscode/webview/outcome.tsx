/** Why a run is waiting or has stopped, and what to do about it. */

import { useEffect, useState } from "preact/hooks";

import type { ViewCommand } from "../src/bridge";
import type * as p from "../src/protocol";
import { Banner, Button, Icon } from "./controls";
import { command } from "./host";
import { sentence } from "./links";
import type { Transcript } from "./transcript";

const REMEDIES: [types: RegExp, label: string, command: ViewCommand][] = [
  [/^provider\.(auth|forbidden)$/, "Set API Key", "setKey"],
  [/^(model\.|provider\.(not-found|quota|no-route|forbidden|content-filter))/, "Change Model", "pickModel"],
  [/^provider\.context-overflow$/, "Compact", "compact"],
  [/^(config\.|cost-limit|provider\.no-route)/, "Open Settings", "openSettings"],
  [/^agent\./, "Change Agent", "pickAgent"],
];

const STOPS: Record<string, string> = {
  "step-limit": "The agent reached its step limit.",
  "cost-limit": "This session reached its cost limit.",
  "no-progress": "The agent kept repeating the same call, so it was stopped. Tell it what to try instead.",
};

export function Remedies({ type }: { type: string }) {
  const fitting = REMEDIES.filter(([types]) => types.test(type));
  return (
    <>
      {fitting.map(([, label, name]) => (
        <Button onClick={command(name)}>{label}</Button>
      ))}
    </>
  );
}

export function Outcome({ session: { outcome, error, parentId } }: { session: p.Session }) {
  if (!outcome) return null;
  if (outcome === "interrupted") {
    return (
      <div class="remark" role="status">
        <Icon name="circle-slash" />
        Stopped.
        {!parentId && (
          <button class="link" onClick={command("resume")}>
            Resume
          </button>
        )}
      </div>
    );
  }
  const failed = outcome === "failed";
  const actions = !parentId && [
    <Button primary={failed} onClick={command("resume")}>
      Resume
    </Button>,
    <Remedies type={failed ? (error?.type ?? "") : outcome} />,
  ];
  return (
    <Banner kind={failed ? "error" : "warning"} actions={actions}>
      {sentence(STOPS[outcome] ?? error?.message ?? "The run stopped.")}
    </Banner>
  );
}

export function Retry({ at, attempt, error }: NonNullable<Transcript["retry"]>) {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 500);
    return () => clearInterval(timer);
  }, []);
  const seconds = Math.ceil((at - Date.now()) / 1000);
  return (
    <Banner kind="warning">
      {error.message}
      <div class="aside" role="timer">
        Attempt {attempt} {seconds > 0 ? `in ${seconds} s` : "is starting"}
      </div>
    </Banner>
  );
}
