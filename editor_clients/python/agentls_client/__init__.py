"""The typed async client of the agentls daemon. Start with `connect`."""

from agentls_client._client import Client, connect
from agentls_client._conversation import Conversation, OpenPart, Retry
from agentls_client._session import Answer, AskHandler, SessionHandle, Turn
from agentls_client._stream import Update
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import Delta, Event
from agentls_protocol.sessions import RunResult

__all__ = [
    "AgentlsError",
    "Answer",
    "Ask",
    "AskHandler",
    "Client",
    "Conversation",
    "Delta",
    "Event",
    "OpenPart",
    "Retry",
    "RunResult",
    "SessionHandle",
    "Turn",
    "Update",
    "connect",
]
