"""Fills `${NAME}` into a server's settings, and keeps what it filled in out of errors."""

import re
from collections.abc import Mapping

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_SHORTEST_SECRET = 8


class Variables:
    def __init__(self) -> None:
        self.env: Mapping[str, str] = {}
        self._secrets: set[str] = set()

    def expand(self, text: str) -> str:
        return _VARIABLE.sub(self._value, text)

    def expand_secrets(self, table: Mapping[str, str]) -> dict[str, str]:
        """For `env` and `headers`, where people also write keys as they are."""
        self._secrets.update(table.values())
        return {key: self.expand(value) for key, value in table.items()}

    def hide(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text

    def _value(self, variable: re.Match[str]) -> str:
        name, default = variable.groups()
        if value := self.env.get(name):
            self._secrets.add(value)
            return value
        if default is None:
            raise ValueError(f"the variable {name} is not set. If it is a provider's key, list it in `pass_env`.")
        return default
