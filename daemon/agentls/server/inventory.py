"""For `doctor`: what was found of the user's set-up, what is used, and what is left out and why."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from anyio import to_thread

from agentls.agent.prompt.instructions import instruction_files
from agentls.config.agents import MODEL_ALIASES
from agentls.config.found import Found
from agentls.config.settings import Settings
from agentls.extensions.skills import find_skills
from agentls.extensions.slash_commands import found_commands
from agentls.permissions.policy import Policy
from agentls.platform import MACOS
from agentls.process.git import Repository
from agentls.providers.catalogue import model_like
from agentls.server.client import Client
from agentls.text.listing import MAX_LISTING, description_limit
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import Check

_LIBRARY = re.compile(r"(.*?(?:\A|/)(?:skills|commands|prompts|agents|chatmodes|rules|instructions))/(.*)")
_SET_UP = re.compile(
    r"(.+?)/(?:\.(?:agentls|agents|claude|codex|cursor|github)/|(?:AGENTS\.md|CLAUDE\.md|\.mcp\.json)$)"
)
_MAX_FOLDERS = 200
_MANAGED = "/Library/Application Support/ClaudeCode" if MACOS else "/etc/claude-code"
_MOVED = {"CLAUDE_CONFIG_DIR": ".claude", "CODEX_HOME": ".codex"}
_TOPICS = {
    **dict.fromkeys(("instruction file", "import"), "instructions"),
    **dict.fromkeys(("allow rule", "ask rule", "deny rule"), "permissions"),
    **dict.fromkeys(("file", "folder", "link", "setting"), "set-up"),
    "MCP server": "mcp",
}


async def inventory(client: Client, workspace: Path | None, settings: Settings) -> list[Check]:
    config, locations = client.services.config, client.services.locations
    folders = config.folders(workspace) if workspace else ()
    library = await find_skills(folders, locations.config_dir, client.env)
    found = [*library.found, *await found_commands(folders, locations.config_dir, client.env)]
    found += config.inventory(workspace)[0]
    found += _elsewhere(client.env, locations.user_home) if settings.other_agents else ()
    checks = []
    if workspace:
        policy = Policy(workspace=workspace, locations=locations, mode=settings.mode, rules=[settings.permissions])
        values, files = await to_thread.run_sync(
            lambda: instruction_files(policy, (), _set_ups_below(workspace), others=settings.other_agents)
        )
        found[:0] = files
        errors = (value.message for value in values.values() if isinstance(value, AgentlsError))
        checks += [Check(name="instructions", status="warning", message=message) for message in errors]

    def short(text: str) -> str:
        text = text.replace(f"{workspace}/", "") if workspace else text
        return text.replace(f"{locations.user_home}/", "~/")

    topics: dict[str, list[Found]] = defaultdict(list)
    for item in found:
        shortened = item._replace(file=short(item.file), name=short(item.name), left_out=short(item.left_out))
        topics[_TOPICS.get(item.kind, f"{item.kind}s")].append(shortened)
    skills = {name: each.description for name, each in library.skills.items() if each.for_model}
    listed = {"skills": skills, "agents": {name: each.description or "" for name, each in settings.agents.items()}}
    for topic, items in topics.items():
        checks += _checks(topic, items)
        if (limit := description_limit(listed.get(topic, {}))) < MAX_LISTING:
            message = f"To fit {MAX_LISTING:,} characters, the model sees at most {limit} of each description."
            checks.append(Check(name=topic, status="warning", message=message))
    return checks + list(_aliases(client, settings))


def _set_ups_below(workspace: Path) -> list[str]:
    """A path in each folder below that has one, as far as git knows. A session finds them as it works there."""
    if not (repository := Repository.around(str(workspace))):
        return []
    names = os.fsdecode(repository.run("ls-files", "-zco", "--exclude-standard") or b"").split("\0")
    folders = {f"{repository.top}/{found[1]}" for name in names if (found := _SET_UP.match(name))}
    return [f"{folder}/." for folder in sorted(folders) if folder.startswith(f"{workspace}/")][:_MAX_FOLDERS]


def _elsewhere(env: Mapping[str, str], home: str) -> Iterator[Found]:
    if os.path.isdir(_MANAGED):
        yield Found("folder", _MANAGED, left_out="managed settings are not read. Put their rules in config.toml")
    for variable, usual in _MOVED.items():
        if (folder := env.get(variable)) and os.path.realpath(folder) != os.path.realpath(f"{home}/{usual}"):
            yield Found("folder", folder, left_out=f"{variable} is not followed. Make ~/{usual} a link to it")


def _checks(topic: str, items: Sequence[Found]) -> Iterator[Check]:
    """One line for what is used, and one for each reason and place of what is not."""
    if used := Counter(_split(item)[0] for item in items if not item.left_out):
        places = ", ".join(place if count == 1 else f"{place} ({count})" for place, count in used.items())
        yield Check(name=topic, status="ok", message=f"{used.total()} of {len(items)} used, from {places}.")
    groups: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    for item in items:
        place, name = _split(item)
        for reason in filter(None, [item.left_out, *item.lost]):
            groups[place, reason, reason == item.left_out].append(name)
    for (place, reason, is_left_out), names in groups.items():
        which = f"In {place}: {', '.join(names)}" if any(names) else place
        message = f"Left out: {reason}.\n{which}" if is_left_out else f"In part: {reason}.\n{which}"
        yield Check(name=topic, status="warning", message=message)


def _split(item: Found) -> tuple[str, str]:
    """Where it is, and what it is called there."""
    if item.name:
        return item.file, item.name[:120]
    if library := _LIBRARY.fullmatch(item.file):
        return library[1], os.path.dirname(library[2]) if item.kind == "skill" else library[2]
    return item.file, ""


def _aliases(client: Client, settings: Settings) -> Iterator[Check]:
    if usual := client.services.models.keys.default_model(settings, client.env):
        for alias in MODEL_ALIASES:
            if names := [name for name, agent in settings.agents.items() if agent.model == alias]:
                model = model_like(settings, alias, usual)
                message = f"The model `{alias}` is {model} here, for {', '.join(names)}."
                yield Check(name="agents", status="ok" if alias in model.lower() else "warning", message=message)
