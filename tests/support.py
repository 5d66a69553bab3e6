"""What tests of several areas share."""

import os

import pytest


def require(name, found):
    """Returns `found`. Without it the test skips, except in CI, which installs all that tests need."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; .ci/run installs it")
    return found
