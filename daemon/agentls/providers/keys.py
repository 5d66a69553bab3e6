"""Where a provider's key comes from. Only those that `agentls login` stores outlive the daemon."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from agentls.config.settings import Settings
from agentls.providers import endpoints
from agentls.providers.catalogue import Provider, default_model, usable_models
from agentls.providers.login.logins import Logins
from agentls.providers.login.secret_store import SecretStore
from agentls.providers.types import ProviderError

if TYPE_CHECKING:
    from agentls.providers.key_commands import KeyCommands

Source = Literal["environment", "command", "stored", "earlier-client", "cloud"]
"""In their order."""


class Keys:
    """Its methods take a provider that `locate` gave."""

    def __init__(self, store: SecretStore) -> None:
        self.logins = Logins(store)
        self.remembered: dict[str, str] = {}
        self._addresses: dict[str, Mapping[str, str]] = {}
        """For each remembered variable, what its client said of providers' addresses."""
        self.wanted_at: set[str] = set()
        """The addresses that have refused a request for its key, or for having none."""

    @cached_property
    def _commands(self) -> "KeyCommands":
        from agentls.providers.key_commands import KeyCommands

        return KeyCommands()

    def remember(self, env: Mapping[str, str]) -> None:
        """Keeps a prompting client's variables for clients with no key. `api_key_env` may later name any of them."""
        given = {name: value for name, value in env.items() if value}
        self.remembered |= given
        addresses = {name: given[name] for name in given.keys() & endpoints.VARIABLES}
        self._addresses |= dict.fromkeys(given, addresses)

    def locate(self, provider: Provider, env: Mapping[str, str]) -> Provider:
        """A client that has no key and names no address takes both from an earlier client."""
        here = endpoints.locate(provider, env)
        if not (here.is_preset and here.key_variables) or any(map(env.get, here.preset.address_variables)):
            return here
        if self.source(here, env) not in (None, "earlier-client", "cloud"):
            return here
        for variable in filter(None, (*here.key_variables, here.preset.gateway_token)):
            if variable in self.remembered:
                there = endpoints.locate(provider, {**self._addresses[variable], **env})
                if self._earlier(there):
                    return there
        return here

    def is_gateway_token(self, provider: Provider, env: Mapping[str, str], key: str | None) -> bool:
        variable = provider.preset.gateway_token
        return (
            variable in provider.key_variables
            and key == (env.get(variable) or self.remembered.get(variable, "")).strip()
        )

    def _earlier(self, provider: Provider) -> str | None:
        """A remembered key goes only where its own client would have sent it."""
        for variable in provider.key_variables:
            if self.remembered.get(variable, "").strip():
                there = endpoints.locate(provider, self._addresses[variable])
                if variable in there.key_variables and there.address == provider.address:
                    return variable
        return None

    def usable_models(self, settings: Settings, env: Mapping[str, str]) -> list[str]:
        at_hand = usable_models(settings, {**self.remembered, **env})
        return list(dict.fromkeys([*at_hand, *self.logins.models(settings)]))

    def default_model(self, settings: Settings, env: Mapping[str, str]) -> str | None:
        at_hand = settings.model or default_model(settings, {**self.remembered, **env})
        return at_hand or next(iter(self.logins.models(settings)), None)

    def source(self, provider: Provider, env: Mapping[str, str]) -> Source | None:
        """Where `find` would get the key. It starts nothing, and opens no keyring."""
        if _first_set(provider, env):
            return "environment"
        if provider.settings.api_key_command:
            return "command"
        if self.logins.entry(provider):
            return "stored"
        if self._earlier(provider):
            return "earlier-client"
        return "cloud" if provider.preset.cloud and not (provider.problem or _has_key_header(provider)) else None

    def describe(self, provider: Provider, env: Mapping[str, str]) -> str:
        """`source`, as part of a sentence."""
        match self.source(provider, env):
            case "environment":
                return f"the key in {_first_name(provider, env)}"
            case "command":
                return "the key from `api_key_command`"
            case "stored":
                return "your sign-in" if provider.preset.plan else "the stored key"
            case "earlier-client":
                return "the key of an earlier client"
            case "cloud":
                return f"a token from {self._commands.cloud_source(provider, env)}"
        return "no key"

    def hidden(self, provider: Provider, env: Mapping[str, str]) -> str | None:
        """What to tell the user if another key comes before the stored one."""
        if (source := self.source(provider, env)) == "stored" or not self.logins.entry(provider):
            return None
        cure = "Unset the variable" if source == "environment" else "Remove the setting"
        return f"The stored key is hidden by {self.describe(provider, env)}. {cure} to use it."

    def advice(self, provider: Provider, env: Mapping[str, str]) -> str:
        """For a key that was refused."""
        login = f"`agentls login {provider.name}`"
        if provider.preset.plan:
            return f"Sign in again with {login}."
        match self.source(provider, env):
            case "environment" | "command":
                return self.hidden(provider, env) or f"Check {_first_name(provider, env) or '`api_key_command`'}."
            case "cloud" if cloud := provider.preset.cloud:
                return f"That was {self.describe(provider, env)}. Run `{cloud.sign_in}`, or give a key with {login}."
            case None if _has_key_header(provider):
                return f"Check `headers` under [providers.{provider.name}], or the variable that gives them."
            case None:
                return self._missing(provider)
        return f"That was {self.describe(provider, env)}. Give another with {login}."

    async def find(self, provider: Provider, env: Mapping[str, str]) -> str | None:
        if provider.problem:
            raise ProviderError("no-route", provider.problem)
        key = None
        match self.source(provider, env):
            case "environment":
                key = _first_set(provider, env)
            case "command" | "cloud":
                key = await self._commands.get(provider, env)
            case "stored":
                key = await self.logins.key(provider, env)
        if key is None and (variable := self._earlier(provider)):
            key = self.remembered[variable].strip()
        if key is None and provider.needs_key:
            unused = provider.preset.gateway_token
            note = f" {unused} is sent only to a gateway, and none is named." if unused in env else ""
            raise ProviderError("auth", self._missing(provider) + note)
        if key is not None and not (key.isascii() and key.isprintable()):
            raise ProviderError("auth", f"The key for `{provider.name}` has characters that no key has. Copy it again.")
        return key

    def may_renew(self, provider: Provider, env: Mapping[str, str]) -> bool:
        """Whether a key that `find` gives now, if it is refused, may be followed by a better one."""
        if provider.settings.api_key_command and not _first_set(provider, env):
            return self._commands.kept(provider, env) is not None
        return provider.preset.plan or bool(
            provider.preset.cloud and self.source(provider, env) in ("cloud", "earlier-client")
        )

    def forget(self, provider: Provider, key: str | None) -> None:
        """A key that was refused may have expired, so its command is run again next time."""
        self.wanted_at.add(provider.address)
        if not key or self._commands.forget(key):
            return
        self.logins.refuse(provider, key)
        if provider.preset.cloud and (name := self._earlier(provider)) and self.remembered[name].strip() == key:
            del self.remembered[name]  # it would hide the cloud's command

    def _missing(self, provider: Provider) -> str:
        name, login = provider.name, f"`agentls login {provider.name}`"
        others = [each for each in self.logins.addresses(provider) if each != provider.address]
        where = f" at {provider.address}, only at {others[0]}" if others else ""
        if provider.preset.plan:
            return f"You are not signed in to ChatGPT{where}. Run {login}."
        if provider.overruled and not provider.key_variables:
            why = f"{provider.overruled} names a gateway, whose key must not go to {provider.address}"
            return f"There is no key for `{name}`: {why}. Unset it, or run {login}."
        if not provider.key_variables:
            return f"There is no key for `{name}`{where}. Run {login}, or set `api_key_env` under [providers.{name}]."
        other_way = f"Set {provider.key_variables[0]} where you start your editor or `agentls`"
        return f"There is no key for `{name}`{where}. {other_way}, or run {login}."


def _has_key_header(provider: Provider) -> bool:
    return any(name in provider.headers for name in ("authorization", "api-key", "x-api-key"))


def _first_name(provider: Provider, env: Mapping[str, str]) -> str | None:
    return next((variable for variable in provider.key_variables if env.get(variable, "").strip()), None)


def _first_set(provider: Provider, env: Mapping[str, str]) -> str | None:
    return env[variable].strip() if (variable := _first_name(provider, env)) else None
