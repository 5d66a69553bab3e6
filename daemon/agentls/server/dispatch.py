"""Our own methods: the one boundary at which params are checked, access is enforced and sessions are found."""

import difflib
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any, TypeVar

from agentls.server.client import Client
from agentls.server.connection import validated
from agentls.sessions.describe import described
from agentls_protocol import methods
from agentls_protocol.base import Empty
from agentls_protocol.errors import AgentlsError

P = TypeVar("P")
R = TypeVar("R")

Handler = Callable[[Client, P], Awaitable[R | None]]
"""It returns None if the method's result is empty."""

_HANDLERS: dict[str, Handler[Any, Any]] = {}
_IN_ORDER = (
    methods.SESSION_PROMPT,
    methods.SESSION_UPDATE,
    methods.SESSION_FORK,
    methods.TOOL_REGISTER,
    methods.TRUST_SET,
    methods.PLAN_APPROVE,
    methods.PLAN_REVISE,
    methods.REVIEW_START,
    methods.FINDING_FIX,
    methods.FINDING_DISMISS,
)
"""These may wait for something before they take effect, and the client's next requests must not overtake them."""
_UNSUBSCRIBING = (methods.SESSION_UNSUBSCRIBE, methods.CHANGES_UNWATCH)
"""A subscription outlives its session."""


def handles(method: methods.Method[P, R]) -> Callable[[Handler[P, R]], Handler[P, R]]:
    def register(handler: Handler[P, R]) -> Handler[P, R]:
        _HANDLERS[method.name] = handler
        return handler

    return register


async def dispatch(client: Client, name: str, params: Any) -> Any:
    if name not in _HANDLERS:
        close = difflib.get_close_matches(name[:100], _HANDLERS, 1)
        hint = f"Did you mean {close[0]}?" if close else "`rpc.discover` lists them."
        raise AgentlsError("rpc.method-not-found", f"There is no method {name[:100]!r}. {hint}")
    method = methods.METHODS[name]
    client.require(method.access, name)
    parsed = validated(method.params, params, f"params for {name}", strict=True)
    if (session_id := getattr(parsed, "session_id", None)) is not None:
        await client.wait_for_lock(None)  # tools that it registered for all its sessions are in place
    if not (in_order := method in _IN_ORDER):
        await client.wait_for_lock(session_id)
    async with client.lock(session_id) if in_order else nullcontext():
        if session_id is not None and method not in _UNSUBSCRIBING:
            client.store.session(session_id)
        result = await _HANDLERS[name](client, parsed)
    if method.result is Empty:
        return Empty()
    if method is methods.SESSION_MESSAGES:  # its handler describes it
        return result
    return described(client.store, result)


async def call(client: Client, name: str, /, **params: Any) -> Any:
    """How the LSP and ACP endpoints act: as their client, and with the same checks."""
    return await dispatch(client, name, params)
