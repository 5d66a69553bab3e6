"""Git as the user runs it, but with none of the settings of whoever runs the tests."""

import os
import subprocess

_OPTIONS = ("-c", "user.name=test", "-c", "user.email=test@example.com")
_ENV = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
# Not the device itself: as root, `git config --global` would replace it with a file.
_ENV |= {"GIT_CONFIG_GLOBAL": f"{os.devnull}/none", "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}


def git(folder, *arguments, **variables):
    """What it printed, stripped."""
    command, env = ["git", *_OPTIONS, *arguments], _ENV | variables
    return subprocess.run(
        command, cwd=folder, env=env, check=True, capture_output=True, errors="replace"
    ).stdout.strip()


def commit(agentls, files):
    """Writes the files and commits all that the workspace holds. A new repository starts on `main`."""
    agentls.seed(files)
    for arguments in (["init", "-b", "main"], ["add", "-A"], ["commit", "-m", "Work"]):
        git(agentls.workspace, *arguments)
