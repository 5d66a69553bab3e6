"""A model that says what a test tells it to, over real HTTP, on any of the four wires.

It shares no code with `agentls.providers`, so that it can judge it.
"""

from agentls.testing.model._recording import RecordingProxy
from agentls.testing.model._request import Request
from agentls.testing.model._script import Call, Drop, Failure, Gate, Hosted, Raw, Reasoning, Reply, Response
from agentls.testing.model._server import WIRES, ScriptedModel
from agentls_protocol.messages import Tokens

__all__ = [
    "WIRES",
    "Call",
    "Drop",
    "Failure",
    "Gate",
    "Hosted",
    "Raw",
    "Reasoning",
    "RecordingProxy",
    "Reply",
    "Request",
    "Response",
    "ScriptedModel",
    "Tokens",
]
