"""How calls, diffs and asks look."""

import re
import time
from collections.abc import Sequence
from itertools import pairwise, takewhile

from rich.text import Text

from agentls_client._terminal.figures import count
from agentls_client._terminal.paths import current_folder, near
from agentls_client._terminal.sanitize import exact, harmless, one_line
from agentls_protocol.asks import Ask
from agentls_protocol.diffs import DiffHunk, DiffStat
from agentls_protocol.messages import FileDiff, Todo, ToolPart, UserMessage
from agentls_protocol.sessions import Ending, Input, Session

_INDENT = "    "
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
MAX_DIFF_LINES = 40
MAX_OUTPUT_LINES = 8
MAX_GLIMPSE_LINES = 3
_WORD = re.compile(r"\w+|\W")
_TODOS = {"done": ("[x]", "dim"), "in-progress": ("[>]", "bold")}
_SEVERITIES = {"info": "yellow", "warning": "yellow", "error": "red"}
_EXPECTED_OUTPUT = ("read", "edit", "search", "fetch", "question", "plan", "delegate")
"""The kinds of call whose line says enough."""


def spinner() -> str:
    return _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]


def changed_lines(removed: Sequence[str], added: Sequence[str]) -> tuple[list[Text], list[Text]]:
    """Where each line has its counterpart, the words that differ are marked."""
    old, new = (
        [Text("-" + exact(line), "red") for line in removed],
        [Text("+" + exact(line), "green") for line in added],
    )
    for pair in zip(old, new, strict=True) if len(old) == len(new) else ():
        one, other = (_WORD.findall(line.plain[1:]) for line in pair)
        start = _shared(one, other)
        end = min(_shared(one[::-1], other[::-1]), *(len(line) - 1 - start for line in pair))
        if start + end > max(map(len, pair)) // 3:  # else it is another line altogether
            for line in pair:
                line.stylize("reverse", 1 + start, len(line) - end)
    return old, new


