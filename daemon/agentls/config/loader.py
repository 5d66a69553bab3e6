"""Finds, merges and caches the settings that hold in a workspace."""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import anyio.to_thread

from agentls.config import trust
from agentls.config.found import Found, notices_of
from agentls.config.markdown import first_release_took, own_agent, visible_entries
from agentls.config.others.folder import Imported, imported
from agentls.config.others.servers import as_first_released, folder_variables
from agentls.config.parsing import parse_toml, read_file, validate
from agentls.config.rules import dead_rules, rebase
from agentls.config.settings import Keys, Settings, Table, merge
from agentls.config.watched import Finder, Watched
from agentls.text.listing import first_few
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import Trust

_ADDED_UP = {"permissions", "hooks", "pass_env"}
"""Under these keys a workspace's lists add to the user's. Any other list replaces."""
_SERVERS = ("mcp", "language_servers")
_MOMENT = 0.002
_NOTHING = Imported()
_MORE = "hold more than you trusted"


class _Layer(NamedTuple):
    """The user's settings or one folder's, as they are right now. Two that compare equal say the same."""

    file: str
    toml: bytes | None
    agents: Imported
    imported: Imported
    mcp_json: bytes | None = None
    trusted: bytes | None = None

    def tables(self, imported: Imported) -> tuple[Table, Table]:
        """What release 0.1.0 read here, and all. Each has its own digest, so that a trust given then still holds."""
        toml, agents = parse_toml(self.file, self.toml), self.agents.table.get("agents", {})
        taken = {name: agent for name, agent in agents.items() if name not in self.agents.later}
        first = merge(as_first_released(self.mcp_json), merge({"agents": taken} if taken else {}, toml, _joins), _joins)
        return first, merge(imported.table, merge(self.agents.table, toml, _joins), _joins)


class _Loaded(NamedTuple):
    sources: tuple[_Layer, dict[Path, _Layer]]
    settings: Settings
    notices: Sequence[str]
    problems: Sequence[str]
    found: Sequence[Found]
    trust: Trust
    digests: dict[Path, tuple[str, str]]
    time: float = 0
    """When its sources were last read."""


