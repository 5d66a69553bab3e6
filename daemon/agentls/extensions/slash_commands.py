"""Slash commands: a prompt that starts with `/NAME` stands for a Markdown file, a skill or an MCP server's prompt."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from anyio import to_thread

from agentls.config.markdown import library_folders, read_document, visible_entries
from agentls.extensions.mcp import Servers
from agentls.extensions.skill_library import find_skills
from agentls.tools.base import ToolError
from agentls.workspace.workspace import Workspace
from agentls_protocol.errors import Action, AgentlsError
from agentls_protocol.status import CommandInfo

if TYPE_CHECKING:
    from agentls.extensions.mcp.server import Server

_INVOCATION = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$(ARGUMENTS\b|[1-9](?![0-9]|[.,][0-9]))")
MAX_DEPTH = 3

BUILT_IN = {
    name: CommandInfo(name=name, description=description, builtin=True, argument=argument, action=cast(Action, action))
    for name, argument, action, description in (
        ("compact", None, None, "Summarise the earlier conversation"),
        ("model", "MODEL", "pick-model", "Change the model"),
        ("agent", "AGENT", "pick-agent", "Change the agent"),
        ("mode", "MODE", "pick-mode", "Change what needs asking: ask, edits, auto or all"),
        ("rename", "TITLE", None, "Change the session's title"),
        ("new", None, "new-session", "Start a new session"),
        ("sessions", None, "pick-session", "Switch to another session"),
        ("review", None, "review", "Review the agent's changes"),
        ("fork", None, "fork", "Go on in a copy of this session"),
        ("export", None, "export", "Show this session as Markdown"),
    )
}


async def find_builtin(workspace: Workspace, env: Mapping[str, str], text: str) -> tuple[CommandInfo, str] | None:
    """The built-in command that `text` invokes, and its argument. None also if the user has one of that name."""
    if not (invocation := _INVOCATION.fullmatch(text.strip())) or (name := invocation[1]) not in BUILT_IN:
        return None
    config_dir = workspace.locations.config_dir
    own = (
        _command_files(workspace.folders, config_dir, env)
        | (await find_skills(workspace.folders, config_dir, env)).skills
    )
    return None if name in own else (BUILT_IN[name], invocation[2] or "")


async def expand_command(workspace: Workspace, env: Mapping[str, str], text: str) -> str | None:
    """What the model reads instead of `text`. None if it names no command, as in "/tmp is full"."""
    if not text.startswith("/") or not (invocation := _INVOCATION.fullmatch(text)):
        return None
    name, arguments = invocation[1], (invocation[2] or "").strip()
    config_dir = workspace.locations.config_dir
    if path := _command_files(workspace.folders, config_dir, env).get(name):
        try:
            return _fill((await to_thread.run_sync(read_document, path)).body, arguments)
        except ValueError as error:
            raise AgentlsError("command.invalid", f"The command in {path} cannot be used: {error}.") from None
    if skill := (await find_skills(workspace.folders, config_dir, env)).skills.get(name):
        return _fill(await to_thread.run_sync(skill.instructions), arguments, numbered=False)
    server_name, colon, prompt_name = name.partition(":")
    if colon and (server := Servers.of(workspace).named(server_name)):
        try:
            return await _expand_prompt(server, prompt_name, arguments, env)
        except ToolError as error:
            raise AgentlsError("command.invalid", error.message) from None
    return None


async def list_commands(
    workspace: Workspace | None, config_dir: str, env: Mapping[str, str], *, start_servers: bool = True
) -> list[CommandInfo]:
    project = workspace.folders if workspace else ()
    skills = (await find_skills(project, config_dir, env)).skills
    prompts = await Servers.of(workspace).prompts(env, start=start_servers) if workspace else {}
    described = {name: f"{prompt.usage}  {prompt.description}".strip() for name, prompt in prompts.items()}
    described |= {name: skill.description for name, skill in skills.items()}
    files = _command_files(project, config_dir, env)
    if files:
        described |= await to_thread.run_sync(lambda: {name: _describe(path) for name, path in files.items()})
    return [CommandInfo(name=name, description=description) for name, description in sorted(described.items())]


async def _expand_prompt(server: "Server", name: str, arguments: str, env: Mapping[str, str]) -> str:
    """Words fill the prompt's arguments in order, and the last takes the rest."""
    if (prompt := await server.find_prompt(name, env)) is None:
        raise ToolError(f"The MCP server {server.name} has no prompt {name!r}.")
    words, count = _words(arguments), len(prompt.arguments)
    if count and len(words) > count:
        words[count - 1 :] = [" ".join(words[count - 1 :])]
    given = dict(zip(prompt.arguments, words, strict=False))
    if any(required and argument not in given for argument, required in prompt.arguments.items()):
        raise ToolError(f"An argument is missing. Use it as /{server.name}:{name} {prompt.usage}")
    text = await server.get_prompt(prompt.name, given)
    return text if count else f"{text}\n\n{arguments}".rstrip()


def _command_files(project: Sequence[Path], config_dir: str, env: Mapping[str, str]) -> dict[str, str]:
    folders = library_folders("commands", project, config_dir, env)
    return {name: path for folder in reversed(folders) for name, path in _files_under(folder)}


def _files_under(folder: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """`git/commit.md` is the command `git:commit`."""
    for entry in visible_entries(folder):
        name = prefix + "-".join(entry.name.split())
        if name.endswith(".md"):
            yield name.removesuffix(".md"), entry.path
        elif prefix.count(":") < MAX_DEPTH:
            yield from _files_under(entry.path, f"{name}:")


def _describe(path: str) -> str:
    try:
        document = read_document(path)
    except ValueError as error:
        return f"Cannot be used: {error}."
    return document.description or document.body.partition("\n")[0].lstrip("# ")[:100]


def _fill(template: str, arguments: str, *, numbered: bool = True) -> str:
    """A template that has no place for the arguments gets them at its end."""
    if not template:
        raise ValueError("it is empty")
    values = {"ARGUMENTS": arguments}
    if numbered:
        words = _words(arguments)
        values |= {str(place + 1): words[place] if place < len(words) else "" for place in range(9)}
    if not any(key in values for key in _PLACEHOLDER.findall(template)):
        return f"{template}\n\n{arguments}".rstrip()
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)


def _words(arguments: str) -> list[str]:
    """Double quotes group words. Apostrophes and backslashes are plain text, as they are in prose."""
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"(?!\S)|(\S+)', arguments)]
