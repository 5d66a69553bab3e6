import sys

import psutil
import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="psutil lists mapped files on Linux only")
async def test_the_daemon_loads_no_numpy_although_it_is_installed(agentls):
    pytest.importorskip("numpy")
    agentls.model.reply("Done.")
    await (await agentls.chat()).send("Hello.")

    mapped = [each.path for each in psutil.Process(agentls.pid).memory_maps()]

    assert any("pydantic_core" in path for path in mapped) and not any("numpy" in path for path in mapped)
