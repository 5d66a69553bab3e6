"""How the daemon runs git and other programs that it asks something."""

import subprocess

import pytest

from agentls.platform.capture import capture


def run(script, timeout=60, **options):
    return capture(["/bin/sh", "-c", script], cwd="/", env={"PATH": "/bin:/usr/bin"}, timeout=timeout, **options)


@pytest.mark.parametrize("size", [0, 1, 3_000_000])
def test_input_and_output_flow_at_once(size):
    given = bytes(range(250)) * (size // 250) + b"x" * (size % 250)

    done = run("cat; echo failed >&2; exit 3", given=given)

    assert (done.returncode, done.stdout, done.stderr) == (3, given, b"failed\n")


def test_a_program_need_not_read_its_input():
    assert run("echo done", given=b"x" * 3_000_000).stdout == b"done\n"


def test_output_that_goes_through_a_file_is_whole():
    assert run("head -c 40000000 /dev/zero").stdout == bytes(40_000_000)


@pytest.mark.parametrize("script", ["exec sleep 600", "exec sleep 600 >&- 2>&- <&-"])
def test_one_that_takes_too_long_is_ended(script):
    with pytest.raises(subprocess.TimeoutExpired):
        run(script, timeout=0.05)
