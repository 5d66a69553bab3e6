"""Runs a search over the disk, and puts unsaved buffers in the place of their files."""

import os
import re
import site
import tempfile
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product, takewhile
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

import anyio
from anyio import to_thread

from agentls import installation
from agentls.errors import root_cause
from agentls.process.processes import Processes
from agentls.process.programs import find_program
from agentls.process.relocation import reach
from agentls.text.alike import plain_name
from agentls.text.encoding import SNIFFED, decode, to_text
from agentls.text.lines import with_lf
from agentls.text.notebook import is_notebook, searchable
from agentls.workspace.files import disk
from agentls.workspace.search import fallback
from agentls.workspace.search.git_state import user_of
from agentls.workspace.search.globs import MAX_ALTERNATIVES, MAX_PATTERN, parse_glob
from agentls.workspace.search.ignore import Ignores, Sight
from agentls.workspace.search.multiline import spans_lines, with_breaks_as
from agentls.workspace.search.route import Route
from agentls_protocol._transport import python_path
from agentls_protocol.errors import AgentlsError

MAX_RESULTS = 20_000
TIME_LIMIT = 60
MAX_NAMES = 500_000
MAX_SEARCHED_TWICE = 5000
"""Files. Among more, a search that has matches reuses a recent list of the files that it must decode itself."""
_UNUSUAL_SECONDS = 300
_MAX_UNUSUAL_LISTS = 100
_IGNORED_SECONDS = 0.5
_MAX_IGNORED = 20
_MAX_KEPT = 200
"""Texts of one search that stay in memory. Unsaved ones come first, and the others can be read again."""
_MAX_ARGUMENTS = 100_000
"""Characters."""
_FILES_SEARCHED = re.compile(rb"(\d+) files searched")
_LINE = re.compile(rb"([^\0]*)\0(\d+)(?::(.*)|\r?$)")
"""A file's name, then a line's number and text, or a count. Other output is a remark on a binary file."""
_NOT_UTF8 = r"[\xC0-\xFF]([^\x80-\xBF]|$)|(^|[\x01-\x7F])[\x80-\xBF]"
_NOTEBOOK = '"cell_type"'
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]|\\[xuUpP]")
_WILDCARD = re.compile(r"[.\\]|\[:?\^")
"""With neither of these in a pattern, a file in a legacy encoding matches as it is."""
_unusual_lists: dict[tuple[str, ...], tuple[float, list[str]]] = {}


@dataclass(slots=True)
class Found:
    files: dict[str, list[tuple[int, bytes]]] = field(default_factory=dict)
    """Matching lines with their numbers, by absolute path, in no order."""
    count: int = 0
    limit: int = MAX_RESULTS
    timed_out: bool = False
    counting: bool = False
    """It keeps no lines, and its `count` is of files."""
    counts: Counter[str] = field(default_factory=Counter)
    """Of matching lines, by path."""
    texts: dict[str, str] = field(default_factory=dict)
    """Of the files with lines that were searched as text."""
    searched: int = 0
    """Files, as far as the program says."""

    def add(self, path: str, number: int, line: bytes | None) -> None:
        """Without a line, `number` is how many the file has."""
        if not self.counting and line is not None:
            self.files.setdefault(path, []).append((number, line))
        self.count += not (self.counting and path in self.counts)
        self.counts[path] += number if line is None else 1

    def forget(self, path: str) -> None:
        lines = self.counts.pop(path, 0)
        self.count -= min(lines, 1) if self.counting else lines
        self.files.pop(path, None)

    def lines_of(self, path: str) -> Iterator[str]:
        """All lines of a file, numbered as its matches are. Blocks."""
        if (text := self.texts.get(path) or _text_of(path)) is not None:
            yield from text.replace("\r\n", "\n").removesuffix("\n").split("\n")
            return
        with suppress(OSError), open(reach(path), "rb") as file:  # too large for `read`
            while line := (piece := file.readline(fallback.MAX_LINE)):
                yield line.decode(errors="replace").rstrip("\r\n")
                while piece and not piece.endswith(b"\n"):  # the rest of a long line
                    piece = file.readline(2**20)

    @property
    def is_full(self) -> bool:
        return self.count >= self.limit

    @property
    def partial(self) -> bool:
        return self.timed_out or self.is_full


