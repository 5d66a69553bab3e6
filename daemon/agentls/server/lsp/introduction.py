"""What an editor says of itself in `initialize`."""

from pathlib import Path
from typing import Any

from agentls.server.connection import dig, validated
from agentls.workspace.files.paths import from_uri
from agentls_protocol.editor import InitializationOptions


class Introduction:
    def __init__(self, params: Any) -> None:
        self._capabilities = dig(params, "capabilities")
        self.name = dig(params, "clientInfo", "name")
        given = dig(params, "initializationOptions", "agentls")
        self.options: InitializationOptions | None = None
        """None for a plain editor."""
        if given is not None:
            self.options = validated(InitializationOptions, given or {}, "initializationOptions.agentls")
        encodings = _items(dig(self._capabilities, "general", "positionEncodings"))
        self.encodings = [each for each in encodings if isinstance(each, str)]
        uris = [dig(each, "uri") for each in _items(dig(params, "workspaceFolders"))] or [dig(params, "rootUri")]
        self.folders = [path for uri in uris if isinstance(uri, str) and isinstance(path := from_uri(uri), Path)]

    def can(self, capability: str) -> bool:
        """Takes a dotted path into the client's capabilities."""
        return dig(self._capabilities, *capability.split(".")) not in (None, False)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
