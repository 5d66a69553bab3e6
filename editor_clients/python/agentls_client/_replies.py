"""What a request comes to: a result, the daemon's error, or a lost connection."""

from typing import Any

from agentls_protocol.errors import AgentlsError

Message = dict[str, Any]


class ConnectionLost(AgentlsError):
    def __init__(self) -> None:
        super().__init__("connection.lost", "The connection to the daemon was lost. See `agentls daemon logs`.")


def result_of(reply: Message, *, from_older: bool = False) -> Any:
    """`from_older` says that the daemon is of an earlier release than this client."""
    if error := reply.get("error"):
        kind, message = (error.get("data") or {}).get("type", "unknown"), error["message"]
        if from_older and kind in ("rpc.method-not-found", "rpc.invalid-params"):
            cure = "Try again when its work is done, or end that with `agentls daemon stop`."
            message = f"An older daemon is still at work, and does not understand this. {cure} It said: {message}"
        raise AgentlsError(kind, message)
    return reply.get("result")
