"""Finds the numbers that the source gives a name: constants, and the defaults and bounds of fields."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
_SOURCES = {
    "": "daemon/agentls",
    "protocol/": "protocol/agentls_protocol",
    "client/": "editor_clients/python/agentls_client",
    "nvim/": "editor_clients/nvim/lua/agentls",
    "vscode/": "editor_clients/vscode/src",
}
_CONSTANT = re.compile(
    r"^(?:export const |const |local |M\.)?(_?[A-Z][A-Z\d_, ]*)(?:: \w+)? = ([^;\n#]+?)(?: *(?:;|#|--).*)?$",
    re.MULTILINE,
)
_ARITHMETIC = re.compile(r"[A-Z\de_ .,()*/+<-]+")
_NUMBER = re.compile(r"\b\d+(?:_\d+)*\b")
_LIMIT = re.compile(r"[:_](MAX|LIMIT|BOUND|TIMEOUT)(_|$)|\.(max_length|le)$")


def named_numbers():
    """The numbers of each name, which is most often one."""
    found = {}
    for prefix, folder in _SOURCES.items():
        for file in (ROOT / folder).rglob("*"):
            module = prefix + str(file.relative_to(ROOT / folder).with_suffix(""))
            if file.suffix in (".py", ".lua", ".ts") and not module.startswith("testing/"):
                found |= numbers_in(module, file.read_text("utf-8"))
    return found


def numbers_in(module, text):
    named = _constants(text) | (_fields(text) if re.search(r"^class .*:$", text, re.MULTILINE) else {})
    return {f"{module}:{name}": numbers for name, numbers in named.items()}


def is_limit(name):
    return _LIMIT.search(name) is not None


def _constants(text):
    known = {}
    for names, source in _CONSTANT.findall(text):
        if (value := _evaluated(source, known)) is None:  # such as `10 if MACOS else 20`
            value = tuple(map(int, _NUMBER.findall(source)))
        known |= dict(zip(names.split(", "), value, strict=False)) if "," in names else {names: value}
    lists = {name: list(value) if isinstance(value, tuple) else [value] for name, value in known.items()}
    return {name.lstrip("_"): numbers for name, numbers in lists.items() if numbers}


def _fields(text):
    found = {}
    for kind in (node for node in ast.parse(text).body if isinstance(node, ast.ClassDef)):
        for field in (node for node in kind.body if isinstance(node, ast.AnnAssign)):
            name = f"{kind.name}.{field.target.id}"
            given = [(f"{name}.{node.arg}", node.value) for node in ast.walk(field) if isinstance(node, ast.keyword)]
            for key, node in [(name, field.value), *given]:
                if node and (value := _evaluated(ast.unparse(node), {})) is not None:
                    found[key] = [value]
    return found


def _evaluated(source, known):
    try:
        return eval(source, dict(known)) if _ARITHMETIC.fullmatch(source) else None
    except (NameError, SyntaxError, TypeError):
        return None
