"""What a turn has come to, and whether it goes on. Every way of going on unasked is bounded here."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from agentls.agent.bounds import Bounds
from agentls.agent.patience import Outage
from agentls.agent.stray_calls import has_stray_call
from agentls.tools.schemas import Schema
from agentls_protocol.base import Error
from agentls_protocol.messages import Finish
from agentls_protocol.sessions import Input, Outcome, RunResult

MAX_CONTINUATIONS = 2
MAX_REMINDERS = 2
MAX_STRAY_CALLS = 2
MAX_INVALID_RESULTS = 5
MAX_REPEATS = 3
_BROKE_OFF = "Your reply broke off through a fault of the provider or the network. The user has what you had written."
_AFTER_TEXT = f"{_BROKE_OFF} Go on from exactly there, even within a word. If you had finished, answer with nothing."
_AFTER_CALLS = f"{_BROKE_OFF} Go on, and repeat no call that has run."


@dataclass(frozen=True, slots=True)
class StepResult:
    finish: Finish
    text: str
    error: Error | None = None
    called: bool = False
    """It called local tools, whose results the model has yet to see."""
    signature: frozenset[int] = frozenset()
    """Its calls with their results, except those that wait."""
    last: bool = False
    """It was the last step that the agent is allowed."""
    waited_out: bool = False
    """Its error is one that the turn has waited out, and goes on from."""


@dataclass(frozen=True, slots=True)
class GoOn:
    note: str = ""


@dataclass(slots=True)
class Budget:
    """What has been spent since the user last spoke. A report starts a new turn, but not a new budget."""

    steps: int = 0
    continuations: int = 0
    """In a row, as are the next two."""
    silent_cuts: int = 0
    stray_calls: int = 0
    reminders: int = 0
    invalid_results: int = 0
    objections: int = 0
    repeats: int = 0
    last_signature: frozenset[int] = frozenset()
    outage: Outage | None = None


@dataclass
class Turn:
    inputs: list[Input] = field(default_factory=list)
    resumed: bool = False
    text: str = ""
    schema: Schema | None = None
    submitted: list[Any] = field(default_factory=list)
    """Empty, or the result, which may be null."""
    budget: Budget = field(default_factory=Budget)
    bounds: Bounds = field(default_factory=Bounds)
    keeps_bounds: bool = False
    """They are its parent's, or were given as it was resumed. Otherwise a user's prompt that starts it has its own."""
    delegated_in: str | None = None
    """For a child's task: the root's turn that it belongs to, however many have followed."""
    granted: list[str] = field(default_factory=list)
    """Allow rules besides those of its inputs."""
    broken_text: str = ""
    """What a reply had said when it broke off, until the next one goes on from it."""
    _cut_text: str = ""
    _commands: list[str] = field(default_factory=list)

    @property
    def begun(self) -> bool:
        return self.resumed or bool(self.inputs)

    @property
    def allow(self) -> list[str]:
        return [rule for item in self.inputs for rule in item.allow] + self.granted

    @property
    def may_have_answered(self) -> bool:
        """The reply that broke off was only text, and may have been whole."""
        return bool(self.broken_text and self._cut_text)

    def text_with(self, more: str) -> str:
        """Its answer so far, with what a step adds."""
        return (self._cut_text + more) or self.text

    def forget_cut_text(self) -> None:
        self._cut_text = self.broken_text = ""

    def bounds_with(self, inputs: list[Input]) -> Bounds:
        """Those to which these inputs would add."""
        return self.bounds if self.begun or self.keeps_bounds or all(item.synthetic for item in inputs) else Bounds()

    def take(self, inputs: list[Input], since: float) -> None:
        self.bounds = self.bounds_with(inputs)
        for item in inputs:
            self.bounds.tighten(item.deny, item.limits, since)
        self.inputs += inputs
        self._commands += [command for item in inputs for command in item.commands or ()]
        self.forget_cut_text()
        if not all(item.synthetic for item in inputs):
            self.budget = Budget()

    def take_commands(self) -> list[str]:
        """The inline shell commands of its inputs, each only once."""
        commands, self._commands = self._commands, []
        return commands

    def next(self) -> "Turn":
        return Turn(budget=self.budget, bounds=self.bounds)

    def result(self, outcome: Outcome, error: Error | None = None) -> RunResult:
        output = self.submitted[0] if self.submitted and outcome == "completed" else None
        return RunResult(outcome=outcome, text=self.text, output=output, error=error)

    def after(self, step: StepResult, tools: Collection[str]) -> RunResult | GoOn:
        said, self.text = self._cut_text + step.text, self.text_with(step.text)
        if step.waited_out and not self.submitted:
            self.broken_text = said or self.broken_text
            self._cut_text = "" if step.called else said
            return GoOn(_AFTER_CALLS if step.called else _AFTER_TEXT if step.text else "")
        self.broken_text = ""
        self._cut_text = self.text if step.finish == "length" and step.text else ""
        if step.error and not step.waited_out:
            return self.result("failed", step.error)
        if self.submitted:
            return self.result("completed")
        if step.last:
            return self.result("step-limit")
        budget = self.budget
        budget.continuations = budget.continuations + 1 if step.finish == "length" else 0
        is_silent = step.finish == "length" and not step.called and not step.text.strip()
        budget.silent_cuts = budget.silent_cuts + 1 if is_silent else 0
        if step.finish == "length":
            return self._after_cut()
        is_stray = bool(tools) and not step.called and has_stray_call(said, tools)
        budget.stray_calls = budget.stray_calls + 1 if is_stray else 0
        if is_stray:
            return self._after_stray_call()
        if budget.invalid_results >= MAX_INVALID_RESULTS:
            return self._failed("output.invalid", "The model kept submitting results that do not fit the schema.")
        if step.called:
            return self.result("no-progress") if self._is_stuck(step.signature) else GoOn()
        if not self.schema:
            return self.result("completed")
        budget.reminders += 1
        if budget.reminders <= MAX_REMINDERS:
            return GoOn("You have not handed in a result. Call the submit tool with it now.")
        return self._failed("output.missing", "The model stopped without submitting a result.")

    def _after_cut(self) -> RunResult | GoOn:
        if self.budget.silent_cuts > 1:  # each costs a whole limit of output, and leaves nothing
            said = "The model's thinking filled its output limit twice. Lower its effort, or raise its `max_output`."
            return self._failed("provider.invalid-output", said)
        if self.budget.continuations > MAX_CONTINUATIONS:
            return self._failed("provider.invalid-output", "The model's reply kept being cut off at its output limit.")
        if self.budget.silent_cuts:
            return GoOn(
                "Your thinking was cut off at the output limit, and is lost. Think less, and take a small step."
            )
        return GoOn("Your reply was cut off at the output limit. Go on from exactly there, in smaller pieces.")

    def _after_stray_call(self) -> RunResult | GoOn:
        if self.budget.stray_calls <= MAX_STRAY_CALLS:
            return GoOn(
                "Your reply has a tool call as plain text, so nothing was run. Make the call again, exactly in the "
                "form that your tools are described with. If it was only an example, put it in a code block."
            )
        return self._failed(
            "provider.invalid-output",
            "The model kept writing tool calls that its server left in the text. Check the server's tool parser and "
            'chat template, or set `tool_calls = "text"` for this model.',
        )

    def _is_stuck(self, signature: frozenset[int]) -> bool:
        budget = self.budget
        budget.repeats = budget.repeats + 1 if signature and signature == budget.last_signature else 1
        budget.last_signature = signature
        return budget.repeats >= MAX_REPEATS

    def _failed(self, kind: str, message: str) -> RunResult:
        return self.result("failed", Error(type=kind, message=message))
