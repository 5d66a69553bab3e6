"""Who is on the other end of a connection."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

import anyio

from agentls.server.client_tools import ClientTools
from agentls.server.connection import Connection
from agentls.sessions.inbox import Sender
from agentls.sessions.manager import Sessions
from agentls_protocol.base import PatientParams
from agentls_protocol.editor import Access
from agentls_protocol.errors import AgentlsError

logger = logging.getLogger(__name__)

_LEVELS = ("observe", "prompt", "full")


@dataclass
class Daemon:
    """What all connections share."""

    sessions: Sessions
    client_tools: ClientTools
    clients: set["Client"] = field(default_factory=set)
    stopping: anyio.Event = field(default_factory=anyio.Event)
    """Set it to stop the daemon."""
    handing_over: bool = False

    def busy(self) -> bool:
        """Whether a stop would cut something short: a run, a job, or a request such as a revert."""
        return self.sessions.busy() or any(client.connection.is_answering for client in self.clients)

    def hand_over(self, reason: str) -> None:
        """Stops, for a client to start the next daemon."""
        if not self.stopping.is_set():
            logger.info("Making way for a new daemon: %s", reason)
            self.handing_over = True
            self.stopping.set()


@dataclass(eq=False)
class Client:
    id: str
    env: Mapping[str, str] = field(repr=False)
    connection: Connection
    daemon: Daemon
    access: Access = "full"
    subscriptions: dict[str, Callable[[], None]] = field(default_factory=dict)
    """What ends each of its subscriptions and watches."""
    _locks: WeakValueDictionary[str | None, anyio.Lock] = field(default_factory=WeakValueDictionary)

    def __post_init__(self) -> None:
        self.sessions = self.daemon.sessions
        self.services = self.sessions.services
        self.store = self.services.store

    @property
    def sender(self) -> Sender:
        return Sender(self.id, self.env, self.access == "full", lambda: not self.connection.closed)

    def sender_of(self, params: PatientParams) -> Sender:
        return replace(self.sender, patience=params.patience)

    def require(self, access: str, action: str) -> None:
        if _LEVELS.index(self.access) < _LEVELS.index(access):
            raise AgentlsError("access.denied", f"{action} needs `{access}` access; this client has `{self.access}`.")

    def lock(self, key: str | None) -> anyio.Lock:
        """Its requests about one thing, such as a session, take this in the order in which it sent them."""
        return self._locks.setdefault(key, anyio.Lock(fast_acquire=True))

    async def wait_for_lock(self, key: str | None) -> None:
        """Waits for the earlier requests that want it, if there are any."""
        if lock := self._locks.get(key):
            async with lock:
                pass

    def has_seen(self, session_id: str) -> None:
        """It knows how the session stands, so the user need not be notified of that."""
        if not self.connection.closed:
            self.services.notifier.seen(session_id)

    def start_watch(self, key: str, watch: Callable[[], Awaitable[None]]) -> None:
        """Runs it until `end_subscription`, or until another takes its key."""
        scope = anyio.CancelScope()

        async def run() -> None:
            with scope:
                await watch()

        self.end_subscription(key)
        self.subscriptions[key] = scope.cancel
        self.connection.start_soon(run)

    def end_subscription(self, key: str) -> bool:
        if end := self.subscriptions.pop(key, None):
            end()
        return end is not None