class Config:
    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._home = Path(locations.user_home, "other agents")
        """No real folder: the name under which their settings in the home folder are trusted."""
        self._loaded: dict[Path | None, _Loaded] = {}
        self._folders: dict[Path, tuple[Path, ...]] = {}
        self._recording_trust = anyio.Lock()

    def load(self, workspace: Path | None, *, just_read: bool = False) -> Settings:
        """The user's settings, then the project's as far as they are trusted. The same object until they change.

        With `just_read`, a reading of a moment ago will do.
        """
        loaded = self._loaded.get(workspace) if just_read else None
        return (loaded if loaded and time.monotonic() < loaded.time + _MOMENT else self._current(workspace)).settings

    def last_good(self, workspace: Path) -> Settings:
        try:
            return self.load(workspace)
        except AgentlsError:
            return loaded.settings if (loaded := self._loaded.get(workspace)) else Settings()

    def folders(self, workspace: Path) -> tuple[Path, ...]:
        """From the project's root down to the workspace, as they were when the settings were last loaded."""
        return self._folders.get(workspace) or self._find_folders(workspace)

    def notices(self, workspace: Path | None) -> Sequence[str]:
        """Those of the settings as they were last loaded."""
        return (self._loaded.get(workspace) or self._current(workspace)).notices

    def inventory(self, workspace: Path | None) -> tuple[Sequence[Found], Sequence[str]]:
        """Each agent, server and other agent's setting, and the notices that are about none of them."""
        return (loaded := self._current(workspace)).found, loaded.problems

    def trust(self, workspace: Path | None) -> Trust:
        return self._current(workspace).trust

    async def set_trust(self, workspace: Path, digest: str | None) -> Trust:
        async with self._recording_trust:
            await anyio.to_thread.run_sync(trust.save, self._locations, self._trust_records(workspace, digest))
            return self.trust(workspace)

    def _trust_records(self, workspace: Path, digest: str | None) -> Mapping[Path, Sequence[str]]:
        if digest is None:
            return dict.fromkeys((*self._find_folders(workspace), *[self._home] * (workspace == self._home.parent)), ())
        if digest == (loaded := self._current(workspace)).trust.digest:
            return loaded.digests
        if digest == _joint([first for first, _ in loaded.digests.values()]):  # a script may know it from 0.1.0
            return {folder: [first] for folder, (first, _) in loaded.digests.items()}
        raise AgentlsError("trust.changed", "The workspace's settings changed after they were shown. Look again.")

    def keep_only(self, workspaces: Collection[Path]) -> None:
        self._loaded = {key: value for key, value in self._loaded.items() if key is None or key in workspaces}
        self._folders = {key: value for key, value in self._folders.items() if key in workspaces}

    def _find_folders(self, workspace: Path) -> tuple[Path, ...]:
        # An open workspace's project only grows, so that `git init` in a subfolder lifts none of its rules.
        self._folders[workspace] = max(_project_folders(workspace), self._folders.get(workspace, ()), key=len)
        return self._folders[workspace]

    def _current(self, workspace: Path | None) -> _Loaded:
        home, own = self._locations.user_home, self._locations.config_dir
        toml = read_file(self._locations.config)  # costs about as much as a stat, and cannot miss a save
        others = _reads_others(self._locations.config, toml)
        user = _Layer(self._locations.config, toml, _agents(own).get(), imported(own, own, home, others=False))
        folders = self._find_folders(workspace) if workspace else ()
        layers = {self._home: self._home_layer() if others else None}
        layers |= {each: self._layer(each, others and str(each) != home) for each in folders}
        sources = user, {folder: layer for folder, layer in layers.items() if layer}
        loaded = self._loaded.get(workspace)
        if loaded is None or loaded.sources != sources:
            loaded = _build(*sources, workspace or Path(), self._home)
        # The same objects compare at once next time.
        self._loaded[workspace] = loaded._replace(sources=sources, time=time.monotonic())
        return loaded

    def _home_layer(self) -> _Layer | None:
        """Other agents' settings for all projects. They need trust, as a project's do."""
        if not (more := imported(home := self._locations.user_home, "", home, others=True)).found:
            return None
        return _Layer(home, None, _NOTHING, more, None, read_file(str(trust.record(self._locations, self._home))))

    def _layer(self, folder: Path, others: bool) -> _Layer | None:
        own, mcp_json = f"{folder}/.agentls", None
        toml, agents = read_file(f"{own}/config.toml"), _agents(own).get()
        with suppress(AgentlsError):  # `imported` says why
            mcp_json = read_file(f"{folder}/.mcp.json")
        if (toml is not None or agents.found) and os.path.realpath(own) == self._locations.config_dir:
            toml, agents = None, _NOTHING
        more = imported(str(folder), own, self._locations.user_home, others=others)
        if toml is None and mcp_json is None and not (agents.found or more.found):
            return None
        trusted = read_file(str(trust.record(self._locations, folder)))
        return _Layer(f"{own}/config.toml", toml, agents, more, mcp_json, trusted)


def project_root(folder: Path) -> Path:
    return _project_folders(folder)[0]


def _project_folders(folder: Path) -> tuple[Path, ...]:
    """From the project's root down to the folder.

    The root is that of the folder's git repository. Outside one, it is the highest folder with agentls settings.
    """
    candidates = _candidates(folder)
    for index, name in enumerate(candidates):
        if os.access(f"{name}/.git", os.F_OK):
            return candidates[index::-1]
    return candidates[max((n for n, name in enumerate(candidates) if n and _has_settings(name)), default=0) :: -1]


