"""The agent, for an editor with no plugin: commands, and the code actions that lead to them.

All is done through `dispatch`, as this client, so a command can do no more than the client's access allows.
"""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from lsprotocol import types

from agentls.server.client import Client
from agentls.server.connection import validated
from agentls.server.dispatch import call
from agentls.server.lsp.findings import SOURCE, Findings
from agentls.server.lsp.follower import Follower, brief, choices, details
from agentls.server.lsp.protocol import CONVERTER
from agentls.server.lsp.synced_editor import LspEditor
from agentls.server.lsp.windows import Windows
from agentls.server.rule_offers import typed_answer
from agentls.sessions.describe import described, open_asks
from agentls.text.encoding import printable
from agentls.workspace.files.editor import Focus
from agentls.workspace.files.paths import display, from_uri
from agentls_protocol._patience import INTERACTIVE_PATIENCE
from agentls_protocol.asks import Ask
from agentls_protocol.base import Params
from agentls_protocol.changes import ChangeList, Reverted
from agentls_protocol.editor import Range
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import Admitted

_COMMENT = re.compile(r"(^|\s)(#+|//+!?|--|;+|/?\*+|<!--|%+|\(\*|\"\"\")\s+\w|(^|\s)(#|//)(TODO|FIXME)", re.MULTILINE)
_AROUND = 30
"""Lines attached on either side, which often saves the model a read."""


class _Arguments(Params):
    """A command takes an object with these fields, or words, which become `text`, or both."""

    text: str = ""
    uri: str | None = None
    range: Range | None = None
    ask_id: str | None = None
    fresh: bool = False
    session_id: str | None = None
    review_id: str | None = None
    numbers: list[int] | None = None

    @property
    def focus(self) -> Focus | None:
        return Focus.of(self.uri, self.range) if self.uri else None


