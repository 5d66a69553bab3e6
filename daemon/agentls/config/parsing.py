"""From the bytes of a settings file to `Settings`, or to an error that says what to mend.

Errors never quote a value or a line, which might hold a key.
"""

import json
import os
import re
import stat
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, get_args, get_origin
from unicodedata import normalize

from pydantic import BaseModel, ValidationError

from agentls.config.rules import check_rule
from agentls.config.settings import Settings, Table
from agentls.text.encoding import to_text
from agentls_protocol._json import MAX_DEPTH, check_values
from agentls_protocol.errors import AgentlsError

MAX_FILE_BYTES = 1_000_000
_COMMENT = r"//[^\n]*+|/\*(?>[^*]++|\*(?!/))*+\*/"
_CLOSING = rf"(?>\s++|{_COMMENT})*+[\]}}]"
_JSON_EXTRAS = re.compile(
    rf"""(?P<kept>(?> "(?>[^"\\]++|\\.)*+"? | [^"/,]++ | ,(?!{_CLOSING}) )++) | {_COMMENT} | , | (?P<open>/\*.*)""",
    re.DOTALL | re.VERBOSE,
)
_DEEP_KEY = re.compile(
    rf"""(?:^|[{{,[])(?:[ \t]*+(?:[\w-]++|"[^"\n]{{0,200}}+"|'[^'\n]{{0,200}}+')[ \t]*+\.){{{MAX_DEPTH}}}""",
    re.MULTILINE,
)
_EXPECTED = {
    "list_type": 'should be a list, as in ["a", "b"]',
    "string_type": "should be text in quotes",
    "dict_type": "should be a table",
    "model_type": "should be a table",
    "int_parsing": "should be a whole number",
    "float_parsing": "should be a number",
    "bool_parsing": "should be true or false",
    "missing": "is missing",
}


def invalid(path: str, problem: str) -> AgentlsError:
    return AgentlsError("config.invalid", f"{path}: {problem}")


def read_file(path: str) -> bytes | None:
    """None if there is no such file."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            raise invalid(path, "This should be a text file of at most 1 MB.")
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise invalid(path, f"It cannot be read ({error.strerror}).") from None


def decode(data: bytes) -> str:
    """The text, however an editor saved it."""
    return re.sub(r"\r+\n?", "\n", to_text(data))


def _load_toml(text: str) -> Table:
    if _DEEP_KEY.search(text):  # tomllib's memory would grow with the square of its parts
        raise ValueError(f"a key has over {MAX_DEPTH} parts")
    return tomllib.loads(text)


def parse_toml(path: str, data: bytes | None) -> Table:
    try:
        return _load_toml(decode(data or b""))
    except RecursionError:
        raise invalid(path, "It is nested too deeply.") from None
    except ValueError as error:
        raise invalid(path, f"This is not valid TOML: {error}.") from None


def read_table(path: str, limit: int | None = None) -> Table:
    """Another program's TOML, or its JSON with comments. Raises ValueError with the reason."""
    limit = limit or MAX_FILE_BYTES
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            raise ValueError(f"it is not a text file of at most {limit // 10**6} MB")
        with open(path, "rb") as file:
            check_values(data := file.read())
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror})") from None
    text = decode(data)
    del data
    language = "TOML" if path.endswith(".toml") else "JSON"
    try:
        table = _load_toml(text) if language == "TOML" else json.loads(_plain_json(text).rstrip() or "{}")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid {language}: {error}") from None
    if not isinstance(table, dict):
        raise ValueError("it must hold an object")
    return table


def _plain_json(text: str) -> str:
    """Comments and last commas become blanks, so that an error still names the right line and column."""
    return _JSON_EXTRAS.sub(lambda found: found["kept"] or found["open"] or re.sub(r"[^\n]", " ", found[0]), text)


