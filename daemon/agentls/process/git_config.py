"""What git's settings say for a folder. Git itself is asked, and again only once a file that it read has changed."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from agentls.platform.capture import capture
from agentls.process.git import Repository
from agentls.process.programs import find_program

_SECONDS = 2
_MAX_REMEMBERED = 64
_HOOKS = (
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg"),
    *("commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "pre-auto-gc"),
    *("reference-transaction", "post-rewrite", "post-index-change"),
)


class Setting(NamedTuple):
    scope: str
    file: str
    key: str
    value: str


@dataclass(frozen=True, slots=True)
class GitConfig:
    root: str
    """The working tree. Empty if the folder is in none."""
    git_dir: str
    hooks: str
    settings: Sequence[Setting]
    failed: bool
    """Git could not tell, so nothing above is to be relied on."""

    def values(self, keys: str) -> list[str]:
        """Of the settings whose lower-case keys match a regular expression."""
        return [setting.value for setting in self.settings if re.fullmatch(keys, setting.key.lower())]

    def included(self) -> Iterator[str]:
        """Also the files that are missing, or whose condition does not hold yet."""
        for setting in self.settings:
            if re.fullmatch(r"include(if\..*)?\.path", setting.key, re.DOTALL):
                yield os.path.join(os.path.dirname(setting.file), os.path.expanduser(setting.value))


_known: dict[str, tuple[GitConfig, list[str], list[object]]] = {}


def _start_of(folder: str) -> str:
    while folder != "/" and not (os.access(f"{folder}/.git", os.F_OK) or os.access(f"{folder}/HEAD", os.F_OK)):
        folder = os.path.dirname(folder)
    return folder


def git_config(folder: str) -> GitConfig:
    start = _start_of(folder)
    if (known := _known.get(start)) and known[2] == [stamp(file) for file in known[1]]:
        return known[0]
    config, files = _read(start)
    if len(_known) >= _MAX_REMEMBERED:
        _known.clear()
    if not config.failed and (start == "/" or start == config.root):  # a half-made repository may be finished any time
        _known[start] = config, files, [stamp(file) for file in files]
    return config


def guarded_paths(folder: str) -> tuple[str, ...]:
    """The real paths, there or not, through which a write makes git run a program: hooks, and included settings."""
    config = git_config(folder)
    if not config.root and (known := _known.get(_start_of(folder))):  # git cannot read it now, but may again
        config = known[0]
    paths = [*config.included(), *(setting.file for setting in config.settings if setting.file)]
    if config.hooks and config.hooks != os.devnull:
        hooks = os.path.realpath(config.hooks)
        whole = not Path(config.root or folder).is_relative_to(hooks)
        paths += [hooks] if whole else [f"{hooks}/{name}" for name in _HOOKS]
        if hooks.endswith("/.husky/_"):  # its hooks only run the scripts above them
            paths.append(os.path.dirname(hooks))
        with suppress(OSError), os.scandir(hooks) as entries:
            paths += (entry.path for entry in entries if entry.is_symlink() and (whole or entry.name in _HOOKS))
    return tuple(dict.fromkeys(map(os.path.realpath, dict.fromkeys(paths))))


def run_git(folder: str, *arguments: str, given: str = "") -> "subprocess.CompletedProcess[bytes]":
    """Raises OSError if there is no git, or it takes too long."""
    env = {name: value for name, value in os.environ.items() if not re.match("GIT_(?!CONFIG_(GLOBAL|.*SYSTEM))", name)}
    env |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    if not (git := find_program("git", {"PATH": f"{env.get('PATH', '')}:/usr/bin"}, Path(folder))):
        raise FileNotFoundError("git is not installed")
    try:
        argv = [git, "-c", "core.fsmonitor=", *arguments]
        return capture(argv, cwd=folder, env=env, timeout=_SECONDS, given=os.fsencode(given))
    except subprocess.TimeoutExpired:
        raise TimeoutError("git took too long") from None


def stamp(file: str) -> object:
    """Differs once the file has been written or replaced. A folder such as `.git` only has to stay the same one."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_ino if os.path.isdir(file) else (status.st_ino, status.st_ctime_ns, status.st_size)


def _read(folder: str) -> tuple[GitConfig, list[str]]:
    """With the files that it depends on."""
    try:
        if repository := Repository.around(folder):
            repository.check_sizes(objects=False)
        found = run_git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir")
        listed = run_git(folder, "config", "--list", "-z", "--show-scope", "--show-origin")
    except OSError:
        return GitConfig("", "", "", (), failed=True), []
    places = [os.path.join(folder, line) for line in os.fsdecode(found.stdout).split("\n")[:-1]]
    root, git_dir, common = places if len(places) == 3 else ("", "", "")
    fields = os.fsdecode(listed.stdout).split("\0")
    settings = [
        Setting(scope, os.path.join(root or folder, origin.removeprefix("file:")), *entry.partition("\n")[::2])
        for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False)
        if origin.startswith("file:")
    ]
    chosen = [os.path.expanduser(setting.value) for setting in settings if setting.key == "core.hookspath"]
    hooks = os.path.join(root, chosen[-1]) if chosen and chosen[-1] else common and f"{common}/hooks"
    failed = bool(listed.returncode) or not (root or b"not a git repository" in found.stderr)
    config = GitConfig(root, git_dir, hooks if os.path.isabs(hooks) else "", settings, failed)
    users = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    files = [f"{folder}/.git", os.path.expanduser("~/.gitconfig"), f"{users}/git/config", *config.included()]
    if root:
        files += [f"{common}/config", *(f"{git_dir}/{name}" for name in ("HEAD", "commondir", "config.worktree"))]
    return config, list(dict.fromkeys([*files, *(setting.file for setting in settings)]))
