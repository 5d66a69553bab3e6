"""Slash commands: a prompt that starts with `/NAME` stands for a Markdown file, a skill or an MCP server's prompt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import cast

from anyio import to_thread

from agentls.config.found import Found
from agentls.config.markdown import Document, library_folders, read_document
from agentls.config.watched import Finder, Watched
from agentls.extensions.mcp.source import Servers
from agentls.extensions.skills import Skill, find_skills, not_followed, variables
from agentls.extensions.templates import fill, split_words
from agentls.tools.base import ToolError
from agentls.workspace.workspace import Workspace
from agentls_protocol.errors import Action, AgentlsError
from agentls_protocol.status import CommandInfo

_INVOCATION = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)
_EDITORS_VARIABLE = re.compile(r"\$\{(?:input:[^}]{1,100}|selection|selectedText|file|fileBasename\w*|fileDirname)\}")
MAX_COMMANDS = 50

# The last three are ordinary prompts if words follow them and the session has no worktree.
_TAKE_ATTACHMENTS = ("plan", "approve", "fix", "resolve", "worktree", "apply", "discard")
BUILT_IN = {
    name: CommandInfo(
        name=name,
        description=description,
        builtin=True,
        takes_attachments=name in _TAKE_ATTACHMENTS or None,
        argument=argument,
        action=cast(Action, action),
    )
    for name, argument, action, description in (
        ("compact", "[INSTRUCTIONS]", None, "Summarise the earlier conversation"),
        ("model", "MODEL", "pick-model", "Change the model"),
        ("agent", "AGENT", "pick-agent", "Change the agent"),
        ("mode", "MODE", "pick-mode", "Change what needs asking: ask, edits, auto or all"),
        ("effort", "LEVEL", "pick-effort", "Change how hard the model thinks: default, none, low, medium, high, …"),
        ("rename", "TITLE", None, "Change the session's title"),
        ("publish", "PORT", None, "Let your browser reach a server in the sandbox"),
        ("unpublish", "PORT", None, "Close a published port"),
        ("new", None, "new-session", "Start a new session"),
        ("sessions", None, "pick-session", "Switch to another session"),
        ("changes", None, "review", "Keep or revert the agent's changes"),
        ("plan", "TASK", "plan", "Make a plan for a task, or open the one that there is"),
        ("approve", "[fresh] [NOTE]", None, "Build the plan, here or in a fresh context"),
        ("review", "[uncommitted | branch | against BASE | session] [FOCUS]", None, "Have an agent review the work"),
        ("findings", None, "findings", "Show the review's findings"),
        ("fix", "[NUMBERS] [NOTE]", None, "Fix the review's findings, or some of them"),
        ("dismiss", "[NUMBERS]", None, "Drop the review's findings, or some of them"),
        ("worktree", None, "worktree", "Start a session in a private copy of the project, or see this one's"),
        ("apply", None, "apply", "Merge the worktree's work onto your files"),
        ("resolve", "[NOTE]", None, "Bring your newer work into the worktree, and have the agent settle conflicts"),
        ("discard", None, "discard", "Remove the worktree"),
        ("fork", None, "fork", "Go on in a copy of this session"),
        ("export", None, "export", "Show this session as Markdown"),
    )
}


async def find_builtin(workspace: Workspace, env: Mapping[str, str], text: str) -> tuple[CommandInfo, str] | None:
    """The built-in command that `text` invokes, and its argument. None also if the user has one of that name."""
    if not (invocation := _INVOCATION.fullmatch(text.strip())) or (name := invocation[1]) not in BUILT_IN:
        return None
    own = await _own_commands(workspace.folders, workspace.locations.config_dir, env)
    return None if name in own else (BUILT_IN[name], invocation[2] or "")


@dataclass(frozen=True)
class Expansion:
    text: str
    commands: Sequence[str] = ()
    """Its inline shell commands."""
    notices: Sequence[str] = ()
    is_own: bool = True
    """It comes from a file, and not from a server."""


async def expand_command(workspace: Workspace, session_id: str, env: Mapping[str, str], text: str) -> Expansion | None:
    """What the model reads instead of `text`. None if it names no command, as in "/tmp is full"."""
    if not (invocation := _INVOCATION.fullmatch(text)):
        return None
    name, arguments = invocation[1], (invocation[2] or "").strip()
    if own := (await _own_commands(workspace.folders, workspace.locations.config_dir, env)).get(name):
        try:
            return await to_thread.run_sync(_expand, own, arguments, workspace, session_id)
        except ValueError as error:
            place = own.folder if isinstance(own, Skill) else own
            raise AgentlsError("command.invalid", f"The command in {place} cannot be used: {error}.") from None
    server_name, colon, prompt_name = name.partition(":")
    if colon and (server := Servers.of(workspace).named(server_name)):
        try:
            prompt = await server.expand_prompt(prompt_name, split_words(arguments), arguments, env)
        except ToolError as error:
            raise AgentlsError("command.invalid", error.message) from None
        return Expansion(prompt, is_own=False)
    return None


async def list_commands(
    workspace: Workspace | None, config_dir: str, env: Mapping[str, str], *, start_servers: bool = True
) -> list[CommandInfo]:
    prompts = await Servers.of(workspace).prompts(env, start=start_servers) if workspace else {}
    listed = {
        name: CommandInfo(name=name, description=f"{prompt.usage}  {prompt.description}".strip())
        for name, prompt in prompts.items()
    }
    if own := await _own_commands(workspace.folders if workspace else (), config_dir, env):
        own = {name: each for name, each in own.items() if isinstance(each, str) or each.in_menu}
        listed |= await to_thread.run_sync(lambda: {name: _describe(name, each) for name, each in own.items()})
    return [listed[name] for name in sorted(listed)]


async def found_commands(project: Sequence[Path], config_dir: str, env: Mapping[str, str]) -> list[Found]:
    def examine(name: str, path: str) -> Found:
        try:
            lost = _lost(_read(path), path) + [f"it hides the built-in /{name}"] * (name in BUILT_IN)
            return Found("command", path, lost=lost)
        except ValueError as error:
            return Found("command", path, left_out=str(error))

    files = await _command_files(project, config_dir, env)
    return await to_thread.run_sync(lambda: [examine(*each) for each in files.paths.items()] + files.found)


@dataclass
class _Files:
    paths: dict[str, str] = field(default_factory=dict)
    found: list[Found] = field(default_factory=list)
    """Those that are not among them."""


async def _own_commands(project: Sequence[Path], config_dir: str, env: Mapping[str, str]) -> dict[str, Skill | str]:
    """The user's skills and the paths of their command files. A file wins over a skill."""
    skills = (await find_skills(project, config_dir, env)).skills
    return {**skills, **(await _command_files(project, config_dir, env)).paths}


