"""Decides whether a tool may do what it needs, must ask, or is refused."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

from anyio import to_thread

from agentls.config.hosts import split_host, usual_host
from agentls.config.rules import escape
from agentls.config.settings import Rules
from agentls.permissions import patterns
from agentls.permissions.files import FilePolicy
from agentls.permissions.needs import ALLOW, ANY_EDIT, Cause, Decision, Need, ask, strictest
from agentls.permissions.rule_set import RuleSet
from agentls.permissions.shell import analyse
from agentls.process.relocation import real_path
from agentls.text.paths import is_inside
from agentls_protocol._locations import Locations
from agentls_protocol.sessions import Mode

_READ_ONLY = Cause("read-only", "This agent is read-only: it cannot change files or run programs.")
_ONLY_LOOKS = Cause("read-only", "This agent is read-only: its commands may only look, and only in the workspace.")
RUNNING = ("shell", "input", "cell")
"""The actions that run code, which the sandbox can contain."""
_COMPANIONS = {"pypi.org": ["files.pythonhosted.org"], "index.crates.io": ["static.crates.io"]}
"""Where a registry keeps its files."""


@dataclass(eq=False, kw_only=True)
class Policy:
    """A deny rule wins over an ask rule, an ask rule over an allow rule, and any rule over the mode."""

    workspace: Path
    locations: Locations
    mode: Mode
    rules: Sequence[Rules]
    read_only: bool = False
    parent: "Policy | None" = None
    env: Mapping[str, str] = field(default_factory=dict)
    """That of commands."""
    additional_folders: tuple[str, ...] = ()
    unsaved: Collection[str] = ()
    """The files that have unsaved text in an editor."""

    def __post_init__(self) -> None:
        if self.parent:
            self.mode = min(self.mode, self.parent.mode, key=get_args(Mode).index)
            self.read_only |= self.parent.read_only

    def judge(self, *needs: Need) -> Decision:
        return strictest(*(policy._judge(need, self.read_only) for policy in self._lineage for need in needs))

    async def decide(self, *needs: Need) -> Decision:
        """`judge`, in a thread if it could hold up other clients: for a command, many rules or a long subject."""
        size = sum(len(each.allow) + len(each.ask) + len(each.deny) for one in self._lineage for each in one.rules)
        work = sum(len(need.subject) for need in needs) * (10 + size)
        if work < 10_000 and all(self._is_quick(need) for need in needs):
            return self.judge(*needs)
        return await to_thread.run_sync(self.judge, *needs)

    def shows(self, path: str, *, approved: str = "") -> bool:
        """Whether a tool may show a file's text with no further ask, once reading the `approved` folder was allowed.

        The approval covers only what it asked about: a secret in that folder has a cause of its own, and stays hidden.
        """
        decision = self.judge(Need("read", path))
        if decision.verdict == "ask" and approved and is_inside(path, approved):
            return set(decision.causes) <= set(self.judge(Need("read", approved)).causes)
        return decision.verdict == "allow"

    def lists(self, path: str) -> bool:
        """Whether a tool may show a file's name."""
        return self.judge(Need("read", path)).verdict != "deny"

    def remarkable(self, paths: Iterable[str]) -> list[str]:
        """Quickly, of real paths under a folder that may be read: those for which it takes `shows` to tell."""
        policies = [policy._files for policy in self._lineage]
        return [path for path in paths if not all(files.is_unremarkable(path) for files in policies)]

    def is_unremarkable(self, path: str) -> bool:
        """Quickly, of a real path that a search has found. If not, it takes `shows` or `lists` to tell."""
        return all(each._files.holds(path) and each._files.is_unremarkable(path) for each in self._lineage)

    def has_allow_rule(self, action: str) -> bool:
        return self._files.rules.has("allow", action)

    @property
    def _lineage(self) -> list["Policy"]:
        return [self, *self.parent._lineage] if self.parent else [self]

    @cached_property
    def _files(self) -> FilePolicy:
        root = real_path(self.workspace)
        return FilePolicy(root, self.locations, self.mode, RuleSet(self.rules), self.additional_folders)

    @property
    def _allows_all(self) -> bool:
        return self.mode == "all" and not any(rules.deny or rules.ask for rules in self.rules)

    def _is_quick(self, need: Need) -> bool:
        return need.action != "shell" or (not self.read_only and all(each._allows_all for each in self._lineage))

    def _judge(self, need: Need, read_only: bool) -> Decision:
        if read_only and need.action == "shell":
            decision = self._script(need.subject, free=False, only_looking=True)
            return ALLOW if decision.verdict == "allow" else Decision("deny", (_ONLY_LOOKS, *decision.causes))
        if read_only and need.action in ("edit", "input", "network", "publish", "cell"):
            return Decision("deny", (_READ_ONLY,))
        if need.action in ("read", "edit"):
            decision = self._files.judge(need.action, need.subject, only_guards=need.sandboxed)
            return replace(decision, suggested=(ANY_EDIT,)) if decision.rules and not decision.causes else decision
        if self._allows_all:
            return ALLOW
        free = self.mode == "all" or (self.mode == "auto" and need.sandboxed and need.action in RUNNING)
        if need.action == "shell":
            decision = self._script(need.subject, free=free, only_looking=False)
        else:
            decision = self._named(need, free)
        if decision.verdict == "ask" and self.mode == "auto" and not free and need.action in RUNNING:
            why = f": {need.why_unsandboxed.rstrip('.')}" if need.why_unsandboxed else ""
            sentence = f"It would run outside the sandbox{why}."
            return strictest(ask("unsandboxed", sentence, decision.rules, decision.suggested), decision)
        return decision

    def _script(self, text: str, *, free: bool, only_looking: bool) -> Decision:
        from agentls.permissions.scripts import ScriptPolicy

        script = analyse(text)
        return ScriptPolicy(script, self._files, self.env, self.unsaved, free=free, only_looking=only_looking).judge()

    def _named(self, need: Need, free: bool) -> Decision:
        action, rules = need.action, self._files.rules
        is_host = action in ("fetch", "network")
        within = [split_host(need.subject)[0] if is_host else need.subject]

        def covers(pattern: str) -> bool:
            return patterns.matches_host(need.subject, pattern) if is_host else patterns.matches(pattern, need.subject)

        if restricted := rules.restriction([action], covers, within):
            return restricted
        if free or any(covers(each.text) for each in rules.patterns("allow", action, within)):
            return ALLOW
        subject = usual_host(need.subject) if action == "network" else need.subject
        narrow = (f"{action}:{escape(subject)}",)
        if action in ("input", "cell"):  # any code at all
            return Decision("ask", rules=narrow)
        further = [f"network:{host}" for host in _COMPANIONS.get(subject, ()) if action == "network"]
        return Decision("ask", rules=narrow, suggested=(*narrow, *further))
