"""Brings the user's newer work into a worktree, and makes it the base."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread

from agentls.platform.cloning import sync_file_system
from agentls.workspace.files import disk
from agentls.workspace.files.files import sized
from agentls.workspace.git_changes import not_ignored
from agentls.workspace.worktrees import versions
from agentls.workspace.worktrees.copying import way_within
from agentls.workspace.worktrees.making import repository_of
from agentls.workspace.worktrees.versions import EXECUTABLE, PLAIN, Conflict, Entry, Git, Version
from agentls.workspace.worktrees.work import Work
from agentls.workspace.worktrees.worktree import Worktree, explained
from agentls_protocol.errors import AgentlsError

ASIDE = ".git/set-aside"
"""In the worktree: the agent's versions of the files in which no lines could be marked."""
_NOTE = "taking-in"


@dataclass
class TakenIn:
    changed: list[str] = field(default_factory=list)
    marked: list[str] = field(default_factory=list)
    """The files that have conflict markers, from this time or an earlier one."""
    replaced: dict[str, bool] = field(default_factory=dict)
    """The files that are now as the user has them, each with whether the agent's is in `ASIDE`. Else it had none."""


async def take_in(work: Work) -> TakenIn:
    git, result = work.worktree.git, TakenIn()
    tree, head = await _seen_by_user(work)
    newer = await to_thread.run_sync(versions.differences, git, work.ledger.base, tree)
    wanted: dict[str, list[Entry | None]] = {}
    writes: dict[str, Entry | Version | None] = {name: each.new for name, each in newer.items()}
    for name in work.names():
        wanted[name] = [*work.chain(name), work.entry(name), newer[name].new if name in newer else work.chain(name)[0]]
        writes.pop(name, None)
    folders = {str(folder) for name, each in newer.items() if each.new for folder in Path(name).parents}
    aside: dict[str, Version] = {}
    async for name, known in work.loaded(wanted):
        *chain, our_entry, their_entry = wanted[name]
        if their_entry in (our_entry, chain[-1]) and any(each and each not in known for each in wanted[name]):
            continue
        if any(each and each not in known for each in wanted[name]):
            raise AgentlsError("file.too-large", f"{name} is too large to merge. Make both copies the same, by hand.")
        ours, theirs = (each and known[each] for each in (our_entry, their_entry))
        base = chain[len(await work.standing(name, known, theirs))]
        size = sum(len(each.data) for each in (ours, theirs) if each)
        try:
            if ours and (name in folders or any(writes.get(str(folder)) for folder in Path(name).parents)):
                raise Conflict  # a file where the other has a folder
            after = await sized(size, versions.marked, base and known[base], ours, theirs)
        except Conflict:
            after, result.replaced[name] = theirs, bool(ours)
            aside |= {name: ours} if ours else {}
        if after != ours:
            writes[name] = after
        if await sized(size, versions.has_markers, after) and not await sized(size, versions.has_markers, theirs):
            result.marked.append(name)
    with anyio.CancelScope(shield=True):
        await to_thread.run_sync(_write, work, writes, aside, tree, head)
    result.changed = sorted(writes)
    return result


async def _seen_by_user(work: Work) -> tuple[str, str | None]:
    """Their files as a tree, with unsaved text; and their commit."""
    files, worktree, unsaved = work.workspace.files, work.worktree, {}
    for path in files.unsaved(work.target, prefer=work.prefer):
        if (data := (await files.read(path, prefer=work.prefer)).data) is not None:
            mode = EXECUTABLE if os.access(path, os.X_OK) else PLAIN
            unsaved[str(path.relative_to(work.target))] = Version(mode, data)

    def read() -> tuple[str, str | None]:
        repository = repository_of(work.target, work.workspace.locations.data_dir)
        tree, head = worktree.tree_in(repository), repository.head()[1]
        wanted = not_ignored(repository, [str(work.target / name) for name in unsaved], worktree.record.user)
        over = {name: each for name, each in unsaved.items() if str(work.target / name) in wanted}
        return _index_of(worktree, tree, over | _links_within(work, tree))("write-tree").decode().strip(), head

    return await to_thread.run_sync(read)


