import sys

import pytest


@pytest.fixture(scope="session")
async def launcher():
    if sys.platform != "linux":
        pytest.skip("the launcher needs Linux")
    from tests.crash.launcher import Launcher

    async with Launcher.open() as launcher:
        yield launcher
