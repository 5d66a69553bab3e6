"""All that the turn loop asks of the session in which it runs."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agentls.agent.prompt.history import History
from agentls.agent.prompt.system import built_in_prompt
from agentls.agent.turn import Turn
from agentls.config.settings import AgentSettings, Settings
from agentls.extensions.mcp.deferral import Deferred
from agentls.permissions.needs import Decision
from agentls.permissions.policy import Policy
from agentls.providers.catalogue import Model
from agentls.providers.stream import StreamEvent
from agentls.providers.transcript import Transcript
from agentls.providers.types import Entry, Preamble
from agentls.store.store import Store
from agentls.tools.base import Delegation, Scope, Tool
from agentls.workspace.workspace import Workspace
from agentls_protocol.asks import FilePreview
from agentls_protocol.base import Error
from agentls_protocol.events import AskClosed, AskOpened, DeltaKind, EventData, RetryScheduled, Usage
from agentls_protocol.messages import Tokens
from agentls_protocol.sessions import Input, RunResult, Session

RESULT_MISSING = Error(type="tool.result-missing", message="The provider ran this tool but never sent its result.")
Reader = Callable[[list[StreamEvent]], None]
"""Takes a reply as it streams, a network read at a time."""
Writer = Callable[[Model, Preamble], Awaitable[Transcript]]
"""Gives the conversation of a request. It is asked again when a refusal shows that the model wants it otherwise."""


@dataclass(frozen=True, slots=True)
class StepContext:
    """Everything that a step is run with, sampled once."""

    session: Session
    root: Session
    agent: AgentSettings
    model: Model
    scope: Scope
    """The part of it that tools see."""
    history: History
    tools: Mapping[str, Tool]
    """Those that the request offers."""
    deferred: Deferred | None = None

    def target(self, name: str, arguments: dict[str, Any]) -> tuple[Tool | None, dict[str, Any]]:
        """The tool that a call runs, and its own arguments."""
        return (self.deferred and self.deferred.target(name, arguments)) or (self.tools.get(name), arguments)

    @property
    def over_cost_limit(self) -> bool:
        limit = self.scope.settings.limits.cost
        return limit is not None and (self.root.cost or 0) >= limit

    def preamble(self) -> Preamble:
        prompt = self.agent.prompt or built_in_prompt(
            self.session.agent, self.model.family, frozenset(self.tools), read_only=self.scope.policy.read_only
        )
        system = f"{prompt}\n\n{self.history.block}"
        return Preamble(system, tuple(tool.spec for tool in self.tools.values()), cache_key=self.session.id)


@dataclass(frozen=True, slots=True)
class OpenAsk:
    ask: AskOpened
    workspace: Workspace
    previews: Sequence[FilePreview] = ()
    judge: Callable[[], Awaitable[Decision]] | None = None
    """Judges the call again, after a new rule or mode."""


class Host(Protocol):
    id: str
    store: Store
    """For reading. Events are written with `log`."""

    @property
    def turn(self) -> Turn: ...

    @property
    def patience(self) -> float | None: ...

    # The inbox

    def has_input(self) -> bool: ...

    def has_steer(self) -> bool: ...

    def due_compaction(self) -> Input | None: ...

    async def prepare(self) -> StepContext:
        """Samples the session, and logs what the model has to be told before its next request."""

    async def take_input(self, context: StepContext) -> StepContext:
        """Moves the input that is due into the turn, and returns the context with what follows from it."""

    def end_turn(self, result: RunResult, compaction_id: str | None = None) -> None:
        """Ends the turn and begins the next, or else only answers a request for compaction."""

    # The log

    def log(self, *events: EventData) -> None: ...

    def log_and_go_on(self, *events: EventData) -> None:
        """For what lies between a reply and the next request. Clients hear of it once that is on its way."""

    def log_soon(self, event: EventData, *, hold: bool = True) -> None:
        """For what nothing outside the step depends on yet, which may then share the commit of the step's end.

        Without `hold`, it is committed as soon as the step waits.
        """

    def delta(self, message_id: str, part_id: str, kind: DeltaKind, text: str, summary: str | None = None) -> None: ...

    def text_so_far(self, part_id: str) -> str: ...

    def settle_parts(self, error: Error) -> list[EventData]:
        """The events that close what the step has left open."""

    def tell_model(self, text: str) -> None: ...

    def notice(self, message: str) -> None: ...

    def charge(self, context: StepContext, tokens: Tokens | None) -> Usage:
        """Prices a request, and charges the root if this is a child. The caller logs it for the session itself."""

    # For steps and calls

    async def request(
        self, context: StepContext, write: Writer, preamble: Preamble, read: Reader, tail: Sequence[Entry] = ()
    ) -> None:
        """Calls the model. A `tail` is sent but not kept, and after it the model may call no tools."""

    async def wait(self, retry: RetryScheduled) -> float:
        """Logs the retry and waits for it. Returns the seconds waited, since the user can cut a patient wait short."""

    def is_outdated(self, context: StepContext) -> bool:
        """Whether the model, the agent or the settings have changed under a patient turn."""

    def policy(self, context: StepContext) -> Callable[[Settings | None], Policy]:
        """Gives it by the mode and the rules as they then are. Without settings, those are read again too."""

    async def ask(self, opened: OpenAsk) -> AskClosed: ...

    async def delegate(self, context: StepContext, call: dict[str, Any], work: Delegation) -> str:
        """Runs children for the call with these ids, and gives their report or says that it will come."""

    async def review(self, context: StepContext, prompt: Input) -> RunResult:
        """Takes the whole turn of a prompt that asks for a review."""

    def reporter(self, message_id: str) -> Callable[[str, bool], None]:
        """How work that this message starts reports its end, and says whether that is worth waking for."""

    def interrupt_root(self) -> object: ...
