"""Keys and tokens that a command prints: the user's `api_key_command`, or a cloud's own. They stay in memory.

The supervisor does not start these commands. It would end the agent that one starts to keep a vault unlocked, such as
`gpg-agent`, and the user would be asked for their password each time.
"""

import json
import math
import re
import subprocess
import tempfile
import time
from base64 import urlsafe_b64decode
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

import anyio

from agentls.platform.children import kill_group
from agentls.providers.catalogue import Provider
from agentls.providers.presets import Cloud
from agentls.providers.types import ProviderError

MAX_OUTPUT = 64 * 2**10
COMMAND_TIMEOUT = 60
"""Seconds: long enough to unlock a password manager."""
MARGIN = 60
"""Seconds before its end at which a token is given up."""
_GOOGLE_LIFETIME = 3600
_OFFLINE = (
    rb"(?i)could not (connect to|resolve host)|failed to (resolve|establish a new connection)|network is unreachable"
    rb"|name resolution|name or service not known|nodename nor servname|no such host|connect(ion)? timeout on"
)
_AWS_KEYS = {
    "AccessKeyId": "AWS_ACCESS_KEY_ID",
    "SecretAccessKey": "AWS_SECRET_ACCESS_KEY",
    "SessionToken": "AWS_SESSION_TOKEN",
}


class _Token(NamedTuple):
    text: str
    expires: float
    """By the wall clock, which goes on while a laptop sleeps."""


class KeyCommands:
    def __init__(self) -> None:
        self._tokens: dict[Hashable, _Token] = {}
        self._locks: dict[Hashable, anyio.Lock] = {}

    def kept(self, provider: Provider, env: Mapping[str, str]) -> str | None:
        token = self._tokens.get(_whose(provider, env)) if self._tokens else None
        return token.text if token and time.time() < token.expires - MARGIN else None

    async def get(self, provider: Provider, env: Mapping[str, str]) -> str:
        whose = _whose(provider, env)
        async with self._locks.setdefault(whose, anyio.Lock()):  # parallel sessions must not each prompt the user
            if not self.kept(provider, env):
                self._tokens[whose] = await _fetch(provider, env)
            return self._tokens[whose].text

    def forget(self, key: str) -> bool:
        """Whether a command had printed it."""
        before, self._tokens = len(self._tokens), {whose: t for whose, t in self._tokens.items() if t.text != key}
        return len(self._tokens) < before

    @staticmethod
    def cloud_source(provider: Provider, env: Mapping[str, str]) -> str:
        """Where a cloud's token comes from, as part of a sentence."""
        assert provider.preset.cloud
        return (
            "AWS_ACCESS_KEY_ID" if _has_aws_keys(provider, env) else f"`{' '.join(provider.preset.cloud.command[:3])}`"
        )


def _whose(provider: Provider, env: Mapping[str, str]) -> Hashable:
    """Two clients may be signed in to a cloud as two accounts."""
    if provider.settings.api_key_command or not (cloud := provider.preset.cloud):
        return repr(provider.settings.api_key_command)
    account = frozenset(pair for pair in env.items() if pair[0].startswith(cloud.prefixes))
    return cloud, provider.region, provider.settings.profile, account


async def _fetch(provider: Provider, env: Mapping[str, str]) -> _Token:
    """Nothing that a command prints goes into an error, since it may be the key."""
    own, cloud = provider.settings.api_key_command, provider.preset.cloud
    try:
        if cloud and not own:
            return await _from_cloud(cloud, provider, env)
        key = (await _run(own or "", env)).splitlines()[0].strip()
        return _Token(key, _end_of_jwt(key))
    except _Failed as how:
        if how.offline:
            source = KeyCommands.cloud_source(provider, env) if cloud and not own else "its `api_key_command`"
            message = f"There is no key for `{provider.name}`, since {source} cannot reach the network."
        elif cloud and not own:
            needed = f"Install `{cloud.command[0]}` outside the project, and run" if how.unstarted else "Run"
            cure = f"{needed} `{cloud.sign_in}`, or give a key with `agentls login {provider.name}`."
            message = (
                f"There is no key for `{provider.name}`, and {KeyCommands.cloud_source(provider, env)} {how}. {cure}"
            )
        else:
            message = f"The `api_key_command` of `{provider.name}` {how}. Try it in a terminal."
        raise ProviderError("auth", message, passing=how.offline) from None


