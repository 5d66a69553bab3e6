import signal

import pytest
from hypothesis import HealthCheck, settings

from agentls.testing.model import Reply
from tests.helpers import skips, time_limit
from tests.helpers.probe import Probe

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Under `nohup` or `&` these are ignored, which the programs that tests signal would inherit, unlike a handler.
for each in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(each) == signal.SIG_IGN:
        signal.signal(each, lambda *_: None)


def pytest_configure(config):
    config.pluginmanager.register(time_limit)


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        terminalreporter.section(f"{len(skipped)} skipped", yellow=True)
        terminalreporter.line("\n".join(skips.summary(skipped)))


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def obliging_model(agentls):
    """Answers every request for which no reply is queued."""
    agentls.model.respond(lambda request: Reply("Fine."))


@pytest.fixture
async def probe(agentls):
    return await Probe.register(agentls)
