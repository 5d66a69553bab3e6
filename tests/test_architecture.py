"""Keeps `docs/architecture.md` true, as far as a program can."""

import re
import subprocess
import tomllib
from pathlib import Path

from agentls.sessions.states import State

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()


def test_every_file_and_folder_that_it_names_is_there():
    sources = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True).split()
    named = set(re.findall(r"`([a-z_./]+(?:\.py|\.lua|\.ts|/))`", PAGE))

    assert len(named) > 50
    assert [name for name in named if not any(f"/{name}" in f"/{source}" for source in sources)] == []


def test_its_packages_are_in_the_order_that_lint_checks():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]

    assert [*re.findall(r"^\| `([a-z]+)` \|", PAGE, re.MULTILINE), "errors", "installation"] == contracts[0]["layers"]


def test_it_names_every_state():
    assert [state.name for state in State if f"`{state.name}`" not in PAGE] == []


def test_its_example_is_a_tool():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)

    assert (names["count"].spec.description, names["count"].subject) == ("Counts the words of a file.", "path")


def test_the_store_uses_no_sql_that_came_after_the_oldest_sqlite():
    newer = re.compile(
        r"\b(iif|concat|unixepoch|octet_length|string_agg|jsonb\w*)\(|->>|sqlite_schema|ON CONFLICT DO UPDATE"
        r"|\b(RETURNING|MATERIALIZED|STRICT|DROP COLUMN|NULLS (FIRST|LAST)|(RIGHT|FULL) JOIN|IS DISTINCT FROM)\b"
        r"|UPDATE \w+ SET \w+ = [\w.]+ FROM"
    )
    files = [file for kind in ("py", "sql") for file in (ROOT / "daemon/agentls/store").rglob(f"*.{kind}")]

    assert "SQLite 3.28" in PAGE and len(files) > 20
    assert [(file.name, found[0]) for file in files for found in newer.finditer(file.read_text())] == []