def _links_within(work: Work, tree: str) -> dict[str, Version]:
    """The links that a plain copy has otherwise, as it would have them."""
    rows = b"" if work.worktree.record.mounted else work.worktree.git("ls-tree", "-r", "-z", tree)
    names = (row.partition("\t")[2] for row in os.fsdecode(rows).split("\0") if row.startswith(f"{stat.S_IFLNK:o}"))
    targets = {name: way_within(str(work.target), name) for name in names}
    return {name: Version(stat.S_IFLNK, disk.as_link(os.fsencode(it))) for name, it in targets.items() if it}


def _index_of(worktree: Worktree, tree: str | None, files: Mapping[str, Entry | Version | None]) -> Git:
    """Git with a scratch index, which has these files over those of the tree until the next call. None removes one."""
    index, rows = f"{worktree.store}/scratch-index", []
    with suppress(FileNotFoundError):
        os.unlink(f"{index}.lock")  # a crash has left it
    git = partial(worktree.git, env={"GIT_INDEX_FILE": index})
    git("read-tree", tree or "--empty")
    if gone := [os.fsencode(f"{name}\0") for name, each in files.items() if not each]:
        git("update-index", "--force-remove", "-z", "--stdin", given=b"".join(gone))
    for name, each in files.items():
        if each:
            id = each.id if isinstance(each, Entry) else git("hash-object", "-w", "--stdin", given=each.blob).decode()
            rows.append(os.fsencode(f"{each.mode:o} {id.strip()}\t{name}\0"))
    git("update-index", "-z", "--index-info", given=b"".join(rows))
    return git


def _write(
    work: Work, writes: dict[str, Entry | Version | None], aside: dict[str, Version], base: str, head: str | None
) -> None:
    """It is done once the base is set. Until then, a note says how to take it back."""
    worktree, note = work.worktree, Path(work.worktree.store, _NOTE)
    with explained("Cannot write to the worktree"):
        after = _index_of(worktree, work.tree, writes)("write-tree").decode().strip()
        for name, version in aside.items():
            path = worktree.path / ASIDE / name
            disk.commit([disk.Write(path, disk.read_blocking(path), version.blob)])
        disk.commit([disk.Write(note, disk.read_blocking(note), f"{work.tree} {after} {base}".encode())])
        try:
            changes = versions.differences(worktree.git, work.tree, after)
            _check_out(worktree, {name: each.new for name, each in changes.items()})
            work.ledger.set_head(base, head)
            sync_file_system(worktree.home)
            worktree.set_base(base)
        finally:
            roll_back(worktree)


def roll_back(worktree: Worktree) -> None:
    """Takes back a take-in that was cut short, or the next would merge its markers again. Later edits stay. Blocks."""
    if not (noted := disk.read_blocking(note := Path(worktree.store, _NOTE))):
        return
    before, after, base = noted.decode().split()
    with explained("Cannot write to the worktree"):
        if worktree.base() != base:
            since = versions.differences(worktree.git, after, worktree.tree())
            changes = versions.differences(worktree.git, before, after).items()
            edited = {name for name, it in since.items() if it.new and not _is_blank(worktree.path / name)}
            _check_out(worktree, {name: it.old for name, it in changes if name not in edited})
            sync_file_system(worktree.home)
        note.unlink()


def _is_blank(path: Path) -> bool:
    """As a power cut leaves a file that git has just written."""
    if path.is_symlink():
        return False
    with path.open("rb") as file:
        return not any(piece.strip(b"\0") for piece in iter(lambda: file.read(2**16), b""))


def _check_out(worktree: Worktree, files: Mapping[str, Entry | None]) -> None:
    for path in (worktree.path / name for name, each in files.items() if not each):
        if os.path.realpath(path.parent) == str(path.parent) and (path.is_symlink() or path.is_file()):
            path.unlink()
            disk.remove_empty_folders(path.parent, worktree.path / path.relative_to(worktree.path).parts[0])
    _index_of(worktree, None, files)("checkout-index", "--all", "--force")
