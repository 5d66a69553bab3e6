"""Each release's tests of the public API and its documented examples pass, unchanged, against the present code."""

import os
import re
import subprocess
import sys
import tomllib

import anyio
import pytest
from PIL import Image

from agentls.config.parsing import validate
from tests.helpers.calls import shell, write
from tests.helpers.turns import play
from tests.releases import RELEASES, ROOT, programs

TESTS_LEFT_OUT = {
    "tests/client/test_sessions.py::test_a_stream_catches_up_mid_sentence_with_no_gap_and_no_repeat": (
        "It cuts the connection by patching a private class."
    ),
}
# By a piece of their text.
EXAMPLES_LEFT_OUT = {
    "…": "It has a placeholder for a key or an id.",
    '"ID"': "It has a placeholder for an id.",
    "tests/": "It works on a checkout.",
    "npm ci": "It works on a checkout.",
    "npx ": "It downloads another program.",
    "RecordingProxy(": "It talks to a real provider.",
    "[language-server": "It holds an editor's settings.",
}
# The release's own tests run the examples of the first, and those of the second are tests.
SCRIPTING, TESTING = "docs/scripting.md", "docs/testing.md"
# The other examples of these are run from here. Later releases bring a suite for them.
WITHOUT_A_SUITE = [release for release in RELEASES if programs.EXAMPLES not in programs.files(release)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.decode(), re.MULTILINE | re.DOTALL)


def examples(language):
    return [
        pytest.param(code, id=f"{release.name}-{name}-{number}")
        for release in WITHOUT_A_SUITE
        for name, page in programs.files(release).items()
        if name.endswith(".md") and name not in (SCRIPTING, TESTING)
        for number, code in enumerate(blocks(page, language))
        if not any(piece in code for piece in EXAMPLES_LEFT_OUT)
    ]


def suites():
    """Less those that are the same as the present ones, or as an earlier release's: they run anyway."""
    patterns = ("docs/*.md", "tests/kit/*.py", "tests/client/*.py", programs.EXAMPLES)
    present = {str(path.relative_to(ROOT)): path.read_bytes() for each in patterns for path in ROOT.glob(each)}
    seen, found = set(inputs_of(present).values()), []
    for release in RELEASES:
        for name, tested in inputs_of(programs.files(release)).items():
            if tested not in seen:
                seen.add(tested)
                found.append(pytest.param(release, name, id=f"{release.name}-{name}"))
    return found


def inputs_of(files):
    """Each suite's source, with the manual's examples if it reads the manual."""
    manual = [code for name in sorted(files) if name.startswith("docs/") for code in blocks(files[name], r"\w+")]
    return {
        name: (source, *(manual if re.search(rb"docs|helpers\.manual", source) else ()))
        for name, source in files.items()
        if name.startswith(programs.SUITES) and "/test_" in name
    }


def assert_pytest_passes(folder, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--basetemp", folder / "scratch", *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("release", "name"), suites())
def test_its_tests_pass(release, name, tmp_path):
    programs.unpack(release, tmp_path)
    assert_pytest_passes(tmp_path, name, *(f"--deselect={test}" for test in TESTS_LEFT_OUT))


def documented_tests():
    """Those that several releases share are run once."""
    found = {}
    for release in RELEASES:
        tests = tuple(code for code in blocks(programs.files(release)[TESTING], "python") if "def test_" in code)
        found.setdefault(tests, pytest.param(tests, id=release.name))
    return list(found.values())


@pytest.mark.parametrize("tests", documented_tests())
def test_its_documented_tests_pass(tests, tmp_path):
    for number, code in enumerate(tests):
        (tmp_path / f"test_{number}.py").write_text(code)
    assert_pytest_passes(tmp_path, "-p", "no:asyncio")


@pytest.mark.parametrize("code", examples("python"))
def test_its_python_examples_run(code, tmp_path):
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)


@pytest.mark.parametrize("code", examples("toml"))
def test_its_settings_examples_are_valid(code):
    validate("config.toml", tomllib.loads(code))


@pytest.mark.agentls(shared=True)
@pytest.mark.parametrize("code", examples("sh"))
async def test_its_shell_examples_run(agentls, code):
    """They run in a project where a session has changed a file and saved a rule."""
    agentls.seed({"src/cart.py": "total = 0\n"})
    Image.new("RGB", (4, 4)).save(agentls.workspace / "screenshot.png")
    subprocess.run(["git", "init", "-q"], cwd=agentls.workspace, env=agentls.env, check=True)
    chat = await agentls.chat(mode="edits")
    await play(agentls, chat, write("a.txt"), shell("ls"))
    assert (await chat.answer("always")).outcome == "completed"

    argv = ["bash", "-euo", "pipefail", "-c", code]
    done = await anyio.run_process(argv, stdin=subprocess.DEVNULL, env=agentls.env, cwd=agentls.workspace, check=False)

    assert done.returncode == 0, done.stderr.decode()
