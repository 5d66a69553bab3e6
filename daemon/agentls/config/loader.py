"""Finds, merges and caches the settings that hold in a workspace."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from agentls.config import trust
from agentls.config.extensions import parse_mcp_json
from agentls.config.markdown import markdown_agents, visible_entries
from agentls.config.parsing import decode, parse_toml, read_file, validate
from agentls.config.project import project_folders
from agentls.config.rules import rebase
from agentls.config.settings import Settings
from agentls.config.tables import Table, merge
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import Trust

_ADDED_UP = {"permissions", "hooks", "pass_env"}
"""Under these keys a workspace's lists add to the user's. Any other list replaces."""


@dataclass(frozen=True, slots=True)
class _Folder:
    """A folder with settings, as it is right now. Two that compare equal say the same."""

    path: str
    toml: bytes | None
    agents: frozenset[tuple[str, int, int]]

    @classmethod
    def read(cls, path: str) -> "_Folder":
        # Reading a small file costs about as much as a stat, and cannot miss two saves within one clock tick.
        return cls(path, read_file(f"{path}/config.toml"), _stamps(f"{path}/agents"))

    @property
    def file(self) -> str:
        return f"{self.path}/config.toml"

    def table(self, notices: list[str]) -> Table:
        agents, problems = markdown_agents(Path(self.path, "agents")) if self.agents else ({}, [])
        notices += problems
        written = {name: agent.model_dump(exclude_defaults=True) for name, agent in agents.items()}
        return _merge({"agents": written} if written else {}, parse_toml(self.file, self.toml))


@dataclass(frozen=True, slots=True)
class _Layer:
    """The settings of one folder of a project. Each is trusted by itself."""

    folder: Path
    own: _Folder
    mcp_json: bytes | str | None
    """Its bytes, or why it cannot be read."""
    trusted: bytes | None


@dataclass(frozen=True, slots=True)
class _Loaded:
    user: _Folder
    layers: Sequence[_Layer]
    settings: Settings
    notices: Sequence[str]
    trust: Trust
    digests: Sequence[str]


class Config:
    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._loaded: dict[Path | None, _Loaded] = {}
        self._folders: dict[Path, tuple[Path, ...]] = {}

    def load(self, workspace: Path | None) -> Settings:
        """The user's settings, then the project's as far as they are trusted. The same object until they change."""
        return self._current(workspace).settings

    def folders(self, workspace: Path) -> tuple[Path, ...]:
        """From the project's root down to the workspace, as they were when the settings were last loaded."""
        return self._folders.get(workspace) or self._find_folders(workspace)

    def notices(self, workspace: Path | None) -> Sequence[str]:
        """Those of the settings as they were last loaded."""
        return (self._loaded.get(workspace) or self._current(workspace)).notices

    def trust(self, workspace: Path | None) -> Trust:
        return self._current(workspace).trust

    def set_trust(self, workspace: Path, digest: str | None) -> Trust:
        if digest is None:
            for folder in self._find_folders(workspace):
                trust.TrustRecord(self._locations, folder).write(None)
        elif digest == (loaded := self._current(workspace)).trust.digest:
            for layer, its_digest in zip(loaded.layers, loaded.digests, strict=True):
                trust.TrustRecord(self._locations, layer.folder).write(its_digest)
        else:
            raise AgentlsError(
                "trust.changed", "The workspace's settings changed after they were shown. Look at them again."
            )
        return self.trust(workspace)

    def keep_only(self, workspaces: Collection[Path]) -> None:
        self._loaded = {key: value for key, value in self._loaded.items() if key is None or key in workspaces}
        self._folders = {key: value for key, value in self._folders.items() if key in workspaces}

    def _find_folders(self, workspace: Path) -> tuple[Path, ...]:
        # An open workspace's project only grows, so that `git init` in a subfolder lifts none of its rules.
        self._folders[workspace] = max(project_folders(workspace), self._folders.get(workspace, ()), key=len)
        return self._folders[workspace]

    def _current(self, workspace: Path | None) -> _Loaded:
        user = _Folder.read(self._locations.config_dir)
        layers = (
            [layer for folder in self._find_folders(workspace) if (layer := self._layer(folder))] if workspace else []
        )
        loaded = self._loaded.get(workspace)
        if loaded is None or (loaded.user, loaded.layers) != (user, layers):
            loaded = self._loaded[workspace] = _build(user, layers, workspace or Path())
        return loaded

    def _layer(self, folder: Path) -> _Layer | None:
        own = _Folder.read(f"{folder}/.agentls")
        mcp_json: bytes | str | None
        try:
            mcp_json = read_file(f"{folder}/.mcp.json")
        except AgentlsError as error:
            mcp_json = error.message
        if own.toml is None and not own.agents and mcp_json is None:
            return None
        if os.path.realpath(own.path) == self._locations.config_dir:
            own = _Folder(own.path, None, frozenset())
        return _Layer(folder, own, mcp_json, read_file(trust.TrustRecord(self._locations, folder).path))