class Searcher:
    def __init__(self, processes: Processes, workspace: Path, env: Mapping[str, str]) -> None:
        self._processes = processes
        self._workspace = _as_folder(workspace)
        self._env = env
        self._rg = find_program("rg", env, workspace)

    async def files(self, root: Path, glob: str, unsaved: Mapping[Path, str]) -> Found:
        wanted = await to_thread.run_sync(self.filter, root, glob)
        found = await self._list(_as_folder(root), glob, None, wanted)
        found.files.update((path, []) for path in await to_thread.run_sync(self._buffers, root, wanted, unsaved))
        return found

    async def names(self) -> list[str]:
        """The workspace's files that are not ignored, relative to it and in no order."""
        names, found = list[str](), Found(limit=MAX_NAMES)

        def take(record: bytes) -> None:
            names.append(os.fsdecode(record).removeprefix(self._workspace))
            found.count += 1

        await self._walk(self._workspace, "*", None, take, found, lambda path: True)
        return names

    async def ignored(self, root: Path, glob: str, *, deep: bool) -> list[str]:
        """Some files that the glob names and a search leaves out as ignored: those that a short walk comes to first."""

        def walk() -> list[str]:
            wanted, deadline = self.filter(root, glob), time.monotonic() + _IGNORED_SECONDS
            sight = Sight(start := _as_folder(root), Ignores.above(start, self._workspace, self._env))
            folders, paths = deque([start]), list[str]()
            while folders and len(paths) < _MAX_IGNORED and time.monotonic() < deadline:
                with suppress(OSError), os.scandir(reach(folder := folders.popleft())) as entries:
                    for entry in takewhile(lambda _: time.monotonic() < deadline, entries):
                        path = os.path.join(folder, entry.name)
                        if entry.is_dir(follow_symlinks=False):
                            folders.extend([path] * (deep and entry.name != ".git"))
                        elif entry.name != ".git" and wanted(path) and not sight.shows(path):
                            paths.append(path)
            return sorted(paths)[:_MAX_IGNORED]

        return [] if glob.startswith("!") else await to_thread.run_sync(walk)

    async def lines(
        self, root: Path, pattern: str, glob: str, unsaved: Mapping[Path, str], *, counting: bool = False
    ) -> Found:
        """Unsaved buffers, and files that ripgrep does not read as `read` does, are then searched again as text."""
        wanted, found = cache(await to_thread.run_sync(self.filter, root, glob)), Found(counting=counting)
        place = _as_folder(root) if os.path.isdir(reach(root)) else str(root)

        def take(record: bytes) -> None:
            if stats := _FILES_SEARCHED.fullmatch(record):
                found.searched += int(stats[1])
            elif (line := _LINE.match(record)) and (path := os.fsdecode(line[1])).startswith(place) and wanted(path):
                found.add(path, int(line[2]), line[3])

        await self._walk(place, glob, pattern, take, found, wanted)
        unusual = await self._unusual(place, glob, pattern, wanted, found) if self._rg and not found.partial else []

        def texts() -> Iterator[tuple[str, str]]:
            buffers = self._buffers(root, wanted, unsaved)
            shown = ((path, line.decode(errors="replace")) for path, lines in found.files.items() for _, line in lines)
            garbled = {path for path, line in shown if "\ufffd" in line}
            notebooks = set(filter(is_notebook, found.counts)) if self._rg else set()
            yield from ((path, searchable(path, text)) for path, text in buffers.items())
            for path in garbled.union(notebooks, unusual) - buffers.keys():
                if (text := _text_of(path)) is not None:
                    yield path, text

        if spans_lines(pattern):  # one at a time, or a match could run on into the next file
            with anyio.move_on_after(TIME_LIMIT) as limit:
                waiting = texts()
                while each := await to_thread.run_sync(next, waiting, None):
                    await self._search_texts([each], pattern, found)
            found.timed_out |= limit.cancelled_caught
        else:
            await self._search_texts(texts(), pattern, found)
        return found

    async def _unusual(
        self, place: str, glob: str, pattern: str, wanted: Callable[[str], bool], found: Found
    ) -> list[str]:
        """The text files in which ripgrep could miss the pattern. Finding them takes as long as the search."""
        beyond_ascii = _BEYOND_ASCII.search(pattern)
        signs = rf"(?-u)\x00|{_NOT_UTF8}" if beyond_ascii or _WILDCARD.search(pattern) else r"\x00"
        expires, paths = _unusual_lists.get(key := (self._workspace, place, glob, signs), (0, []))
        if time.monotonic() < expires and found.count and found.searched > MAX_SEARCHED_TWICE and not beyond_ascii:
            return paths
        listed = await self._list(place, glob, f"{signs}|{_NOTEBOOK}", wanted)
        paths = await to_thread.run_sync(lambda: list(filter(_is_text, listed.files)))
        found.timed_out |= listed.timed_out
        if found.searched > MAX_SEARCHED_TWICE and not listed.timed_out:
            if len(_unusual_lists) >= _MAX_UNUSUAL_LISTS:
                _unusual_lists.clear()
            _unusual_lists[key] = time.monotonic() + _UNUSUAL_SECONDS, paths
        return paths

    async def text(self, name: str, text: str, pattern: str, *, counting: bool) -> Found:
        await self._search_texts([(name, text)], pattern, found := Found(counting=counting))
        return found

    async def _search_texts(self, texts: Iterable[tuple[str, str]], pattern: str, found: Found) -> None:
        """Replaces what was found under these names. They go through the same program, so a pattern means the same."""
        names, starts, kept = list[str](), [0], dict[str, str]()

        def write() -> None:
            for name, text in texts:
                found.forget(name)
                text = with_lf(text).removeprefix("\ufeff").replace("\0", "\ufffd")
                file.write(data := text.encode(errors="replace") + b"\n" * (text[-1:] not in "\n"))
                names.append(name)
                if len(kept) + len(found.texts) < _MAX_KEPT:
                    kept[name] = text
                starts.append(starts[-1] + data.count(b"\n"))
            file.seek(0)

        def take(record: bytes) -> None:
            if line := _LINE.match(record):
                index = bisect_left(starts, int(line[2])) - 1
                found.add(names[index], int(line[2]) - starts[index], line[3])

        with _explained(), tempfile.TemporaryFile() as file:
            await to_thread.run_sync(write)
            if names:
                await self._run(self._command(["-"], "*", pattern), b"\n", take, found, stdin=file)
        found.texts |= {name: text for name, text in kept.items() if name in found.files}

    async def _list(self, place: str, glob: str, signs: str | None, wanted: Callable[[str], bool]) -> Found:
        """With `signs`, only the files whose undecoded bytes match."""
        found = Found()

        def take(record: bytes) -> None:
            if wanted(path := os.fsdecode(record)):
                found.files[path] = []
                found.count += 1

        await self._walk(place, glob, signs, take, found, wanted, raw_names=True)
        return found

    async def _walk(
        self,
        place: str,
        glob: str,
        pattern: str | None,
        take: Callable[[bytes], None],
        found: Found,
        wanted: Callable[[str], bool],
        *,
        raw_names: bool = False,
    ) -> None:
        """Searches a file, or all in a folder that is not ignored."""
        end = b"\0" if raw_names or pattern is None else b"\n"
        command = partial(self._command, glob=glob, pattern=pattern, raw_names=raw_names, counting=found.counting)
        if not self._rg or not place.endswith("/"):
            await self._run(command([place]), end, take, found)
            return
        rest: list[str] = []
        with _explained(), anyio.move_on_after(TIME_LIMIT) as limit:
            route = await to_thread.run_sync(Route, place, self._workspace, self._env, abandon_on_cancel=True)
            async with anyio.create_task_group() as tasks:  # git works while ripgrep does
                listing = partial(to_thread.run_sync, abandon_on_cancel=True)
                tasks.start_soon(listing, lambda: rest.extend(filter(wanted, route.rest())))
                if route.walks:
                    with route.options() as options:
                        await self._run(command([place], options=options), end, take, found)
            for batch in _batches(rest):
                if not found.partial and (
                    batch := [path for path in batch if path not in found.files and path not in found.counts]
                ):
                    await self._run(command(batch), end, take, found)
        found.timed_out |= limit.cancelled_caught

    def filter(self, root: Path, glob: str) -> Callable[[str], bool]:
        """A glob with a slash is tried from the root and from the workspace, as models write either.

        One that starts with a slash goes from the root alone. With a `!`, it leaves out files, and whole folders too.
        """
        if glob == "*":
            return lambda path: True
        excludes, named = glob.startswith("!"), plain_name(glob.removeprefix("!"))
        globs = parse_glob(named)
        if not globs.is_valid:
            raise AgentlsError(
                "search.invalid",
                f"{glob[:200]!r} is not a glob: check its brackets and braces. "
                f"The limits are {MAX_PATTERN:,} characters and {MAX_ALTERNATIVES} alternatives.",
            )
        bases = {_as_folder(root), self._workspace} if "/" in glob and glob[0] != "/" else {_as_folder(root)}
        folder = named.rstrip("/")
        tried = [globs, parse_glob(f"{'**/' * ('/' not in folder)}{folder}/**")] if excludes else [globs]
        pairs = list(product(tried, bases))
        return lambda path: excludes != any(each.match(plain_name(path.removeprefix(base))) for each, base in pairs)

    def _buffers(self, root: Path, wanted: Callable[[str], bool], unsaved: Mapping[Path, str]) -> dict[str, str]:
        if not (named := {str(path): text for path, text in unsaved.items() if wanted(str(path))}):
            return {}
        sight = Sight(folder := _as_folder(root), Ignores.above(folder, self._workspace, self._env))
        return {path: text for path, text in named.items() if sight.shows(path)}

    def _command(
        self,
        places: list[str],
        glob: str,
        pattern: str | None,
        *,
        raw_names: bool = False,
        counting: bool = False,
        options: Iterable[str] = (),
    ) -> list[str]:
        """With `raw_names`, ripgrep only names the files whose undecoded bytes match."""
        # The program is given only the glob's last part, to save it work. ripgrep's own --glob would un-ignore files.
        names = glob.rpartition("/")[2]
        if glob.startswith("!") or not re.fullmatch(r"[\w.*?]*+(\{[\w.*?]+(,[\w.*?]+)*\})?[\w.*?]*", names, re.ASCII):
            names = "*"
        names = re.sub(r"\*+", "*", names) or "*"
        if not self._rg:
            return [
                *installation.module(fallback.__name__),
                self._workspace,
                *places,
                names,
                *([] if pattern is None else [pattern]),
                *["count"] * counting,
            ]
        argv = [self._rg, "--no-config", "--no-messages", "--hidden", "--glob=!.git", "--null", "--color=never"]
        argv += options
        if names != "*":
            argv += [f"--type-add=wanted:{names}", "--type=wanted"]
        if pattern is None:
            return [*argv, "--files", "--", *places]
        if raw_names:
            return [*argv, "--files-with-matches", "--text", "--encoding=none", "-e", pattern, "--", *places]
        argv += ["--with-filename", "--no-heading", "--line-number", "--crlf", "--engine=auto", "--stats"]
        if spans_lines(pattern):  # with these, --count would count matches and not lines
            argv, pattern = [*argv, "--multiline"], with_breaks_as(pattern, r"(?:\r?\n)")
        elif counting:
            argv.append("--count")
        return [*argv, f"--max-columns={fallback.MAX_LINE}", "--max-columns-preview", "-e", pattern, "--", *places]

    async def _run(
        self, argv: list[str], end: bytes, take: Callable[[bytes], None], found: Found, stdin: int | IO[bytes] = DEVNULL
    ) -> None:
        """Gives `take` each record of the output, up to its `end`, in a thread. Stops once `found` is full."""

        def take_all(records: list[bytes]) -> None:
            for record in records:
                take(record)

        # So that the fallback finds agentls and git where the daemon does.
        env = dict(user_of(self._env), PATH=os.environ.get("PATH", ""))
        env |= {"PYTHONUSERBASE": site.getuserbase(), "PYTHONPATH": os.pathsep.join(python_path())}
        # ripgrep anchors the rules that it is given where it runs.
        spawning = self._processes.spawn(argv, cwd="/", env=env, stdin=stdin, stderr=PIPE)
        with _explained(), anyio.move_on_after(TIME_LIMIT) as limit:
            async with spawning as process:
                assert process.stdout and process.stderr
                rest = b""
                async for chunk in process.stdout:
                    *records, rest = (rest + chunk).split(end)
                    await to_thread.run_sync(take_all, records)
                    if found.partial:
                        return
                complaint = await anext(process.stderr, b"")
                if complaint and not found.count and await process.wait() not in (0, 1):
                    message = to_text(complaint).strip()[:1000]
                    raise AgentlsError("search.invalid", f"The search failed: {message}")
        found.timed_out |= limit.cancelled_caught


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, ExceptionGroup) as error:
        if isinstance(cause := root_cause(error), OSError):
            raise AgentlsError("search.failed", f"The search could not start: {cause}.") from None
        raise cause from None


def _batches(paths: list[str]) -> Iterator[list[str]]:
    """Each fits on a command line."""
    start = size = 0
    for end, path in enumerate(paths, 1):
        if (size := size + len(path) + 8) > _MAX_ARGUMENTS or end == len(paths):
            yield paths[start:end]
            start, size = end, 0


def _is_text(path: str) -> bool:
    with suppress(OSError), open(reach(path), "rb") as file:
        return not decode(file.read(SNIFFED)).binary
    return False


def _text_of(path: str) -> str | None:
    """None if `read` would refuse the file."""
    with suppress(OSError, AgentlsError):
        return searchable(path, decode(disk.read_blocking(Path(path)) or b"").text) if _is_text(path) else None
    return None


def _as_folder(path: Path) -> str:
    return str(path).rstrip("/") + "/"
