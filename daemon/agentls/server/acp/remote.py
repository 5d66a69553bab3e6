"""The ACP client at the other end."""

from dataclasses import dataclass, field

from agentls.server.acp.params import Abilities
from agentls.server.acp.updates import Json
from agentls.server.connection import Connection


@dataclass(slots=True)
class RemoteEditor:
    connection: Connection
    abilities: Abilities = field(default_factory=Abilities)

    async def request(self, method: str, params: Json) -> Json:
        result = await self.connection.request(
            method, params, cancel_method="$/cancel_request", cancel_field="requestId"
        )
        return result if isinstance(result, dict) else {}

    def update(self, session_id: str, kind: str, fields: Json) -> None:
        self.connection.notify("session/update", {"sessionId": session_id, "update": {"sessionUpdate": kind, **fields}})
