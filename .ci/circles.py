"""Fails if files import each other in a circle. Imports inside functions, and those only for types, count too.

import-linter's contracts compare packages, and so miss a circle through an `__init__.py`.
"""

import re
import sys
from pathlib import Path

import grimp

CLIENTS = Path(__file__).parents[1] / "editor_clients"

Imports = dict[str, set[str]]


def python() -> Imports:
    graph = grimp.build_graph("agentls", "agentls_protocol", "agentls_client", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def typescript() -> Imports:
    root = CLIENTS / "vscode"

    def name(path: Path) -> str:
        return re.sub(r"(/index)?(\.[jt]sx?)?$", "", path.resolve().relative_to(root.resolve()).as_posix(), count=1)

    def imports(path: Path) -> set[str]:
        found = re.findall(r'\b(?:from|import)[ (]"(\.[^"]*)"', path.read_text("utf-8"))
        return {name(path.parent / each) for each in found}

    return {name(path): imports(path) for folder in ("src", "webview") for path in (root / folder).rglob("*.ts*")}


def lua() -> Imports:
    root = CLIENTS / "nvim" / "lua"

    def name(path: Path) -> str:
        return ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".init")

    return {name(path): set(re.findall(r'require\("(.*?)"\)', path.read_text("utf-8"))) for path in root.rglob("*.lua")}


def shortest_circle(imports: Imports, start: str) -> list[str] | None:
    paths, seen = [[start]], set()
    for path in paths:
        for name in sorted(imports.get(path[-1], set()) - seen):
            if name == start:
                return path
            seen.add(name)
            paths.append([*path, name])
    return None


def circles(imports: Imports) -> list[list[str]]:
    """The shortest one through each file, once."""
    found = filter(None, (shortest_circle(imports, name) for name in sorted(imports, reverse=True)))
    return sorted({frozenset(circle): circle for circle in found}.values())


if __name__ == "__main__":
    lines = [
        f"{read.__name__}: {' -> '.join([*circle, circle[0]])}"
        for read in (python, typescript, lua)
        for circle in circles(read())
    ]
    sys.exit("\n".join(["These files import each other in a circle:", *lines]) if lines else 0)
