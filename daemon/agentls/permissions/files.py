"""Judges reading and editing a path."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from agentls.config.others.folder import CLAUDE_SETTINGS
from agentls.config.rules import escape
from agentls.config.secrets import is_secret
from agentls.permissions import patterns
from agentls.permissions.needs import ALLOW, Cause, Decision, Guard, ask, strictest
from agentls.permissions.rule_set import RuleSet
from agentls.process.git_config import git_config, guarded_paths
from agentls.process.relocation import Relocation, around, moved, own_path, reach, real_path
from agentls.text.paths import MAX_PATH, TOO_LONG, is_inside
from agentls_protocol._locations import Locations
from agentls_protocol.sessions import Mode

_CONTROLLING = {".git", ".agentls", ".mcp.json"}
"""Whoever writes here can have a program started later, with no ask."""
_GUARDING = tuple(f"/{name}" for name in CLAUDE_SETTINGS)
"""Whoever writes here can lift a `deny` rule."""
_GUARDS = {
    "secret": "may hold secrets",
    "own-data": "is part of agentls's own settings and data",
    "controlling": "controls what git or agentls runs",
}
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?://[^/?#]*)?(?P<path>[^?#]*)")


@dataclass(frozen=True)
class FilePolicy:
    root: str
    """The workspace's real path."""
    locations: Locations
    mode: Mode
    rules: RuleSet
    additional_folders: tuple[str, ...] = ()
    """Real paths that count as the workspace."""

    def judge(self, action: str, subject: str, *, only_guards: bool = False, only_name: bool = False) -> Decision:
        """With `only_guards`, neither the mode nor being outside the workspace is a reason to ask.

        With `only_name`, nothing of a file's text would show.
        """
        if "\0" in subject:
            return Decision("deny", (Cause("invalid", "A path cannot hold a NUL character."),))
        if len(subject) > MAX_PATH:
            return Decision("deny", (Cause("invalid", TOO_LONG),))
        given = self.path(subject)
        path = self._copy.resolve(given) if self._copy and self._copy.mounted else real_path(given)
        names = {path, os.path.normpath(given)}
        if uri := _URI.match(subject):  # `git:/repo/.env?ref=HEAD` shows as much as /repo/.env does
            names.add(os.path.normpath(os.path.join(self.root, unquote(uri["path"]).replace("\0", ""))))
        if not only_name and any(name.startswith(self.locations.secrets) for name in names):
            return Decision("deny", (Cause("own-data", "That file holds the keys that agentls has stored."),))
        restricted = self._restriction(action, names)
        if self.mode == "all":
            return restricted or ALLOW

        inside, ours = is_inside(path, self.root), self.holds(path)
        free = only_guards or (ours and (action == "read" or self.mode != "ask"))
        guards = (self._guard(action, name) for name in sorted(names) if not only_name or os.path.isdir(reach(name)))
        guard = next(filter(None, guards), None)
        if not guard and (free or self._reads_skill(action, path) or self._allowing(action, path)):
            return restricted or ALLOW

        shown = subject if uri else (path[len(self.root) :].lstrip("/") or ".") if inside else self._original(path)
        pattern = escape(f"./{shown}" if shown.startswith("~") else shown)
        rule = (f"{action}:{pattern}",)
        if guard:
            # `edit:**` was not written with such a file in mind. Only a rule that spells it out counts.
            allowing = self._allowing(action, path)
            spelled_out = any(each == pattern or self._guard(action, self._spelled_out(each)) for each in allowing)
            usual = ALLOW if spelled_out else ask(guard, f"{shown} {_GUARDS[guard]}.", rule, rule)
        elif ours:
            usual = Decision("ask", rules=rule, suggested=rule)
        else:
            usual = ask(
                "outside", f"{shown} is outside the workspace.", rule, self._outside_rule(action, self._original(path))
            )
        return strictest(restricted, usual) if restricted else usual

    def path(self, *names: str) -> str:
        """Joined, from the workspace on."""
        return own_path(os.path.join(self.root, *names), self.root)

    def holds(self, path: str) -> bool:
        return is_inside(path, self.root) or any(is_inside(path, each) for each in self.additional_folders)

    def is_unremarkable(self, path: str) -> bool:
        """Quickly, of a real path under a folder that may be read. If not, it takes `judge` to tell."""
        if is_secret(path) or (
            path.startswith((self.locations.config_dir, self.locations.data_dir)) and not self._is_copied(path)
        ):
            return False
        return not self.rules.restricts("read") or not self._restriction("read", {path})

    def controls(self, path: str) -> bool:
        """Whether writing there can make git or agentls run a program."""
        if path.casefold().endswith(_GUARDING) or not _CONTROLLING.isdisjoint(
            (path[len(self.root) :] if is_inside(path, self.root) else path).casefold().split("/")
        ):
            return True
        places, folder = self._controlling_places, os.path.dirname(path)
        if folder != self.root and git_config(folder) is not git_config(self.root):  # a nested repository
            places += guarded_paths(folder)
        return any(is_inside(path, place) for place in places)

    def _restriction(self, action: str, names: set[str]) -> Decision | None:
        spellings = self._spellings(names)
        spellings += [(name, each) for each in self.additional_folders for name in names if is_inside(name, each)]
        return self.rules.restriction(
            ["read"] if action == "read" else ["edit", "read"],  # an edit shows the file's text
            lambda pattern: any(patterns.matches_path(pattern, *each, widely=True) for each in spellings),
            [name for name, _ in spellings],
        )

    def _allowing(self, action: str, path: str) -> list[str]:
        return [
            each.text
            for name, root in self._spellings({path})
            for each in self.rules.patterns("allow", action, [name])
            if patterns.matches_path(each.text, name, root, widely=False) or (each.text == "**" and self.holds(path))
        ]

    def _spellings(self, names: set[str]) -> list[tuple[str, str]]:
        """Each with the workspace that goes with it. In a worktree, rules are about the user's paths too."""
        own = [(name, self.root) for name in names]
        if not self._copy:
            return own
        return [*own, *((self._original(name), self._original(self.root)) for name in names)]

    @cached_property
    def _copy(self) -> Relocation | None:
        return around(self.root)

    def _original(self, path: str) -> str:
        return moved(path, self._copy.copy, self._copy.origin) if self._copy else path

    def _is_copied(self, path: str) -> bool:
        return self._copy is not None and is_inside(path, self._copy.copy)

    def _outside_rule(self, action: str, path: str) -> tuple[str, ...]:
        """Who reads in another repository will read more of it. Nobody means to open all of `/etc` or `~`."""
        homes = (self._original(self.root), real_path(os.path.expanduser("~")))
        places = [str(each) for each in Path(path).parents if action == "read" and os.path.exists(each / ".git")]
        for place in (*places[:1], path if os.path.exists(path) else re.sub(r"/[^/]*\*.*", "", path) or "/"):
            is_top = os.path.isdir(place) and (place.count("/") < 2 or place == real_path("/tmp"))
            if not is_top and not any(is_inside(home, place) for home in homes):
                return (f"{action}:{escape(place)}",)
        return ()

    def _guard(self, action: str, path: str) -> Guard | None:
        """Why a file needs more care than its neighbours."""
        # A folder named `.env` is a virtual environment.
        if is_secret(path) and (is_secret(f"{path}/") or not os.path.isdir(reach(path))):
            return "secret"
        inside = is_inside(path, self.root)
        for folder in (self.locations.config_dir, self.locations.data_dir):
            holds_workspace = (inside or self._is_copied(path)) and self.root.startswith(f"{folder}/")
            if is_inside(path, folder) and not holds_workspace and not self._reads_skill(action, path):
                return "own-data"
        return "controlling" if action == "edit" and self.controls(path) else None

    def _reads_skill(self, action: str, path: str) -> bool:
        return action == "read" and is_inside(path, f"{self.locations.config_dir}/skills")

    @cached_property
    def _controlling_places(self) -> tuple[str, ...]:
        """Hooks and settings are often links to files elsewhere, such as a repository of dotfiles."""
        roots = (self.root, *self.additional_folders)
        names = (".git", ".git/hooks", ".agentls", ".agentls/config.toml")
        own = (f"{folder}/{name}" for top in roots for folder in (top, *Path(top).parents) for name in names)
        there = (
            path for path in (*own, self.locations.config, f"{self.locations.config_dir}/agents") if _is_there(path)
        )
        return (
            *map(real_path, filter(os.path.islink, there)),
            *(path for top in roots for path in guarded_paths(top)),
        )

    def _spelled_out(self, pattern: str) -> str:
        return os.path.join(self.root, os.path.expanduser(pattern.replace("**/", "").replace("*", "")))


def _is_there(path: str) -> bool:
    """`lexists`, without the cost of an exception."""
    return os.access(path, os.F_OK, follow_symlinks=False)
