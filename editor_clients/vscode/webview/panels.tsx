/** The panels above the composer: todos, changed files and waiting input. */

import { useContext } from "preact/hooks";

import type { ChangedFile } from "../src/bridge";
import { count, dirname, fileName, relative } from "../src/format";
import type * as p from "../src/protocol";
import { Workspace } from "./context";
import { Button, Collapsible, Icon, IconButton, Stat } from "./controls";
import { act, command } from "./host";

const MAX_FILES = 200;
const TODO_ICONS: Record<string, string> = { done: "pass-filled", "in-progress": "record" };
const FILE_ICONS: Record<string, string> = { added: "diff-added", deleted: "diff-removed" };

export function Todos({ todos }: { todos: p.Todo[] }) {
  if (!todos.length) return null;
  const done = todos.filter(({ status }) => status === "done").length;
  const head = (
    <>
      <Icon name="checklist" />
      <span class="label">{`Todos ${done}/${todos.length}`}</span>
      <span class="gist clip">{todos.find(({ status }) => status === "in-progress")?.text}</span>
    </>
  );
  return (
    <Collapsible class="panel todos" head={head}>
      {() => <TodoList todos={todos} />}
    </Collapsible>
  );
}

export function TodoList({ todos }: { todos: p.Todo[] }) {
  return (
    <div class="todo-list">
      {todos.map(({ text, status }) => (
        <div class={`remark ${status}`}>
          <Icon name={TODO_ICONS[status] ?? "circle-large"} label={status} />
          <span class="prose">{text}</span>
        </div>
      ))}
    </div>
  );
}

export function Changes({ files, skipped }: { files: ChangedFile[]; skipped: p.Skipped[] }) {
  const workspace = useContext(Workspace);
  if (!files.length) return null;
  const head = (
    <>
      <Icon name="files" />
      <span class="clip">{count(files.length, "file")}</span>
      <Stat of={files.map(({ stat }) => stat)} />
    </>
  );
  const actions = (
    <>
      <Button primary title="Keep all changes" onClick={command("keepAll")}>
        Keep
      </Button>
      <Button title="Revert all changes" onClick={command("revertAll")}>
        Revert
      </Button>
      <IconButton icon="diff-multiple" label="Review all changes" onClick={command("reviewChanges")} />
    </>
  );
  return (
    <Collapsible class="panel changes" head={head} actions={actions} open={files.length <= 3}>
      {() => (
        <>
          {files.slice(0, MAX_FILES).map((file) => (
            <FileRow key={file.path} {...file} />
          ))}
          {files.length > MAX_FILES && <div class="remark">and {files.length - MAX_FILES} more</div>}
          {skipped.map(({ path, reason }) => (
            <div class="remark prose">{`Not tracked: ${relative(workspace, path)} (${reason})`}</div>
          ))}
        </>
      )}
    </Collapsible>
  );
}

function FileRow({ path, status, stat, conflict, duringCommand }: ChangedFile) {
  const shown = relative(useContext(Workspace), path);
  const name = fileName(path);
  return (
    <div class="row">
      <button class="flat item" title={shown} onClick={() => act("review", "open", path)}>
        <Icon name={FILE_ICONS[status] ?? "diff-modified"} label={status} />
        <span class="clip">{name}</span>
        <span class="aside clip grow">{dirname(shown)}</span>
        {duringCommand && <Icon name="terminal" label="Changed while a command ran" />}
        {conflict && <Icon name="warning" label="Edited since, so not all of it can be reverted" />}
        <Stat of={[stat]} />
      </button>
      <IconButton icon="check" label={`Keep ${name}`} onClick={() => act("review", "keep", path)} />
      <IconButton icon="discard" label={`Revert ${name}`} onClick={() => act("review", "revert", path)} />
    </div>
  );
}

export function Inbox({ inputs, onWithdraw }: { inputs: p.Input[]; onWithdraw: (input: p.Input) => void }) {
  if (!inputs.length) return null;
  return (
    <div class="panel inbox" role="list" aria-label="Waiting input">
      {inputs.map((input) => (
        <div class="row" role="listitem" key={input.id}>
          <Icon name={input.delivery === "queue" ? "list-ordered" : "indent"} />
          <span class="clip grow">
            {input.kind === "compaction" ? "Compact the conversation" : input.text.slice(0, 300)}
          </span>
          <span class="aside">{input.delivery === "queue" ? "after this turn" : "next step"}</span>
          <IconButton icon="close" label="Withdraw" onClick={() => onWithdraw(input)} />
        </div>
      ))}
    </div>
  );
}
