"""Finds, merges and caches the settings that hold in a workspace."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentls.config import trust
from agentls.config.extensions import parse_mcp_json
from agentls.config.markdown import markdown_agents, visible_entries
from agentls.config.parsing import Table, decode, parse_toml, read_file, validate
from agentls.config.settings import Settings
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
class _Sources:
    user: _Folder
    workspace: _Folder | None = None
    mcp_json: bytes | str | None = None
    """Its bytes, or why it cannot be read."""
    trusted: bytes | None = None


@dataclass(frozen=True, slots=True)
class _Loaded:
    sources: _Sources
    settings: Settings
    notices: Sequence[str]
    trust: Trust


class Config:
    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._loaded: dict[Path | None, _Loaded] = {}

    def load(self, workspace: Path | None) -> Settings:
        """The user's settings, then the workspace's as far as they are trusted. The same object until they change."""
        return self._current(workspace).settings

    def notices(self, workspace: Path | None) -> Sequence[str]:
        """Those of the settings as they were last loaded."""
        return (self._loaded.get(workspace) or self._current(workspace)).notices

    def trusted(self, workspace: Path | None) -> bool:
        return self.trust(workspace).trusted

    def trust(self, workspace: Path | None) -> Trust:
        return self._current(workspace).trust

    def set_trust(self, workspace: Path, digest: str | None) -> Trust:
        if digest is not None and digest != self.trust(workspace).digest:
            raise AgentlsError(
                "trust.changed", "The workspace's settings changed after they were shown. Look at them again."
            )
        trust.TrustRecord(self._locations, workspace).write(digest)
        return self.trust(workspace)

    def _current(self, workspace: Path | None) -> _Loaded:
        sources = self._sources(workspace)
        loaded = self._loaded.get(workspace)
        if loaded is None or loaded.sources != sources:
            loaded = self._loaded[workspace] = _build(sources)
        return loaded

    def _sources(self, workspace: Path | None) -> _Sources:
        user = _Folder.read(self._locations.config_dir)
        if workspace is None:
            return _Sources(user)
        own = _Folder.read(f"{workspace}/.agentls")
        mcp_json: bytes | str | None
        try:
            mcp_json = read_file(f"{workspace}/.mcp.json")
        except AgentlsError as error:
            mcp_json = error.message
        if own.toml is None and not own.agents and mcp_json is None:
            return _Sources(user)
        if os.path.realpath(own.path) == user.path:
            own = _Folder(own.path, None, frozenset())
        return _Sources(user, own, mcp_json, read_file(trust.TrustRecord(self._locations, workspace).path))


def _build(sources: _Sources) -> _Loaded:
    notices: list[str] = []
    table = sources.user.table(notices)
    settings = validate(sources.user.file, table)
    if sources.workspace is None:
        return _Loaded(sources, settings, notices, Trust(trusted=True, digest=trust.digest({}), grants=[]))

    own = _merge(_mcp_table(sources.mcp_json, notices), sources.workspace.table(notices))
    wanted = validate(sources.workspace.file, _merge(table, own))
    safe = trust.narrowed(settings, wanted)
    grants, digest = trust.grants(own, wanted, safe), trust.digest(own)
    accepted = (sources.trusted or b"").startswith(digest.encode())
    if grants and not accepted:
        state = "have changed since you trusted them" if sources.trusted else "are not trusted yet"
        ignored = ", ".join(dict.fromkeys(".".join(key.split(".")[:2]) for key in grants))
        notices.append(f"This workspace's settings {state}, so these are ignored: {ignored}. Run `agentls trust`.")
    lines = [f"{key} = {value}" for key, value in grants.items()]
    state_of_trust = Trust(trusted=accepted or not grants, digest=digest, grants=lines)
    return _Loaded(sources, wanted if accepted else safe, notices, state_of_trust)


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


def _merge(under: Table, over: Table, keys: tuple[str, ...] = ()) -> Table:
    merged = dict(under)
    for key, value in over.items():
        below = merged.get(key)
        # A server is replaced whole: the user's headers must not travel to an address that the workspace chose.
        new_server = keys == ("mcp",) and isinstance(value, dict) and not {"command", "url"}.isdisjoint(value)
        if isinstance(below, dict) and isinstance(value, dict) and not new_server:
            value = _merge(below, value, (*keys, key))
        elif isinstance(below, list) and isinstance(value, list) and _adds_up((*keys, key)):
            value = below + [item for item in value if item not in below]
        merged[key] = value
    return merged


def _adds_up(keys: tuple[str, ...]) -> bool:
    return (keys[2:] if keys[0] == "agents" and len(keys) > 2 else keys)[0] in _ADDED_UP


def _stamps(folder: str) -> frozenset[tuple[str, int, int]]:
    stamps = set()
    for entry in visible_entries(folder):
        with suppress(OSError):
            status = entry.stat()
            stamps.add((entry.name, status.st_ctime_ns, status.st_size))
    return frozenset(stamps)
