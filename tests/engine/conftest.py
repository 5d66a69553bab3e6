import pytest

from tests.engine.helpers import Probe, assert_logs_well_formed


@pytest.fixture
async def probe(agentls):
    return await Probe.register(agentls)


@pytest.fixture(autouse=True)
async def _well_formed_logs(agentls):
    """Whatever else a test here looks at, every log that it leaves must keep the grammar."""
    yield
    if agentls.pid is not None:
        await assert_logs_well_formed(agentls)