async def _from_cloud(cloud: Cloud, provider: Provider, env: Mapping[str, str]) -> _Token:
    try:
        if provider.name == "bedrock":
            return await _from_aws(cloud, provider, env)
        printed = await _run(cloud.command, env)
        if provider.name == "vertex":
            return _Token(printed.splitlines()[0].strip(), time.time() + _GOOGLE_LIFETIME)
        answer = json.loads(printed)
        token = answer["accessToken"].strip()
        return _Token(token, float(answer.get("expires_on") or _end_of_jwt(token)))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _Failed("gave no credentials") from None


async def _from_aws(cloud: Cloud, provider: Provider, env: Mapping[str, str]) -> _Token:
    from agentls.providers.bedrock_token import bedrock_token

    if not provider.region:
        raise ProviderError("auth", "A token for `bedrock` is made for one region. Set AWS_REGION, or give a key.")
    if _has_aws_keys(provider, env):
        credentials = {field: env.get(variable, "").strip() for field, variable in _AWS_KEYS.items()}
    else:
        profile = [f"--profile={provider.settings.profile}"] if provider.settings.profile else []
        credentials = json.loads(await _run([*cloud.command, *profile], env))
    return _Token(*bedrock_token(credentials, provider.region, time.time()))


def _has_aws_keys(provider: Provider, env: Mapping[str, str]) -> bool:
    given = env.get("AWS_ACCESS_KEY_ID") and env.get("AWS_SECRET_ACCESS_KEY")
    return bool(given and provider.name == "bedrock" and not provider.settings.profile)


def _end_of_jwt(key: str) -> float:
    """Any other key is kept until it is refused, as is one that by this machine's clock has ended already."""
    with suppress(ValueError, LookupError, TypeError):
        if (end := float(json.loads(urlsafe_b64decode(key.split(".")[1] + "=="))["exp"])) > time.time():
            return end
    return math.inf


class _Failed(Exception):
    def __init__(self, how: str, *, unstarted: bool = False) -> None:
        super().__init__(how)
        self.unstarted = unstarted
        self.offline = False


async def _run(command: str | Sequence[str], env: Mapping[str, str]) -> str:
    with tempfile.TemporaryFile() as errors:  # a pipe would be kept open by an agent that the command starts
        try:
            return await _output_of(command, env, errors)
        except _Failed as how:
            errors.seek(0)
            how.offline = bool(re.search(_OFFLINE, errors.read(MAX_OUTPUT)))
            raise


async def _output_of(command: str | Sequence[str], env: Mapping[str, str], errors: IO[bytes]) -> str:
    try:
        process = await anyio.open_process(
            command, stdin=subprocess.DEVNULL, stderr=errors, env=env, start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise _Failed(f"could not start ({getattr(error, 'strerror', 'a bad argument')})", unstarted=True) from None
    assert process.stdout
    output = b""
    async with process:
        try:
            with anyio.fail_after(COMMAND_TIMEOUT):
                async for chunk in process.stdout:
                    if len(output := output + chunk) > MAX_OUTPUT:
                        raise _Failed(f"printed over {MAX_OUTPUT >> 10} KiB")
                await process.wait()
        except TimeoutError:
            raise _Failed(f"did not finish within {COMMAND_TIMEOUT} s") from None
        finally:
            if process.returncode is None:
                kill_group(process.pid)
    if process.returncode:
        raise _Failed(f"exited with {process.returncode}")
    if not (printed := output.decode(errors="replace").strip()):
        raise _Failed("printed nothing")
    return printed