async def _command_files(project: Sequence[Path], config_dir: str, env: Mapping[str, str]) -> _Files:
    watched = _files_in(library_folders("commands", project, config_dir, env))
    return watched.current() or await to_thread.run_sync(watched.get)


@lru_cache(maxsize=32)
def _files_in(roots: tuple[str, ...]) -> Watched[_Files]:
    """`git/commit.md` is the command `git:commit`."""

    def make(finder: Finder) -> _Files:
        files = _Files()
        for root in roots:
            for path in (path for path in finder.files(root, files.found) if path.endswith(".md")):
                name = path[len(root) + 1 :].removesuffix(".md").removesuffix(".prompt" * root.endswith("prompts"))
                name = "-".join(name.replace("/", ":").split())
                if (first := files.paths.setdefault(name, path)) != path:
                    files.found.append(Found("command", path, left_out=f"{first} has the same name"))
        return files

    return Watched(make)


def _read(path: str) -> Document:
    if not (document := read_document(path)).body:
        raise ValueError("it is empty")
    return document


def _lost(document: Document, path: str) -> list[str]:
    unfilled = dict.fromkeys(_EDITORS_VARIABLE.findall(document.body) if path.endswith(".prompt.md") else ())
    return not_followed(document) + [f"{each} is not filled in" for each in unfilled]


def _expand(command: Skill | str, arguments: str, workspace: Workspace, session_id: str) -> Expansion:
    if isinstance(command, Skill):
        document, template, file = command.document, command.instructions(), command.folder / "SKILL.md"
    else:
        document, file = _read(command), Path(command)
        template = document.body
    names = [name for each in document.fields.get("arguments", []) if isinstance(each, str) for name in each.split()]
    names = document.line("arguments").split() or names
    known = variables(workspace, session_id, file.parent)
    is_ours = ".agentls" in file.parts or file.is_relative_to(workspace.locations.config_dir)
    numbered = not isinstance(command, Skill)
    text, commands, unfilled = fill(template, arguments, known, names, numbered=numbered, from_zero=not is_ours)
    if len(commands) > MAX_COMMANDS:
        raise ValueError(f"it has more than {MAX_COMMANDS} inline shell commands")
    lost = Found("command", str(file), lost=_lost(document, str(file)) + unfilled)
    return Expansion(text, commands, [lost.message] if lost.lost else [])


def _describe(name: str, command: Skill | str) -> CommandInfo:
    try:
        document = command.document if isinstance(command, Skill) else read_document(command)
    except ValueError as error:
        return CommandInfo(name=name, description=f"Cannot be used: {error}.")
    description = document.description or document.body.partition("\n")[0].lstrip("# ")[:100]
    return CommandInfo(name=name, description=description, argument=document.line("argument-hint") or None)
