"""Commits a worktree's work to a branch of the user's repository. All of it blocks.

The worktree started from the user's uncommitted work too. That is taken out again, also from the agent's commits.
"""

import os
import stat
import subprocess
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from agentls.platform.capture import capture
from agentls.process.git import Repository
from agentls.process.programs import find_program
from agentls.text.encoding import to_text
from agentls.workspace.files.disk import MAX_FILE_BYTES
from agentls.workspace.git_changes import SUBMODULE
from agentls.workspace.worktrees import versions
from agentls.workspace.worktrees.ledger import Branched
from agentls.workspace.worktrees.showing import some_of
from agentls.workspace.worktrees.versions import Conflict, Entry, Git, Version
from agentls.workspace.worktrees.work import Work
from agentls_protocol.errors import AgentlsError
from agentls_protocol.worktrees import Branch

_TIMEOUT = 300
_UNCOMMITTED = "Add the uncommitted work that the agent started from"
_CONVERTING, _OFF = ("filter", "ident", "working-tree-encoding"), ("unspecified", "unset")
Entries = dict[str, Entry | None]


def make_branch(work: Work, env: Mapping[str, str], name: str, message: str, uncommitted: bool) -> Branch:
    """`env` is the user's, for their git config. Nothing reaches their repository until all has worked."""
    git, earlier = partial(_git, work.worktree.origin, env), work.ledger.branched
    if name.startswith(("-", "@")) or not git("check-ref-format", "--branch", name, check=False):
        raise AgentlsError("worktree.branch-failed", f"{name!r} is not a valid name for a branch.")
    tip = _line(git("rev-parse", "--verify", "-q", f"refs/heads/{name}", check=False)) or None
    if tip and not (earlier and (earlier.name, earlier.commit) == (name, tip)):
        raise AgentlsError("worktree.branch-failed", f"The branch {name} exists, with other work. Choose another name.")
    objects = work.worktree.origin / _line(git("rev-parse", "--git-path", "objects"))
    others = [objects, Path(work.worktree.store, "objects"), work.worktree.path / ".git" / "objects"]
    with tempfile.TemporaryDirectory() as folder:
        os.makedirs(f"{folder}/objects/info")
        Path(folder, "objects/info/alternates").write_bytes(b"\n".join(map(os.fsencode, others)))
        aside = partial(git, env={"GIT_OBJECT_DIRECTORY": f"{folder}/objects", "GIT_INDEX_FILE": f"{folder}/index"})
        builder = _Builder(work, aside)
        commit = builder.build(tip, message, uncommitted)
        known = [f"^{each}" for each in (tip, work.ledger.head) if each]
        pack = aside("pack-objects", "--revs", "--stdout", "-q", given="\n".join([commit, *known, ""]).encode())
    git("unpack-objects", "-q", given=pack)
    git("branch", "--no-track", *["--force"] * bool(tip), name, commit)
    work.ledger.set_branched(Branched(name, commit, "" if builder.incomplete else work.tree))
    return Branch(name=name, commit=commit, notes=builder.notes or None)


def is_taken(folder: Path, name: str) -> bool:
    repository = Repository.around(str(folder))
    return bool(repository and repository.run("rev-parse", "--verify", "-q", f"refs/heads/{name}"))


