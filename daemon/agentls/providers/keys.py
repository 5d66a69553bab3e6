"""Where a provider's key comes from. Keys live in memory only."""

import subprocess
from collections.abc import Mapping

import anyio

from agentls.platform.children import kill_group
from agentls.providers.catalogue import Provider
from agentls.providers.types import ProviderError

COMMAND_TIMEOUT = 60
"""Seconds: long enough to unlock a password manager."""


class Keys:
    """The prompting client's key comes first, then `api_key_command`, then the last client that had one."""

    def __init__(self) -> None:
        self.remembered: dict[str, str] = {}
        self._printed: dict[str, str] = {}
        self._locks: dict[str, anyio.Lock] = {}

    def remember(self, env: Mapping[str, str]) -> None:
        """Keeps a prompting client's variables for clients with no key. `api_key_env` may later name any of them."""
        self.remembered.update((name, value) for name, value in env.items() if value)

    async def find(self, provider: Provider, env: Mapping[str, str]) -> str | None:
        key = _first_set(provider, env)
        if key is None and provider.settings.api_key_command:
            command = repr(provider.settings.api_key_command)
            async with self._locks.setdefault(command, anyio.Lock()):  # parallel sessions must not each prompt the user
                key = self._printed[command] = self._printed.get(command) or await _run(provider, env)
        key = key or _first_set(provider, self.remembered)
        if key is None and provider.needs_key:
            raise ProviderError(
                "auth",
                f"There is no key for `{provider.name}`. Set {provider.key_variables[0]} where you start your editor "
                f"or `agentls`, or `api_key_command` under [providers.{provider.name}].",
            )
        if key is not None and not (key.isascii() and key.isprintable()):
            raise ProviderError("auth", f"The key for `{provider.name}` has characters that no key has. Copy it again.")
        return key

    def printed(self, provider: Provider) -> str | None:
        """The key that the provider's command gave last."""
        return self._printed.get(repr(provider.settings.api_key_command))

    def forget(self, provider: Provider, key: str | None) -> None:
        """A key that was refused may have expired, so its command is run again next time."""
        if key and self.printed(provider) == key:
            del self._printed[repr(provider.settings.api_key_command)]


def _first_set(provider: Provider, env: Mapping[str, str]) -> str | None:
    return next((key for variable in provider.key_variables if (key := env.get(variable, "").strip())), None)


async def _run(provider: Provider, env: Mapping[str, str]) -> str:
    """Nothing that the command prints goes into an error, since it may be the key."""

    def failed(how: str) -> ProviderError:
        return ProviderError("auth", f"The `api_key_command` of `{provider.name}` {how}. Try it in a terminal.")

    try:
        process = await anyio.open_process(
            provider.settings.api_key_command or "",
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=env,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise failed(f"could not start ({getattr(error, 'strerror', 'a bad argument')})") from None
    assert process.stdout
    output = b""
    async with process:
        try:
            with anyio.fail_after(COMMAND_TIMEOUT):
                async for chunk in process.stdout:
                    output += chunk[: 65536 - len(output)]
                await process.wait()
        except TimeoutError:
            raise failed(f"did not finish within {COMMAND_TIMEOUT} s") from None
        finally:
            if process.returncode is None:
                kill_group(process.pid)
    if process.returncode:
        raise failed(f"exited with {process.returncode}")
    if not (lines := output.decode(errors="replace").strip().splitlines()):
        raise failed("printed nothing")
    return lines[0].strip()
