"""Which stored secret is a provider's, and the key or token that it gives."""

from typing import TYPE_CHECKING

from agentls.config.settings import Settings
from agentls.pacing import load
from agentls.providers.catalogue import Provider, address_of
from agentls.providers.login.secret_store import Env, SecretStore
from agentls.providers.presets import PRESETS, Preset

if TYPE_CHECKING:
    from agentls.providers.login.chatgpt import ChatGpt

_PREFIX = "provider/"


class Logins:
    """A secret that was given for a gateway, a cloud or a plan goes to that address alone."""

    def __init__(self, store: SecretStore) -> None:
        self.store = store
        self._chatgpt: ChatGpt | None = None
        self._refused: dict[str, str] = {}

    async def close(self) -> None:
        if self._chatgpt:
            await self._chatgpt.tokens.close()

    async def chatgpt(self) -> "ChatGpt":
        if not self._chatgpt:
            module = await load("agentls.providers.login.chatgpt")
            self._chatgpt = self._chatgpt or module.ChatGpt(self.store)
        return self._chatgpt

    def entries(self, provider: str) -> list[str]:
        """Those for any address."""
        return [name for name in self.store.names() if f"{name}/".startswith(f"{_PREFIX}{provider}/")]

    def entry(self, provider: Provider) -> str | None:
        """The vendor's key follows a `base_url` in the settings, but no variable: one may be set for another tool."""
        own, at_vendor = self.entries(provider.name), None if provider.followed else _PREFIX + provider.name
        return next((name for name in (entry_for(provider), at_vendor) if name in own), None)

    def addresses(self, provider: Provider) -> list[str]:
        """Those for which it has a secret."""
        vendors = address_of(provider.preset.base_url) if not provider.preset.cloud else "the cloud's own address"
        return ["".join(name.split("/")[2:]) or vendors for name in self.entries(provider.name)]

    def models(self, settings: Settings) -> list[str]:
        """Of each provider that has a secret, in the order of signing in."""
        names = []
        for entry in (name for name in self.store.names() if name.startswith(_PREFIX)):
            if (provider := entry.split("/")[1]) in PRESETS or provider in settings.providers:
                own, preset = self.store.facts(entry).get("models", ()), PRESETS.get(provider) or Preset()
                usual = () if preset.plan and own else preset.models  # a plan has listed all that it has
                names += [f"{provider}/{model}" for model in (*own, *usual)]
        return names

    async def key(self, provider: Provider, env: Env) -> str | None:
        if not (entry := self.entry(provider)):
            return None
        refused = self._refused.get(entry)
        if provider.preset.plan:
            return await (await self.chatgpt()).tokens.token(entry, provider, env, refused)
        # After a refusal, the user may have mended it with the keyring's own tools.
        return await self.store.get(entry, env, fresh=self._refused.pop(entry, None) is not None)

    def refuse(self, provider: Provider, key: str) -> None:
        if entry := self.entry(provider):
            self._refused[entry] = key


def entry_for(provider: Provider) -> str:
    """Its name in the store."""
    at_vendor = provider.public and not provider.preset.plan and "resource" not in provider.preset.places
    return _PREFIX + provider.name + ("" if at_vendor else f"/{provider.address}")