@lru_cache(maxsize=256)
def _candidates(folder: Path) -> tuple[Path, ...]:
    """The folder and those above it. The home folder is no project, nor is one that holds it, such as `/`."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    return (folder, *(parent for parent in folder.parents if not home.is_relative_to(parent)))


def _has_settings(folder: Path) -> bool:
    if not (os.access(f"{folder}/.mcp.json", os.F_OK) or visible_entries(f"{folder}/.agentls")):
        return False
    return not os.stat(folder).st_mode & 0o002  # anyone can put settings in a folder such as /tmp


@lru_cache(maxsize=256)
def _agents(own: str) -> Watched[Imported]:
    def make(finder: Finder) -> Imported:
        result = Imported()
        for file in finder.files(f"{own}/agents", []):  # `imported` names those
            if file.endswith(".md") and os.path.dirname(file) == f"{own}/agents":
                result.add_agent(*(agent := own_agent(file)))
                if not first_release_took(file):
                    result.later.add(agent[0])
        return result

    return Watched(make)


@lru_cache(maxsize=8)
def _reads_others(file: str, toml: bytes | None) -> bool:
    return parse_toml(file, toml).get("other_agents") is not False


def _build(user: _Layer, layers: dict[Path, _Layer], workspace: Path, home: Path) -> _Loaded:
    """Each folder is trusted by itself. Those that are lie over the user's settings, and the rest can only narrow.

    The layer at `home` is trusted from the home folder, and not with the project.
    """
    problems: list[str] = []
    found, waiting = [*user.agents.found, *user.imported.found], set[int]()
    table = written = ours = user.tables(user.imported)[1]
    settings = usual = validate(user.file, table)
    digests, untrusted, all_trusted = {}, [], True
    grants, held = list[str](), list[str]()
    for folder, layer in layers.items():
        ours = merge(ours, merge(layer.agents.table, parse_toml(layer.file, layer.toml)))
        first, by_itself = layer.tables(more := _unshadowed(layer, ours))
        nearer = list(layers.values())[list(layers).index(folder) + 1 :]
        replaced = [name for each in nearer for name in each.imported.table.get("agents", ())]
        whole = layer.tables(more := more.without("agents", replaced, "the project has one of that name"))[1]
        found += [*layer.agents.found, *more.found]
        wanted = validate(layer.file, written := merge(written, whole, _joins))
        digest = trust.digest(first), trust.wider_digest(first, by_itself, layer.agents.later)
        needed = trust.grants(whole, wanted, trust.narrowed(usual, wanted))
        origin = "" if folder in (workspace, home) else f"  # in {ascii(str(folder))[1:-1]}"
        if is_shown := folder != home or workspace == home.parent:
            digests[folder] = digest
            grants += (f"{key} = {value}{origin}" for key, value in needed.items())
        if folder != home:
            first, whole = _rebased(first, folder, workspace), _rebased(whole, folder, workspace)
        given = os.fsdecode(layer.trusted or b"").split(" ")[:2]
        trusted = whole if digest[1] in given else first if digest[0] in given else {}
        state = "have changed since you trusted them" if layer.trusted else "are not trusted yet"
        try:
            if trusted:
                settings, table = validate(layer.file, merged := merge(table, trusted, _joins)), merged
            if trusted is whole:
                continue
            if trusted:
                wanted, state = validate(layer.file, merge(table, whole, _joins)), _MORE
                needed = trust.grants(_beyond(whole, trusted), wanted, trust.narrowed(settings, wanted))
        except AgentlsError:  # such as a `timeout` for a server that a folder above defines
            state = "build on others that are not trusted"
        untrusted.append((layer.file, whole))
        if needed and is_shown:
            all_trusted &= given[0] == digest[0] and given[-1].startswith("/")  # a record of 0.1.0 has one digest
            held += (f"{key} = {value}{origin}" for key, value in needed.items())
        if needed:
            problems.append(_held_back(folder, needed, state, workspace, home))
            waiting.update(id(each) for each in more.found if _waits(each, trusted))
    for file, whole in untrusted:
        settings = trust.narrowed(settings, validate(file, table := merge(table, whole, _joins)))
    for rules in (settings.permissions, *(agent.permissions for agent in settings.agents.values())):
        problems += dead_rules(rules)
    notices = [*notices_of(found), *problems]
    found = [each._replace(left_out="it waits for `agentls trust`") if id(each) in waiting else each for each in found]
    joint = _joint([whole for _, whole in digests.values()])
    state_of_trust = Trust(trusted=all_trusted, digest=joint, grants=grants, waiting=held or None)
    return _Loaded((user, layers), settings, notices, problems, found, state_of_trust, digests)


def _beyond(whole: Table, trusted: Table) -> Table:
    """Without the rules and hooks that are trusted already."""
    return whole | {
        section: {
            key: [each for each in items if each not in trusted[section].get(key, ())]
            for key, items in whole[section].items()
        }
        for section in ("permissions", "hooks")
        if section in trusted
    }


def _waits(item: Found, trusted: Table) -> bool:
    is_new_server = item.kind == "MCP server" and item.name not in trusted.get("mcp", ())
    return not item.left_out and (is_new_server or item.kind in ("hook", "allow rule"))


def _unshadowed(layer: _Layer, ours: Table) -> Imported:
    """Our own files win over another agent's. A `.mcp.json` is one of ours."""
    more, why = layer.imported, "your agentls settings have one of that name"
    agents, servers = (names if isinstance(names := ours.get(key), dict) else {} for key in ("agents", "mcp"))
    hidden = [
        name
        for (section, name), place in more.files.items()
        if section == "mcp"
        and isinstance(own := servers.get(name), dict)
        and not more.found[place].file.endswith("/.mcp.json")
        if {"command", "url", "enabled"} & own.keys()  # else it only adds to that server, such as a `timeout`
    ]
    return more.without("agents", agents, why).without("mcp", hidden, why)


