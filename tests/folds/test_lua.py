"""The Neovim plugin's fold, in a real Neovim."""

import json
import subprocess
from pathlib import Path

from tests.editors.nvim.driver import PLUGIN, find_nvim
from tests.folds.states import assert_agrees

PLAYER = Path(__file__).with_name("play.lua")


def without_waiting(value):
    """The plugin takes asks from `session.changed`, and with them the status `waiting`. Its fold knows `running`."""
    return value | {"status": "running"} if value.get("status") == "waiting" else value


def test_the_fold_agrees_with_the_daemon(logs):
    logs = json.loads(json.dumps(logs), object_hook=without_waiting)
    argv = [find_nvim(), "--clean", "-l", PLAYER, PLUGIN]
    played = subprocess.run(argv, input=json.dumps(logs), stdout=subprocess.PIPE, encoding="utf-8", check=True)
    for log, states in zip(logs, json.loads(played.stdout), strict=True):
        assert_agrees(log, states, without=["asks"])
