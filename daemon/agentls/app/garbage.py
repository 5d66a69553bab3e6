"""Keeps Python's garbage collector, which stops every thread, to short pauses."""

import gc
import sys
import time

import anyio

_YOUNG = 5000
"""New objects between two collections. At the default, every step would pause for one."""
_NEVER = 2**30
_TICK_SECONDS = 1
_QUIET_SECONDS = 0.01
"""Of processor time, in one tick."""
_DUE, _OVERDUE = 10, 2000
"""Collections of young objects since the last full one."""
_LONGEST_WAIT = 60
"""Seconds. Steady work never has a quiet moment, and leaves garbage too."""
_LIBRARY = 30
"""New modules."""


async def collect_when_quiet() -> None:
    """A full collection walks every object, so it waits until long work has let go of its own."""
    gc.set_threshold(_YOUNG, 0, _NEVER)
    modules, collected, latest = len(sys.modules), _young_collections(), time.monotonic() + _LONGEST_WAIT
    while True:
        used = time.process_time()
        await anyio.sleep(_TICK_SECONDS)
        if len(sys.modules) > modules + _LIBRARY:  # it lives for ever, as what was imported at the start does
            modules = len(sys.modules)
            gc.freeze()
        busy = time.process_time() - used > _QUIET_SECONDS
        if busy:  # Python counts new objects less freed ones, so the young pile up while a cache turns over
            gc.collect(1)
        if _young_collections() - collected >= (_OVERDUE if busy and time.monotonic() < latest else _DUE):
            gc.collect()
            collected, latest = _young_collections(), time.monotonic() + _LONGEST_WAIT


def _young_collections() -> int:
    return int(sum(generation["collections"] for generation in gc.get_stats()[:2]))
