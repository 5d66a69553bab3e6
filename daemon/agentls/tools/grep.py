import os
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, Protocol

from anyio import to_thread
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from agentls.process.relocation import reach
from agentls.text.alike import widened
from agentls.text.encoding import to_text
from agentls.text.notebook import searchable
from agentls.text.regex import compile_untrusted
from agentls.tools.base import Arguments, Display, Scope, ToolContext, ToolError, ToolResult, tool
from agentls.tools.file_access import missing, permit_reading, searcher
from agentls.tools.listing import MAX_FILES, by_pattern, fitting, ignored_note, name_of, report, room_in
from agentls.tools.spellings import literally
from agentls.workspace.files import disk
from agentls.workspace.files.files import sized
from agentls.workspace.files.paths import FileId, Uri
from agentls.workspace.search.fallback import MAX_LINE
from agentls.workspace.search.globs import parse_glob
from agentls.workspace.search.multiline import with_breaks_as
from agentls.workspace.search.searcher import MAX_SEARCHED_TWICE, Found
from agentls_protocol.errors import AgentlsError

MAX_LINES = 200
MAX_CONTEXT = 200
_WIDTH = 300
_ALIKE = "No exact match. These differ in their quotes, dashes, spaces or accents"
_ALTERNATIVES = "No match as written. These take \\| as |, which is how to write alternatives here"
_BACKSLASH = "No match across lines. These have a backslash and an n"
_LITERAL = "That is no valid regular expression, so it was taken as plain text"


class _Search(Protocol):
    async def __call__(self, pattern: str, *, counting: bool) -> Found: ...


class GrepArguments(Arguments):
    pattern: str = Field(min_length=1, description="A regular expression; (?i) ignores case")
    path: str | None = None
    glob: str | None = Field(default=None, description="Only files that match, such as *.{js,ts}")
    context: int = Field(default=0, description="Lines around each match")
    mode: Literal["lines", "files", "count"] = "lines"
    offset: int = Field(default=0, ge=0)
    before: SkipJsonSchema[int | None] = None
    after: SkipJsonSchema[int | None] = None
    limit: SkipJsonSchema[int | None] = Field(default=None, gt=0, lt=2**63)
    more_globs: SkipJsonSchema[list[str]] = Field(default=[], max_length=100)
    """A file must match these too."""

    @property
    def around(self) -> tuple[int, int]:
        return self.context if self.before is None else self.before, self.context if self.after is None else self.after


@tool(Display("search", "Search", by_pattern), effects=False)
async def grep(context: ToolContext, arguments: GrepArguments) -> ToolResult:
    """Search file contents. Skips ignored, binary and secret files unless `path` names one."""
    scope, name, pattern, glob = context.scope, arguments.path or ".", arguments.pattern, arguments.glob
    if "\0" in pattern:
        raise ToolError("A pattern cannot hold a NUL.")
    if not all(0 <= lines <= MAX_CONTEXT for lines in arguments.around):
        raise ToolError(f"context is from 0 to {MAX_CONTEXT} lines. For more, use read.")
    folder, unused = None, ["context"] * (arguments.mode != "lines" and any(arguments.around))
    if (stored := context.stored_output(name)) is not None:
        await context.permit()
        search: _Search = partial(searcher(scope).text, name, stored.output)
        unused += ["glob"] * bool(glob)
    elif isinstance(root := await permit_reading(context, name), Uri) or not os.path.isdir(reach(root)):
        search = await _in_file(scope, root, name)
        unused += ["glob"] if glob and not parse_glob(glob).match(scope.relative(root).lstrip("/")) else []
    else:
        search = partial(searcher(scope).lines, folder := root, glob=glob or "*", unsaved=scope.unsaved(root))

    unused += [] if folder else arguments.more_globs
    filters = [
        await to_thread.run_sync(searcher(scope).filter, folder, each) for each in arguments.more_globs if folder
    ]

    def shows(path: str) -> bool:
        """That a file was held back is not said either: it would tell the model what the file matches."""
        if not all(wanted(path) for wanted in filters):
            return False
        return not folder or scope.policy.is_unremarkable(path) or scope.policy.shows(path, approved=str(folder))

    result = await _as_meant(partial(_searched, scope, search, arguments, shows), pattern)
    if not result:
        result = ToolResult(f"No matches.{await _about_glob(scope, folder, glob) if folder and glob else ''}")
    result.name_unused(unused)
    return result


async def _about_glob(scope: Scope, folder: Path, glob: str) -> str:
    """So that a glob that misses is not taken for a text that is not there."""
    if ignored := await ignored_note(scope, folder, glob):
        return f"{ignored} To search one, give it or its folder as `path`."
    found = await searcher(scope).files(folder, glob, scope.unsaved(folder))
    if found.timed_out or await to_thread.run_sync(any, map(scope.policy.lists, found.files)):
        return ""
    return f" No file's name matches {glob[:200]}, so nothing was searched."


