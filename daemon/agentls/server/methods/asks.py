"""What the user allows: asks, the rules that answering them saves, and trust in a workspace."""

from pathlib import Path

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.workspace import Workspace, workspace_path
from agentls_protocol import methods
from agentls_protocol.asks import AnswerParams, Ask, AskListParams, AskParams, FilePreview, RuleListParams, RuleParams
from agentls_protocol.base import Items
from agentls_protocol.status import Trust, TrustParams, TrustQuery


@handles(methods.ASK_LIST)
async def list_asks(client: Client, params: AskListParams) -> Items[Ask]:
    asks, wanted = client.store.open_asks(), params.session_id
    return Items(items=[ask for ask in asks if wanted in (None, ask.session_id, ask.child_id)])


@handles(methods.ASK_ANSWER)
async def answer(client: Client, params: AnswerParams) -> None:
    if client.services.asks.find(params.ask_id).ask.kind == "permission" and params.answer != "reject":
        client.require("full", "Granting a permission")
    client.services.asks.answer(params.ask_id, params.answer, params.feedback)


@handles(methods.ASK_PREVIEW)
async def preview(client: Client, params: AskParams) -> Items[FilePreview]:
    return Items(items=list(client.services.asks.find(params.ask_id).previews))


@handles(methods.RULE_LIST)
async def list_rules(client: Client, params: RuleListParams) -> Items[str]:
    return Items(items=list(_workspace(client, params).saved_rules()))


@handles(methods.RULE_REMOVE)
async def remove_rule(client: Client, params: RuleParams) -> None:
    _workspace(client, params).remove_rule(params.rule)


def _workspace(client: Client, params: RuleListParams) -> Workspace:
    return client.services.workspaces.get(workspace_path(params.workspace, must_exist=False))


@handles(methods.TRUST_GET)
async def get_trust(client: Client, params: TrustQuery) -> Trust:
    return client.services.config.trust(Path(workspace_path(params.workspace)))


@handles(methods.TRUST_SET)
async def set_trust(client: Client, params: TrustParams) -> Trust:
    return client.services.config.set_trust(Path(workspace_path(params.workspace)), params.digest)
