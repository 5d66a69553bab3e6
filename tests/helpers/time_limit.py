"""Ends a test's setup, body or teardown that has passed pytest-timeout's limit, so that no run can hang.

That plugin's own alarm is not enough. It raises in the event loop and not in the test, whose task lives on in front of
every later one, and it is switched off by the first failure, which leaves the teardown with no limit.
"""

import asyncio
import faulthandler
import os
import signal

import pytest
from anyio._backends._asyncio import TestRunner
from pytest_timeout import is_debugging

LATE = "It passed its time limit."
REPEAT = 30
"""Cleanup can hang too, so the alarm rings again after this many seconds at most."""
LAST_RESORT = 120
"""If even that has not ended it this many seconds past the limit, the process prints its stacks and exits."""


class TimeLimit:
    def __init__(self):
        self._stderr = os.dup(2)  # the real one, while output is not captured
        self._seconds = {}
        self._rang = False
        self._task = None
        """anyio's, while it runs a test or a part of a fixture."""

    @pytest.hookimpl(optionalhook=True)
    def pytest_timeout_set_timer(self, item, settings):
        self._seconds = {item: settings.timeout}
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        if not (seconds := self._seconds.get(item)) or is_debugging():
            return (yield)
        self._rang = False
        signal.signal(signal.SIGALRM, self._ring)
        signal.setitimer(signal.ITIMER_REAL, seconds, min(seconds, REPEAT))
        faulthandler.dump_traceback_later(seconds + LAST_RESORT, exit=True, file=self._stderr)
        try:
            result = yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            faulthandler.cancel_dump_traceback_later()
        if self._rang:
            pytest.fail(LATE)
        return result

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem, sched):
        """xdist would give the same test to one new worker after another."""
        sched.config.pluginmanager.getplugin("dsession").shouldstop = f"A worker died in {crashitem}"

    def _ring(self, *_):
        __tracebackhide__ = True
        if is_debugging():
            return
        self._rang = True
        if not self._task or self._task is asyncio.current_task(self._task.get_loop()):
            pytest.fail(LATE)  # in the code that blocks
        self._task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self):
        if self._task and self._rang:
            self._task.cancel()

    async def run(self, function, /, *args, **kwargs):
        """Turns the cancellation into a failure, as the task has to live on: it holds the shared fixtures."""
        self._task = task = asyncio.current_task()
        try:
            return await function(*args, **kwargs)
        except asyncio.CancelledError as error:
            if self._rang:
                raise TimeoutError(LATE) from error
            raise
        finally:
            self._task = None
            while self._rang and task.cancelling():
                task.uncancel()


def pytest_configure(config):
    config.pluginmanager.register(limit := TimeLimit())
    # Private, but the one place that every async test and fixture passes.
    call = TestRunner._call_in_runner_task
    TestRunner._call_in_runner_task = lambda runner, /, *args, **kwargs: call(runner, limit.run, *args, **kwargs)
