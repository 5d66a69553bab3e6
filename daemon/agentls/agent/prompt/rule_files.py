"""Instructions besides a folder's AGENTS.md: other agents' files, their rules with path scopes, and `@path` imports."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from agentls.config.found import Found
from agentls.config.markdown import LIBRARIES, Document, parse_document, read_document, read_text
from agentls.config.others.folder import AGENT_FOLDERS, CLAUDE_SETTINGS
from agentls.config.secrets import is_secret
from agentls.config.watched import Finder, Watched
from agentls.permissions.policy import Policy
from agentls.text.listing import listing
from agentls.text.markdown import pieces
from agentls.text.paths import is_inside
from agentls.workspace.search.globs import Globs

FILE = "file:"
INDEX = "rules:"
MAX_TOLD = 100_000
"""Characters of all these files together, and as many again for those with a scope."""
MAX_HOPS = 4
MAX_IMPORTS = 100
MAX_FOLDER_IMPORTS = 500
"""Files that all import each other would be read thousands of times."""

_FILES = (
    ".claude/CLAUDE.md",
    ".github/copilot-instructions.md",
    ".cursorrules",
    "AGENTS.override.md",
    "CLAUDE.local.md",
)
_HOME_FILES = (".claude/CLAUDE.md", ".codex/AGENTS.md", ".codex/AGENTS.override.md", ".copilot/copilot-instructions.md")
_RULES = (".claude/rules", ".cursor/rules", ".github/instructions")
_HOME_RULES = (".claude/rules", ".copilot/instructions")
_SKILLS = tuple(f"{name}/skills" for name in LIBRARIES["skills"])
_NOT_BELOW = (
    *(f"{name}/{kind}" for kind in ("commands", "prompts") for name in LIBRARIES[kind]),
    *AGENT_FOLDERS,
    *CLAUDE_SETTINGS,
    *(".mcp.json", ".cursor/mcp.json", ".codex/config.toml"),
)
_ONLY_THERE = "it counts only in a session that starts in its folder"
_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |[^\s()])+)")
_LOOKS_LIKE_A_FILE = re.compile(r"(?:~|\.\.?)/.*|.*\.(?:md|mdc|txt)")


@dataclass(frozen=True)
class RuleFile:
    path: str
    real: str
    text: str
    globs: Sequence[str] = ()
    """It is told once the model works with a file that one of them matches."""
    on_request: bool = False
    """The model is told only that it is there."""
    description: str = ""
    importer: str = ""

    @cached_property
    def matcher(self) -> Globs:
        return _matcher(self.globs)


@dataclass
class _Folder:
    """What a folder has, each file followed by those that it imports."""

    finder: Finder
    home: str
    imported: set[tuple[str, str]] = field(default_factory=set)
    files: list[RuleFile] = field(default_factory=list)
    found: list[Found] = field(default_factory=list)

    @cached_property
    def scopes(self) -> Globs | None:
        """Those of all its files at once. Most paths are in none."""
        globs = [glob for file in self.files for glob in file.globs if not glob.startswith("!")]
        return _matcher(globs) if globs else None

    def add(self, path: str, importer: str = "", hops: int = 0, *, is_rule: bool = False) -> None:
        item = Found("import", importer, path) if importer else Found("instruction file", path)
        try:
            text = read_text(path)
            file = RuleFile(path, os.path.realpath(path), text.strip(), importer=importer)
            if is_rule:
                file = _rule(file, parse_document(text))
        except ValueError as error:
            self.found.append(item._replace(left_out=str(error)))
            return
        if file.text:
            self.files.append(file)
            self.add_imports(path, file.text, hops)

    def add_skill(self, path: str) -> None:
        """One below the workspace is offered as a rule on request is, so that the cached prefix stays."""
        item = Found("skill", path)
        try:
            document = read_document(path)
        except ValueError as error:
            self.found.append(item._replace(left_out=str(error)))
            return
        if document.flag("disable-model-invocation"):
            self.found.append(item._replace(left_out=_ONLY_THERE, minor=True))
        else:
            about = f"a skill. {document.description}".strip()
            self.files.append(RuleFile(path, os.path.realpath(path), "", on_request=True, description=about))

    def add_beside(self, path: str, main: str) -> None:
        """A CLAUDE.md mostly repeats the AGENTS.md beside it, unless one imports the other."""
        with suppress(ValueError):
            if (text := read_text(path).strip()) in (read_text(main).strip(), "@AGENTS.md", "AGENTS.md", ""):
                return
            if re.search(r"(?<!\S)@(\./)?AGENTS\.md", text):
                self.add(path)
                return
        if (main, path) not in self.imported:
            why = "the AGENTS.md beside it counts in its place. To use both, put `@CLAUDE.md` in that"
            self.found.append(Found("instruction file", path, left_out=why))

    def add_imports(self, path: str, text: str, hops: int) -> None:
        prose = " `".join(piece.body for piece in pieces(text) if piece.kind == "text") if "@" in text else ""
        names = dict.fromkeys(name.replace("\\ ", " ") for name in _IMPORT.findall(prose))
        for number, name in enumerate(each.partition("#")[0].rstrip(".,;:!?*\"'`") for each in names):
            bases = (os.path.dirname(path), re.split(r"/\.(?:cursor|github)/", path)[0])  # Cursor's start at the root
            places = [os.path.normpath(os.path.join(each, _expanded(name, self.home))) for each in bases]
            item = Found("import", path, name)
            if number >= MAX_IMPORTS or len(name) > 1000:
                self.found.append(item._replace(left_out=f"a file may have {MAX_IMPORTS} imports"))
                break
            if not (place := next((each for each in places if self.finder.has(each) and os.path.isfile(each)), None)):
                if _LOOKS_LIKE_A_FILE.fullmatch(name):
                    self.found.append(item._replace(left_out="there is no such file", minor=True))
            elif hops >= MAX_HOPS:
                self.found.append(item._replace(left_out=f"imports go only {MAX_HOPS} deep"))
            elif is_secret(place) or is_secret(os.path.realpath(place)):
                self.found.append(item._replace(left_out="it may hold secrets"))
            elif len(self.imported) >= MAX_FOLDER_IMPORTS:
                self.found.append(item._replace(left_out=f"a folder's files may have {MAX_FOLDER_IMPORTS} imports"))
                break
            elif (path, place) not in self.imported:
                self.imported.add((path, place))
                self.add(place, path, hops + 1)


def _expanded(name: str, home: str) -> str:
    return home + name[1:] if name.startswith("~/") else name


def _rule(file: RuleFile, document: Document) -> RuleFile:
    """Claude Code's hold always unless they have `paths`. Cursor's and Copilot's hold only where they say so."""
    scopes = [text for key in ("paths", "globs", "applyTo") for text in document.texts(key)]
    globs = [glob.strip(" \"'") for text in scopes for glob in re.findall(r"(?:\{[^{}]*\}|[^,\n])+", text)]
    if broken := [glob for glob in globs if glob and not _matcher([glob]).is_valid]:
        raise ValueError(f"{broken[0][:100]!r} is no pattern for paths")
    globs = list(filter(None, globs))
    if document.flag("alwaysApply") or not {"**", "**/*", "*"}.isdisjoint(globs):
        return RuleFile(file.path, file.real, document.body)
    on_request = not globs and "/.claude/rules/" not in file.path
    return RuleFile(file.path, file.real, document.body, globs, on_request, document.description)


