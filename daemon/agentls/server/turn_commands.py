"""The built-in slash commands that start a turn: from plan to build to review."""

import re
from collections.abc import Awaitable, Callable

from agentls.server.client import Client
from agentls.server.connection import validated
from agentls.server.methods.worktrees import resolve_conflicts
from agentls.sessions import approval
from agentls.sessions.reviews import requests
from agentls_protocol.findings import MAX_FINDINGS, FixParams, ReviewRequest
from agentls_protocol.plans import ApprovePlanParams
from agentls_protocol.sessions import Admitted, PromptParams

_NUMBERS = re.compile(r"(?:(?:#?\d{1,9}(?:[-–]\d{1,9})?|all|and)(?![\w-]|\.\w)[\s,.:]*)*")
_RANGE = re.compile(r"(\d+)(?:[-–](\d+))?")
_FRESH = re.compile(r"(?:--)?fresh(?![\w-])[\s,.:;]*", re.IGNORECASE)


def split_numbers(argument: str) -> tuple[list[int] | None, str]:
    """`1, 3-4 and keep the name` is findings 1, 3 and 4, with a note."""
    found = _NUMBERS.match(argument)
    end, numbers = found.end() if found else 0, set[int]()
    for first, last in _RANGE.findall(argument[:end]):
        low, high = sorted((int(first), int(last or first)))
        numbers.update(range(low, high + 1)[: MAX_FINDINGS + 1])
    return sorted(numbers) or None, argument[end:]


def split_fresh(argument: str) -> tuple[bool, str]:
    """`fresh, and be quick` asks for a fresh context, with a note."""
    found = _FRESH.match(argument)
    return bool(found), argument[found.end() if found else 0 :]


def is_only_text(client: Client, name: str, argument: str, params: PromptParams) -> bool:
    """A script's "/fix the typo" is a prompt like any other, unless the session has something for it to act on."""
    if name in ("worktree", "apply", "resolve", "discard") and (argument or not params.typed):
        return not client.store.session(params.session_id).worktree
    if params.typed:
        return False
    if name == "approve":
        return bool(split_fresh(argument)[1]) and not client.store.session(params.session_id).plan
    return (
        name in ("fix", "dismiss") and bool(split_numbers(argument)[1]) and not client.store.review(params.session_id)
    )


async def _plan(client: Client, argument: str, params: PromptParams) -> Admitted:
    return Admitted(id=await approval.to_planner(client.sessions, params, client.sender_of(params), argument))


async def _approve(client: Client, argument: str, params: PromptParams) -> Admitted:
    fresh, note = split_fresh(argument)
    wanted = ApprovePlanParams(session_id=params.session_id, fresh=fresh, note=note)
    return await approval.approve(client.sessions, wanted, client.sender_of(params), params)


async def _review(client: Client, argument: str, params: PromptParams) -> Admitted:
    request = validated(ReviewRequest, requests.parse(argument), "/review")
    return Admitted(id=await requests.start(client.sessions, params, request, client.sender_of(params)))


async def _fix(client: Client, argument: str, params: PromptParams) -> Admitted:
    numbers, note = split_numbers(argument)
    wanted = validated(FixParams, {"sessionId": params.session_id, "numbers": numbers, "note": note}, "/fix")
    return Admitted(id=await requests.fix(client.sessions, wanted, client.sender_of(params), params))


TURN_COMMANDS: dict[str, Callable[[Client, str, PromptParams], Awaitable[Admitted]]] = {
    "plan": _plan,
    "approve": _approve,
    "review": _review,
    "fix": _fix,
    "resolve": resolve_conflicts,
}
