"""Describes the public Python names, commands and settings, each as a list of facts that must stay true."""

import ast
import dataclasses
import dis
import inspect
import json
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import agentls_protocol
from agentls.config.settings import Settings

_LIBRARIES = ["agentls_client", "agentls.testing", "agentls.testing.editor", "agentls.testing.model"]
# The library makes these, so their constructors are private.
_HANDED_OUT = {"Chat", "Client", "FakeEditor", "Recorder", "Request", "Rig", "SessionHandle", "Turn", "TurnReport"}


def python_names():
    for module in _LIBRARIES:
        yield from (f"{module}:{name}" for name in import_module(module).__all__)
    for path in sorted(Path(agentls_protocol.__file__).parent.glob("[a-z]*.py")):
        for node in ast.parse(path.read_text("utf-8")).body:
            match node:
                case ast.Assign(value=ast.Call(func=ast.Name("TypeVar"))):
                    pass
                case ast.ClassDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                    if not name.startswith("_") and name != "TYPE_CHECKING":
                        yield f"agentls_protocol.{path.stem}:{name}"


def python_facts(name):
    """A function's parameters, or a class's members and theirs."""
    found = pkgutil.resolve_name(name)
    if inspect.isfunction(found):
        return sorted(_parameters("", found))
    if not inspect.isclass(found):
        return []
    facts = set()
    if found.__name__ not in _HANDED_OUT and (dataclasses.is_dataclass(found) or _has_own_constructor(found)):
        facts.update(_parameters("", found))
    for member in _members(found):
        facts.add(f".{member}")
        if inspect.isfunction(method := getattr(found, member, None)) or inspect.ismethod(method):
            facts.update(_parameters(f".{member}", method))
    return sorted(facts)


def _is_ours(cls):
    return cls.__module__.startswith("agentls")


def _has_own_constructor(cls):
    return any(_is_ours(base) and {"__init__", "__new__"} & vars(base).keys() for base in cls.__mro__)


def _members(cls):
    names = set()
    for base in filter(_is_ours, cls.__mro__):
        names |= vars(base).keys() | inspect.get_annotations(base).keys()
        if inspect.isfunction(constructor := vars(base).get("__init__")):
            names |= {step.argval for step in dis.get_instructions(constructor) if step.opname == "STORE_ATTR"}
    return {name for name in names if not name.startswith("_") and name != "model_config"}


def _parameters(owner, function):
    public = [each for each in inspect.signature(function).parameters.values() if not re.match("_|self$", each.name)]
    for index, each in enumerate(public):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{owner}() takes {each.kind.description} arguments"
            continue
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{owner}() takes {each.name}="
        if each.kind != each.KEYWORD_ONLY:
            yield f"{owner}() takes {each.name} at {index}"
        if each.default is each.empty:
            yield f"{owner}() requires {each.name}"


def broken(recorded, present):
    """The recorded facts that no longer hold. A requirement may go, but none may come."""
    lost = [f"lost: {fact}" for fact in recorded if fact not in present and "() requires " not in fact]
    required = [fact for fact in present if fact not in recorded and "() requires " in fact]
    return lost + [f"new: {fact}" for fact in required if (owner := fact.split("(")[0]) in recorded or not owner]


def _help(command):
    program = Path(sys.executable).with_name("agentls")
    return subprocess.run([program, *command.split(), "--help"], capture_output=True, text=True, check=True).stdout


def commands():
    names = re.findall(r"^  ([a-z]+)  ", _help(""), re.MULTILINE)
    return names + [f"daemon {action}" for action in re.findall(r"^    ([a-z]+)  ", _help("daemon"), re.MULTILINE)]


def flags(command):
    """Its flags, and the choices of each."""
    facts = set()
    for option in re.findall(r"^  (-.*?)(?:  |$)", _help(command), re.MULTILINE):
        names = re.findall(r"(?<!\S)-[\w-]+", option)
        choices = ",".join(re.findall(r"{(.*?)}", option)).split(",")
        facts.update(names, (f"{names[-1]} {choice}" for choice in choices if choice))
    return sorted(facts)


def settings():
    """Each key, with its types, values and default."""
    schema = Settings.model_json_schema()

    def facts(node, key):
        if "default" in node and node["default"] not in (None, [], {}):
            yield f"{key} defaults to {json.dumps(node['default'])}"
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        if key and node.get("type", "null") != "null":
            yield f"{key} takes {node['type']}"
        yield from (f"{key} takes {json.dumps(value)}" for value in node.get("enum", ()))
        for choice in node.get("anyOf", ()):
            yield from facts(choice, key)
        for name, field in node.get("properties", {}).items():
            yield from facts(field, f"{key}.{name}".lstrip("."))
        for inner, suffix in (("additionalProperties", ".*"), ("items", "[]")):
            if isinstance(node.get(inner), dict):
                yield from facts(node[inner], key + suffix)

    return sorted(set(facts(schema, "")))


def record(folder):
    surface = {
        "python": {name: python_facts(name) for name in python_names()},
        "commands": {command: flags(command) for command in commands()},
        "settings": settings(),
    }
    (folder / "surface.json").write_text(json.dumps(surface).replace('], "', '],\n"') + "\n")
