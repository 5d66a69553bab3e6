"""All that the turn loop asks of the session in which it runs."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from agentls.agent.context import StepContext
from agentls.agent.turn import Turn
from agentls.config.settings import Settings
from agentls.permissions.needs import Decision
from agentls.permissions.policy import Policy
from agentls.providers.models import Models
from agentls.store.store import Store
from agentls_protocol.asks import FilePreview
from agentls_protocol.base import Error
from agentls_protocol.events import AskClosed, AskOpened, DeltaKind, EventData, Usage
from agentls_protocol.messages import Tokens
from agentls_protocol.sessions import Input, RunResult

RESULT_MISSING = Error(type="tool.result-missing", message="The provider ran this tool but never sent its result.")


class Team(Protocol):
    """The children of one `delegate` call."""

    @property
    def ids(self) -> list[str]: ...

    async def work(self) -> str: ...

    def work_in_background(self, report: Callable[[str, bool], None]) -> str: ...


class Host(Protocol):
    id: str
    store: Store
    """For reading. Events are written with `log`."""
    models: Models
    sleep: Callable[[float], Awaitable[None]]

    @property
    def turn(self) -> Turn: ...

    @property
    def env(self) -> Mapping[str, str]:
        """The environment of the turn's sender, with its keys."""

    # The inbox

    def has_input(self) -> bool: ...

    def due_compaction(self) -> Input | None: ...

    async def prepare(self) -> StepContext:
        """Samples the session, and logs what the model has to be told before its next request."""

    async def take_input(self, context: StepContext) -> StepContext:
        """Moves the input that is due into the turn, and returns the context with what follows from it."""

    def end_turn(self, result: RunResult, compaction_id: str | None = None) -> None:
        """Ends the turn and begins the next, or else only answers a request for compaction."""

    # The log

    def log(self, *events: EventData) -> None: ...

    def delta(self, message_id: str, part_id: str, kind: DeltaKind, text: str, summary: str | None = None) -> None: ...

    def text_so_far(self, part_id: str) -> str: ...

    def settle_parts(self, error: Error) -> list[EventData]:
        """The events that close what the step has left open."""

    def tell_model(self, text: str) -> None: ...

    def notice(self, message: str) -> None: ...

    def charge(self, context: StepContext, tokens: Tokens | None) -> Usage:
        """Prices a request, and charges the root if this is a child. The caller logs it for the session itself."""

    # For calls

    def request_slot(self, context: StepContext) -> AbstractAsyncContextManager[Any]: ...

    def policy(self, context: StepContext, settings: Settings | None) -> Policy:
        """By the mode and the rules as they are now. Without `settings`, those are read again too."""

    async def ask(
        self,
        context: StepContext,
        ask: AskOpened,
        previews: Sequence[FilePreview] = (),
        judge: Callable[[], Decision] | None = None,
    ) -> AskClosed: ...

    async def delegate(
        self, context: StepContext, tasks: Sequence[str], agent: str | None, output_schema: dict[str, Any] | None
    ) -> Team: ...

    def reporter(self, message_id: str) -> Callable[[str, bool], None]:
        """How work that this message starts reports its end, and says whether that is worth waking for."""

    def describe_resources(self) -> list[str]: ...

    def interrupt_root(self) -> None: ...
