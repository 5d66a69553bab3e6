"""What the daemon knows of a session, which it tells the model beside a summary that may have forgotten it.

It is read from the whole history each time, so it is right after a fork, a rewind and any number of summaries.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from anyio import to_thread

from agentls.agent.compaction.split import local_calls, window_of
from agentls.agent.host import Host, StepContext
from agentls.agent.prompt import project, render
from agentls.pacing import pace
from agentls_protocol.messages import ToolPart, UserMessage

MAX_SECTION = 4000
"""Tokens for the user's words, and as many for skills: a twentieth of the window, up to this."""
_MAX_LINE = 300
_MAX_REFUSALS = 5
_LEAST_EXCERPT = 200


@dataclass
class _Past:
    words: dict[str, str] = field(default_factory=dict)
    """The user's, by the id of the prompt or the call that has them."""
    refusals: list[str] = field(default_factory=list)
    skills: dict[str, str] = field(default_factory=dict)
    files: dict[str, None] = field(default_factory=dict)
    turns: list[str] = field(default_factory=list)


async def recall(host: Host, context: StepContext, keep_from: str | None) -> str:
    past, scope = await _read_past(host, context, keep_from), context.scope
    room = min(MAX_SECTION, window_of(context) // 20) * render.CHARACTERS_PER_TOKEN
    session = host.store.session(host.id)
    past.files |= dict.fromkeys(scope.workspace.changes.paths(host.id, past.turns))
    files = [(path, "" if os.path.lexists(path) else " (not on disk)") for path in list(past.files)[:1000]]
    todos = [f"- [{todo.status}] {render.clip(todo.text, _MAX_LINE)}" for todo in session.todos]
    sections = {
        "What the user said after the first prompt, oldest first": _latest(past.words, room),
        "The last calls that were refused": "\n".join(past.refusals[-_MAX_REFUSALS:]),
        "Skills that you loaded, and still follow": _skills(past.skills, room),
        "Your todo list": "\n".join(todos) if any(todo.status != "done" for todo in session.todos) else "",
        "Files that you changed": await to_thread.run_sync(project.listed, scope, files, room // 2),
        "Still running (any other job, kernel or child has ended)": "\n".join(_running(host, context)) or "Nothing.",
    }
    told = (f"## {title}\n{text}" for title, text in sections.items() if text)
    return "\n\n".join(["From agentls's own records, as they stood when that summary was made:", *told])


async def _read_past(host: Host, context: StepContext, keep_from: str | None) -> _Past:
    past, summarised = _Past(), True
    for _, record in host.store.messages.each(host.id):
        summarised = summarised and record.id != keep_from
        if isinstance(record, UserMessage):
            if summarised and past.turns and not record.synthetic:  # the first prompt opens the history anyway
                past.words[record.id] = render.prompt_of(record, context.history.fetch)
            past.turns.append(record.id)
        for call in local_calls(record):
            past.files |= dict.fromkeys(diff.path for diff in (call.details and call.details.diffs) or ())
            if summarised:
                _note_call(past, call)
        await pace()
    return past


def _note_call(past: _Past, call: ToolPart) -> None:
    if call.name == "skill" and call.status == "completed" and not call.input.get("file"):
        past.skills[call.title or ""] = call.output or ""
    elif call.answer:
        past.words[call.id] = f"Asked {call.title!r}: {call.answer}"
    elif call.error and call.error.type == "permission.rejected":
        past.refusals.append(render.clip(f"- {call.name} {call.title or ''}: {call.error.message}", 2 * _MAX_LINE))


def _latest(words: dict[str, str], room: int) -> str:
    """The last one may take half the room, as it is usually the task at hand. Each before it, half of what is left."""
    quoted: list[str] = []
    for key, text in reversed(words.items()):
        if room < 2 * _LEAST_EXCERPT:
            quoted.append("(The summary has what came before this.)")
            break
        quoted.append(f"<user>\n{render.excerpt_of(text, key, room // 2)}\n</user>")
        room -= len(quoted[-1])
    return "\n".join(reversed(quoted))


def _skills(skills: dict[str, str], room: int) -> str:
    told = []
    for name, text in reversed(skills.items()):
        told.append(text if len(text) <= room else f"The skill {name}: load it again before you go on with it.")
        room -= len(told[-1])
    return "\n\n".join(reversed(told))


def _running(host: Host, context: StepContext) -> Sequence[str]:
    lines = [line for resource in context.scope.resources for line in resource.describe()]
    children = (host.store.session(key) for key in host.store.descendants(host.id))
    lines += (
        f"Child {each.id}: {each.title}" for each in children if each.parent_id == host.id and each.status != "idle"
    )
    return [f"- {render.clip(line, _MAX_LINE)}" for line in lines]
