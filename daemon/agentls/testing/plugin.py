"""The pytest plugin."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from agentls.testing._daemons import DaemonProcess
    from agentls.testing._rig import Rig


def pytest_configure(config: pytest.Config) -> None:
    usage = "agentls(in_process=False, shared=False): run the daemon inside the test, or share one process among tests"
    config.addinivalue_line("markers", usage)


@pytest.fixture(scope="session")
def _agentls_shared_daemon(tmp_path_factory: pytest.TempPathFactory) -> Iterator["DaemonProcess"]:
    from agentls.testing._daemons import DaemonProcess

    daemon = DaemonProcess(tmp_path_factory.mktemp("agentls"))
    yield daemon
    daemon.close()


@pytest.fixture
async def agentls(
    anyio_backend: object,  # asking for it makes anyio run the test, so a project needs no settings
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
) -> AsyncIterator["Rig"]:
    """A fresh home and workspace, a real daemon and a scripted model."""
    from agentls.testing._rig import Rig

    if anyio_backend == "trio":  # anyio also runs each test on trio, wherever that happens to be installed
        pytest.skip("agentls runs on asyncio")
    marker = request.node.get_closest_marker("agentls")
    options = dict(marker.kwargs) if marker else {}
    shared = request.getfixturevalue("_agentls_shared_daemon") if options.pop("shared", False) else None
    async with Rig.open(tmp_path_factory.mktemp("agentls"), _shared=shared, **options) as rig:
        yield rig
        problems = await rig.problems()
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
