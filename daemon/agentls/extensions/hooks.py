"""The user's own commands, run for a prompt, before and after a tool, and at the end of a turn.

A hook reads the event as JSON on stdin. Any exit status but 0 is an objection, and what it printed is the reason.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from subprocess import PIPE, STDOUT
from tempfile import TemporaryFile
from typing import Any

from agentls.config.settings import Hook, Hooks, ToolHook
from agentls.extensions import claude_hooks
from agentls.extensions.claude_hooks import Verdict
from agentls.process.output import excerpt, readable
from agentls.process.programs import find_bash
from agentls.text.patch import FilePatch, parse
from agentls.tools.base import Scope, ToolContext
from agentls.tools.file_access import locate_in
from agentls.tools.running import ending, follow
from agentls.workspace.workspace import Workspace
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import Session

MAX_OUTPUT = 8000
MAX_JSON = 1_000_000
_AGREE = "Allow"

Notice = Callable[[str], None]


async def before_tool(context: ToolContext, name: str, input: dict[str, Any]) -> str | None:
    """Raises if a hook blocks the call. One that cannot run blocks it too: a guard must not fail open."""
    scope, notes = context.scope, []
    event = {"event": "before_tool", "tool": name, "input": input}
    for hook, its_event, file, its_name in _runs(scope, event):
        verdict = await _run(scope, hook, its_event, context.consent.notice, file, its_name)
        if verdict.stops:
            context.consent.end_run()
        if not verdict.passed:
            raise AgentlsError("permission.rejected", f"The user's hook blocked this call: {verdict.said}")
        if verdict.asks:
            title = f"A hook asks about {name} {json.dumps(input, ensure_ascii=False)[:1000]}: {verdict.asks}"
            if (answer := await context.question(title, [_AGREE, "Refuse"])) != _AGREE:
                raise AgentlsError("permission.rejected", f"The user's hook asked about this call. They said: {answer}")
        if verdict.said and hook.format == "claude":
            notes.append(f"The user's hook says: {verdict.said}")
    return "\n".join(notes) or None


async def after_tool(context: ToolContext, name: str, input: dict[str, Any], output: str) -> str | None:
    """What the hooks have to add to the call's result."""
    scope, event = context.scope, {"event": "after_tool", "tool": name, "input": input, "output": output}
    verdicts = await _run_all(scope, event, context.consent.notice)
    if any(each.stops for each in verdicts):
        context.consent.end_run()
    notes = [f"The user's hook {'says' if each.passed else 'objects'}: {each.said}" for each in verdicts if each.said]
    return "\n".join(notes) or None


async def turn_end(scope: Scope, text: str, notice: Notice, *, again: bool) -> str | None:
    """Why the turn must go on, if a hook objects to its end."""
    verdicts = await _run_all(scope, {"event": "turn_end", "text": text, "again": again}, notice)
    notes = [f"The user's hook objects to ending the turn: {each.said}" for each in verdicts if not each.passed]
    return None if any(each.stops for each in verdicts) else "\n".join(notes) or None


async def for_prompt(
    workspace: Workspace,
    hooks: Hooks,
    session: Session,
    env: Mapping[str, str],
    text: str,
    notice: Notice,
    *,
    first: bool,
) -> list[str]:
    """What the hooks add to a prompt. Raises if one objects, so that the prompt is never stored or sent."""
    about = {"sessionId": session.id, "workspace": str(workspace.folder), "agent": session.agent, "text": text}
    added = []
    for event in ("session_start", "prompt") if first else ("prompt",):
        for hook in getattr(hooks, event):
            its_env = dict(env, AGENTLS_SESSION=session.id)
            verdict = await _verdict(workspace, hook, its_env, about | {"event": event}, session.mode)
            for message in verdict.notices:
                notice(message)
            if not verdict.passed:
                raise AgentlsError("permission.rejected", f"Your hook refused the prompt: {verdict.said}")
            added += [f"The user's hook says: {verdict.said}"] * bool(verdict.said)
    return added


async def run_hook(workspace: Workspace, hook: Hook, env: Mapping[str, str], event: dict[str, Any]) -> tuple[bool, str]:
    """Whether it passed, and what it said."""
    verdict = await _verdict(workspace, hook, env, event)
    return verdict.passed, verdict.said


def _hooks(scope: Scope, event: str) -> list[Hook]:
    """A child's turn is not the user's, so only its agent's hooks run at its end."""
    agent = scope.settings.agents.get(scope.agent)
    general = getattr(scope.settings.hooks, event) if event != "turn_end" or scope.session_id == scope.root_id else []
    return [*general, *getattr(agent.hooks, event)] if agent else general


def _runs(scope: Scope, event: dict[str, Any]) -> Iterator[tuple[Hook, dict[str, Any], str, str]]:
    """Each run of a hook, with its event, its file, and the name by which it knows the tool."""
    tool = event.get("tool", "")
    for hook in _hooks(scope, event["event"]):
        if not isinstance(hook, ToolHook):
            yield hook, event, "", ""
        elif hook.format == "claude":
            for file, patch in _files(scope, event).items():
                writes = bool(patch and patch.action == "Add")
                if name := claude_hooks.matched_name(hook.tools, tool, scope.settings.mcp, writes=writes):
                    yield hook, event | ({"input": _as_an_edit(patch)} if patch else {}), file, name
        elif any(fnmatchcase(tool, pattern) for pattern in hook.tools):
            yield from ((hook, event, file, tool) for file in _files(scope, event))


