"""The VS Code chat's fold, under plain Node."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.folds.states import assert_agrees
from tests.helpers.checks import require

ESBUILD = Path(__file__).parents[2] / "editor_clients/vscode/node_modules/.bin/esbuild"


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    require("The extension's node_modules", ESBUILD.exists())
    bundle = tmp_path_factory.mktemp("player") / "play.js"
    source = Path(__file__).with_name("play.ts")
    subprocess.run([ESBUILD, source, "--bundle", "--platform=node", f"--outfile={bundle}"], check=True)
    return [require("Node", shutil.which("node")), bundle]


def test_the_fold_agrees_with_the_daemon(player, logs):
    played = subprocess.run(player, input=json.dumps(logs), stdout=subprocess.PIPE, encoding="utf-8", check=True)
    for log, states in zip(logs, json.loads(played.stdout), strict=True):
        assert_agrees(log, states, without=["asks", "session"])