def validate(path: str, table: Table) -> Settings:
    try:
        settings = Settings.model_validate(table)
    except ValidationError as error:
        raise invalid(path, " ".join(_explain(error))) from None
    tables = [(["agents", name, "permissions"], agent.permissions) for name, agent in settings.agents.items()]
    for place, rules in [(["permissions"], settings.permissions), *tables]:
        for verdict, texts in rules:
            for text in texts:
                try:
                    check_rule(text)
                except AgentlsError as error:
                    raise invalid(path, f"{dotted((*place, verdict))}: {error.message}") from None
    return settings


def dotted(keys: Sequence[str | int]) -> str:
    """A key as TOML spells it."""
    parts = (
        f"[{key}]" if isinstance(key, int) else "." + (key if re.fullmatch(r"[\w-]+", key) else json.dumps(key))
        for key in keys
    )
    return "".join(parts).removeprefix(".")


def _explain(error: ValidationError) -> list[str]:
    problems: dict[str, str] = {}
    # Of the branches of a union, the one that got furthest is the one that was meant.
    for problem in sorted(error.errors(include_url=False), key=lambda problem: -len(problem["loc"])):
        keys, section = _locate(problem["loc"])
        key = dotted(keys)
        if not any(known == key or known.startswith((f"{key}.", f"{key}[")) for known in problems):
            problems[key] = f"{key} {_describe(problem, keys, section)}".strip()
    return list(problems.values())[:5]


def _describe(problem: Mapping[str, Any], keys: list[str | int], section: type[BaseModel]) -> str:
    if problem["type"] == "extra_forbidden":
        return f"is not a setting. {_suggest(str(keys[-1]), section)}"
    if problem["type"] in _EXPECTED:
        return _EXPECTED[problem["type"]] + "."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if problem["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", message)
        if close := get_close_matches(normalize("NFKC", str(problem["input"])).strip().lower(), choices, 1):
            return f'{message.removeprefix("Input ")}. Did you mean "{close[0]}"?'
    return f"{message.removeprefix('Input ')}." if message.startswith("Input ") else f"is wrong: {message}."


def _suggest(name: str, section: type[BaseModel]) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    names = list(section.model_fields)
    if name in ("api_key", "key", "token") and "api_key_env" in names:
        return "Keys are not kept in settings: name a variable with api_key_env, or a command with api_key_command."
    if name not in names and name in Settings.model_fields:
        return "It belongs at the top of the file, above the first [table]."
    if name not in names and (home := next((place for place, other in _sections() if name in other.model_fields), "")):
        return f"It belongs under [{home}]."
    shuffled = [known for known in names if sorted(known) == sorted(name)]
    if close := shuffled or get_close_matches(name, names, 1) or [known for known in names if name.startswith(known)]:
        return f'Did you mean "{close[0]}"?'
    return f"The settings here are {', '.join(names)}."


def _sections(section: type[BaseModel] = Settings, place: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    for name, field in section.model_fields.items():
        if inner := _section_in(field.annotation):
            placeholder = ".MODEL" if name == "models" else ".NAME"
            inner_place = f"{place}{name}{placeholder if get_origin(field.annotation) is dict else ''}"
            yield inner_place, inner
            yield from _sections(inner, f"{inner_place}.")


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if get_origin(annotation) is None:
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _locate(location: Sequence[str | int]) -> tuple[list[str | int], type[BaseModel]]:
    """The keys of an error's location, without the labels of a union's branches, and the section it ends in."""
    keys: list[str | int] = []
    section: type[BaseModel] = Settings
    annotation: Any = Settings
    for key in location:
        choices = [choice for choice in get_args(annotation) if choice is not type(None)]
        if get_origin(annotation) is dict:
            annotation = choices[1]
        elif isinstance(key, str) and len(choices) > 1:
            annotation = _section_in(annotation)
            continue
        elif isinstance(key, str):
            section = _section_in(annotation) or section
            annotation = field.annotation if (field := section.model_fields.get(key)) else None
        keys.append(key)
    return keys, section
