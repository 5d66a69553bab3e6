"""The requests that a server has not answered yet. What it sends without naming one is put down to them here."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import anyio

from agentls.extensions.mcp.elicitation import Elicitation

MAX_QUESTIONS = 16


@dataclass(eq=False)
class _Request:
    seconds: float
    elicitation: Elicitation | None
    scope: anyio.CancelScope
    error: Exception | None = None


_own: ContextVar[_Request | None] = ContextVar("request", default=None)
"""Known where a question comes in a request's answer, which is not so on the older protocols' pipes."""


class InFlight:
    def __init__(self) -> None:
        self._requests: list[_Request] = []
        self._questions: dict[anyio.CancelScope, list[_Request]] = {}
        """Each with the requests that it may belong to."""

    def __len__(self) -> int:
        return len(self._requests)

    @contextmanager
    def request(self, seconds: float, elicitation: Elicitation | None) -> Iterator[None]:
        request = _Request(seconds, elicitation, anyio.CancelScope(deadline=anyio.current_time() + seconds))
        self._requests.append(request)
        token = _own.set(request)
        try:
            with request.scope:
                yield
            if request.scope.cancelled_caught:
                raise request.error or TimeoutError
        finally:
            _own.reset(token)
            self._requests.remove(request)
            for question, owners in self._questions.items():
                if not any(owner in self._requests for owner in owners):
                    question.cancel()

    def fail(self, error: Exception) -> None:
        """For an error with no id. The request that it answers would otherwise wait until its timeout."""
        for request in self._requests:
            request.error = error
            request.scope.cancel()

    @contextmanager
    def question(self) -> Iterator[Elicitation | None]:
        """Whom to ask. Time stands still for their calls meanwhile, and the block is cancelled if those end."""
        own = _own.get()
        owners = [own] if own and own in self._requests else list(self._requests)
        askers = [owner.elicitation for owner in owners if owner.elicitation]
        if len({asker.session_id for asker in askers}) > 1:
            for asker in askers:
                asker.note("The server had a question, but not for which session. If the call failed, repeat it")
            askers = []
        if len(self._questions) >= MAX_QUESTIONS:
            for asker in askers:
                asker.note(f"The server's questions past the first {MAX_QUESTIONS} at once were not put to the user")
            askers = []
        with anyio.CancelScope() as scope:
            self._questions[scope] = owners
            try:
                for owner in owners:
                    owner.scope.deadline = math.inf
                yield askers[0] if askers else None
            finally:
                del self._questions[scope]
                for owner in owners:
                    if not any(owner in others for others in self._questions.values()):
                        owner.scope.deadline = anyio.current_time() + owner.seconds