def _shared(one: list[str], other: list[str]) -> int:
    """The length of the words with which both start."""
    return sum(len(word) for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def hunk_lines(hunks: Sequence[DiffHunk] | None, stat: DiffStat | None) -> list[Text]:
    lines = []
    for hunk in hunks or ():
        old, new = _span(hunk.old_start, hunk.old_count), _span(hunk.new_start, hunk.new_count)
        lines.append(Text.assemble((f"@@ -{old} +{new} @@", "dim"), (" changed since" * bool(hunk.conflict), "yellow")))
        for index, block in enumerate(hunk.blocks):
            if block.kind == "context":
                lines += [Text(" " + exact(line)) for line in block.lines]
            elif block.changed:
                lines += [_marked(block.kind, *pair) for pair in zip(block.lines, block.changed, strict=True)]
            elif block.kind == "removed":
                lines += changed_lines(block.lines, _lines_of(hunk, index + 1, "added"))[0]
            else:
                lines += changed_lines(_lines_of(hunk, index - 1, "removed"), block.lines)[1]
            if block.no_newline:
                lines.append(Text("\\ No newline at end of file", "dim"))
    if stat and stat.truncated:
        lines.append(Text("… The diff is too long: this is only its start.", "yellow"))
    return lines


def _marked(kind: str, line: str, changed: list[list[int]]) -> Text:
    text = Text("-", "red") if kind == "removed" else Text("+", "green")
    cuts = [0, *(offset for span in changed for offset in span), len(line)]
    for index, (start, end) in enumerate(pairwise(cuts)):
        text.append(exact(line[start:end]), "reverse" if index % 2 else "")
    return text


def _lines_of(hunk: DiffHunk, index: int, kind: str) -> list[str]:
    return hunk.blocks[index].lines if 0 <= index < len(hunk.blocks) and hunk.blocks[index].kind == kind else []


def diff_stat(*stats: DiffStat | None) -> Text:
    added, removed = sum(stat.added for stat in stats if stat), sum(stat.removed for stat in stats if stat)
    return Text.assemble((f"+{added}", "green"), " ", (f"-{removed}", "red"))


def call_header(part: ToolPart, mark: str = "•") -> Text:
    """A failure has a mark of its own, which shows without colour too."""
    colour = "green" if part.status == "completed" else "blue"
    if part.failure:
        mark, colour = "✗", "red" if part.failure == "failed" else "yellow"
    header = Text.assemble((mark, colour), " ", (one_line(part.label or ""), "bold"))
    if part.summary:
        header.append(f" {one_line(part.summary)}")
    if part.failure == "rejected":
        header.append("  rejected", "yellow")
    if part.background:
        header.append("  in the background", "dim")
    if part.details and part.details.diffs:
        header.append("  ").append(diff_stat(*(each.stat for each in part.details.diffs)))
    return header


def call_source(part: ToolPart, *, whole: bool) -> list[Text]:
    """What the call runs, where its line has only the start of that."""
    if not part.source or part.source.text.strip() == part.summary or not (whole or part.kind == "execute"):
        return []
    return _cut(_indented(part.source.text, "cyan"), None if whole else MAX_OUTPUT_LINES)


def call_result(part: ToolPart, *, whole: bool, approved: Sequence[FileDiff] = ()) -> list[Text]:
    lines = [todo_line(todo) for todo in part.todos or () if not part.failure]
    diffs = part.details.diffs if part.details else part.proposed
    if diffs and [each.diff for each in diffs] != [each.diff for each in approved]:
        lines += _cut(_diffs(diffs, part.place.path if part.place else None), None if whole else MAX_DIFF_LINES)
    if (body := (part.output or "") if part.body is None else part.body).strip():
        if whole or part.error or part.kind == "execute":
            lines += output_tail(body, None if whole else MAX_OUTPUT_LINES)
        elif part.kind not in _EXPECTED_OUTPUT:
            lines += _cut(_indented(body, "dim"), MAX_GLIMPSE_LINES)
    remarks = [(note, "yellow") for note in part.notes or ()]
    if part.answer:
        remarks.append((f"→ {part.answer}", "blue"))
    if part.details and part.details.exit_code:
        remarks.append((f"exit code {part.details.exit_code}", "red"))
    for remark, style in remarks:
        lines += _cut(_indented(remark, style), None if whole else MAX_OUTPUT_LINES)
    # A refusal's message is for the model. That of failed children is their report, and each has a line of its own.
    if part.error and not part.refused and (whole or not (part.markdown and part.children)):
        said = _indented(part.error.message, "red" if part.failure == "failed" else "yellow")
        lines += _cut([with_code(said[0]), *said[1:]], None if whole else MAX_OUTPUT_LINES)
    return lines


def prompt_in_a_line(prompt: Input | UserMessage) -> str:
    return one_line(prompt.text[:500] or ", ".join(each.name for each in prompt.attachments))


def child_line(child: Session, *, with_id: bool) -> Text:
    """`agentls show` takes the id."""
    how = child.ending.message if child.ending and child.status == "idle" else state(child).plain
    title = one_line(child.title).removesuffix(".")
    return with_code(Text(f"{_INDENT}{f'{child.id} ' * with_id}{title}: {one_line(how)}", "dim"))


def ending_line(ending: Ending, prefix: str = "") -> Text:
    return Text(prefix + harmless(ending.message), _SEVERITIES.get(ending.severity, ""))


def with_code(line: Text) -> Text:
    """What one of our own messages has in backticks is bold instead."""
    pieces = line.split("`", allow_blank=True)
    for piece in list(pieces)[1::2]:
        piece.stylize("bold")
    return Text().join(pieces) if len(pieces) % 2 else line


def output_tail(output: str, limit: int | None) -> list[Text]:
    lines = output.strip("\r\n").rstrip().split("\n")
    hidden = len(lines) - limit if limit and len(lines) > limit + 1 else 0
    # A progress bar redraws its line after each carriage return.
    shown = [harmless(line.rstrip("\r").rpartition("\r")[2]) for line in lines[hidden:]]
    return [Text(_INDENT + line, "dim") for line in ([f"… {count(hidden, 'line')}"] if hidden else []) + shown]


def ask_lines(ask: Ask) -> list[Text]:
    """All of what would happen: nothing is cut, and nothing is hidden."""
    whose = " (asked by a child session)" if ask.child_id else ""
    lines = [Text.assemble(("? ", "bold yellow"), (exact(ask.heading or ask.title), "bold"), (whose, "dim"))]
    for number, line in enumerate(exact(ask.command).split("\n") if ask.command else ()):
        prompt = "" if ask.language != "bash" else "  " if number else "$ "
        lines.append(Text.assemble(_INDENT, (prompt, "dim"), (line, "cyan")))
    if ask.cwd and ask.cwd != current_folder():
        lines.append(Text(f"{_INDENT}in {near(ask.cwd)}", "dim"))
    lines += _diffs(ask.diffs, ask.call.place.path if ask.call and ask.call.place else None)
    if ask.reason:
        lines.append(Text(f"  {exact(ask.reason)}", "yellow"))
    return lines + [Text(f"  {number}. {exact(option)}") for number, option in enumerate(ask.options, 1)]


def state(session: Session) -> Text:
    word = session.status if session.status != "idle" else session.outcome or "idle"
    return Text(word, {"running": "green", "waiting": "yellow", "failed": "red"}.get(word, ""))


def todo_line(todo: Todo) -> Text:
    box, style = _TODOS.get(todo.status, ("[ ]", ""))
    return Text(f"{_INDENT}{box} {one_line(todo.text)}", style)


def _span(start: int, lines: int) -> str:
    return str(start) if lines == 1 else f"{start},{lines}"


def _diffs(diffs: Sequence[FileDiff], named: str | None) -> list[Text]:
    """`named` is the file that the line above has named already."""
    lines = []
    for each in diffs:
        if len(diffs) > 1 or each.path != named:
            lines.append(Text(f"{near(each.path)} ({one_line(each.status)})", "bold"))
        lines += hunk_lines(each.hunks, each.stat)
    return [Text.assemble(_INDENT, line) for line in lines]


def _indented(text: str, style: str) -> list[Text]:
    return [Text(_INDENT + line, style) for line in harmless(text).strip("\n").rstrip().split("\n")]


def _cut(lines: list[Text], limit: int | None) -> list[Text]:
    if limit is None or len(lines) <= limit + 1:
        return lines
    return [*lines[:limit], Text(f"{_INDENT}… {count(len(lines) - limit, 'more line')}", "dim")]