def _matcher(globs: Sequence[str]) -> Globs:
    return Globs(f"/{glob[2:]}" if glob.startswith("./") else glob for glob in globs)


@lru_cache(maxsize=512)
def _in_folder(
    folder: str, home: str, main: str, *, is_home: bool, others: bool, below: bool = False
) -> Watched[_Folder]:
    """`main` is the folder's AGENTS.md, which is told elsewhere but may have imports.

    With `below`, it lies below the workspace, where nothing else looks for a set-up.
    """

    def make(finder: Finder) -> _Folder:
        result = _Folder(finder, home)
        if main and finder.has(main):
            with suppress(ValueError):  # its own reader says so
                result.add_imports(main, read_text(main), 0)
        if others and main.endswith("/AGENTS.md") and finder.has(second := f"{folder}/CLAUDE.md"):
            result.add_beside(second, main)
        for name in (_HOME_FILES if is_home else _FILES) if others else ():
            if finder.has(path := f"{folder}/{name}"):
                result.add(path)
        for name in (_HOME_RULES if is_home else _RULES) if others else ():
            for path in finder.files(f"{folder}/{name}", result.found):
                if path.endswith((".md", ".mdc")):
                    result.add(path, is_rule=True)
        for name in _SKILLS if below else ():
            for path in finder.files(f"{folder}/{name}", result.found, leaf="SKILL.md"):
                result.add_skill(path)
        for name in _NOT_BELOW if below else ():
            if finder.has(path := f"{folder}/{name}"):
                result.found.append(Found("file", path, left_out=_ONLY_THERE, minor=True))
        return result

    return Watched(make)


