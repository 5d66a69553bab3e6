"""The registry of error types holds all that the code raises, and loses none."""

import ast
from typing import get_args

from agentls.providers.types import FailureKind
from agentls_protocol.errors import ACTIONS, ERRORS, Action
from protocol.generate import ROOT

RELEASED = """
aborted access.denied agent.unknown ask.answered ask.gone ask.invalid-answer ask.not-found ask.unanswered
attachment.invalid blob.not-found call.failed changes.forgotten changes.hunk-not-found changes.nothing-to-restore
client.error client.gone command.invalid compaction.empty compaction.no-room compaction.unavailable config.invalid
connection.closed connection.lost context.too-large context.too-many cursor.invalid daemon.busy daemon.not-running
daemon.running daemon.stopping daemon.stuck daemon.unreachable daemon.unsafe editor.failed editor.gone editor.refused
editor.timeout editor.unconfirmed editor.unsupported export.failed file.ambiguous file.conflict file.encoding
file.invalid-patch file.invalid-path file.no-match file.not-found file.not-regular file.partly-changed file.too-large
file.unreadable file.unsaved file.unwritable image.invalid input.conflict input.empty input.not-found input.taken
input.too-large input.too-many input.withdrawn install.failed install.missing install.occupied instructions.unreadable
internal message.not-a-prompt message.not-found model.none model.unknown output.invalid output.missing
permission.invalid-rule permission.rejected provider.auth provider.content-filter provider.context-overflow
provider.forbidden provider.invalid-output provider.invalid-request provider.no-route provider.not-found provider.quota
provider.rate-limit provider.server provider.timeout provider.transport provider.unknown rpc.cancelled rpc.framing
rpc.invalid-params rpc.invalid-request rpc.method-not-found rpc.not-initialized rpc.parse rpc.too-large rpc.too-many
rule.not-found schema.invalid search.failed search.invalid session.empty session.is-child session.not-found
session.title-too-long store.damaged store.failed store.newer tool.execution tool.forbidden tool.invalid-input
tool.name-taken tool.result-missing tool.unknown trust.changed unknown usage workspace.invalid workspace.missing
"""


def raised_types():
    for folder in ("daemon", "protocol", "editor_clients/python"):
        for path in (ROOT / folder).rglob("*.py"):
            for call in (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)):
                name = ast.unparse(call.func)
                if name in ("AgentlsError", "Error", "super().__init__") or name.endswith("_failed"):
                    given = [*call.args[: len(call.args) > 1], *(k.value for k in call.keywords if k.arg == "type")]
                    yield from (each.value for each in given if isinstance(each, ast.Constant))


def test_every_type_that_is_raised_is_registered():
    raised = {*raised_types(), *(f"provider.{kind}" for kind in get_args(FailureKind))}

    assert {"tool.execution", "session.not-found", "unknown"} <= raised
    assert raised - ERRORS.keys() <= set(get_args(FailureKind))  # a `ProviderError` adds the prefix


def test_the_types_of_the_first_release_stay():
    assert set(RELEASED.split()) - ERRORS.keys() == set()


def test_every_action_has_a_label():
    assert list(ACTIONS) == list(get_args(Action))
