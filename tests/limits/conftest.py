import psutil
import pytest

from agentls.testing import Rig
from agentls.testing.model import Reply
from tests.limits.capped import CAP


@pytest.fixture(scope="module")
async def capped(tmp_path_factory):
    async with Rig.open(tmp_path_factory.mktemp("capped")) as rig:
        psutil.Process(rig.pid).rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
        rig.model.respond(lambda request: Reply("Done."))
        yield rig


@pytest.fixture
async def chat(capped, tmp_path):
    """In a workspace of its own. Afterwards the same daemon must answer a prompt, and have met no bug."""
    pid, home, capped.workspace = capped.pid, capped.workspace, tmp_path
    logged = len(capped.log)
    yield await capped.chat(mode="all")
    capped.workspace = home
    assert (await (await capped.chat()).send("Still there?")).text == "Done."
    assert capped.pid == pid and not await capped.problems()
    assert [word for word in ("Traceback", "Warning:") if word in capped.log[logged:]] == []
