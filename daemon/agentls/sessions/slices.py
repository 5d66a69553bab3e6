"""Long work on the event loop, which has to let other clients be answered."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from anyio.lowlevel import checkpoint

SLICE_SECONDS = 0.01

T = TypeVar("T")
R = TypeVar("R")


async def map_in_slices(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    results, paused = [], time.monotonic()
    for item in items:
        results.append(function(item))
        if time.monotonic() - paused > SLICE_SECONDS:
            await checkpoint()
            paused = time.monotonic()
    return results
