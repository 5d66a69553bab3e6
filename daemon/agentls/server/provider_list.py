"""The providers as one client has them, in one folder."""

import re
from collections.abc import Mapping
from contextlib import suppress

from agentls.config.settings import Settings
from agentls.process.programs import provider_env
from agentls.providers.catalogue import Provider, resolve_provider
from agentls.providers.login import vendors
from agentls.providers.login.requests import request_models
from agentls.providers.login.vendors import VENDORS, Vendor
from agentls.providers.presets import PRESETS
from agentls.server.client import Client
from agentls.workspace.workspace import optional_workspace
from agentls_protocol.errors import AgentlsError
from agentls_protocol.providers import ProviderInfo, ProviderSetting

_PLAN_USAGE = "Requests count against your ChatGPT plan. Manage that at https://chatgpt.com/settings/usage."


class ProviderList:
    def __init__(self, client: Client, workspace: str | None) -> None:
        self._services, self._env = client.services, client.env
        self._workspace = optional_workspace(workspace)
        self._keys = self._services.models.keys
        self._logins, self._store = self._keys.logins, self._keys.logins.store
        self._store.look_again()  # the user may have copied the file here

    @property
    def settings(self) -> Settings:
        return self._services.config.load(self._workspace)

    async def listed(self) -> list[ProviderInfo]:
        settings, found = self.settings, []
        default = (self._keys.default_model(settings, self._env) or "").partition("/")[0]
        for name in dict.fromkeys([*(each for each in VENDORS if each in PRESETS), *PRESETS, *settings.providers]):
            with suppress(AgentlsError):  # a table with no address, of which the doctor tells
                found.append(await self._describe(self.find(name), default=name == default))
        return found

    async def served_models(self, name: str) -> list[str]:
        provider = self.find(name)
        key = await self._keys.find(provider, self.env_for(provider))
        try:
            answer = await request_models(provider, self._env, key)
        except AgentlsError as error:
            advice = f"Start the server, or give its address: `agentls login {name} --base-url URL`."
            raise AgentlsError(error.type, f"{error.message} {advice}") from None
        if answer.status == 401:
            self._keys.forget(provider, key)
            raise AgentlsError("provider.auth", f"{answer.failure().message} {self._keys.advice(provider, self._env)}")
        with suppress(KeyError, TypeError):
            return [str(each["id"]) for each in answer.json["data"] or ()]
        raise answer.failure()

    def find(self, name: str, settings: Settings | None = None, model: str = "") -> Provider:
        settings = settings or self.settings
        if name not in settings.providers and re.fullmatch(vendors.CLAUDE_PLAN_NAMES, name):
            raise AgentlsError("login.failed", vendors.NO_CLAUDE_PLANS)
        return self._keys.locate(resolve_provider(settings, name, model), self._env)

    def env_for(self, provider: Provider) -> Mapping[str, str]:
        return provider_env(provider, self._env, *filter(None, [self._workspace]))

    def models(self, provider: Provider) -> list[str]:
        """The default model stays first, so that a new key is tried on the model that it is for."""
        usable = [self.settings.model or "", *self._keys.usable_models(self.settings, self._env)]
        own = [each.partition("/")[2] for each in usable if each.startswith(f"{provider.name}/")]
        return list(dict.fromkeys([*own, *(provider.preset.models if provider.is_preset else ())]))

    async def _describe(self, provider: Provider, *, default: bool) -> ProviderInfo:
        name, entry = provider.name, self._logins.entry(provider) or next(iter(self._logins.entries(provider.name)), "")
        vendor = VENDORS.get(name, Vendor(name))
        page = vendor.key_page
        takes_key = not provider.is_preset or provider.preset.key_variables or provider.address in self._keys.wanted_at
        info = ProviderInfo(
            name=name,
            label=vendor.label,
            kind="key" if takes_key else "local",
            default=default,
            source=self._keys.source(provider, self._env),
            stored=self._store.place(entry),
            variables=list(provider.key_variables),
            hint=f"Make a key at {page}" if page and provider.public else f"Its key goes to {provider.address}.",
            models=self.models(provider),
        )
        info.needs_model = not info.models or "resource" in provider.preset.places
        if cloud := provider.preset.cloud:
            info.kind, info.settings = "cloud", self._places(provider)
            info.hint = f"With no key, it takes a token from `{cloud.command[0]}`, after `{cloud.sign_in}`."
        if provider.preset.plan:
            info.kind, info.hint = "plan", _PLAN_USAGE
            info.accounts = [each.label for each in (await self._logins.chatgpt()).registrations(provider)]
        return info

    def _places(self, provider: Provider) -> list[ProviderSetting]:
        """What goes into a cloud's address, unless that is given whole."""
        found = []
        for name, variables in provider.preset.places.items():
            value = getattr(provider.settings, name) or next(filter(None, map(self._env.get, variables)), None)
            if name != "profile" and not (provider.followed or provider.settings.base_url):
                usual = "global" if (provider.name, name) == ("vertex", "region") else None
                found.append(ProviderSetting(name=name, value=value or usual))
        return found
