"""A home that other machines can see."""

import fcntl
import os
import subprocess
import sys

import pytest

from agentls.app import election
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError
from tests.helpers.case_folding import mounted


def test_a_home_on_a_network_file_system_is_refused_untouched(tmp_path):
    (tmp_path / "home").mkdir()
    with mounted(tmp_path / "home", "sshfs") as home:
        command = [sys.executable, "-m", "agentls.cli", "sessions"]
        done = subprocess.run(command, env={"HOME": str(home)}, capture_output=True, text=True, check=False)
        assert done.returncode and "network file system (fuse.sshfs)" in done.stderr and "XDG_DATA_HOME" in done.stderr
        assert [path for path in home.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("holder", "said"),
    [("1 elsewhere", "A daemon on elsewhere is using"), ("", "Another machine"), ("{pid} {host}", None)],
)
def test_only_a_holder_on_this_machine_is_waited_for(tmp_path, monkeypatch, holder, said):
    monkeypatch.setattr(election, "_GRACE", 0)
    locations = Locations({"AGENTLS_HOME": str(tmp_path)})
    with open(locations.lock, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(holder.format(pid=os.getpid(), host=os.uname().nodename), end="", file=lock, flush=True)
        if said:
            with pytest.raises(AgentlsError, match=said):
                election.win(locations)
        else:
            assert not election.win(locations)
