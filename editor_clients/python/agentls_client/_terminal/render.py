"""How calls, diffs and asks look. No I/O."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich.text import Text

from agentls_client._terminal.text import count, exact, harmless, one_line
from agentls_protocol.asks import Ask
from agentls_protocol.messages import FileDiff, Tokens, ToolPart
from agentls_protocol.sessions import Session

_INDENT = "    "
_DIFF_LINES = 40
_OUTPUT_LINES = 8
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim", "\\": "dim"}
_SHOW_OUTPUT = ("shell", "cell", "job", "question")
_TASK = re.compile(r"^## (Task \d+ \(.*)", re.MULTILINE)
SLOW_TOOLS = ("shell", "cell", "job", "delegate", "fetch")


def near(path: str) -> str:
    """Relative to the current folder, if it lies in it."""
    return exact(path.removeprefix(os.getcwd() + os.sep)).replace("\n", "\\n")


def diff_lines(diff: str) -> list[Text]:
    lines, in_hunks = [], False
    for line in exact(diff.replace("\r\n", "\n")).removesuffix("\n").split("\n"):
        in_hunks = in_hunks or line.startswith("@@")
        lines.append(Text(line, _DIFF_STYLES.get(line[:1], "") if in_hunks else "bold"))
    return lines


def diff_stat(diffs: Iterable[str]) -> Text:
    styles = [line.style for diff in diffs for line in diff_lines(diff)]
    return Text.assemble((f"+{styles.count('green')}", "green"), " ", (f"-{styles.count('red')}", "red"))


def call_header(part: ToolPart, mark: str = "•") -> Text:
    """A failure has a mark of its own, which shows without colour too."""
    failed = part.status == "failed" or bool(part.details and part.details.exit_code)
    colour = "red" if failed else "green" if part.status == "completed" else "blue"
    header = Text.assemble(("✗" if failed else mark, colour), " ", (one_line(part.name), "bold"))
    if part.title:
        header.append(f" {one_line(part.title.removeprefix(os.getcwd() + os.sep))}")
    elif part.input and part.name not in ("todo", "submit"):  # an MCP server's tool, or a client's
        arguments = Text(f" {one_line(json.dumps(part.input, ensure_ascii=False))}", "dim")
        arguments.truncate(80, overflow="ellipsis")
        header.append(arguments)
    if part.details and part.details.diffs:
        header.append("  ").append(diff_stat(each.diff for each in part.details.diffs))
    return header


def call_result(part: ToolPart, *, whole: bool, approved: Sequence[FileDiff] = ()) -> list[Text]:
    if part.name == "todo" and part.status == "completed":
        return [_todo_line(todo) for todo in part.input["todos"]]
    lines: list[Text] = []
    diffs = part.details.diffs if part.details else None
    if diffs and [each.diff for each in diffs] != [each.diff for each in approved]:
        lines += _cut(_diffs(diffs, part.title or ""), None if whole else _DIFF_LINES)
    if part.output and (whole or part.error or part.name in _SHOW_OUTPUT):
        lines += output_tail(part.output, None if whole else _OUTPUT_LINES)
    elif part.output and part.name == "delegate":
        lines += [Text(_INDENT + one_line(task), "dim") for task in _TASK.findall(part.output)]
    if part.error:
        said = [Text(_INDENT + line, "red") for line in harmless(part.error.message).strip().split("\n")]
        lines += _cut(said, None if whole else _OUTPUT_LINES)
    return lines


def output_tail(output: str, limit: int | None) -> list[Text]:
    lines = output.strip("\r\n").rstrip().split("\n")
    hidden = len(lines) - limit if limit and len(lines) > limit + 1 else 0
    # A progress bar redraws its line after each carriage return.
    shown = [harmless(line.rstrip("\r").rpartition("\r")[2]) for line in lines[hidden:]]
    return [Text(_INDENT + line, "dim") for line in ([f"… {count(hidden, 'line')}"] if hidden else []) + shown]


def ask_lines(ask: Ask) -> list[Text]:
    """All of what would happen: nothing is cut, and nothing is hidden."""
    whose = " (asked by a child session)" if ask.child_id else ""
    title = "Run this command?" if ask.command and ask.tool == "shell" else exact(ask.title)
    lines = [Text.assemble(("? ", "bold yellow"), (title, "bold"), (whose, "dim"))]
    if ask.command:
        for number, line in enumerate(exact(ask.command).split("\n")):
            lines.append(
                Text.assemble(_INDENT, ("$ " if ask.tool == "shell" and not number else "  ", "dim"), (line, "cyan"))
            )
    if ask.cwd and ask.cwd != os.getcwd():
        lines.append(Text(f"{_INDENT}in {near(ask.cwd)}", "dim"))
    lines += _diffs(ask.diffs, title)
    if ask.reason:
        lines.append(Text(f"  {exact(ask.reason)}", "yellow"))
    return lines + [Text(f"  {number}. {exact(option)}") for number, option in enumerate(ask.options, 1)]


def _todo_line(todo: dict[str, Any]) -> Text:
    box, style = {"done": ("[x]", "dim"), "in-progress": ("[>]", "bold")}.get(todo.get("status", ""), ("[ ]", ""))
    return Text(f"{_INDENT}{box} {one_line(todo['text'])}", style)


def spending(tokens: Tokens, cost: float | None) -> list[str]:
    sent, received = tokens.input + tokens.cache_read + tokens.cache_write, tokens.output + tokens.reasoning
    facts = [f"{short(sent)} tokens in, {short(received)} out"] if sent or received else []
    return facts + ([dollars(cost)] if cost else [])


def state(session: Session) -> Text:
    word = session.status if session.status != "idle" else session.outcome or "idle"
    return Text(word, {"running": "green", "waiting": "yellow", "failed": "red"}.get(word, ""))


def short(number: int) -> str:
    for size, unit in ((1_000_000, "M"), (1000, "k")):
        if number >= size:
            return f"{number / size:.1f}".removesuffix(".0") + unit
    return str(number)


def duration(seconds: float, digits: int = 0) -> str:
    return f"{seconds:.{digits}f}s" if seconds < 60 else f"{int(seconds) // 60}m {int(seconds) % 60}s"


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.1 else f"${amount:.4f}"


def _diffs(diffs: Sequence[FileDiff], title: str) -> list[Text]:
    lines = []
    for each in diffs:
        if len(diffs) > 1 or os.path.basename(each.path) not in title:
            lines.append(Text(f"{near(each.path)} ({each.status})", "bold"))
        lines += [line for line in diff_lines(each.diff) if not (line.style == "bold" and line.plain[:3] in "+++---")]
    return [Text.assemble(_INDENT, line) for line in lines]


def _cut(lines: list[Text], limit: int | None) -> list[Text]:
    if limit is None or len(lines) <= limit + 1:
        return lines
    return [*lines[:limit], Text(f"{_INDENT}… {count(len(lines) - limit, 'more line')}", "dim")]
