"""From a name such as `anthropic/claude-opus-5` to all that is needed to call that model and to price its tokens."""

import difflib
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Literal
from urllib.parse import urlsplit

import anyio.to_thread

from agentls.config.settings import ModelSettings, Price, ProviderSettings, Settings, WireName
from agentls.providers import prices
from agentls.providers.presets import PRESETS, Preset
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Tokens

Family = Literal["claude", "gpt", "gemini", "other"]

_FAMILIES: dict[Family, str] = {"claude": r"claude", "gpt": r"gpt-(?!oss)|codex|(^|/)o\d", "gemini": r"gemini"}


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    wire: WireName
    base_url: str = field(repr=False)
    vendor: str | None
    """The preset whose habits it has: the one of its name, or the one at its address."""
    key_variables: tuple[str, ...]
    needs_key: bool
    settings: ProviderSettings = field(repr=False)

    @property
    def preset(self) -> Preset | None:
        return PRESETS.get(self.vendor or "")

    @property
    def address(self) -> str:
        """Host and port alone, since the rest of a URL can hold secrets."""
        return _address(self.base_url)

    @property
    def local(self) -> bool:
        """Whether it is on this machine or a private network."""
        return _is_local(self.base_url)


@dataclass(frozen=True, slots=True)
class Model:
    provider: Provider
    name: str
    """What the provider calls it."""
    settings: ModelSettings
    context: int | None
    tiers: tuple[Price, ...]

    @property
    def id(self) -> str:
        return f"{self.provider.name}/{self.name}"

    @property
    def family(self) -> Family:
        return _family(self.name)

    @property
    def max_output(self) -> int | None:
        return self.settings.max_output

    @property
    def takes_images(self) -> bool:
        if self.settings.images is not None:
            return self.settings.images
        return self.provider.preset is None or self.provider.preset.images

    def cost(self, tokens: Tokens) -> float | None:
        return prices.cost(self.tiers, tokens)


def resolve_provider(settings: Settings, name: str) -> Provider:
    own, preset = settings.providers.get(name), PRESETS.get(name)
    if own is None and preset is None:
        known = sorted({*settings.providers, *PRESETS})
        close = difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean `{close[0]}`?" if close else f"Use one of {', '.join(known)}, or add [providers.{name}]."
        raise AgentlsError("model.unknown", f"There is no provider called `{name}`. {hint}")
    own = own or ProviderSettings()
    base_url = own.base_url or (preset.base_url if preset else None)
    if base_url is None:
        raise AgentlsError("model.unknown", f"[providers.{name}] needs a `base_url`, since `{name}` is no preset.")
    at_address = next((key for key, each in PRESETS.items() if _address(each.base_url) == _address(base_url)), None)
    variables = (own.api_key_env,) if own.api_key_env else preset.key_variables if preset else ()
    return Provider(
        name=name,
        wire=own.wire or (preset.wire if preset else "openai-chat"),
        base_url=base_url,
        vendor=name if preset else at_address,
        key_variables=variables,
        needs_key=bool(own.api_key_env or (variables and at_address == name)),
        settings=own,
    )


@lru_cache(maxsize=32)
def resolve_model(settings: Settings, name: str) -> Model:
    """Cheap, once `warm_catalogue` has run."""
    provider, model, own = _split(settings, name)
    listing = prices.Listing()
    if _needs_listing(provider, own):
        listing = prices.look_up(model, provider.preset.price_list if provider.preset else None, provider.base_url)
    tiers = (own.price,) if isinstance(own.price, Price) else listing.tiers if own.price is None else tuple(own.price)
    return Model(provider, model, own, own.context or listing.context, tiers)


async def warm_catalogue(settings: Settings, name: str) -> None:
    """Loads the price list off the event loop, if this model needs it."""
    if prices.price_list.cache_info().currsize:
        return
    provider, _, own = _split(settings, name)
    if _needs_listing(provider, own):
        await anyio.to_thread.run_sync(prices.price_list)


def usable_models(settings: Settings, env: Mapping[str, str]) -> list[str]:
    """The models that the settings name, then the main ones of each preset whose key is at hand."""
    names = [f"{provider}/{model}" for provider, own in settings.providers.items() for model in own.models]
    for provider, preset in PRESETS.items():
        own = settings.providers.get(provider) or ProviderSettings()
        variables = (own.api_key_env,) if own.api_key_env else preset.key_variables
        if own.api_key_command or any(env.get(variable) for variable in variables):
            names += [f"{provider}/{model}" for model in preset.models]
    return list(dict.fromkeys(names))


def default_model(settings: Settings, env: Mapping[str, str]) -> str | None:
    return settings.model or next(iter(usable_models(settings, env)), None)


@lru_cache(maxsize=32)
def key_variables(settings: Settings) -> frozenset[str]:
    """The environment variables that hold provider keys."""
    named = {own.api_key_env for own in settings.providers.values() if own.api_key_env}
    return frozenset(named).union(*(preset.key_variables for preset in PRESETS.values()))


@lru_cache(maxsize=32)
def _split(settings: Settings, name: str) -> tuple[Provider, str, ModelSettings]:
    provider_name, _, model = name.partition("/")
    if not model.strip() or not name.isprintable():
        raise AgentlsError("model.unknown", f"{name!r} is not of the form PROVIDER/MODEL. `agentls models` lists some.")
    provider = resolve_provider(settings, provider_name)
    return provider, model, provider.settings.models.get(model) or ModelSettings()


def _needs_listing(provider: Provider, own: ModelSettings) -> bool:
    if own.context is not None and own.price is not None:
        return False
    return bool(provider.preset and provider.preset.price_list) or not provider.local


@cache
def _family(model: str) -> Family:
    return next((family for family, pattern in _FAMILIES.items() if re.search(pattern, model.lower())), "other")


@cache
def _address(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2].replace("localhost", "127.0.0.1")


@cache
def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".localhost"))
