"""Keeps the event loop free for other clients: long work goes in slices, and a slow import to a thread."""

import asyncio
import time
from importlib import import_module
from types import ModuleType
from typing import Any

import anyio
import anyio.to_thread
from anyio.lowlevel import checkpoint_if_cancelled

_SLICE_SECONDS = 0.003
_NAP_SECONDS = 0.001
_PAUSE_SECONDS = 0.01
_IDLE_SECONDS = 0.0003
"""Of processor time. If the loop takes less during a nap, it has nothing else to do."""

_began: float | None = None
"""When the slice was first asked about, in this turn of the loop."""


def slice_is_over() -> bool:
    global _began
    if _began is None:
        _began = time.monotonic()
        asyncio.get_running_loop().call_soon(_end_slice)
    return time.monotonic() - _began > _SLICE_SECONDS


async def pace() -> bool:
    """For each round of a loop that may be long. Returns whether it paused, which short work never does."""
    if over := slice_is_over():
        await pause()
    return over


async def empty(items: list[Any]) -> None:
    """Even to free a long list of objects takes a while."""
    while items:
        items.pop()
        await pace()


async def pause() -> None:
    """Lasts while others have work, up to a limit: a prompt takes a dozen turns of the loop, not one."""
    _end_slice()
    until = time.monotonic() + _PAUSE_SECONDS
    while True:
        used = time.thread_time()
        await anyio.sleep(_NAP_SECONDS)
        if time.thread_time() - used < _IDLE_SECONDS or time.monotonic() > until:
            break
    await checkpoint_if_cancelled()  # a sleep that is over does not notice


async def load(module: str) -> ModuleType:
    return await anyio.to_thread.run_sync(import_module, module, abandon_on_cancel=True)


def _end_slice() -> None:
    global _began
    _began = None
