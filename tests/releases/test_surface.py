"""Each release's public Python names, flags and settings are still there."""

import json

import pytest

from agentls_protocol import __version__
from tests.releases import RELEASES, each_release, numbers, surface


def recorded(release, part):
    return json.loads((release / "surface.json").read_text())[part]


def test_no_release_is_missing_from_the_record():
    major, minor, patch = last = numbers(RELEASES[-1].name)
    following = [(major, minor, patch + 1), (major, minor + 1, 0), (major + 1, 0, 0)]
    assert numbers(__version__) in [last, *following], "run `python -m tests.releases` at the commit that was released"


@each_release
def test_the_python_names_are_kept(release):
    names = recorded(release, "python")
    assert [(name, fact) for name in names for fact in surface.broken(names[name], surface.python_facts(name))] == []
    exported = {name for name in names if not name.startswith("agentls_protocol")}
    assert exported - set(surface.python_names()) == set()


@each_release
def test_the_commands_and_flags_are_kept(release):
    commands = recorded(release, "commands")
    assert [(name, fact) for name in commands for fact in surface.broken(commands[name], surface.flags(name))] == []


@each_release
def test_the_settings_are_kept(release):
    assert surface.broken(recorded(release, "settings"), surface.settings()) == []


class Released:
    def __init__(self):
        self.id = 1

    def run(self, text, mode=None): ...


@pytest.mark.parametrize(
    ("members", "told"),
    [
        ({"run": lambda self, text, mode=None: ...}, ["lost: .id"]),
        ({"id": 1, "run": lambda self, text, *, mode=None: ...}, ["lost: .run() takes mode at 1"]),
        ({"id": 1, "run": lambda self, text, /, mode=None: ...}, ["lost: .run() takes text="]),
        ({"id": 1, "run": lambda self, text, mode: ...}, ["new: .run() requires mode"]),
        ({"id": 1, "run": lambda self, text="", mode=None, more=1: ..., "stop": lambda self, why: ...}, []),
    ],
)
def test_a_break_is_named_and_an_addition_is_let_through(monkeypatch, members, told):
    def facts(members):
        monkeypatch.setattr(surface, "Sample", type("Sample", (), members | {"__module__": "agentls"}), raising=False)
        return surface.python_facts("tests.releases.surface:Sample")

    assert surface.broken(facts({"__init__": Released.__init__, "run": Released.run}), facts(members)) == told
