"""Everything that a step is run with, sampled once."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from agentls.agent.prompt.history import History
from agentls.agent.prompt.instructions import Values, read_instructions
from agentls.config.agents import agent_prompt, find_agent
from agentls.config.settings import AgentSettings, Settings
from agentls.providers.catalogue import Model, default_model, resolve_model, warm_catalogue
from agentls.providers.types import Preamble
from agentls.store.blobs import digest
from agentls.store.ids import new_id
from agentls.tools.base import Offer, Scope, Tool
from agentls.tools.registry import BUILT_IN
from agentls.tools.submit import submit_tool
from agentls.workspace.files.paths import as_path
from agentls_protocol import _json
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import NoteAdded, SessionUpdated, Usage, UsageCharged
from agentls_protocol.messages import Tokens
from agentls_protocol.sessions import Session

if TYPE_CHECKING:
    from agentls.agent.loop import Run
    from agentls.sessions.manager import Engine


@dataclass
class Setup:
    run: "Run"
    session: Session
    root: Session
    agent: AgentSettings
    model: Model
    scope: Scope
    history: History
    offered: dict[str, Tool]

    @property
    def engine(self) -> "Engine":
        return self.run.engine

    def tools(self) -> dict[str, Tool]:
        schema = self.run.turn.schema
        return self.offered | ({"submit": submit_tool(schema.schema)} if schema else {})

    def preamble(self) -> Preamble:
        system = f"{agent_prompt(self.session.agent, self.agent, self.model.family)}\n\n{self.history.block}"
        return Preamble(system, tuple(tool.spec for tool in self.tools().values()), cache_key=self.session.id)

    def call_scope(self) -> Scope:
        """The scope for a call. Which turn it belongs to is known only once the input has been promoted."""
        return replace(self.scope, turn_id=self.engine.store.messages.last_prompt_id(self.root.id) or "")

    def over_budget(self) -> bool:
        limit = self.scope.settings.limits.cost
        return limit is not None and (self.root.cost or 0) >= limit

    def charge(self, tokens: Tokens | None) -> Usage:
        """Prices a request, and charges the root if this is a child. The caller logs it for the session itself."""
        if tokens is None:
            return Usage()
        usage = Usage(tokens=tokens, cost=self.model.cost(tokens))
        if self.root.id != self.session.id:
            self.engine.publisher.log(self.root.id, UsageCharged(child_id=self.session.id, **dict(usage)))
        return usage


def model_by_default(engine: "Engine", settings: Settings, agent: AgentSettings, env: Mapping[str, str]) -> str | None:
    return agent.model or settings.model or default_model(settings, {**engine.services.models.keys.remembered, **env})


async def prepare(run: "Run") -> Setup:
    """Samples the session, and logs what the model has to be told before its next request."""
    engine = run.engine
    while True:
        setup, offers = await sample(run, for_a_step=True)
        now = engine.store.session(run.session_id)
        if (now.agent, now.model) == (setup.session.agent, setup.session.model):
            break  # else it was switched while a slow source got ready
    for message in (*engine.services.config.notices(setup.scope.workspace), *(n for o in offers for n in o.notices)):
        engine.notice(run.session_id, message)
    history = setup.history
    _note_changes(
        setup, read_instructions(setup.scope, _guidance(setup, offers), history.instructions, history.visited)
    )
    history.visited.clear()
    return setup


async def sample(run: "Run", *, for_a_step: bool) -> tuple[Setup, list[Offer]]:
    """Unless it is for a step, nothing is logged and no server is started."""
    engine, services = run.engine, run.engine.services
    session = engine.store.session(run.session_id)
    workspace = as_path(session.workspace)
    if not os.path.isdir(workspace):
        raise AgentlsError("workspace.missing", f"{workspace} is gone. Restore it, or move the session elsewhere.")
    settings = services.config.load(workspace)
    agent = find_agent(settings, session.agent)
    if for_a_step:
        session = _follow_settings(run, session, settings, agent)
    if not session.model:
        raise AgentlsError(
            "model.none",
            "No model is set up. Export a key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, "
            f'or put model = "PROVIDER/MODEL" in {services.locations.config}. `agentls doctor` can help.',
        )
    await warm_catalogue(settings, session.model)
    model = resolve_model(settings, session.model)
    lineage = engine.lineage(session)
    scope = Scope(
        session_id=session.id,
        root_id=lineage[-1].id,
        turn_id="",
        workspace=workspace,
        settings=settings,
        agent=session.agent,
        model=model.id,
        family=model.family,
        policy=engine.policy(session, settings=settings, agent=agent),
        client_id=run.sender.id,
        env=services.command_env(settings, run.sender.env),
        services=services,
        depth=len(lineage) - 1,
    )
    offers = [await source.offer(scope) for source in services.sources if for_a_step]
    history = engine.history(session.id, model) if for_a_step else History(engine.store, session.id, model)
    await history.catch_up()
    tools = [tool for tool in BUILT_IN if tool.spec.name in history.tools or tool.available(scope)]
    tools += [tool for offer in offers for tool in offer.tools]
    offered = _permitted(tools, [agent, *(find_agent(settings, each.agent) for each in lineage[1:])], lineage)
    return Setup(run, session, lineage[-1], agent, model, scope, history, offered), offers


def _follow_settings(run: "Run", session: Session, settings: Settings, agent: AgentSettings) -> Session:
    current = {"model": model_by_default(run.engine, settings, agent, run.sender.env), "mode": settings.mode}
    changed = {key: current[key] for key in session.defaults if current[key] not in (None, getattr(session, key))}
    if not changed:
        return session
    run.engine.publisher.log(session.id, SessionUpdated.model_validate(changed))
    return run.engine.store.session(session.id)


def _permitted(tools: Sequence[Tool], agents: Sequence[AgentSettings], lineage: Sequence[Session]) -> dict[str, Tool]:
    """A child gets no tool that one of its parents lacks."""
    if any(agent.read_only for agent in agents):
        tools = [tool for tool in tools if not tool.effects]
    for patterns in (*(agent.tools for agent in agents), *(session.tools for session in lineage)):
        if patterns is not None:
            tools = [tool for tool in tools if any(fnmatchcase(tool.spec.name, pattern) for pattern in patterns)]
    permitted: dict[str, Tool] = {}
    for tool in tools:
        permitted.setdefault(tool.spec.name, tool)
    return permitted


def _guidance(setup: Setup, offers: Sequence[Offer]) -> dict[str, str]:
    """What the model is told about its tools. Nothing is said of those that it cannot use."""
    guidance: dict[str, str] = {}
    for offer in offers:
        if not offer.tools or any(tool.spec.name in setup.offered for tool in offer.tools):
            guidance.update(offer.instructions)
    own = [f"- {name}: {agent.description}" for name, agent in setup.scope.settings.agents.items() if agent.description]
    if own and "delegate" in setup.offered:
        guidance["agents"] = "\n".join(["Further agents that you can delegate to:", *own])
    return guidance


def _note_changes(setup: Setup, values: Values) -> None:
    history, engine, session_id = setup.history, setup.engine, setup.session.id
    changes: dict[str, str | None] = dict.fromkeys(key for key in history.instructions if key not in values)
    for key, value in values.items():
        if isinstance(value, AgentlsError):
            if not history.instructions:
                raise value
            engine.notice(session_id, value.message)  # the model goes on with the last value that it had
        elif digest(data := _json.clean(value).encode()) != history.instructions.get(key):
            changes[key] = engine.store.blobs.put(session_id, data)
    new_tools = [name for name in setup.offered if name not in history.tools]
    if changes or new_tools:
        tools = [*history.tools, *new_tools] if new_tools else None
        note = NoteAdded(id=new_id("note"), instructions=changes or None, epoch=not history.instructions, tools=tools)
        engine.publisher.log(session_id, note)
