"""Keeps `docs/limits.md` true. `names.toml` says what the code calls each of its figures."""

import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from tests.limits.capped import CAP
from tests.limits.source import ROOT, is_limit, named_numbers, numbers_in

pytestmark = pytest.mark.xdist_group("the page of limits")

PAGE = (ROOT / "docs/limits.md").read_text("utf-8")
NAMES = tomllib.loads(Path(__file__).with_name("names.toml").read_text("utf-8"))
UNITS = {"kB": 10**3, "MB": 10**6, "million": 10**6, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
UNITS |= {"minute": 60, "hour": 3600, "day": 86400}


@pytest.fixture(scope="module")
def code():
    return named_numbers()


def figures(line):
    plain = re.sub(r"`[^`]*`|\]\([^)]*\)", "", line)
    found = re.findall(rf"(\d(?:[\d,.]*\d)?)(?: ({'|'.join(UNITS)}))?", plain)
    return [float(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit in found]


def problems(page, code):
    page = page.replace(f"at {CAP >> 20} MiB", "")
    lines = [(line.split(" | ")[0].removeprefix("| "), figures(line)) for line in page.splitlines()]
    rows, stated = [(what, said) for what, said in lines if said], set()
    for what in {what for what, _ in rows} ^ NAMES["rows"].keys():
        yield f"{what!r} is in only one of the page and names.toml"
    for what, said in rows:
        groups = [each.split(" = ") for each in NAMES["rows"].get(what, ())]
        stated.update(*groups)
        yield from (f"{name} is not in the code" for group in groups for name in group if name not in code)
        yield from (f"{group} differ" for group in groups if any(code.get(x) != code.get(group[0]) for x in group))
        if groups and said != (real := [number for group in groups for number in code.get(group[0], ())]):
            yield f"{what!r} says {said}, and the code {real}"
    for name in filter(is_limit, code.keys() - stated):
        if not any(fnmatchcase(name, pattern) for pattern in NAMES["internal"]):
            yield f"{name} needs a row on the page, or a place under `internal` in names.toml"


def test_the_page_and_the_code_agree(code):
    assert sorted(problems(PAGE, code)) == []


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("| 8 KiB |", "| 8 kB |", "says [8000.0], and the code [8192]"),
        ("| 8 KiB |", "| 8 KiB, 9 lines |", "says [8192.0, 9.0]"),
        ("| Its headers | 8 KiB |", "| Its headers | Small |", "MAX_HEADER needs a row"),
        ("## Memory", "## Memory\nThere are 7 more.", "is in only one"),
    ],
)
def test_a_wrong_page_is_caught(code, old, new, told):
    assert any(told in problem for problem in problems(PAGE.replace(old, new), code))


@pytest.mark.parametrize(
    ("module", "source", "told"),
    [
        ("text/framing", "MAX_HEADER = 9 * 2**10", "and the code [9216]"),
        ("tools/new", "_MAX_THINGS = 5  # why", "tools/new:MAX_THINGS needs a row"),
        ("protocol/new", "class A(B):\n    b: str = Field(max_length=9)", "A.b.max_length needs a row"),
        ("nvim/editor/new", "local MAX_THINGS = 5 -- why", "MAX_THINGS needs a row"),
        ("agent/turn", "MAX_REMINDERS = 3", "differ"),
    ],
)
def test_a_new_or_changed_limit_is_caught(code, module, source, told):
    assert any(told in problem for problem in problems(PAGE, code | numbers_in(module, source)))
