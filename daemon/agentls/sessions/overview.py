"""What someone who was away wants to know: what each session needs and has changed, and what was spent."""

import os
from functools import cache, partial
from pathlib import Path

from agentls.config.loader import project_root
from agentls.store.spending import spending
from agentls.store.store import Store
from agentls.tools.base import one_line
from agentls_protocol.asks import Ask
from agentls_protocol.sessions import Session
from agentls_protocol.usage import Spending


def with_overview(store: Store, session: Session) -> Session:
    facts = {"changed_files": store.changed_files(session), "waits_for": _waits_for(store, session)}
    return session.model_copy(update=facts)


def ask_in_a_line(ask: Ask) -> str:
    return one_line(f"Run {ask.command}" if ask.command and ask.tool == "shell" else ask.title) or ask.tool


def plan_in_a_line(session: Session) -> str | None:
    """If one is proposed, and nobody is at work on it."""
    if session.status == "idle" and session.plan and session.plan.status == "proposed":
        return f"Approve the plan: {session.plan.title}"
    return None


def _waits_for(store: Store, session: Session) -> str | None:
    if session.status == "waiting" and (asks := store.open_asks(session.id)):
        return ask_in_a_line(asks[0]) + (f" (and {len(asks) - 1} more)" if asks[1:] else "")
    inbox = store.inbox(session.id) if session.status == "idle" else []
    if prompts := sum(item.kind == "prompt" and not item.synthetic for item in inbox):
        return "A prompt has not started" if prompts == 1 else f"{prompts} prompts have not started"
    return plan_in_a_line(session)


async def usage(store: Store, since: int, workspace: Path | None) -> list[Spending]:
    root_of = cache(lambda folder: os.fspath(project_root(Path(folder))))
    found = await store.db.read_aside(partial(spending, since=since))
    for each in found:
        each.project = root_of(each.project)
    return [each for each in found if workspace is None or each.project == root_of(workspace)]
