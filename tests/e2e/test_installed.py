"""agentls as a user gets it: installed outside the checkout, from a wheel and from a git URL."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from agentls.testing.model import Call, ScriptedModel

ROOT = Path(__file__).parents[2]


def run(*argv, cwd=None):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST", "GIT_"))}
    done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *requirements):
    run(find_uv_bin(), "venv", "--python", sys.executable, folder)
    run(find_uv_bin(), "pip", "install", "--python", folder, *requirements)
    return folder / "bin"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it is now, uncommitted work included."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *step, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", folder, repository)
    return install(folder / "venv", *folder.glob("*.whl"), "pytest")


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    return install(tmp_path_factory.mktemp("git") / "venv", f"git+{repository.as_uri()}")


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_run_reads_edits_tests_and_answers(source, request, tmp_path):
    command = request.getfixturevalue(source) / "agentls"
    project, home = tmp_path / "project", tmp_path / "home"
    project.mkdir()
    home.mkdir()
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "check.py").write_text("from calc import add\nassert add(2, 3) == 5\nprint('it passes')\n")

    def agentls(*arguments):
        env = {"AGENTLS_HOME": str(home), "HOME": str(tmp_path), "PATH": f"{command.parent}:{os.defpath}"}
        return subprocess.run([command, *arguments], cwd=project, env=env, input="", capture_output=True, text=True)

    with ScriptedModel() as model:
        (home / "config.toml").write_text(model.settings())
        model.reply(Call("read", {"path": "calc.py"}))
        model.reply(Call("edit", {"path": "calc.py", "old_string": "a - b", "new_string": "a + b"}))
        model.reply(Call("shell", {"command": "python check.py"}))
        model.reply("Fixed.")
        try:
            done = agentls("run", "--mode", "edits", "--allow", "shell:python check.py", "Fix add")
        finally:
            agentls("daemon", "stop")

    assert (done.returncode, done.stdout) == (0, "Fixed.\n"), done.stderr
    read, _, checked = model.requests[-1].results
    assert "a - b" in read
    assert "it passes" in checked
    plugin = Path(json.loads(agentls("install", "nvim", "--json").stdout)["path"])
    assert (plugin / "lua/agentls/init.lua").exists()


def test_an_outside_project_passes_the_documented_tests_with_only_the_wheel_and_pytest(from_wheel, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/testing.md").read_text(), re.MULTILINE | re.DOTALL)
    examples = [block for block in blocks if "def test_" in block]
    for number, example in enumerate(examples):
        (tmp_path / f"test_{number}.py").write_text(example)
    said = run(from_wheel / "pytest", "-q", "--strict-markers", "--basetemp", tmp_path / "scratch", cwd=tmp_path)
    assert f"\n{len(examples)} passed" in said