def _joint(digests: list[str]) -> str:
    digests = [each for each in digests if each != trust.digest({})] or digests
    return digests[0] if len(digests) == 1 else trust.digest(dict.fromkeys(digests, True))


def _held_back(folder: Path, needed: Collection[str], state: str, workspace: Path, home: Path) -> str:
    names = list(dict.fromkeys(".".join(key.split(".")[: 3 if key.endswith(".model") else 2]) for key in needed))
    names.sort(key=lambda name: name.startswith("agents."))
    ignored = first_few(names, 12)
    these = "what is new in these is" if state == _MORE else "these are"
    if folder == home:
        return (
            f"Other agents' settings in your home folder {state}, so these are ignored: {ignored}. "
            "Run `agentls trust` there, or set `other_agents = false`."
        )
    whose = "This workspace's settings" if folder == workspace else f"The project's settings in {folder}"
    return f"{whose} {state}, so {these} ignored: {ignored}. Run `agentls trust`."


def _rebased(own: Table, folder: Path, workspace: Path) -> Table:
    """Valid settings from a folder above the workspace, with their paths still meaning the same files."""
    if folder == workspace:
        return own
    own = deepcopy(own)
    hooks = [each for owner in (own, *own.get("agents", {}).values()) for each in owner.get("hooks", {}).values()]
    for owner in (own, *own.get("agents", {}).values()):
        for verdict, rules in owner.get("permissions", {}).items():
            rules[:] = [rebase(rule, folder, workspace, restricts=verdict != "allow") for rule in rules]
    servers = (server for key in _SERVERS for server in own.get(key, {}).values())
    for program in (*servers, *chain.from_iterable(hooks)):
        paths = {"cwd": "."} | program if "command" in program else {}
        for key in paths.keys() & {"cwd", "env_file"}:
            if not paths[key].startswith(("~", "${")):
                program[key] = os.path.join(folder, paths[key])
    return own | {"mcp": _with_folder(own.get("mcp", {}), folder)}


def _with_folder(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _with_folder(each, folder) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_folder(each, folder) for each in value]
    for name, text in folder_variables(folder).items() if isinstance(value, str) else ():
        value = value.replace(f"${{{name}}}", text)
    return value


def _joins(keys: Keys, value: Any) -> bool:
    if isinstance(value, list):
        return (keys[2:] if keys[0] == "agents" and len(keys) > 2 else keys)[0] in _ADDED_UP
    # A server is replaced whole: the user's headers must not travel to an address that the workspace chose.
    return len(keys) != 2 or keys[0] not in _SERVERS or {"command", "url"}.isdisjoint(value)