def _build(user: _Folder, layers: Sequence[_Layer], workspace: Path) -> _Loaded:
    notices: list[str] = []
    table = written = user.table(notices)
    settings = usual = validate(user.file, table)
    digests, untrusted = [], []
    grants: list[str] = []
    for layer in layers:
        own = _merge(_mcp_table(layer.mcp_json, notices), layer.own.table(notices))
        digests.append(trust.digest(own))
        wanted = validate(layer.own.file, written := _merge(written, own))
        needed = trust.grants(own, wanted, trust.narrowed(usual, wanted))
        origin = "" if layer.folder == workspace else f"  # in {ascii(str(layer.folder))[1:-1]}"
        grants += (f"{key} = {value}{origin}" for key, value in needed.items())
        own = _rebased(own, layer.folder, workspace)
        if (layer.trusted or b"").startswith(digests[-1].encode()):
            table = _merge(table, own)
            settings = validate(layer.own.file, table)
        else:
            untrusted.append((layer, own, needed))
    for layer, own, needed in untrusted:
        table = _merge(table, own)
        settings = trust.narrowed(settings, validate(layer.own.file, table))
        if needed:
            notices.append(_untrusted_notice(layer, needed, workspace))
    digest = digests[0] if len(digests) == 1 else trust.digest(dict.fromkeys(digests, True))
    state = Trust(trusted=not any(needed for *_, needed in untrusted), digest=digest, grants=grants)
    return _Loaded(user, layers, settings, notices, state, digests)


def _untrusted_notice(layer: _Layer, grants: Collection[str], workspace: Path) -> str:
    whose = "This workspace's settings" if layer.folder == workspace else f"The project's settings in {layer.folder}"
    state = "have changed since you trusted them" if layer.trusted else "are not trusted yet"
    ignored = ", ".join(dict.fromkeys(".".join(key.split(".")[:2]) for key in grants))
    return f"{whose} {state}, so these are ignored: {ignored}. Run `agentls trust`."


def _rebased(own: Table, folder: Path, workspace: Path) -> Table:
    """Valid settings from a folder above the workspace, with their paths still meaning the same files."""
    if folder == workspace:
        return own
    own = deepcopy(own)
    for owner in (own, *own.get("agents", {}).values()):
        for verdict, rules in owner.get("permissions", {}).items():
            rules[:] = [rebase(rule, folder, workspace, restricts=verdict != "allow") for rule in rules]
    for program in (*own.get("mcp", {}).values(), *chain.from_iterable(own.get("hooks", {}).values())):
        if "command" in program:
            program["cwd"] = os.path.join(folder, program.get("cwd", "."))
    return own


def _mcp_table(mcp_json: bytes | str | None, notices: list[str]) -> Table:
    """Other programs read `.mcp.json` too, so one that we cannot use stops nothing."""
    if isinstance(mcp_json, str):
        notices.append(mcp_json)
    elif mcp_json is not None:
        try:
            servers = parse_mcp_json(decode(mcp_json), notices)
        except AgentlsError as error:
            notices.append(error.message)
        else:
            return {"mcp": {name: server.model_dump(exclude_defaults=True) for name, server in servers.items()}}
    return {}


def _merge(under: Table, over: Table) -> Table:
    return merge(under, over, adds_up=_adds_up, replaces=_is_new_server)


def _is_new_server(keys: tuple[str, ...], table: Table) -> bool:
    """A server is replaced whole: the user's headers must not travel to an address that the workspace chose."""
    return keys[:-1] == ("mcp",) and not {"command", "url"}.isdisjoint(table)


def _adds_up(keys: tuple[str, ...]) -> bool:
    return (keys[2:] if keys[0] == "agents" and len(keys) > 2 else keys)[0] in _ADDED_UP


def _stamps(folder: str) -> frozenset[tuple[str, int, int]]:
    stamps = set()
    for entry in visible_entries(folder):
        with suppress(OSError):
            status = entry.stat()
            stamps.add((entry.name, status.st_ctime_ns, status.st_size))
    return frozenset(stamps)
