"""Ends a computation that takes too long, also in the middle of a regular expression."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError in the block, which must not await. Only the main thread can be interrupted."""

    def interrupt(*_: object) -> None:
        if is_inside:  # the signal may go to another thread, and reach us only after the block
            raise TimeoutError

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    is_inside = True
    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)  # again, in case the block swallows the error
    try:
        yield
    finally:
        is_inside = False
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
