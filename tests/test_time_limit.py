import os
import re
import subprocess
import sys
from pathlib import Path

HANGING = """
import time, anyio, pytest

@pytest.fixture(scope="module")
async def shared():
    async with anyio.create_task_group() as group:
        group.start_soon(anyio.sleep_forever)
        yield
        group.cancel()

@pytest.fixture
async def stuck():
    yield
    await anyio.sleep_forever()

async def test_polls(shared, stuck):
    while True:
        await anyio.sleep(0.01)

async def test_cleans_up(shared):
    try:
        await anyio.sleep_forever()
    finally:
        await anyio.sleep_forever()

async def test_blocks(shared):
    time.sleep(600)

@pytest.mark.timeout(60)
async def test_after_them(shared):
    with anyio.move_on_after(0.01):
        await anyio.sleep_forever()
"""


def test_what_hangs_fails_and_the_run_goes_on(tmp_path):
    (tmp_path / "test_hanging.py").write_text(HANGING)
    plugins = ["-p", "pytest_timeout", "-p", "anyio.pytest_plugin", "-p", "tests.helpers.time_limit"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--disable-plugin-autoload",
        *plugins,
        "--anyio-mode=auto",
        "--timeout=1",
    ]
    env = {"PATH": os.defpath, "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([*command, "-v"], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)

    assert re.findall(r"^test_hanging.py::test_(\w+)\S* (\w+)", done.stdout, re.M) == [
        ("polls", "FAILED"),
        ("polls", "ERROR"),
        ("cleans_up", "FAILED"),
        ("blocks", "FAILED"),
        ("after_them", "PASSED"),
    ], done.stdout + done.stderr
    assert "await anyio.sleep(0.01)" in done.stdout
