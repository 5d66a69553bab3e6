"""Agents, skills and slash commands are Markdown files that may start with YAML front matter."""

import os
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentls.config.parsing import decode
from agentls.config.settings import AgentSettings, Table
from agentls.errors import explain

MAX_FILE_BYTES = 256_000
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_UNQUOTED_COLON = re.compile(r"^([\w-]+): +([^'\"|>\[{\s].*: .*)$", re.MULTILINE)


class Document(NamedTuple):
    fields: Table
    body: str

    @property
    def description(self) -> str:
        return self.line("description")

    def line(self, key: str) -> str:
        value = self.fields.get(key)
        return " ".join(value.split()) if isinstance(value, str) else ""


def read_document(path: str | Path) -> Document:
    """Raises ValueError with the reason."""
    try:
        # A repository's link must not turn a key or a device into a prompt.
        if not os.path.realpath(path).lower().endswith(".md") or not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError("it is not a Markdown file")
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(error.strerror) from None
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES // 1000} kB")
    text = decode(data).lstrip()
    if "\0" in text:
        raise ValueError("it is a binary file")
    if found := _FRONT_MATTER.match(text):
        return Document(_parse_fields(found[1]), text[found.end() :].strip())
    if text.partition("\n")[0].rstrip() == "---":
        raise ValueError("its front matter has no closing `---` line")
    return Document({}, text.rstrip())


def _parse_fields(text: str) -> Table:
    import yaml

    def quoted(line: re.Match[str]) -> str:
        return "{}: '{}'".format(line[1], line[2].rstrip().replace("'", "''"))

    try:
        try:
            fields = yaml.load(text, yaml.BaseLoader)  # every scalar stays text: a skill may be called `no`
        except yaml.YAMLError:
            # `description: Use when: …` is not YAML, but it is common and its meaning is plain.
            fields = yaml.load(_UNQUOTED_COLON.sub(quoted, text), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 2 if error.problem_mark else 2
        raise ValueError(f"its front matter is not YAML (line {line}): {error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"its front matter is not YAML: {error}") from None
    if not isinstance(fields, dict | None):
        raise ValueError("its front matter must be `key: value` lines")
    return {key: value for key, value in (fields or {}).items() if value not in ("", "null", "~")}


def library_folders(kind: str, project: Sequence[Path], config_dir: str, env: Mapping[str, str]) -> list[str]:
    """Where `skills` or `commands` are kept. Of two with one name, the earlier wins."""
    roots = [f"{folder}/{name}" for folder in reversed(project) for name in (".agentls", ".agents", ".claude")]
    roots.append(config_dir)
    if home := env.get("HOME"):
        roots += (f"{home}/.agents", f"{home}/.claude")
    return [f"{root}/{kind}" for root in roots]


def visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """In order of name. A folder that cannot be listed has none."""
    if os.access(folder, os.R_OK):  # most are missing, at every step, and this costs less than the exception
        with suppress(OSError), os.scandir(folder) as entries:
            return sorted((entry for entry in entries if entry.name[0] != "."), key=lambda entry: entry.name)
    return []


def markdown_agents(folder: Path, notices: list[str]) -> Table:
    """The `[agents]` table for a folder's files, each named after its file. One that is no agent gets a notice."""
    agents = {}
    for entry in visible_entries(folder):
        if entry.name.endswith(".md"):
            try:
                agents[entry.name.removesuffix(".md")] = _agent(read_document(entry.path))
            except ValueError as error:
                notices.append(f"The agent in {entry.path} is left out: {explain(error)}.")
    return agents


def _agent(document: Document) -> Table:
    # Other keys are checked strictly: a misspelt `read_only` must not give an agent that writes.
    fields = {key.replace("-", "_"): value for key, value in document.fields.items() if key not in ("name", "color")}
    for key in ("tools", "skills"):
        if isinstance(fields.get(key), str):
            fields[key] = fields[key].replace(",", " ").split()
    if document.body:
        fields["prompt"] = document.body
    return AgentSettings.model_validate(fields).model_dump(exclude_defaults=True)
