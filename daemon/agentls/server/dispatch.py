"""Our own methods: the one boundary at which params are checked and access is enforced."""

import difflib
import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pydantic import ValidationError

from agentls.errors import explain
from agentls.server import methods
from agentls.server.client import Client
from agentls.sessions.describe import described_result
from agentls_protocol.errors import AgentlsError
from agentls_protocol.methods import METHODS, SESSION_FORK, SESSION_PROMPT, SESSION_UPDATE, TOOL_REGISTER, Method

P = TypeVar("P")
R = TypeVar("R")

Handler = Callable[[Client, P], Awaitable[R]]

_HANDLERS: dict[str, Handler[Any, Any]] = {}
_HOLD_THE_LINE = {method.name for method in (SESSION_PROMPT, SESSION_UPDATE, SESSION_FORK, TOOL_REGISTER)}
"""These may wait for something before they take effect, and the client's next requests must not overtake them."""


def handles(method: Method[P, R]) -> Callable[[Handler[P, R]], Handler[P, R]]:
    def register(handler: Handler[P, R]) -> Handler[P, R]:
        _HANDLERS[method.name] = handler
        return handler

    return register


def load_handlers() -> None:
    for module in pkgutil.iter_modules(methods.__path__, f"{methods.__name__}."):
        importlib.import_module(module.name)


async def dispatch(client: Client, name: str, params: Any) -> Any:
    """Calls a method as this client. Other endpoints use it too, and get the same checks."""
    parsed = _checked(client, name, params)
    if (session_id := getattr(parsed, "session_id", None)) is not None:
        await client.its_turn(None)  # tools that it registered for all its sessions are in place
    if name in _HOLD_THE_LINE:
        async with client.line(session_id):
            result = await _HANDLERS[name](client, parsed)
    else:
        await client.its_turn(session_id)
        result = await _HANDLERS[name](client, parsed)
    return await described_result(client.services.store, result)


async def call_in_line(client: Client, name: str, params: Any) -> Any:
    """The same, from a handler that holds the client's line already."""
    return await _HANDLERS[name](client, _checked(client, name, params))


def _checked(client: Client, name: str, params: Any) -> Any:
    if name not in _HANDLERS:
        close = difflib.get_close_matches(name[:100], _HANDLERS, 1)
        hint = f"Did you mean {close[0]}?" if close else "`rpc.discover` lists them."
        raise AgentlsError("rpc.method-not-found", f"There is no method {name[:100]!r}. {hint}")
    method = METHODS[name]
    client.require(method.access, name)
    try:
        # Lua cannot tell an empty object from an empty list.
        return method.params.model_validate({} if params in (None, []) else params, strict=True, by_name=False)
    except ValidationError as error:
        raise AgentlsError("rpc.invalid-params", f"Bad params for {name}: {explain(error)}.") from None
