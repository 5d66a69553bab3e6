"""A command's own copy of a repository's config. Afterwards, the harmless changes to it are made for real.

To track a branch, git renames a new file over its config, and a mount cannot allow that for some keys alone. But git
follows a link, so inside the sandbox the config is a link to the copy.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

from agentls.platform.filesystem import sync_data
from agentls.process.git_config import run_git
from agentls.process.sandbox.git import read_config
from agentls.process.sandbox.mounts import Mounts, remove

MAX_CHANGES = 200
_INSIDE = "/run/git"
_LOCK_SECONDS = 2
_NO_HOUSEKEEPING = b"\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"
"""Git does that in the background, where the sandbox's end would kill it and leave its locks."""
_PLAIN = re.compile(
    r"""
    branch\..+\.(merge|rebase|description) | remote\..+\.(fetch|tagopt|prune) | submodule\..+\.(active|branch)
    | user\.(name|email) | pull\.(rebase|ff) | push\.(default|autosetupremote) | fetch\.prune | merge\.conflictstyle
    | rebase\.(autosquash|autostash) | rerere\.enabled | init\.defaultbranch | (advice|color)\.\w+
    | core\.(autocrlf|eol|filemode|ignorecase|quotepath) | lfs\.repositoryformatversion
    """,
    re.VERBOSE,
)
_NAMES_A_REMOTE = re.compile(r"branch\..+\.(push)?remote|remote\.pushdefault")
_HOLDS_AN_ADDRESS = re.compile(r"(remote\.\w[\w.-]*|submodule\..+)\.url")
_OVER_THE_NETWORK = re.compile(r"(https?|ssh|git)://\w[!-~]*|\w[\w.-]*@\w[\w.-]*:(?!:)[!-~]+")
"""Pushing to a folder runs that repository's hooks, and `NAME::` runs a helper."""

Settings = dict[str, list[str]]


class ConfigCopy:
    def __init__(self, config: str, parent: str) -> None:
        """Raises OSError if it cannot be made."""
        self.config = config
        self._original = read_config(config) + _NO_HOUSEKEEPING
        self._folder = tempfile.mkdtemp(prefix="git-", dir=parent)
        self.link, self._copy = f"{self._folder}/link", f"{self._folder}/shared/config"
        os.mkdir(os.path.dirname(self._copy))
        Path(self._copy).write_bytes(self._original)
        os.symlink(f"{_INSIDE}/config", self.link)

    def mount(self, mounts: Mounts) -> None:
        mounts.table.pop(self.config, None)
        mounts.put("--bind", _INSIDE, os.path.dirname(self._copy))

    def is_changed(self) -> bool:
        try:
            return read_config(self._copy) != self._original
        except OSError:
            return True

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def merge(self) -> str | None:
        """Blocks. Returns what was not kept and why, if anything."""
        try:
            before, after = self._parse(self._original), self._parse(read_config(self._copy))
            changes = {key: after.get(key, []) for key in before | after if before.get(key) != after.get(key)}
            if len(changes) > MAX_CHANGES:
                raise OSError(0, f"there are more than {MAX_CHANGES}")
            refused = self._apply(changes)
        except OSError as error:
            return f"The changes to git's config were not kept: {error.strerror or error}"
        if not refused:
            return None
        keys = ", ".join(key[:80] for key in refused[:10])
        return f"git's config keeps no change to {keys} from the sandbox, as it could make git run programs outside"

    def _apply(self, changes: Settings) -> list[str]:
        self._lock()
        try:
            current = self._parse(original := read_config(self.config))
            remotes = {".", *_remotes(current)}
            remotes |= _remotes([key for key in changes if _is_harmless(key, changes[key], current, ())])
            refused = [key for key, values in changes.items() if not _is_harmless(key, values, current, remotes)]
            for key in (key for key in changes if key not in refused):
                if key in current:
                    self._git("--unset-all", "--", key)
                for value in changes[key]:
                    self._git("--add", "--", key, value)
            if (merged := Path(self._folder, "draft").read_bytes()) != original:
                # In place: a rename would take the mounts over it away from the sandboxes that still run.
                with open(self.config, "r+b", buffering=0) as file:
                    file.write(merged.ljust(len(original), b"\n"))
                    file.truncate(len(merged))
                    sync_data(file.fileno())
            return refused
        finally:
            remove(os.unlink, f"{self.config}.lock")

    def _lock(self) -> None:
        if os.path.realpath(self.config) != self.config:
            raise OSError(0, "the repository has moved")
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                return open(f"{self.config}.lock", "x").close()
            except FileExistsError:
                if time.monotonic() > deadline:
                    raise OSError(0, f"{self.config}.lock exists") from None
                time.sleep(0.02)

    def _parse(self, data: bytes) -> Settings:
        """Leaves the text in the draft, which only we can write."""
        Path(self._folder, "draft").write_bytes(data)
        settings: Settings = {}
        for entry in filter(None, self._git("--list", "-z", "--no-includes").split("\0")):
            key, has_value, value = entry.partition("\n")
            settings.setdefault(key, []).append(value if has_value else "true")
        return settings

    def _git(self, *arguments: str) -> str:
        done = run_git(self._folder, "config", "--file", "draft", *arguments)
        if done.returncode:
            raise OSError(0, "git cannot read or write them")
        return os.fsdecode(done.stdout)


def _remotes(keys: Collection[str]) -> set[str]:
    return {match[1] for key in keys if (match := re.fullmatch(r"remote\.(.+)\.url", key))}


def _is_harmless(key: str, values: list[str], current: Settings, remotes: Collection[str]) -> bool:
    if _NAMES_A_REMOTE.fullmatch(key):  # anything else would be taken for an address
        return all(value in remotes for value in values)
    if _HOLDS_AN_ADDRESS.fullmatch(key):  # to change or remove one would send the user's next push elsewhere
        return key not in current and all(map(_OVER_THE_NETWORK.fullmatch, values))
    if values and (remote := re.fullmatch(r"remote\.(.+)\.\w+", key)) and remote[1] not in remotes:
        return False  # with no address, its name is taken for one
    return _PLAIN.fullmatch(key) is not None
