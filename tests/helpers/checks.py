"""Expects refusals, and states what a test needs."""

import os
from contextlib import contextmanager

import pytest

from agentls_protocol.errors import AgentlsError
from tests.helpers.skips import NOT_INSTALLED

in_process = pytest.mark.agentls(in_process=True)


def require(name, found):
    """Returns `found`. Without it the test skips, except in CI, which installs all that tests need."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(name + NOT_INSTALLED)
    return found


async def refusal(request):
    """The error that a request must end in."""
    with pytest.raises(AgentlsError) as raised:
        await request
    return raised.value


@contextmanager
def refused(error_type, words=""):
    with pytest.raises(AgentlsError) as raised:
        yield raised
    assert raised.value.type == error_type, raised.value.message
    assert words in raised.value.message
