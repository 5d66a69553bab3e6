"""Records the present version as released."""

import shutil
import sys
import tempfile
from pathlib import Path

from agentls_protocol import __version__
from tests.releases import HERE, programs, protocol, store, surface

target = HERE / __version__
if target.exists():
    sys.exit(
        f"{__version__} is on record already. Raise the version first, or delete {target} if it was never released."
    )
with tempfile.TemporaryDirectory() as draft:
    for kind in (protocol, surface, programs, store):
        kind.record(Path(draft))
    print(shutil.copytree(draft, target))