async def _run_all(scope: Scope, event: dict[str, Any], notice: Notice) -> list[Verdict]:
    if not (runs := list(_runs(scope, event))):
        return []
    # A formatter's changes belong to the turn: untracked, they would make its undo conflict.
    async with scope.tracking_changes():
        return [await _run(scope, hook, its_event, notice, file, name) for hook, its_event, file, name in runs]


async def _run(scope: Scope, hook: Hook, event: dict[str, Any], notice: Notice, file: str, name: str) -> Verdict:
    about = {"sessionId": scope.session_id, "workspace": str(scope.folder), "agent": scope.agent}
    env = dict(scope.env, AGENTLS_SESSION=scope.session_id, AGENTLS_TOOL=event.get("tool", ""), AGENTLS_FILE=file)
    verdict = await _verdict(scope.workspace, hook, env, about | event, scope.policy.mode, name)
    for message in verdict.notices:
        notice(message)
    return verdict


async def _verdict(
    workspace: Workspace, hook: Hook, env: Mapping[str, str], event: dict[str, Any], mode: str = "", name: str = ""
) -> Verdict:
    cwd, is_ours = workspace.folder / hook.cwd, hook.format == "agentls"
    printed, errors = _Tail(MAX_OUTPUT if is_ours else MAX_JSON), _Tail(MAX_OUTPUT)
    shell, given = "/bin/sh", event
    if not is_ours:
        shell = find_bash(env, workspace.folder) or shell
        given = claude_hooks.to_read(event, name, env.get("AGENTLS_FILE", ""), mode)
        env = {**env, "CLAUDE_PROJECT_DIR": str(cwd.resolve())}
    with TemporaryFile() as stdin:  # not a pipe, since a hook need not read its input
        stdin.write(
            workspace.shown_in(json.dumps(given, ensure_ascii=not workspace.worktree)).encode(errors="replace") + b"\n"
        )
        stdin.seek(0)
        try:
            async with workspace.processes.spawn(
                [shell, "-c", hook.command], cwd=cwd, env=env, stdin=stdin, stderr=STDOUT if is_ours else PIPE
            ) as process:
                status = await follow(process, printed.add, hook.timeout, None if is_ours else errors.add)
        except OSError as error:
            return Verdict(False, f"`{hook.command}` could not start: {error.strerror}")
    said = printed.text
    if not is_ours:
        if printed.is_cut and printed.start == b"{":  # it may have been a refusal
            return Verdict(False, f"`{hook.command[:200]}` answered with over {MAX_JSON // 10**6} MB of JSON.")
        verdict = claude_hooks.verdict_of(event["event"], hook.command[:200], status, said, errors.text)
        verdict.said, verdict.asks = excerpt(verdict.said, MAX_OUTPUT), excerpt(verdict.asks, MAX_OUTPUT)
        return verdict
    if status is None:
        return Verdict(False, f"`{hook.command}` did not finish in {hook.timeout:g} s.\n{said}".strip())
    if status != 0:
        return Verdict(False, said or f"`{hook.command}` failed: {ending(status)}.")
    return Verdict(True, said)


class _Tail:
    """The end of what a hook prints."""

    def __init__(self, most: int) -> None:
        self.start = b""
        """Its first byte that is not white space."""
        self.is_cut = False
        self._kept, self._most = bytearray(), most

    def add(self, data: bytes) -> None:
        self.start = self.start or data.lstrip()[:1]
        self._kept += data
        self.is_cut |= len(self._kept) > self._most
        del self._kept[: -self._most]

    @property
    def text(self) -> str:
        return "[The start is left out.]\n" * self.is_cut + readable(bytes(self._kept)).strip()


def _files(scope: Scope, event: dict[str, Any]) -> Mapping[str, FilePatch | None]:
    """A hook runs once for each: every file of a patch, or else the call's one path, which may be empty."""
    input = event.get("input", {})
    if event.get("tool") != "apply_patch":
        return {_resolved(scope, input.get("path")): None}
    named: dict[str, FilePatch | None] = {}
    with suppress(AgentlsError):  # the tool will refuse it
        for patch in parse(str(input.get("patch"))):
            if event["event"] == "before_tool":
                named |= dict.fromkeys(filter(None, [patch.path, patch.move_to]), patch)
            elif patch.action != "Delete":
                named[patch.move_to or patch.path] = patch
    return {_resolved(scope, path): patch for path, patch in named.items()} or {"": None}


def _as_an_edit(patch: FilePatch) -> dict[str, str]:
    if patch.action == "Add":
        return {"content": patch.content}
    old, new = ("\n".join(line for hunk in patch.hunks for line in getattr(hunk, side)) for side in ("old", "new"))
    return {"old_string": old, "new_string": new}


def _resolved(scope: Scope, path: object) -> str:
    """Resolved as the tool will resolve it, so that no other spelling of a path slips past a guard."""
    with suppress(AgentlsError):
        if isinstance(path, str):
            return str(locate_in(scope, "read", path)[0])
    return ""
