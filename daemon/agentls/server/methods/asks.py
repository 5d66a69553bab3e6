"""Asks, and the rules that answering them saves."""

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.sessions.operations import workspace_path
from agentls_protocol import methods
from agentls_protocol.asks import AnswerParams, Ask, AskListParams, AskParams, FilePreview, RuleListParams, RuleParams
from agentls_protocol.base import Empty, Items


@handles(methods.ASK_LIST)
async def list_asks(client: Client, params: AskListParams) -> Items[Ask]:
    store = client.engine.store
    if params.session_id is not None:
        store.session(params.session_id)
    return Items[Ask](
        items=[
            ask
            for ask in store.open_asks()
            if params.session_id in (None, ask.session_id, ask.child_id or ask.session_id)
        ]
    )


@handles(methods.ASK_ANSWER)
async def answer(client: Client, params: AnswerParams) -> Empty:
    if client.engine.asks.find(params.ask_id).ask.kind == "permission" and params.answer != "reject":
        client.require("full", "Granting a permission")
    client.engine.asks.answer(params.ask_id, params.answer, params.feedback)
    return Empty()


@handles(methods.ASK_PREVIEW)
async def preview(client: Client, params: AskParams) -> Items[FilePreview]:
    return Items[FilePreview](items=list(client.engine.asks.find(params.ask_id).previews))


@handles(methods.RULE_LIST)
async def list_rules(client: Client, params: RuleListParams) -> Items[str]:
    return Items[str](items=client.engine.store.saved_rules(workspace_path(params.workspace, must_exist=False)))


@handles(methods.RULE_REMOVE)
async def remove_rule(client: Client, params: RuleParams) -> Empty:
    client.engine.store.remove_rule(workspace_path(params.workspace, must_exist=False), params.rule)
    return Empty()