class _Builder:
    def __init__(self, work: Work, git: Git) -> None:
        self.notes: list[str] = []
        self.incomplete = False
        """Some of the work cannot be in the branch."""
        self._work, self._git, self._head = work, git, work.ledger.head
        self._start = self._head or _line(git("mktree"))
        raw = versions.differences(git, self._start, work.ledger.base)
        self._submodules = tuple(f"{name}/" for name, (old, *_) in raw.items() if old and old.mode == SUBMODULE)
        raw = {name: each for name, each in raw.items() if not f"{name}/".startswith(self._submodules)}
        same = self._only_line_endings(raw)
        staged = self._staged({name: each.new for name, each in raw.items() if name not in same})
        self._users = {name: (raw[name].old, new) for name, new in staged.items() if new != raw[name].old}
        """The files with uncommitted work of the user's: as HEAD has them, and as the worktree got them."""

    def build(self, tip: str | None, message: str, uncommitted: bool) -> str:
        """With a `tip`, which was made here before, one commit is added to it. It merges what the worktree took in."""
        parent, users = self._head, {name: mine for name, (_, mine) in self._users.items()} if uncommitted else {}
        final = self._tree(users | self._agents(self._files(), uncommitted))
        if final == self._tree(users):
            raise AgentlsError("worktree.branch-failed", "The worktree has no work to commit.")
        if self._users and not uncommitted:
            self.notes.append(f"Your uncommitted work in {some_of(sorted(self._users))} is not in the branch.")
        if tip:
            is_behind = parent and _line(self._git("merge-base", parent, tip, check=False)) != parent
            return self._commit(final, tip, message, merging=parent if is_behind else None)
        if users:
            parent = self._commit(self._tree(users), parent, _UNCOMMITTED)
        for commit, before in self._agents_commits():
            changed = {name: each.new for name, each in versions.differences(self._git, self._start, commit).items()}
            tree = self._tree(users | self._agents(changed, uncommitted))
            same = parent == before and tree == self._tree_of(commit)
            parent = commit if same else self._copy(commit, tree, parent)
        return self._commit(final, parent, message)

    def _files(self) -> Entries:
        names = [name for name in self._work.names() if name in self._work.changed]
        if inside := [name for name in names if f"{name}/".startswith(self._submodules)]:
            self.notes.append(f"The work in {some_of(inside)} is in a submodule, and so not in the branch. Apply it.")
            self.incomplete = True
        return self._staged({name: self._work.entry(name) for name in names if name not in inside})

    def _agents(self, files: Entries, uncommitted: bool) -> Entries:
        """The same files, less the user's uncommitted work unless that is wanted."""
        files, tangled = dict(files), []
        for name in () if uncommitted else files.keys() & self._users.keys():
            committed, users = self._users[name]
            try:
                files[name] = self._merged(users, files[name], committed)
            except Conflict:
                tangled.append(name)
        if tangled:
            why = f"The agent's work in {some_of(sorted(tangled))} builds on work of yours that was not committed"
            raise AgentlsError("worktree.uncommitted", f"{why}. The branch can take that in, as a commit of its own.")
        return files

    def _merged(self, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry | None:
        if ours in (base, theirs):
            return theirs
        sizes = versions.sizes(self._git, (base, ours, theirs))
        if max(sizes.values()) > MAX_FILE_BYTES:
            raise Conflict
        known = versions.contents(self._git, sizes)
        result: Version | None = versions.merged(*(each and known[each] for each in (base, ours, theirs)))
        return result and Entry(result.mode, _line(self._git("hash-object", "-w", "--stdin", given=result.blob)))

    def _agents_commits(self) -> list[tuple[str, str | None]]:
        """Oldest first, each with its parent. Empty if they do not simply follow the user's commit."""
        repository = Repository.around(str(self._work.worktree.path))
        if not (repository and (last := repository.head()[1])):
            return []
        since = [f"^{self._head}"] if self._head else []
        rows = self._git("rev-list", "--reverse", "--first-parent", "--parents", last, *since, check=False)
        commits = [(commit, next(iter(rest), None)) for commit, *rest in map(str.split, rows.decode().splitlines())]
        if commits and commits[0][1] != self._head:
            self.notes.append("The agent's commits do not follow your latest one, so they have become one commit.")
            return []
        return commits

    def _staged(self, files: Entries) -> Entries:
        """As `git add` would store them: the worktree's trees have files as they are on disk."""
        regular = {name: each for name, each in files.items() if each and each.mode != stat.S_IFLNK}
        asked = os.fsencode("".join(f"{name}\0" for name in regular))
        rows = os.fsdecode(self._git("check-attr", "-z", "--stdin", *_CONVERTING, given=asked)).split("\0")
        converted = {name for name, value in zip(rows[::3], rows[2::3], strict=False) if value not in _OFF}
        sizes, staged = versions.sizes(self._git, regular.values()), dict(files)
        for batch in versions.in_batches(((name, sizes[each]) for name, each in regular.items()), MAX_FILE_BYTES):
            known = versions.contents(self._git, {regular[name]: sizes[regular[name]] for name in batch})
            for name in batch:
                mode, data = known[regular[name]]
                if name in converted or b"\r\n" in data:
                    id = self._git("hash-object", "-w", "--stdin", f"--path={name}", given=data)
                    staged[name] = Entry(mode, _line(id))
        return staged

    def _only_line_endings(self, files: Mapping[str, versions.Difference]) -> set[str]:
        """Where git converts them, every file differs so, and to stage each would take minutes."""
        options = ("-r", "-z", "--numstat", "--ignore-cr-at-eol", "--no-renames", "--no-textconv")
        rows = os.fsdecode(self._git("diff-tree", *options, self._start, self._work.ledger.base)).split("\0")[:-1]
        differing = {row.split("\t", 2)[2] for row in rows if not row.startswith("0\t0\t")}
        return {name for name, (old, new, _) in files.items() if old and new and old.mode == new.mode} - differing

    def _tree(self, files: Entries) -> str:
        rows = sorted(files.items(), key=lambda item: bool(item[1]))  # a deletion may make room for a file
        nothing = Entry(0, "0" * len(self._start))
        listing = "".join(f"{(entry or nothing).mode:o} {(entry or nothing).id}\t{name}\0" for name, entry in rows)
        self._git("read-tree", self._start)
        self._git("update-index", "-z", "--index-info", given=os.fsencode(listing))
        return _line(self._git("write-tree"))

    def _tree_of(self, commit: str) -> str:
        return _line(self._git("rev-parse", f"{commit}^{{tree}}"))

    def _copy(self, commit: str, tree: str, parent: str | None) -> str:
        shown = self._git("log", "-1", "--no-show-signature", "--format=%an%x00%ae%x00%aI%x00%B", commit)
        *author, message = os.fsdecode(shown).split("\0", 3)
        facts = dict(zip(("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"), author, strict=True))
        return self._commit(tree, parent, message, facts)

    def _commit(
        self,
        tree: str,
        parent: str | None,
        message: str,
        author: Mapping[str, str] | None = None,
        merging: str | None = None,
    ) -> str:
        """The parent itself, if it would change nothing."""
        if parent and not merging and tree == self._tree_of(parent):
            return parent
        signs = _line(self._git("config", "--type=bool", "commit.gpgSign", check=False)) == "true"
        options = [*(word for each in (parent, merging) if each for word in ("-p", each)), *["-S"] * signs]
        return _line(self._git("commit-tree", *options, tree, given=os.fsencode(f"{message.strip()}\n"), more=author))


def _git(
    top: Path,
    user: Mapping[str, str],
    *arguments: str,
    given: bytes = b"",
    env: Mapping[str, str] | None = None,
    more: Mapping[str, str] | None = None,
    check: bool = True,
) -> bytes:
    """In the user's repository, as they would run it themselves, filters and all."""
    if not (program := find_program("git", user, top) or find_program("git", os.environ, top)):
        raise AgentlsError("worktree.no-git", "Git is not installed.")
    kept = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG")
    own = {name: value for name, value in user.items() if not name.startswith("GIT_") or name.startswith(kept)}
    command = [program, "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false", *arguments]
    try:
        variables = {**own, **(env or {}), **(more or {})}
        done = capture(command, cwd=top, env=variables, timeout=_TIMEOUT, given=given)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise AgentlsError("worktree.branch-failed", f"Git did not make the branch: {error}") from None
    if done.returncode and check:
        said = to_text(done.stderr[-1000:]).strip()
        raise AgentlsError("worktree.branch-failed", f"Git did not make the branch. It said: {said}")
    return b"" if done.returncode else done.stdout


def _line(output: bytes) -> str:
    return os.fsdecode(output).strip()
