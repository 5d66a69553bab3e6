"""Agents, skills and slash commands are Markdown files that may start with YAML front matter."""

import os
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from agentls.config.found import Found
from agentls.config.parsing import decode
from agentls.config.settings import AgentSettings, Table
from agentls.errors import explain

MAX_FILE_BYTES = 256_000
MAX_EXPANDED = 500_000
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_PROSE = re.compile(r"^([\w-]+): +((?:[^'\"|>\[{\s].*(?:: |:$)|[*@`]).*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
"""A value such as `Use when: …` or `**/*.ts`. It is not YAML, but it is common and its meaning is plain."""
_FIRST_PROSE = re.compile(r"^([\w-]+): +([^'\"|>\[{\s].*: .*)$", re.MULTILINE)
"""As much of that as release 0.1.0 took."""
_FIRST_AGENT_KEYS = {"description", "prompt", "model", "tools", "permissions", "steps", "read_only", "skills"}
_HINT = re.compile(r"^(argument-hint): +([^'\"|>\s].*)", re.MULTILINE)
"""`[branch] [note]` is text, and so is `[branch]`."""
LIBRARIES = {
    "skills": (".agentls", ".agents", ".claude", ".codex", ".cursor", ".github", ".copilot"),
    "commands": (".agentls", ".agents", ".claude", ".cursor"),
    "prompts": (".github", ".codex"),
}


class Document(NamedTuple):
    fields: Table
    body: str

    @property
    def description(self) -> str:
        return self.line("description")

    def line(self, key: str) -> str:
        value = self.fields.get(key)
        return " ".join(value.split()) if isinstance(value, str) else ""

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.line(key).lower()
        return value not in ("false", "no", "off", "0") if default else value in ("true", "yes", "on", "1")

    def texts(self, key: str) -> list[str]:
        """A list, or one text. Raises ValueError for anything else."""
        value = self.fields.get(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) for each in values):
            raise ValueError(f"its `{key}` must be text, or a list of texts")
        return values


def read_document(path: str | Path) -> Document:
    """Raises ValueError with the reason."""
    # A repository's link must not turn a key into a prompt.
    if not os.path.realpath(path).lower().endswith(".md"):
        raise ValueError("it is not a Markdown file")
    return parse_document(read_text(path))


def read_text(path: str | Path) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError("it is not a Markdown file")
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(error.strerror) from None
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES // 1000} kB")
    if "\0" in (text := decode(data)):
        raise ValueError("it is a binary file")
    return text


def parse_document(text: str, prose: re.Pattern[str] = _PROSE) -> Document:
    text = text.lstrip()
    if found := _FRONT_MATTER.match(text):
        return Document(_parse_fields(found[1], prose), text[found.end() :].strip())
    if text.partition("\n")[0].rstrip() == "---":
        raise ValueError("its front matter has no closing `---` line")
    return Document({}, text.rstrip())


@lru_cache(maxsize=4096)
def _parse_fields(text: str, prose: re.Pattern[str]) -> Table:
    import yaml

    def quoted(line: re.Match[str]) -> str:
        return "{}: '{}'".format(line[1], line[2].rstrip().replace("'", "''"))

    text = _HINT.sub(quoted, text)
    try:
        try:
            fields = yaml.load(text, yaml.BaseLoader)  # every scalar stays text: a skill may be called `no`
        except yaml.YAMLError:
            fields = yaml.load(prose.sub(quoted, text), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 2 if error.problem_mark else 2
        raise ValueError(f"its front matter is not YAML (line {line}): {error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"its front matter is not YAML: {str(error).splitlines()[0]}") from None
    if not isinstance(fields, dict | None):
        raise ValueError("its front matter must be `key: value` lines")
    _check_size(fields or {})
    return {key: value for key, value in (fields or {}).items() if value not in ("", "null", "~")}


def _check_size(fields: Table) -> None:
    """A few lines of aliases can stand for gigabytes."""
    pending: list[Any] = [fields]
    room = MAX_EXPANDED
    while pending:
        if (room := room - len(value := pending.pop()) - 1) < 0:
            raise ValueError(f"the aliases in its front matter stand for over {MAX_EXPANDED:,} characters")
        pending += [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ()


def library_folders(kind: str, project: Sequence[Path], config_dir: str, env: Mapping[str, str]) -> tuple[str, ...]:
    """Where `skills` or `commands` are kept. Of two with one name, the earlier wins."""
    return _library_folders(kind, tuple(project), config_dir, env.get("HOME"))


@lru_cache(maxsize=256)
def _library_folders(kind: str, project: tuple[Path, ...], config_dir: str, home: str | None) -> tuple[str, ...]:
    def under(folder: object, kind: str, names: Sequence[str]) -> list[str]:
        return [f"{folder}/{name}/{kind}" for name in names if folder]

    first, rest = LIBRARIES[kind][:3], LIBRARIES[kind][3:]
    roots = [root for folder in reversed(project) for root in under(folder, kind, first)]
    roots += [f"{config_dir}/{kind}", *under(home, kind, first[1:])]
    for folder in (*reversed(project), home):
        roots += under(folder, kind, rest) + (under(folder, "prompts", LIBRARIES["prompts"]) * (kind == "commands"))
    return tuple(dict.fromkeys(roots))


def visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """In order of name. A folder that cannot be listed has none."""
    if os.access(folder, os.R_OK):  # most are missing, at every step, and this costs less than the exception
        with suppress(OSError), os.scandir(folder) as entries:
            return sorted((entry for entry in entries if entry.name[0] != "."), key=lambda entry: entry.name)
    return []


def own_agent(file: str) -> tuple[str, Table | None, Found]:
    """Its name, which is its file's, and its settings unless it is left out."""
    try:
        return os.path.basename(file).removesuffix(".md"), _agent(read_document(file)), Found("agent", file)
    except ValueError as error:
        return "", None, Found("agent", file, left_out=explain(error))


def first_release_took(file: str) -> bool:
    """Whether release 0.1.0 could read this agent. The digests in its trust records leave out the others."""
    try:
        fields = parse_document(read_text(file), _FIRST_PROSE).fields
    except ValueError:
        return False
    return {key.replace("-", "_") for key in fields} <= {*_FIRST_AGENT_KEYS, "name", "color"}


def _agent(document: Document) -> Table:
    # Other keys are checked strictly: a misspelt `read_only` must not give an agent that writes.
    fields = {key.replace("-", "_"): value for key, value in document.fields.items() if key not in ("name", "color")}
    for key in ("tools", "skills"):
        if isinstance(fields.get(key), str):
            fields[key] = fields[key].replace(",", " ").split()
    if document.body:
        fields["prompt"] = document.body
    return AgentSettings.model_validate(fields).model_dump(exclude_defaults=True)
