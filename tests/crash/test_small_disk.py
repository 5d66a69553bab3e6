import os
import subprocess
import sys
from pathlib import Path

from tests.helpers.checks import require

# As the namespace's root, the daemon would put its socket in the folder of the real root's.
UNSHARE = ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount"]


def test_real_disks_that_are_full_or_read_only(tmp_path):
    """Mounting needs a namespace, which a process with threads cannot enter: those tests get a pytest of their own."""
    require("unshare", sys.platform == "linux" and not subprocess.run([*UNSHARE, "true"], check=False).returncode)
    tests = Path(__file__).with_name("on_a_small_disk.py")
    command = [*UNSHARE, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", tmp_path, tests]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}

    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
