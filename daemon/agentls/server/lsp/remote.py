"""The editor at the other end: what it said of itself, and what it can be told."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lsprotocol import types
from pydantic import ValidationError

from agentls.errors import explain
from agentls.server.lsp.protocol import EditorProtocol
from agentls.workspace.files.paths import from_uri
from agentls_protocol.editor import InitializationOptions
from agentls_protocol.errors import AgentlsError


def dig(value: Any, *keys: str) -> Any:
    """None wherever the JSON is not as expected."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@dataclass(frozen=True, slots=True)
class RemoteEditor:
    protocol: EditorProtocol
    introduction: Any
    """The params of `initialize`, as plain JSON."""

    def said(self, *keys: str) -> Any:
        return dig(self.introduction, *keys)

    def can(self, capability: str) -> bool:
        """Takes a dotted path into the client's capabilities."""
        return self.said("capabilities", *capability.split(".")) not in (None, False)

    def options(self) -> InitializationOptions | None:
        """None for a plain editor."""
        given = self.said("initializationOptions", "agentls")
        if given is None:
            return None
        try:
            # Lua cannot tell an empty object from an empty list.
            return InitializationOptions.model_validate(given or {})
        except ValidationError as error:
            raise AgentlsError("rpc.invalid-params", f"Bad initializationOptions.agentls: {explain(error)}.") from None

    def position_encodings(self) -> list[str]:
        given = self.said("capabilities", "general", "positionEncodings")
        return [each for each in given if isinstance(each, str)] if isinstance(given, list) else []

    def folders(self) -> list[Path]:
        given = self.said("workspaceFolders")
        uris = [each.get("uri") for each in given if isinstance(each, dict)] if isinstance(given, list) else []
        folders = (from_uri(uri) for uri in uris or [self.said("rootUri")] if isinstance(uri, str))
        return [folder for folder in folders if isinstance(folder, Path)]

    async def request(self, method: str, params: object) -> dict[str, Any]:
        """A null result comes back as an empty object."""
        result = await self.protocol.request(method, params)
        return result if isinstance(result, dict) else {}

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.protocol.notify(types.WINDOW_SHOW_MESSAGE, types.ShowMessageParams(kind, f"agentls: {message}"))
