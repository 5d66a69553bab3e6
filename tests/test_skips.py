import os
import subprocess
import sys
from pathlib import Path

SAMPLE = """
import pytest
from tests.helpers.checks import require

@pytest.mark.parametrize("name", ["tmux", "Neovim", "Neovim"])
def test_one(name):
    require(name, None)

@pytest.mark.skip(reason="needs Linux")
def test_other(): ...
"""


def test_a_run_ends_with_what_it_skipped_and_how_to_get_it(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    env = {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PATH": os.defpath}
    argv = [sys.executable, "-m", "pytest", "-q", "-p", "tests.conftest"]

    *_, missing, cure, other, _ = subprocess.check_output(argv, cwd=tmp_path, env=env, text=True).splitlines()

    assert (missing, other) == ("3 need what is not installed: Neovim (2), tmux (1).", "1: needs Linux")
    assert "source .ci/tools" in cure
