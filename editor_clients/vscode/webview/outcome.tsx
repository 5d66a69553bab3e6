/** Why a run is waiting or has stopped, and what to do about it. */

import { useEffect, useState } from "preact/hooks";

import { buttonsFor } from "../src/actions";
import type * as p from "../src/protocol";
import { Banner, Button, Icon } from "./controls";
import { command } from "./host";
import { sentence } from "./links";
import type { Transcript } from "./transcript";

export function Remedies({ remedies, urgent }: { remedies?: p.Remedy[]; urgent?: boolean }) {
  return (
    <>
      {buttonsFor(remedies).map(({ label, command: name }, index) => (
        <Button primary={urgent && !index} onClick={command(name)}>
          {label}
        </Button>
      ))}
    </>
  );
}

export function Ending({ message, severity, remedies }: p.Ending) {
  if (severity === "info") {
    return (
      <div class="remark" role="status">
        <Icon name="circle-slash" />
        {message}
        {buttonsFor(remedies).map(({ label, command: name }) => (
          <button class="link" onClick={command(name)}>
            {label}
          </button>
        ))}
      </div>
    );
  }
  const failed = severity === "error";
  return (
    <Banner kind={failed ? "error" : "warning"} actions={<Remedies remedies={remedies} urgent={failed} />}>
      {sentence(message)}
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
