"""The one place for secrets that outlive the daemon: the system's keyring, or an owner-only file where there is none.

The file names every entry, so the keyring is opened only for a secret that is known to be in it.
"""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Literal, TypedDict

import anyio

from agentls import installation
from agentls.config.parsing import read_file
from agentls.config.writing import replace_file
from agentls_protocol.errors import AgentlsError

KEYRING_TIMEOUT = 60
"""Seconds: long enough to type the password that unlocks it."""

Env = Mapping[str, str]
Facts = dict[str, Any]
Place = Literal["keyring", "file"]

_WAY_TO_KEYRING = ("DBUS_SESSION_BUS_ADDRESS", "PYTHON_KEYRING_BACKEND")
_TOKENS = r'(?:token|secret)": ?"([^"]+)"'
_MIN_HIDDEN = 12
"""A shorter key is a stand-in such as `ollama`, and hiding it would only garble a text."""


class _Entry(TypedDict, total=False):
    facts: Facts
    """What goes with the secret, and is none itself."""
    secret: str
    account: str
    """In place of `secret`, its name in the keyring."""
    env: dict[str, str]
    """How that keyring was reached, for clients outside the desktop session, such as cron's."""


class NoKeyring(AgentlsError):
    def __init__(self) -> None:
        message = "The keyring that holds the secret cannot be reached. Log in to the desktop, or sign in again."
        super().__init__("keyring.unavailable", message)


class SecretStore:
    def __init__(self, file: str) -> None:
        self.file = file
        self._entries: dict[str, _Entry] = {}
        self._stamp: tuple[int, int] | Literal["unread", "absent"] = "unread"
        self._fetched: dict[str, str] = {}
        """What the keyring gave or took."""
        self._lock = anyio.Lock()
        self.updating = anyio.Lock()
        """For a caller that writes what follows from what it has read."""

    def names(self) -> list[str]:
        """Those that have a secret, the oldest first."""
        return [name for name, entry in self._read().items() if _place(entry)]

    def place(self, name: str) -> Place | None:
        return _place(self._read().get(name, {}))

    def facts(self, name: str) -> Facts:
        return self._read().get(name, {}).get("facts", {})

    async def get(self, name: str, env: Env, *, fresh: bool = False) -> str | None:
        """With `fresh`, the keyring is asked even if it has answered before."""
        if "account" in self._read().get(name, {}) and (fresh or name not in self._fetched):
            async with self._lock:  # parallel sessions must not each open a dialog
                if "account" in (entry := self._read().get(name, {})) and (fresh or name not in self._fetched):
                    if (secret := await _ask_keyring("get", entry, env)) is None:
                        self._fetched.pop(name, None)
                        return None
                    self._fetched[name] = secret
        entry = self._read().get(name, {})
        return self._fetched.get(name) if "account" in entry else entry.get("secret")

    async def unlock(self, env: Env) -> None:
        """Fails as `put` would for a locked keyring, before there is a secret to lose."""
        with suppress(NoKeyring):
            await _ask_keyring("get", {"account": "nothing"}, env)

    async def put(self, name: str, secret: str, env: Env, facts: Facts, *, keyring: bool = True) -> str | None:
        """Returns what to tell the user if the keyring still holds the secret that this one replaces."""
        async with self._lock:
            earlier = self._read().get(name, {})
            way = {variable: env[variable] for variable in _WAY_TO_KEYRING if variable in env}
            way = {**earlier.get("env", {}), **way}  # or the old secret would stay behind there
            entry: _Entry = {"account": f"{name} ({os.path.dirname(self.file)})", "env": way}
            try:
                if keyring:
                    await _ask_keyring("set", entry, env, secret)
                    self._fetched[name] = secret
            except NoKeyring:
                keyring = False
            await self._write(name, {"facts": facts, **entry} if keyring else {"facts": facts, "secret": secret})
            return None if keyring else await self._drop(name, earlier, env)

    async def replace(self, name: str, secret: str, env: Env) -> None:
        """A secret stays where it is, so one in the keyring never ends up in the file unasked."""
        async with self._lock:
            if "account" in (entry := self._read().get(name, {})):
                await _ask_keyring("set", entry, env, secret)
                self._fetched[name] = secret
            else:
                await self._write(name, {**entry, "secret": secret})

    async def note(self, name: str, facts: Facts) -> None:
        async with self._lock:
            await self._write(name, {**self._read().get(name, {}), "facts": facts})

    async def delete(self, name: str, env: Env) -> str | None:
        """It is used no more in any case. Returns what to tell the user if the keyring still holds it."""
        async with self._lock:
            entry = self._read().get(name, {})
            await self._write(name, None)
            return await self._drop(name, entry, env)

    def hide(self, text: str) -> str:
        """The text without the secrets that are at hand."""
        for each in self._at_hand():
            text = text.replace(each, "[redacted]")
        return text

    def shown_in(self, data: bytes) -> bool:
        return any(each.encode() in data for each in self._at_hand())

    def look_again(self) -> None:
        self._stamp = "unread"

    async def _drop(self, name: str, entry: _Entry, env: Env) -> str | None:
        self._fetched.pop(name, None)
        try:
            if "account" in entry:
                await _ask_keyring("delete", entry, env)
        except AgentlsError:
            return f"The keyring is locked or out of reach. Delete its entry `{entry['account']}` yourself."
        return None

    def _at_hand(self) -> list[str]:
        if self._stamp == "unread":
            with suppress(AgentlsError):
                self._read()
        whole = (*self._fetched.values(), *(each.get("secret", "") for each in self._entries.values()))
        return [
            each for secret in whole for each in re.findall(_TOKENS, secret) or [secret] if len(each) >= _MIN_HIDDEN
        ]

    def _read(self) -> dict[str, _Entry]:
        if self._stamp == "absent":  # so that whoever stores nothing pays nothing at each step
            return self._entries
        try:
            status = os.stat(self.file)
            if self._stamp != (status.st_ino, status.st_mtime_ns):
                entries = json.loads(read_file(self.file) or b"")
                if not isinstance(entries, dict) or not all(isinstance(each, dict) for each in entries.values()):
                    raise ValueError
                self._entries, self._stamp = entries, (status.st_ino, status.st_mtime_ns)
        except FileNotFoundError:
            self._entries, self._stamp = {}, "absent"
        except (AgentlsError, OSError, ValueError, RecursionError) as error:
            why = getattr(error, "strerror", "it is damaged")
            problem = error.message if isinstance(error, AgentlsError) else f"{self.file} cannot be read: {why}."
            raise AgentlsError("secrets.failed", f"{problem} Mend it, or delete it and sign in again.") from None
        return self._entries

    async def _write(self, name: str, entry: _Entry | None) -> None:
        self.look_again()
        entries = {key: each for key, each in {**self._read(), name: entry}.items() if each is not None}
        if entries != self._entries:
            try:
                await anyio.to_thread.run_sync(replace_file, self.file, json.dumps(entries, indent=2).encode(), 0o600)
            except OSError as error:
                raise AgentlsError("secrets.failed", f"{self.file} cannot be written: {error.strerror}.") from None
            self._entries, self._stamp = entries, "unread"


