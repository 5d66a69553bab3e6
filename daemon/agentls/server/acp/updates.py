"""Our messages, calls and settings in ACP's shapes."""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from agentls.sessions.export import code_block
from agentls_protocol.messages import FileDiff, Todo, ToolDetails
from agentls_protocol.sessions import Session

Json = dict[str, Any]

MODES = {
    "ask": ("Ask", "Reading the workspace is free. Everything else asks."),
    "edits": ("Accept edits", "Edits in the workspace are free too."),
    "auto": ("Auto", "Commands in the sandbox are free too."),
    "all": ("Allow all", "Nothing asks, and commands run outside the sandbox."),
}
_KINDS = {
    **dict.fromkeys(("read", "diagnostics", "skill"), "read"),
    **dict.fromkeys(("edit", "write", "apply_patch"), "edit"),
    **dict.fromkeys(("grep", "glob", "navigate"), "search"),
    **dict.fromkeys(("shell", "job", "cell"), "execute"),
    **dict.fromkeys(("todo", "delegate"), "think"),
    "fetch": "fetch",
}
_PROSE = ("delegate", "question", "skill", "fetch")
"""Tools whose output is Markdown already. That of the others is fenced, as editors render all text as Markdown."""
_HUNK = re.compile(r"^@@ -[\d,]+ \+(\d+).*\n", re.MULTILINE)


def kind_of(tool: str) -> str:
    return _KINDS.get(tool, "other")


def text(value: str) -> Json:
    return {"type": "text", "text": value}


def fenced(value: str) -> Json:
    return prose(code_block(value))


def prose(value: str) -> Json:
    return {"type": "content", "content": text(value)}


def called(name: str, title: str | None, input: Json, workspace: str) -> Json:
    fields: Json = {"title": title_of(name, title), "kind": kind_of(name), "rawInput": input}
    if name in ("read", "edit", "write") and isinstance(path := input.get("path"), str) and ":" not in path:
        location: Json = {"path": os.path.normpath(os.path.join(workspace, path))}
        if type(line := input.get("offset")) is int and 0 < line < 2**32:
            location["line"] = line
        fields["locations"] = [location]
    return fields


def title_of(name: str, subject: str | None) -> str:
    return subject if subject and name in ("shell", "question") else f"{name} {subject or ''}".strip()


def completed(name: str, output: str, details: ToolDetails | None) -> Json:
    if details and details.diffs:
        content, locations = zip(*(pair for diff in details.diffs for pair in _hunks(diff)), strict=True)
        return {"status": "completed", "content": content, "locations": locations, "rawOutput": output}
    content = (prose(output) if name in _PROSE else fenced(output),) if output else ()
    return {"status": "failed" if details and details.exit_code else "completed", "content": content}


def failed(message: str, output: str | None) -> Json:
    return {"status": "failed", "content": [fenced(part) for part in (output, message) if part]}


def diff(path: str, old: str | None, new: str | None) -> Json:
    return {"type": "diff", "path": path, "oldText": old, "newText": new or ""}


def _hunks(file: FileDiff) -> Iterator[tuple[Json, Json]]:
    """ACP wants texts where the log has a unified diff, so each hunk goes as the two texts that it spans."""
    _, *pieces = _HUNK.split(file.diff)
    for start, body in zip(pieces[::2] or ["1"], pieces[1::2] or [""], strict=True):
        rows = re.findall(r".*\n(?:\\.*\n)?", body)
        old, new = (
            "".join(re.sub(r"\n\\.*\n", "", row[1:]) for row in rows if row[0] in marks) for marks in (" -", " +")
        )
        yield diff(file.path, None if file.status == "added" else old, new), {"path": file.path, "line": int(start)}


def plan(todos: Sequence[Todo]) -> Json:
    statuses = {"in-progress": "in_progress", "done": "completed"}
    return {
        "entries": [
            {"content": todo.text, "priority": "medium", "status": statuses.get(todo.status, "pending")}
            for todo in todos
        ]
    }


def usage(session: Session) -> Json:
    cost = {} if session.cost is None else {"cost": {"amount": session.cost, "currency": "USD"}}
    return {"used": session.context_tokens, "size": session.context_window, **cost}


def info(session: Session) -> Json:
    return {
        "title": session.title or None,
        "updatedAt": datetime.fromtimestamp(session.updated / 1000, UTC).isoformat(),
    }


def modes(session: Session) -> Json:
    available = [{"id": id, "name": name, "description": about} for id, (name, about) in MODES.items()]
    return {"currentModeId": session.mode, "availableModes": available}


def select(id: str, current: str, choices: dict[str, tuple[str, str | None]]) -> Json:
    """`choices` gives each value its name and description."""
    choices = choices if current in choices else {current: (current, None), **choices}
    return {
        "id": id,
        "name": id.capitalize(),
        "category": id if id in ("mode", "model") else f"_{id}",
        "type": "select",
        "currentValue": current,
        "options": [{"value": value, "name": name, "description": about} for value, (name, about) in choices.items()],
    }
