"""The pages on settings, permissions and files say what the code does."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

from agentls.config.parsing import _section_in, _sections, validate
from agentls.config.settings import Rules, Settings
from agentls.permissions.needs import Need
from agentls.permissions.policy import Policy
from agentls_protocol._locations import Locations
from tests.helpers.manual import DOCS, examples
from tests.helpers.turns import as_gpt, tool_output


def table(page, *, after):
    """The cells of the first table below that pattern, without their backticks."""
    rows = re.search(after + r"(?s:.*?)^\| ---.*\n((?:\|.*\n)+)", (DOCS / page).read_text(), re.MULTILINE)[1]
    return [[cell.strip().strip("`") for cell in row.split("|")[1:-1]] for row in rows.splitlines()]


def verdict(workspace, mode, rules, action, subject):
    locations = Locations({"AGENTLS_HOME": str(workspace / "home")})
    policy = Policy(workspace=workspace, locations=locations, mode=mode, rules=[rules])
    return policy.judge(Need(action, str(Path(subject).expanduser()) if subject[0] == "~" else subject)).verdict


def default(field):
    value = field.get_default(call_default_factory=True)
    return (
        "required"
        if field.is_required()
        else ""
        if value is None or isinstance(value, BaseModel)
        else json.dumps(value)
    )


def test_every_setting_is_listed_with_its_default():
    for place, section in [("", Settings), *_sections()]:
        fields = {
            name: default(field) for name, field in section.model_fields.items() if not _section_in(field.annotation)
        }
        if fields and not place.startswith("agents.NAME."):
            heading = f"[{place}]" if place else "Top level"
            listed = {key: value for key, value, _ in table("settings.md", after=rf"^## .*{re.escape(heading)}")}
            assert listed.items() >= fields.items(), place
            assert listed.keys() - section.model_fields.keys() <= {"tools"}, place


def test_the_rules_cover_what_is_said(tmp_path):
    for rule, *subjects in table("permissions.md", after="## Rules"):
        verdicts = [verdict(tmp_path, "ask", Rules(allow=[rule]), rule.partition(":")[0], each) for each in subjects]
        assert verdicts == ["allow", "ask"], rule


def test_the_commands_that_only_look_are_those_shown(tmp_path):
    (tmp_path / ".env").touch()
    for command, expected, *_ in table("permissions.md", after="in a project with a `.env`"):
        assert verdict(tmp_path, "edits", Rules(allow=["look:*"]), "shell", command) == expected, command


def test_the_commands_get_the_verdicts_shown(tmp_path):
    (tmp_path / ".env").touch()
    (tmp_path / "private").mkdir()
    settings = validate("permissions.md", tomllib.loads(*examples("permissions.md", "toml")))
    for command, expected, _ in table("permissions.md", after="## How a command is judged"):
        assert verdict(tmp_path, settings.mode, settings.permissions, "shell", command) == expected, command


@pytest.mark.agentls(in_process=True)
async def test_the_patch_applies(agentls):
    as_gpt(agentls)
    agentls.seed({"cart.py": "def total(items):\n    return sum(items)\n", "old.py": ""})
    await tool_output(agentls, await agentls.chat(mode="edits"), "apply_patch", patch=examples("files.md", "diff")[0])
    assert agentls.snapshot() == {
        "shop/__init__.py": '"""The shop."""\n',
        "shop/cart.py": "def total(items):\n    return sum(item.price for item in items)\n",
    }
