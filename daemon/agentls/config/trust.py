"""What a workspace's own settings may do before the user trusts them, and the record of that trust."""

import hashlib
import json
import os
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from agentls.config.parsing import dotted
from agentls.config.settings import AgentSettings, Rules, Settings, Table
from agentls.config.writing import replace_file
from agentls.platform.filesystem import sync_folder
from agentls_protocol._locations import Locations
from agentls_protocol.sessions import Mode


def narrowed(user: Settings, wanted: Settings) -> Settings:
    """The user's settings, with only those of the wanted changes that give the agent no more than it had.

    A setting that is not named here needs trust, so one that is added later is safe by default.
    """
    limits = {name: _lower(value, getattr(wanted.limits, name)) for name, value in user.limits}
    del limits["kernels"]  # it counts for the whole daemon, so a lower one would end other workspaces' kernels
    agents = {name: _narrowed_agent(user.agents.get(name, AgentSettings()), one) for name, one in wanted.agents.items()}
    stock_agent = user.agent == "build" and "build" not in user.agents  # any other may have rules that `plan` lacks
    return user.model_copy(
        update={
            "agent": "plan" if wanted.agent == "plan" and stock_agent else user.agent,
            "mode": min(user.mode, wanted.mode, key=get_args(Mode).index),
            "save": min(user.save, wanted.save, key=("never", "clean", "always").index),
            "permissions": _narrowed_rules(user.permissions, wanted.permissions),
            "limits": user.limits.model_copy(update=limits),
            "agents": agents,
        }
    )


def _narrowed_agent(user: AgentSettings, wanted: AgentSettings) -> AgentSettings:
    fewer_tools = user.tools is None or set(wanted.tools or ()) <= set(user.tools)
    changes = {
        # Words grant nothing: the repository has the model's ear through AGENTS.md anyway.
        "description": wanted.description,
        "prompt": wanted.prompt,
        "tools": wanted.tools if fewer_tools else None,
        "without_tools": list(dict.fromkeys(user.without_tools + wanted.without_tools)),
        "permissions": _narrowed_rules(user.permissions, wanted.permissions),
        "steps": _lower(user.steps, wanted.steps),
        "read_only": wanted.read_only or None,
    }
    return user.model_copy(update={name: value for name, value in changes.items() if value is not None})


def _narrowed_rules(user: Rules, wanted: Rules) -> Rules:
    return wanted.model_copy(update={"allow": user.allow})


def _lower(one: float | None, other: float | None) -> float | None:
    return min((value for value in (one, other) if value is not None), default=None)


def grants(own: Table, wanted: Settings, safe: Settings) -> dict[str, str]:
    """Those of a workspace's `own` settings that need trust: each key with its value, in printable ASCII."""
    return dict(_differences((), own, wanted.model_dump(), safe.model_dump()))


def _differences(keys: tuple[str, ...], own: Any, wanted: Any, safe: Any) -> Iterator[tuple[str, str]]:
    if wanted == safe:
        return
    if isinstance(own, dict) and own and isinstance(wanted, dict):
        for key, value in own.items():
            known = safe.get(key) if isinstance(safe, dict) else None
            # A key that the dump spells differently cannot be compared, so it counts as changed.
            yield from _differences((*keys, key), value, wanted.get(key, value), known)
    else:
        yield dotted(keys), json.dumps(own, default=str)


def digest(own: Table) -> str:
    """Names what the settings say. Comments, order and line endings do not count."""
    return hashlib.sha256(json.dumps(own, sort_keys=True, default=str).encode()).hexdigest()


def wider_digest(first: Table, whole: Table, own_agents: Container[str]) -> str:
    """Names all of a folder's settings, of which `first` are those that the first release read.

    Of most agents only the model needs trust, so adding or rewording one does not undo it. `own_agents` count in
    full, as they may lie over the user's.
    """
    if whole == first:
        return digest(first)
    agents = {
        name: agent if name in own_agents or agent.keys() & {"permissions", "hooks"} else agent["model"]
        for name, agent in whole.get("agents", {}).items()
        if name in own_agents or agent.keys() & {"permissions", "hooks", "model"}
    }
    return digest({"first": first, "whole": whole | {"agents": agents}})


def record(locations: Locations, folder: Path) -> Path:
    """The file with the digests that the user trusted for a folder. It is with the data, out of a sandbox's sight."""
    name = hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:32]
    return Path(f"{locations.data_dir}/trust/{name}")


def save(locations: Locations, trusted: Mapping[Path, Sequence[str]]) -> None:
    """A folder with no digests loses its trust. Blocks."""
    for folder, digests in trusted.items():
        file = record(locations, folder)
        if digests:
            replace_file(str(file), os.fsencode(f"{' '.join(digests)} {folder}\n"), 0o600)
        else:
            file.unlink(missing_ok=True)
            sync_folder(file.parent)
