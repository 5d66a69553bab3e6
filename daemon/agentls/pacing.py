"""Keeps the event loop free for other clients: long work goes in slices, and a slow import to a thread."""

import asyncio
import time
from importlib import import_module
from types import ModuleType
from typing import Any

import anyio
import anyio.to_thread

_SLICE_SECONDS = 0.003
_PAUSE_SECONDS = 0.001
"""A request takes several turns of the loop, so giving up a single one would not be enough."""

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
    _end_slice()
    await anyio.sleep(_PAUSE_SECONDS)


async def load(module: str) -> ModuleType:
    return await anyio.to_thread.run_sync(import_module, module, abandon_on_cancel=True)


def _end_slice() -> None:
    global _began
    _began = None
