"""The registry of error types holds all that the code raises."""

import ast
from typing import get_args

from agentls.providers.types import FailureKind
from agentls_protocol.errors import ACTIONS, ERRORS, Action
from protocol.generate import ROOT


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


def test_every_action_has_a_label():
    assert list(ACTIONS) == list(get_args(Action))
