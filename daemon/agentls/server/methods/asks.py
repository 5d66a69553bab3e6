"""What the user allows: asks, the rules that answering them saves, and trust in a workspace."""

import os
from dataclasses import replace
from pathlib import Path

from anyio import to_thread

from agentls.config.agents import find_agent
from agentls.config.hosts import is_host
from agentls.config.rules import check_rule, dead_rules
from agentls.config.settings import Rules
from agentls.permissions.needs import Need
from agentls.permissions.policy import RUNNING, Policy
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.files.saving import save_all
from agentls.workspace.workspace import Workspace, workspace_path
from agentls_protocol import methods
from agentls_protocol.asks import (
    AnswerParams,
    Ask,
    AskListParams,
    AskParams,
    CheckParams,
    FilePreview,
    Judgement,
    RuleListParams,
    RuleParams,
)
from agentls_protocol.base import Items
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import Trust, TrustParams, TrustQuery


@handles(methods.ASK_LIST)
async def list_asks(client: Client, params: AskListParams) -> Items[Ask]:
    asks, wanted = client.store.open_asks(), params.session_id
    return Items(items=[ask for ask in asks if wanted in (None, ask.session_id, ask.child_id)])


@handles(methods.ASK_ANSWER)
async def answer(client: Client, params: AnswerParams) -> None:
    ask = client.services.asks.find(params.ask_id).ask
    if ask.kind == "permission" and params.answer != "reject":
        client.require("full", "Granting a permission")
    if params.answer == "save" and ask.unsaved and params.rules is None and params.scope is None:
        await save_all(client.services.files, [Path(name) for name in ask.unsaved], client.id)
        params.answer = "once"
    await client.services.asks.answer(params.ask_id, params.answer, params.feedback, params.rules, params.scope)


@handles(methods.ASK_PREVIEW)
async def preview(client: Client, params: AskParams) -> Items[FilePreview]:
    return Items(items=list(client.services.asks.find(params.ask_id).previews))


@handles(methods.RULE_LIST)
async def list_rules(client: Client, params: RuleListParams) -> Items[str]:
    return Items(items=list(_workspace(client, params).saved_rules(_root(client, params), params.scope)))


@handles(methods.RULE_REMOVE)
async def remove_rule(client: Client, params: RuleParams) -> None:
    _workspace(client, params).remove_rule(params.rule, _root(client, params), params.scope)


@handles(methods.RULE_CHECK)
async def check(client: Client, params: CheckParams) -> Judgement:
    workspace = client.services.workspaces.get(workspace_path(params.workspace))
    settings = workspace.settings()
    agent, mode = find_agent(settings, params.agent or settings.agent), params.mode or settings.mode
    rules = [settings.permissions, agent.permissions]
    rules += (Rules.model_construct(allow=each) for each in (list(workspace.saved_rules()), params.allow))
    policy = Policy(
        workspace=workspace.folder,
        locations=workspace.locations,
        mode=mode,
        rules=rules,
        read_only=bool(agent.read_only),
        env=client.env,
    )
    need = Need(
        params.action, os.path.expanduser(params.subject) if params.action in ("read", "edit") else params.subject
    )
    if mode == "auto" and params.action in RUNNING:
        why_not = sandbox if isinstance(sandbox := await workspace.sandbox(), str) else ""
        need = replace(need, sandboxed=not why_not, why_unsandboxed=why_not)
    return await to_thread.run_sync(_judgement, policy, need, params.allow)


def _judgement(policy: Policy, need: Need, further: list[str]) -> Judgement:
    if need.action in ("fetch", "network") and not is_host(need.subject):
        raise AgentlsError("rpc.invalid-params", f"The subject of {need.action} is a host, not {need.subject[:80]!r}.")
    for rule in further:
        check_rule(rule)
    decision = policy.judge(need)
    # A rule that can never match may be why the verdict is a surprise.
    relevant = {"ask": ["allow"], "allow": ["deny", "ask"], "deny": []}[decision.verdict]
    dead = (problem for rules in policy.rules for problem in dead_rules(rules, relevant, f"{need.action}:"))
    reason = " ".join(filter(None, (decision.reason, next(dead, None))))
    return Judgement(verdict=decision.verdict, reason=reason or None, suggested=list(decision.suggested))


def _root(client: Client, params: RuleListParams) -> str | None:
    """The session whose rules hold, also for its children."""
    if params.session_id is None and params.scope == "session":
        raise AgentlsError("rpc.invalid-params", "The scope `session` needs a `sessionId`.")
    return params.session_id and client.sessions.get(params.session_id).root.id


def _workspace(client: Client, params: RuleListParams) -> Workspace:
    return client.services.workspaces.get(workspace_path(params.workspace, must_exist=False))


@handles(methods.TRUST_GET)
async def get_trust(client: Client, params: TrustQuery) -> Trust:
    return client.services.config.trust(Path(workspace_path(params.workspace)))


@handles(methods.TRUST_SET)
async def set_trust(client: Client, params: TrustParams) -> Trust:
    return await client.services.config.set_trust(Path(workspace_path(params.workspace)), params.digest)
