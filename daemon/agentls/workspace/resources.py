"""What outlives a tool call, such as a job, a kernel or a server, belongs to a session or to a workspace."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from agentls.errors import logging_failure


class Resource:
    @property
    def alive(self) -> bool:
        """Whether its owner has to be kept in memory for it."""
        return bool(self.describe())

    @property
    def busy(self) -> bool:
        """Whether someone waits for this work, so that its owner must not be let go."""
        return False

    def describe(self) -> Sequence[str]:
        """A line for each job or kernel that is alive, for a summary of the history."""
        return ()

    async def rewind(self, message_ids: Collection[str]) -> None:
        """Ends what these messages started, since they are leaving the conversation."""

    async def close(self) -> None:
        """Ends all of it."""


R = TypeVar("R", bound=Resource)


class Resources:
    """One owner's resources, one of each class."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._held: dict[type[Resource], Any] = {}

    def __iter__(self) -> Iterator[Resource]:
        return iter(list(self._held.values()))

    def get(self, kind: type[R], *arguments: Any) -> R:
        """Makes it on first use."""
        if kind not in self._held:
            self._held[kind] = kind(*arguments)
        found: R = self._held[kind]
        return found

    def spawn(self, work: Callable[..., Awaitable[Any]], *arguments: Any) -> None:
        """Runs background work, whose failure is logged and takes nothing else along."""
        self._tasks.start_soon(logging_failure, work, *arguments)

    async def close(self) -> None:
        held, self._held = self._held, {}
        with anyio.CancelScope(shield=True):
            await anyio.amap(lambda resource: resource.close(), held.values())