class Commands:
    def __init__(self, client: Client, windows: Windows, editor: LspEditor, findings: Findings) -> None:
        self._client = client
        self._store = client.store
        self._call = partial(call, client)
        self._start = partial(call, client, patience=INTERACTIVE_PATIENCE)
        self._editor = editor
        self._windows = windows
        self._findings = findings
        self._follower: Follower | None = None
        self._opening = anyio.Lock()
        self._undo_shown: ChangeList | None = None
        self.table: dict[str, Callable[[_Arguments], Awaitable[None]]] = {
            "agentls.prompt": self._prompt,
            "agentls.fix": self._fix,
            "agentls.do": self._do,
            "agentls.explain": self._explain,
            "agentls.answer": self._answer,
            "agentls.stop": self._stop,
            "agentls.show": self._show,
            "agentls.diff": self._diff,
            "agentls.undo": self._undo,
            "agentls.new": self._new,
            "agentls.continue": self._continue,
            "agentls.plan": self._plan,
            "agentls.approve": self._approve,
            "agentls.revise": self._revise,
            "agentls.review": self._review,
            "agentls.fixFindings": self._fix_findings,
            "agentls.dismissFindings": self._dismiss_findings,
        }

    async def initialized(self, params: types.InitializedParams) -> None:
        """Picks up a turn that went on while the editor was away."""
        for folder in filter(os.path.isdir, self._editor.folders):
            self._findings.follow(folder.resolve())
            for session in (await self._call("session.list", workspace=str(folder), limit=1)).items:
                if session.status != "idle" and self._follower is None:
                    await self._follow(session.id)

    async def execute(self, params: types.ExecuteCommandParams) -> None:
        try:
            if params.command not in self.table:
                raise _misuse(f"There is no command {params.command[:80]!r}. Use one of: {', '.join(self.table)}.")
            await self.table[params.command](_parse(params))
        except AgentlsError as error:
            if self._windows.is_helix:  # it only logs a command's error
                self._windows.tell(error.message, types.MessageType.Error)
            raise

    async def cancel_progress(self, params: types.WorkDoneProgressCancelParams) -> None:
        if self._follower and self._follower.token == params.token:
            await self._stop(_Arguments())

    async def code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction | types.Command]:
        """Bare commands, which every editor takes, unless it asks by kind."""
        actions: list[types.CodeAction | types.Command] = []
        async for label, name, arguments in self._offers(params):
            command = types.Command(f"agentls: {label}", f"agentls.{name}", arguments=[arguments])
            if not params.context.only:
                actions.append(command)
            elif (
                name in ("fix", "fixFindings", "dismissFindings")
                and types.CodeActionKind.QuickFix in params.context.only
            ):
                actions.append(types.CodeAction(command.title, types.CodeActionKind.QuickFix, command=command))
        return actions

    async def _offers(self, params: types.CodeActionParams) -> AsyncIterator[tuple[str, str, dict[str, Any]]]:
        for ask in self._asks()[:1]:
            if details(ask)[1]:
                yield f"Show in full: {brief(ask.title)}", "show", {"askId": ask.id}
            for label, answer in choices(ask).items():
                yield f"{label}: {brief(ask.title)}", "answer", {"askId": ask.id, "text": answer}
        uri, start, end = params.text_document.uri, params.range.start, params.range.end
        for offer in self._finding_offers(uri, params.range):
            yield offer
        for diagnostic in [each for each in params.context.diagnostics if each.source != SOURCE][:5]:
            place = {"uri": uri, "range": CONVERTER.unstructure(diagnostic.range)}
            yield f"Fix: {brief(diagnostic.message)}", "fix", place | {"text": diagnostic.message}
        if params.context.trigger_kind == types.CodeActionTriggerKind.Automatic:
            return  # the rest would light the bulb on every line
        place = {"uri": uri, "range": CONVERTER.unstructure(params.range)}
        buffer = self._editor.by_uri.get(uri)
        if buffer and _COMMENT.search("".join(buffer.lines[start.line : end.line + 1])):
            yield "Do what this comment says", "do", place
            yield "Plan what this comment says", "plan", place
        if not params.context.diagnostics and not params.context.only:  # Neovim sends a server only its own
            yield "Fix what is wrong here", "fix", place
        yield "Explain this", "explain", place
        yield "Review the uncommitted work", "review", {"uri": uri}
        if not (follower := self._current()):
            return
        if self._store.session(follower.session_id).status != "idle":
            yield "Stop", "stop", {}
            return
        if follower.plan.proposed:
            yield "Open the plan", "plan", {}
            yield "Approve the plan", "approve", {}
            yield "Approve the plan, in a fresh context", "approve", {"fresh": True}
            yield "Send the plan back with my edits", "revise", {}
        if (await self._call("changes.list", sessionId=follower.session_id)).turns:
            yield "Undo the last turn", "undo", {}
            yield "Show the changes", "diff", {}
        yield "Show the last answer", "show", {}
        yield "Start a new conversation", "new", {}

    def _finding_offers(self, uri: str, place: types.Range) -> Iterator[tuple[str, str, dict[str, Any]]]:
        here = self._findings.at(uri, place)[:5]
        for review, finding in here:
            chosen = {"sessionId": review.session_id, "reviewId": review.id, "numbers": [finding.number]}
            yield f"Fix: {brief(finding.title)}", "fixFindings", chosen
            yield f"Dismiss: {brief(finding.title)}", "dismissFindings", chosen
        for review, _ in here[:1]:
            if (count := sum(each.status == "open" for each in review.findings)) > 1:
                yield (
                    f"Fix all {count} findings",
                    "fixFindings",
                    {"sessionId": review.session_id, "reviewId": review.id},
                )

    async def _plan(self, arguments: _Arguments) -> None:
        if arguments.text.strip() or arguments.range:
            task = arguments.text.strip() or f"Plan what the comment at {self._place(arguments)} says."
            return await self._send(f"/plan {task}", arguments, mentions=True)
        if not (plan := self._required().plan).proposed:
            raise _misuse("No plan waits for you. Give agentls.plan the task to plan.")
        return await plan.show()

    async def _approve(self, arguments: _Arguments) -> None:
        follower = self._required()
        await follower.plan.take_edits()
        params = {"fresh": arguments.fresh, "note": arguments.text}
        await self._admitted(await self._start("plan.approve", sessionId=follower.session_id, **params))

    async def _revise(self, arguments: _Arguments) -> None:
        follower = self._required()
        await follower.plan.take_edits()
        await self._start("plan.revise", sessionId=follower.session_id, feedback=arguments.text)

    async def _review(self, arguments: _Arguments) -> None:
        await self._send(f"/review {arguments.text}".strip(), arguments, attach=False)

    async def _fix_findings(self, arguments: _Arguments) -> None:
        chosen = self._chosen(arguments)
        if not (follower := self._current()) or follower.session_id != chosen["sessionId"]:
            await self._follow(chosen["sessionId"])
        await self._start("finding.fix", **chosen, note=arguments.text)

    async def _dismiss_findings(self, arguments: _Arguments) -> None:
        await self._call("finding.dismiss", **self._chosen(arguments))

    def _chosen(self, arguments: _Arguments) -> dict[str, Any]:
        session_id = arguments.session_id or next((review.session_id for review, _ in self._findings.open()), None)
        if session_id is None:
            raise _misuse("There are no open findings. agentls.review looks for some.")
        return {"sessionId": session_id, "reviewId": arguments.review_id, "numbers": arguments.numbers}

    async def _prompt(self, arguments: _Arguments) -> None:
        if not arguments.text.strip():
            raise _misuse("agentls.prompt needs the text to send.")
        if arguments.text.lstrip().startswith("/"):
            listed = await self._call("command.list", workspace=str(self._workspace(arguments)), builtins=True)
            builtins = {f"/{each.name}": each for each in listed.items if each.builtin}
            screens = {"new-session": self._new, "review": self._diff, "plan": self._plan}
            if (alone := builtins.get(arguments.text.strip())) and alone.action in screens:
                return await screens[alone.action](_Arguments(uri=arguments.uri))
            if arguments.text.split()[0] in builtins:  # where the cursor happens to be is no attachment of the user's
                return await self._send(arguments.text, arguments, attach=False)
        return await self._send(arguments.text, arguments, mentions=True)

    async def _fix(self, arguments: _Arguments) -> None:
        await self._send(f"Fix the problem at {self._place(arguments)}. {arguments.text}".strip(), arguments)

    async def _do(self, arguments: _Arguments) -> None:
        text = f"Do what the comment at {self._place(arguments)} says. If it only gives that order, remove it."
        await self._send(text, arguments)

    async def _explain(self, arguments: _Arguments) -> None:
        await self._send(f"Explain the code at {self._place(arguments)}. Change nothing.", arguments)

    async def _answer(self, arguments: _Arguments) -> None:
        ask = self._ask(arguments)
        await self._call("ask.answer", askId=ask.id, **typed_answer(ask, arguments.text))

    async def _stop(self, arguments: _Arguments) -> None:
        await self._call("session.interrupt", sessionId=self._required().session_id)

    async def _show(self, arguments: _Arguments) -> None:
        if arguments.ask_id or self._asks():
            ask = self._ask(arguments)
            name, text = details(ask)
            await self._windows.show(name, "\n".join(filter(None, (ask.reason, text))) or ask.title)
            return None
        follower = self._required()
        result = described(self._store, self._store.last_run(follower.session_id))
        if result.outcome is None:
            raise _misuse("There is no answer yet.")
        return await follower.show_result(result, wanted=True)

    async def _diff(self, arguments: _Arguments) -> None:
        await self._show_changes(await self._call("changes.list", sessionId=self._required().session_id))

    async def _undo(self, arguments: _Arguments) -> None:
        follower = self._required()
        self._client.require("full", "agentls.undo")
        await self._stop(arguments)
        changes: ChangeList = await self._call("changes.list", sessionId=follower.session_id, last=True)
        if not changes.last_turn:
            self._windows.tell(" ".join(["There is nothing to undo.", *(changes.notes or ())]))
            return
        if any(change.during_command for change in changes.items) and changes != self._undo_shown:
            self._undo_shown = changes
            await self._show_changes(changes)
            doubt = "Some of this changed during a command, and may not be the agent's."
            self._windows.tell(f"{doubt} Undo again to go on.")
            return
        reverted: Reverted = await self._call("changes.revert", sessionId=follower.session_id, last=True)
        names = ", ".join(Path(path).name for path in reverted.paths)
        left = [f"Left {Path(each.path).name} as it is: {each.reason}" for each in reverted.conflicts]
        left += (f"Not tracked: {Path(it.path).name} ({it.reason})." for it in reverted.skipped or () if not it.minor)
        said = [
            f"Took back the changes to {names}." if names else "Nothing was undone.",
            *left,
            *(reverted.notes or ()),
        ]
        self._windows.tell(" ".join(said), types.MessageType.Warning if left else types.MessageType.Info)

    async def _new(self, arguments: _Arguments) -> None:
        self._leave()
        self._windows.tell("The next prompt starts a new conversation.")

    async def _continue(self, arguments: _Arguments) -> None:
        sessions = (await self._call("session.list", workspace=str(self._workspace(arguments)), limit=1)).items
        if not sessions:
            raise _misuse("This workspace has no conversation yet.")
        await self._follow(sessions[0].id)
        self._windows.tell(f"Continuing: {sessions[0].title}")

    async def _send(self, text: str, arguments: _Arguments, *, attach: bool = True, mentions: bool = False) -> None:
        self._editor.focus = focus = arguments.focus
        attachments = [_attachment(focus)] if focus and attach else []
        async with self._opening:
            follower, workspace = self._current(), str(self._workspace(arguments))
            if follower is None or (focus and self._store.session(follower.session_id).workspace != workspace):
                follower = await self._follow((await self._call("session.create", workspace=workspace)).id)
        prompt = {"text": text, "attachments": attachments, "mentions": mentions, "typed": True}
        await follower.plan.take_edits()
        await self._admitted(await self._start("session.prompt", sessionId=follower.session_id, **prompt))

    async def _admitted(self, admitted: Admitted) -> None:
        if admitted.session_id:
            await self._follow(admitted.session_id)
        if admitted.message:
            self._windows.tell(admitted.message)

    def _place(self, arguments: _Arguments) -> str:
        if (focus := arguments.focus) is None or focus.lines is None:
            raise _misuse("This command needs a `uri` and a `range`. Use it as a code action.")
        first, last = focus.lines
        name = printable(display(focus.path, self._workspace(arguments)))
        return f"{name}:{first}{f'-{last}' if last > first else ''}"

    def _workspace(self, arguments: _Arguments) -> Path:
        """The editor's innermost folder that holds the file; else its first folder; else the file's own."""
        files = [from_uri(arguments.uri)] if arguments.uri else list(self._editor.buffers)
        paths = [file for file in files if isinstance(file, Path)]
        around = [folder for folder in self._editor.folders if paths and paths[0].is_relative_to(folder)]
        candidates = [*sorted(around, reverse=True), *self._editor.folders, *(path.parent for path in paths)]
        if not candidates:
            raise _misuse("The editor has named no workspace folder. Open a file or a project first.")
        return candidates[0]

    async def _show_changes(self, changes: ChangeList) -> None:
        if changes.items:
            await self._windows.show("changes.diff", "".join(change.diff for change in changes.items))
        else:
            self._windows.tell("There are no changes to review.")

    async def _follow(self, session_id: str) -> Follower:
        self._leave()
        self._findings.follow(Path(self._store.session(session_id).workspace))
        self._follower = follower = Follower(self._client, self._windows, session_id)
        await follower.start()
        return follower

    def _leave(self) -> None:
        if self._follower:
            self._follower.stop()
        self._follower = None

    def _current(self) -> Follower | None:
        if self._follower and not self._store.exists(self._follower.session_id):
            self._leave()
        return self._follower

    def _required(self) -> Follower:
        if follower := self._current():
            return follower
        raise _misuse("There is no conversation yet. agentls.continue picks up this workspace's latest.")

    def _asks(self) -> list[Ask]:
        follower = self._current()
        return open_asks(self._store, follower.session_id) if follower else []

    def _ask(self, arguments: _Arguments) -> Ask:
        for ask in self._asks():
            if arguments.ask_id in (None, ask.id):
                return ask
        raise AgentlsError("ask.gone", "Nothing is waiting for that answer any more.")


def _parse(params: types.ExecuteCommandParams) -> _Arguments:
    given = params.arguments or ()
    fields = {key: value for each in given if isinstance(each, dict) for key, value in each.items()}
    if words := [str(each) for each in given if isinstance(each, str | int | float)]:
        fields["text"] = " ".join(words)
    return validated(_Arguments, fields, f"arguments for {params.command}", by_name=True)


def _attachment(focus: Focus) -> dict[str, Any]:
    lines = focus.lines and {"startLine": max(1, focus.lines[0] - _AROUND), "endLine": focus.lines[1] + _AROUND}
    return {"type": "file", "path": str(focus.path), **(lines or {})}


def _misuse(message: str) -> AgentlsError:
    return AgentlsError("rpc.invalid-params", message)
