"""The files that git has an exact copy of, which a mirror of a huge repository need not copy. All of it blocks.

Git is never asked whether a file has changed: to find out, it may run a filter that the repository's config names.
"""

import mmap
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from agentls.process.git import Repository

_UNCONVERTED = ":(attr:!filter !ident !working-tree-encoding)"
_DETAILS = rb"\0(?>  [^\n]*+\n)++"
_ONE_FOLDER = re.compile(
    rb"\d+ \w+ \d\t((?:[^\0]*/)?)[^/\0]++%s(?>\d+ \w+ \d\t\1[^/\0]++%s){0,999}+" % (_DETAILS, _DETAILS)
)
# Git does not promise this format. Were it to change, no file would match, and all would be copied.
_ENTRY = re.compile(r" (\w+) 0\t(?:[^\0]*/)?([^/\0]+)\0  ctime: (\d+):(\d+)\n.*\n.*\n.*\n  size: (\d+)\t.*\n")
_BATCH_BYTES = 16 << 20

Entries = dict[str, tuple[str, str, str, str, str]]
"""By name: the blob's id, the name, and the file's ctime, in two parts, and size when git read it."""


class Index:
    def __init__(self, repository: Repository, private: str) -> None:
        self._top = repository.top.rstrip("/") + "/"
        self._spans: dict[bytes, list[tuple[int, int]]] = {}
        self._listing: mmap.mmap | bytes = b""
        self._written = 0
        with suppress(OSError, ValueError), tempfile.TemporaryFile(dir=private) as file:
            self._written = os.stat(f"{repository.folder}/index").st_mtime_ns
            repository.run("ls-files", "-z", "--stage", "--debug", "--", _UNCONVERTED, into=file)
            self._listing = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        for run in _ONE_FOLDER.finditer(self._listing):
            self._spans.setdefault(run[1], []).append(run.span())

    def entries(self, folder: str) -> Entries:
        spans = self._spans.pop(os.fsencode(folder.removeprefix(self._top)), ())
        texts = (os.fsdecode(self._listing[start:end]) for start, end in spans)
        return {entry[1]: entry for text in texts for entry in _ENTRY.findall(text)}

    def unchanged(
        self, entries: Entries, present: Mapping[str, os.DirEntry[str]]
    ) -> Iterator[tuple[str, os.stat_result, bytes]]:
        """The files that cannot have changed since git read them, each with the id of its blob."""
        for blob, name, seconds, nanoseconds, size in entries.values():
            if entry := present.get(name):
                status = entry.stat(follow_symlinks=False)
                same = status.st_ctime_ns == int(seconds) * 1_000_000_000 + int(nanoseconds) < self._written
                if same and status.st_size == int(size) and not entry.is_dir(follow_symlinks=False):
                    yield name, status, bytes.fromhex(blob)


def read_blobs(repository: Repository, files: Iterable[tuple[bytes, int]]) -> Iterator[tuple[bytes, int, bytes]]:
    """Takes each blob's id with its file's size, and adds the content. Those that git cannot give are left out."""
    batch, total = list[tuple[bytes, int]](), 0
    for file in files:
        batch.append(file)
        if (total := total + file[1]) > _BATCH_BYTES:
            yield from _read_batch(repository, batch)
            batch, total = [], 0
    if batch:
        yield from _read_batch(repository, batch)


def _read_batch(repository: Repository, files: list[tuple[bytes, int]]) -> Iterator[tuple[bytes, int, bytes]]:
    ids = "".join(f"{blob.hex()}\n" for blob, _ in files).encode()
    output, start = repository.run("--no-replace-objects", "cat-file", "--batch", given=ids), 0
    for blob, size in files if output else ():
        assert output
        header = output[start : (start := output.index(b"\n", start) + 1)].split()
        if header[1] == b"blob":
            data = output[start : (start := start + int(header[2]) + 1) - 1]
            if len(data) != size:  # git changes line endings on the way in, if it is told to
                data = data.replace(b"\n", b"\r\n")
            if len(data) == size:
                yield blob, size, data