@cache
def secret_store(file: str) -> SecretStore:
    """Providers and MCP servers share the one for `Locations.secrets`."""
    return SecretStore(file)


def _place(entry: _Entry) -> Place | None:
    return "keyring" if "account" in entry else "file" if "secret" in entry else None


async def _ask_keyring(action: str, entry: _Entry, env: Env, secret: str | None = None) -> str | None:
    request = json.dumps({"action": action, "account": entry["account"], "secret": secret}).encode()
    answer = {"problem": "locked"}
    with anyio.move_on_after(KEYRING_TIMEOUT):
        done = await anyio.run_process(
            installation.module("agentls.providers.login.keyring_program"),
            input=request,
            stderr=subprocess.DEVNULL,
            env={**entry.get("env", {}), **env},
            cwd="/",
            check=False,
            start_new_session=True,  # a write goes through even if the daemon is killed meanwhile
        )
        answer = json.loads(done.stdout) if done.returncode == 0 else {"problem": f"exit code {done.returncode}"}
    match answer.get("problem"):
        case None:
            return answer.get("secret")
        case "absent":
            raise NoKeyring
        case problem:
            state = "is locked. Unlock it" if problem == "locked" else f"failed ({problem}). See to it"
            way_round = "`agentls login --no-keyring` keeps a provider's key in an owner-only file instead."
            raise AgentlsError("keyring.unavailable", f"The system's keyring {state}, and try again. {way_round}")