class Rules:
    """Gathers what one request is told."""

    def __init__(self, policy: Policy, project: str, known: Collection[str], visited: Collection[str], *, others: bool):
        self._policy, self._project, self._known, self._visited, self._others = policy, project, known, visited, others
        self._room = [MAX_TOLD, MAX_TOLD]
        self._texts: set[str] = set()
        self.found: list[Found] = []

    def of_home(self) -> Mapping[str, str]:
        home = self._policy.locations.user_home
        return self._told(_in_folder(home, home, "", is_home=True, others=self._others).get(), home, "", own=True)

    def of_folder(self, folder: str, main: str, text: str, *, own: bool = False) -> Mapping[str, str]:
        """`main` is its AGENTS.md, with that `text`. The user's `own` folder has nothing else."""
        home = self._policy.locations.user_home
        self._texts.add(text.strip())
        others = self._others and not own and folder != home
        below = others and folder.startswith(f"{self._policy.workspace}/")
        found = _in_folder(folder, home, main, is_home=False, others=others, below=below).get()
        return self._told(found, folder, main, own=own)

    def _told(self, found: _Folder, folder: str, main: str, *, own: bool) -> dict[str, str]:
        self.found += found.found
        if not found.files:
            return {}
        start = f"{self._policy.workspace if own else folder}/"
        inside = (path.removeprefix(start) for path in self._visited if path.startswith(start))
        paths = [path for path in inside if found.scopes and _covers(found.scopes, path)]
        told, index, reached = dict[str, str](), dict[str, str](), {"", main}
        for file in found.files:
            if file.importer not in reached:
                continue
            kind = "instruction file" if file.text else "skill"
            item = Found("import", file.importer, file.path) if file.importer else Found(kind, file.path)
            if (file.importer or file.real != file.path) and (why := self._why_not(file, folder, own=own)):
                self.found.append(item._replace(left_out=why))
                continue
            if file.globs or file.on_request:  # it stays in the index once it is told, so that the index never changes
                scope = f"for {', '.join(file.globs)}" if file.globs else ""
                index[file.path] = "; ".join(filter(None, [scope, file.description])) or "when the user names it"
            if self._applies(file, paths):
                if file.text in self._texts:
                    reached.add(file.path)
                elif len(file.text) <= self._room[bool(file.globs)]:
                    self._room[bool(file.globs)] -= len(file.text)
                    self._texts.add(file.text)
                    reached.add(file.path)
                    told[FILE + file.path] = _scoped(file)
                else:
                    item = item._replace(lost=[f"the model is told only its name, past {MAX_TOLD:,} characters in all"])
                    index.setdefault(file.path, "always")
            self.found.append(item)
        return told | ({INDEX + folder: _listing(folder, tuple(index.items()))} if index else {})

    def _applies(self, file: RuleFile, paths: Sequence[str]) -> bool:
        if not file.globs:
            return not file.on_request
        return FILE + file.path in self._known or any(_covers(file.matcher, path) for path in paths)

    def _why_not(self, file: RuleFile, folder: str, *, own: bool) -> str | None:
        """A link or an import is judged as a read, and in no mode leads to a secret or out of the project."""
        if is_secret(file.real):
            return "it may hold secrets"
        if own:
            if file.importer and not any(is_inside(file.real, each) for each in self._own_places(file, folder)):
                return "it is outside the project and the folder of the file that imports it"
            return None if self._policy.lists(file.real) else "a rule forbids reading it"
        if not is_inside(file.real, self._project):
            return "it is outside the project"
        return None if self._policy.shows(file.real, approved=self._project) else "it may not be read unasked"

    def _own_places(self, file: RuleFile, folder: str) -> Iterator[str]:
        yield self._project
        yield os.path.dirname(os.path.realpath(file.importer))
        top = os.path.relpath(file.importer, folder).partition("/")[0]
        yield os.path.realpath(f"{folder}/{top}") if top != ".." else self._project


def _covers(matcher: Globs, path: str) -> bool:
    names = path.split("/")
    return any(matcher.match("/".join(names[:end]), end < len(names)) for end in range(1, len(names) + 1))


def _scoped(file: RuleFile) -> str:
    return f"These hold for {', '.join(file.globs)}.\n{file.text}" if file.globs else file.text


@lru_cache(maxsize=32)
def _listing(folder: str, index: tuple[tuple[str, str], ...]) -> str:
    return listing({path.removeprefix(f"{folder}/"): about for path, about in index})