async def _in_file(scope: Scope, path: FileId, name: str) -> _Search:
    if isinstance(path, Path) and os.path.isfile(reach(path)) and reach(path).stat().st_size > disk.MAX_FILE_BYTES:
        return partial(searcher(scope).lines, path, glob="*", unsaved={})
    snapshot = await scope.read(path)
    if snapshot.data is None:
        raise await missing(scope, name)
    if snapshot.decoded.binary:
        raise ToolError(f"{name} is a binary file.")
    return partial(searcher(scope).text, str(path), await sized(len(snapshot.text), searchable, path, snapshot.text))


async def _as_meant(run: Callable[[str], Awaitable[tuple[ToolResult | None, int]]], pattern: str) -> ToolResult | None:
    """A pattern that is invalid, or finds nothing, is tried as what it most likely meant."""
    invalid = None
    try:
        result, searched = await run(pattern)
        if result:
            return result
        readings = {_ALTERNATIVES: re.sub(r"(?<=[\w)$])\\\|(?=[\w^]|\\b)", "|", pattern)}
        readings[_BACKSLASH] = with_breaks_as(pattern, r"\\n")
        if searched <= MAX_SEARCHED_TWICE or not pattern.isascii():
            readings[_ALIKE] = widened(pattern)
    except AgentlsError as error:
        invalid, readings = error, {_LITERAL: literally(pattern)}
    for note, reading in readings.items():
        with suppress(AgentlsError):
            if reading != pattern and (result := (await run(reading))[0]):
                result.remark(f"\n[{note}]", note)
                return result
    if invalid:
        raise invalid
    return None


async def _searched(
    scope: Scope, search: _Search, call: GrepArguments, shows: Callable[[str], bool], pattern: str
) -> tuple[ToolResult | None, int]:
    """The result if there is any, and the number of files searched."""
    found = counted = await search(pattern, counting=call.mode != "lines")
    if found.is_full and call.mode == "lines":  # the files that it never came to must show in the counts
        counted = await search(pattern, counting=True)

    def result() -> ToolResult | None:
        names = {path: name_of(scope, path) for path in sorted(counted.counts) if shows(path)}
        counts = {name: counted.counts[path] for path, name in names.items()}
        if not counts and not found.timed_out:
            return None
        if call.mode == "lines":
            matches = islice(_matches(found, names, pattern, call), call.limit or MAX_LINES)
            return report(fitting(matches, room_in(scope)), counts, call.offset, counted, "matching lines")
        rows = [f"{name}:{count}" if call.mode == "count" else name for name, count in counts.items()]
        rows = fitting(rows[call.offset :][: call.limit or MAX_FILES], room_in(scope))
        listed = report(rows, dict.fromkeys(counts, 1), call.offset, counted, "files")
        if call.mode == "count" and len(counts) > 1:
            listed.remark(f"\n[{sum(counts.values()):,} matching lines in {len(counts):,} files]")
        return listed

    return await to_thread.run_sync(result), found.searched


def _matches(found: Found, names: dict[str, str], pattern: str, call: GrepArguments) -> Iterator[str]:
    """Each match after the offset, with the lines around it that no other match brings. Only a match names its file."""
    (before, after), skip, is_first = call.around, call.offset, True
    for path in filter(names.__contains__, sorted(found.files)):
        matches, skip = found.files[path][skip:], max(0, skip - len(found.files[path]))
        needs_text = matches and (before or after or any(len(line) >= MAX_LINE for _, line in matches))
        lines = found.lines_of(path) if needs_text else iter(())
        done = 0
        for index, (number, line) in enumerate(matches):
            start = max(done, number - 1 - before)
            end = min(number + after, matches[index + 1][0] - 1) if index + 1 < len(matches) else number + after
            texts = dict(enumerate(islice(lines, start - done, end - done), start + 1))
            rows = {n: f"{n}-{_cut(text)}" for n, text in texts.items()}
            whole = texts.get(number) if len(line) >= MAX_LINE else None  # a search gives only a long line's start
            rows[number] = f"{names[path]}:{number}:{_cut(whole or to_text(line).rstrip(chr(13)), pattern)}"
            gap = ["--"] if (before or after) and not is_first and (start > done or not index) else []
            yield "\n".join([*gap, *(rows[n] for n in sorted(rows))])
            done, is_first = end, False


def _cut(line: str, pattern: str = "") -> str:
    """A long line's start, or the part that has the match."""
    if len(line) <= _WIDTH:
        return line
    start = 0
    with suppress(ValueError):
        if (match := compile_untrusted(pattern).search(line)) and match.end() > _WIDTH:
            start = max(0, match.start() - _WIDTH // 3)
    far = f" (from column {start + 1})" if start + _WIDTH > MAX_LINE else ""
    return f"{'…' * bool(start)}{line[start : start + _WIDTH]}{'…' * (len(line) > start + _WIDTH)}{far}"
