"""Sampling a session's settings, model, rights, tools and instructions into a step's context."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from agentls import installation
from agentls.agent.host import StepContext
from agentls.agent.prompt import project, system
from agentls.agent.prompt.history import History
from agentls.agent.prompt.instructions import Values, read_instructions
from agentls.config.agents import MODEL_ALIASES, find_agent
from agentls.config.settings import AgentSettings, Rules, Settings
from agentls.extensions.mcp.deferral import defer
from agentls.permissions.policy import Policy
from agentls.process.sandbox import Sandbox
from agentls.providers.catalogue import load_model, model_like
from agentls.sessions import additional_folders, plans
from agentls.sessions.inbox import Sender, due
from agentls.sessions.runtime import Runtime
from agentls.sessions.services import Services
from agentls.store.blobs import digest
from agentls.store.ids import new_id
from agentls.text.listing import listing
from agentls.tools import sandboxing
from agentls.tools.base import Offer, Scope, Tool
from agentls.tools.changed_files import note_changes
from agentls.tools.registry import BUILT_IN
from agentls.tools.shell import shell
from agentls.tools.unknown_names import unknown_names
from agentls.workspace.workspace import Workspace, command_env
from agentls_protocol import _json
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import NoteAdded, SessionUpdated
from agentls_protocol.sessions import ContextUsage, Session


async def for_a_step(runtime: Runtime, sender: Sender, ready_by: float = math.inf) -> StepContext:
    """Also starts the servers that it needs, and logs what the model has to be told before its next request."""
    store = runtime.services.store
    if installation.last_change:
        runtime.root.notice(installation.last_change)
    while True:
        deny = _coming_deny_rules(runtime)
        context, offers = await _sample(runtime, sender, deny, for_a_step=True, ready_by=ready_by)
        if runtime.run:
            runtime.run.just_admitted = False
        surroundings = await _surroundings(context, in_a_turn=bool(runtime.run and runtime.run.turn.begun))
        now = store.session(runtime.id)
        if (now.agent, now.model, _coming_deny_rules(runtime)) == (context.session.agent, context.session.model, deny):
            break  # else one of them changed while a slow source got ready
    for message in (*context.scope.workspace.notices(), *(notice for offer in offers for notice in offer.notices)):
        runtime.notice(message)
    for message in unknown_names(context.scope.settings, [tool.spec.name for offer in offers for tool in offer.tools]):
        runtime.notice(message)
    for message in additional_folders.notices(context.root, context.scope.workspace):
        runtime.notice(message)
    if note := await note_changes(context.scope, context.history.known_files):
        runtime.log(note)
    history, guidance, entries = context.history, _guidance(context, offers), store.context(runtime.id)
    values, notices = read_instructions(context.scope, guidance, entries, history.instructions, history.visited)
    for message in notices:
        runtime.notice(message)
    _note_instructions(runtime, context, values | surroundings)
    history.visited.clear()
    return context


async def usage(runtime: Runtime, sender: Sender) -> ContextUsage:
    """Logs nothing and starts nothing."""
    context, _ = await _sample(runtime, sender, None, for_a_step=False)
    return context.history.usage(context.preamble())


def policy(
    runtime: Runtime,
    workspace: Workspace,
    settings: Settings,
    agent: AgentSettings | None = None,
    deny: Sequence[str] | None = None,
) -> Policy:
    """`deny` stands in for the rules of the present or last turn."""
    store, lineage = runtime.services.store, runtime.lineage()
    deny = runtime.bounds.deny if deny is None else deny
    agent = agent or find_agent(settings, store.session(runtime.id).agent)
    saved = list(workspace.saved_rules(runtime.root.id))
    granted = [rule for each in lineage if each.run for rule in each.run.turn.allow]
    root = store.session(runtime.root.id)
    added, config = additional_folders.in_use(root, workspace), runtime.services.config
    return Policy(
        workspace=workspace.folder,
        locations=workspace.locations,
        additional_folders=added,
        mode=root.mode,
        rules=[
            settings.permissions,
            agent.permissions,
            *(additional_folders.restrictions(config, each, workspace, settings.permissions) for each in added),
            *(Rules.model_construct(allow=each) for each in (saved, granted) if each),
            *([Rules.model_construct(deny=list(deny))] if deny else []),
        ],
        read_only=bool(agent.read_only),
        parent=policy(runtime.parent, workspace, settings) if runtime.parent else None,
        env=runtime.run.sender.env if runtime.run else {},
        unsaved=[
            str(path) for each in (workspace.project, *map(Path, added)) for path in workspace.files.unsaved(each)
        ],
    )


def model_by_default(services: Services, settings: Settings, agent: AgentSettings, sender: Sender) -> str | None:
    if agent.model and agent.model not in MODEL_ALIASES:
        return agent.model
    usual = services.models.keys.default_model(settings, sender.env)
    return usual and model_like(settings, agent.model, usual)


def _coming_deny_rules(runtime: Runtime) -> list[str] | None:
    """With those of the input that the step is about to take: they hold for the instructions that go with it too."""
    if not runtime.run:
        return None
    inputs = due(runtime.waiting(), starting=not runtime.run.turn.begun)
    return [*runtime.run.turn.bounds_with(inputs).deny, *(rule for item in inputs for rule in item.deny or ())]


async def _sample(
    runtime: Runtime, sender: Sender, deny: Sequence[str] | None, *, for_a_step: bool, ready_by: float = math.inf
) -> tuple[StepContext, list[Offer]]:
    services, store = runtime.services, runtime.services.store
    session = store.session(runtime.id)
    if not os.path.isdir(session.workspace):
        advice = "Restore it, or move the session elsewhere."
        raise AgentlsError("workspace.missing", f"{session.workspace} is gone. {advice}")
    workspace = services.workspaces.of(session)
    if workspace.worktree:
        await workspace.worktree.prepare()
    settings = workspace.settings(just_read=bool(runtime.run and runtime.run.just_admitted))
    agent = find_agent(settings, session.agent)
    if for_a_step:
        session = _follow_settings(runtime, session, model_by_default(services, settings, agent, sender), settings)
    if not session.model:
        raise AgentlsError(
            "model.none",
            "No model is set up. Run `agentls login`, or export a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY.",
        )
    model = services.models.as_known(await load_model(settings, session.model))
    if session.effort not in (None, "default"):
        model = replace(model, settings=model.settings.model_copy(update={"effort": session.effort}))
    root = store.session(runtime.root.id)
    sandbox = await workspace.sandbox(additional_folders.in_use(root, workspace)) if root.mode == "auto" else ""
    lineage = [session, *(store.session(each.id) for each in runtime.lineage()[1:])]
    scope = Scope(
        session_id=session.id,
        root_id=runtime.root.id,
        turn_id=runtime.turn_id,
        workspace=workspace,
        settings=settings,
        agent=session.agent,
        family=model.family,
        policy=policy(runtime, workspace, settings, agent, deny),
        client_id=sender.id,
        env=command_env(settings, sender.env),
        resources=runtime.resources,
        root_resources=runtime.root.resources,
        depth=len(lineage) - 1,
        sandbox=sandbox,
        window=model.context,
        ready_by=ready_by,
        works_apart=session.worktree != lineage[-1].worktree,
    )
    offers = [await source(scope) for source in services.sources if for_a_step]
    history = runtime.history if for_a_step else None
    if not history or history.model != model:
        history = History(store, session.id, model)
    if for_a_step:
        runtime.history = history
    await history.catch_up()
    tools = [tool for tool in BUILT_IN if tool.spec.name in history.tools or tool.available(scope)]
    tools += [tool for offer in offers for tool in offer.tools]
    offered = _permitted(tools, [agent, *(find_agent(settings, each.agent) for each in lineage[1:])], lineage)
    if deferred := defer(offered, settings.limits.mcp_schemas, history.tools, runtime.deferred):
        offered = {name: tool for name, tool in offered.items() if not tool.group} | deferred.stand_ins
    if for_a_step:
        runtime.deferred = deferred
    return StepContext(session, lineage[-1], agent, model, scope, history, offered, deferred), offers


def _follow_settings(runtime: Runtime, session: Session, model: str | None, settings: Settings) -> Session:
    current = {"model": model, "mode": settings.mode}
    changed = {key: current[key] for key in session.defaults if current[key] not in (None, getattr(session, key))}
    if not changed:
        return session
    runtime.log(SessionUpdated.model_validate(changed))
    return runtime.services.store.session(session.id)


def _permitted(tools: Sequence[Tool], agents: Sequence[AgentSettings], lineage: Sequence[Session]) -> dict[str, Tool]:
    """A child gets no tool that one of its parents lacks."""
    if any(agent.read_only for agent in agents):
        tools = [tool for tool in tools if not tool.effects or tool is shell]  # the policy lets it only look
    for patterns in (*(agent.tools for agent in agents), *(session.tools for session in lineage)):
        if patterns is not None:
            tools = [tool for tool in tools if any(fnmatchcase(tool.spec.name, pattern) for pattern in patterns)]
    for pattern in (pattern for agent in agents for pattern in agent.without_tools):
        tools = [tool for tool in tools if not fnmatchcase(tool.spec.name, pattern)]
    permitted: dict[str, Tool] = {}
    for tool in tools:
        permitted.setdefault(tool.spec.name, tool)
    return permitted


def _guidance(context: StepContext, offers: Sequence[Offer]) -> dict[str, str]:
    """What the model is told about its tools. Nothing is said of those that it cannot use."""
    guidance, named = (dict(context.deferred.guidance), context.deferred.tools) if context.deferred else ({}, {})
    for offer in offers:
        if not offer.tools or any(tool.spec.name in context.tools or tool.spec.name in named for tool in offer.tools):
            guidance.update(offer.instructions)
    if isinstance(context.scope.sandbox, Sandbox) and "shell" in context.tools and not context.scope.policy.read_only:
        guidance["the sandbox"] = sandboxing.GUIDANCE
    if "shell" in context.tools:
        guidance["the shell"] = system.ONLY_LOOKING if context.scope.policy.read_only else system.SHELL
    if (worktree := context.scope.workspace.worktree) and context.tools:
        guidance["the worktree"] = worktree.guidance
    if "delegate" in context.tools and (own := _further_agents(context.scope.settings)):
        guidance["agents"] = f"Further agents that you can delegate to:\n{own}"
    return guidance | plans.instructions(context.session)


@lru_cache(maxsize=32)
def _further_agents(settings: Settings) -> str:
    return listing({name: agent.description for name, agent in settings.agents.items() if agent.description})


async def _surroundings(context: StepContext, *, in_a_turn: bool) -> Values:
    """The project is surveyed once, and the rest is looked at once a turn: a step must stay cheap."""
    scope, tools, told = context.scope, context.tools, context.history.instructions
    if told and in_a_turn:
        return dict.fromkeys((*system.CIRCUMSTANCES, "the branch", project.KEY))
    values: Values = {**system.circumstances(scope, tools)}
    sees_files = not tools.keys().isdisjoint(("read", "grep", "glob", "shell"))
    if sees_files and (branch := project.branch(scope)):
        values["the branch"] = branch
    values[project.KEY] = await project.survey(scope) if sees_files and not told else None
    return values


@lru_cache(maxsize=32)
def _digest_of(instruction: str) -> str:
    return digest(_json.clean(instruction).encode())


def _note_instructions(runtime: Runtime, context: StepContext, values: Values) -> None:
    history = context.history
    changes: dict[str, str | None] = dict.fromkeys(key for key in history.instructions if key not in values)
    store, new = runtime.services.store, dict[str, bytes]()
    for key, value in values.items():
        if isinstance(value, AgentlsError):
            if not history.instructions:
                raise value
            runtime.notice(value.message)  # the model goes on with the last value that it had
        elif value is not None and _digest_of(value) != history.instructions.get(key):
            new[key] = _json.clean(value).encode()
    if new:
        with store.db.atomic():
            changes |= {key: store.blobs.put(runtime.id, data) for key, data in new.items()}
    new_tools = [name for name in context.tools if name not in history.tools]
    if changes or new_tools:
        tools = [*history.tools, *new_tools] if new_tools else None
        note = NoteAdded(id=new_id("note"), instructions=changes or None, epoch=not history.instructions, tools=tools)
        runtime.log(note)
