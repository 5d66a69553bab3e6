"""From a name such as `anthropic/claude-opus-5` to all that is needed to call that model and to price its tokens."""

import difflib
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from typing import Any
from urllib.parse import urlsplit

import anyio.to_thread

from agentls.config.agents import MODEL_ALIASES
from agentls.config.settings import EffortLevel, ModelSettings, Price, ProviderSettings, Settings, WireName
from agentls.providers import families
from agentls.providers.presets import CLOUD_SETTINGS, EVERY_PRESET, PRESETS, Preset, preset_of
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Tokens

PLAN_WINDOW = 272_000
"""Of a ChatGPT plan's models. It is smaller than through the API."""
_NO_SETTINGS = ProviderSettings.model_construct()  # validating would build its schema at start-up


@dataclass(frozen=True)
class Provider:
    """As the settings have it, until `endpoints.locate` has added what a client's environment says."""

    name: str
    wire: WireName
    base_url: str = field(repr=False)
    vendor: str | None
    """The preset whose quirks apply: the one with its name, or else the one at its address."""
    key_variables: tuple[str, ...]
    needs_key: bool
    settings: ProviderSettings = field(repr=False)
    preset: Preset = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    public: bool
    """Whether it is at its vendor's own address, and not at a gateway's."""
    region: str | None = None
    followed: str | None = None
    """The variable that gave its address."""
    overruled: str | None = None
    """The variable that names another address than the settings do."""
    problem: str | None = None
    """Why no request can be made."""
    unlocated: "Provider | None" = field(default=None, repr=False)

    @property
    def is_preset(self) -> bool:
        return self.name == self.vendor

    @property
    def address(self) -> str:
        """Host and port alone, since the rest of a URL can hold secrets."""
        return address_of(self.base_url)

    @cached_property
    def local(self) -> bool:
        """Whether it is on this machine or a private network."""
        host = urlsplit(self.base_url).hostname or ""
        try:
            return not ipaddress.ip_address(host).is_global
        except ValueError:
            return "." not in host or host.endswith((".local", ".localhost"))


@dataclass(frozen=True, slots=True)
class Lessons:
    """What its refusals have shown of a model."""

    alternates_roles: bool = False
    calls_as_text: bool = False
    lacks_system_role: bool = False
    buffers_arguments: bool = False
    efforts: tuple[EffortLevel, ...] | None = None
    max_output: int | None = None


@dataclass(frozen=True)
class Model:
    provider: Provider
    name: str
    """What the provider calls it."""
    settings: ModelSettings
    context: int | None
    tiers: tuple[Price, ...]
    lessons: Lessons = Lessons()

    @property
    def id(self) -> str:
        return f"{self.provider.name}/{self.name}"

    @property
    def table(self) -> str:
        """The heading of its settings."""
        return f'[providers.{self.provider.name}.models."{self.name}"]'

    @cached_property
    def family(self) -> families.Family:
        return families.family_of(self.name)

    @cached_property
    def efforts(self) -> tuple[EffortLevel, ...]:
        if self.lessons.efforts is not None:
            return self.lessons.efforts
        return families.efforts_of(self.name, self.provider.vendor)

    @property
    def effort(self) -> EffortLevel | None:
        """The level that is sent: of the model's own, the nearest to the one that was chosen."""
        return self.settings.effort and families.nearest(self.settings.effort, self.efforts)

    @property
    def max_output(self) -> int | None:
        """Only Anthropic's wire needs one."""
        if self.settings.max_output or self.provider.wire != "anthropic":
            return self.settings.max_output
        usual = max(min(self.context // 4, 32_000), 1) if self.context else 8192
        return self.lessons.max_output or families.max_output_of(self.name) or usual

    @property
    def alternates_roles(self) -> bool:
        if self.settings.alternate_roles is not None:
            return self.settings.alternate_roles
        return self.lessons.alternates_roles or families.alternates_roles(self.name, self.provider.vendor)

    @property
    def has_system_role(self) -> bool:
        return not self.lessons.lacks_system_role if self.settings.system_role is None else self.settings.system_role

    @property
    def calls_as_text(self) -> bool:
        return self.settings.tool_calls == "text" or self.lessons.calls_as_text

    @property
    def takes_images(self) -> bool:
        return self.provider.preset.images if self.settings.images is None else self.settings.images

    def cost(self, tokens: Tokens) -> float | None:
        """In dollars. The tier is chosen by the whole context, and then applies to every token."""
        context = tokens.input + tokens.cache_read + tokens.cache_write
        reached = [tier for tier in self.tiers if tier.above == 0 or context > tier.above]
        if not reached:
            return None
        price = max(reached, key=lambda tier: tier.above)
        return (
            tokens.input * price.input
            + (tokens.output + tokens.reasoning) * price.output
            + tokens.cache_read * (price.input if price.cache_read is None else price.cache_read)
            + tokens.cache_write * (price.input if price.cache_write is None else price.cache_write)
        ) / 1_000_000


def resolve_provider(settings: Settings, name: str, model: str = "") -> Provider:
    """A cloud's wire and address depend on the model."""
    if name not in settings.providers and name not in PRESETS:
        known = sorted({*settings.providers, *PRESETS})
        close = difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean `{close[0]}`?" if close else f"Use one of {', '.join(known)}, or add [providers.{name}]."
        raise AgentlsError("model.unknown", f"There is no provider called `{name}`. {hint}")
    own = settings.providers.get(name) or _NO_SETTINGS
    named = preset_of(name, own)
    preset = named.serving(model) if named else Preset()
    if not (base_url := own.base_url or preset.base_url):
        raise AgentlsError("model.unknown", f"[providers.{name}] needs a `base_url`, since `{name}` is no preset.")
    if unused := next((each for each in CLOUD_SETTINGS if getattr(own, each) and each not in preset.places), None):
        raise AgentlsError("model.unknown", f"`{name}` has no `{unused}`. Remove it from [providers.{name}].")
    address = address_of(base_url)
    at_address = next((key for key, each in PRESETS.items() if address_of(each.base_url) == address), None)
    variables = (own.api_key_env,) if own.api_key_env else preset.key_variables
    public = address == address_of(preset.base_url)
    needs_key = bool(own.api_key_env or preset.plan or (variables and public))
    vendor, wire = name if named else at_address, own.wire or preset.wire
    quirks = preset if named else PRESETS.get(vendor or "", preset)
    return Provider(name, wire, base_url, vendor, variables, needs_key, own, quirks, own.headers, public)


async def load_model(settings: Settings, name: str) -> Model:
    """`resolve_model`, with the price list loaded off the event loop if this model needs it."""
    provider, _, own = _split(settings, name)
    if not _price_list.cache_info().currsize and _needs_listing(provider, own):
        await anyio.to_thread.run_sync(_price_list)
    return resolve_model(settings, name)


@lru_cache(maxsize=32)
def resolve_model(settings: Settings, name: str) -> Model:
    provider, model, own = _split(settings, name)
    host = provider.vendor if provider.preset.key_variables else None
    host = "azure" if host == "foundry" else host
    context, tiers = _look_up(model, host, provider.base_url) if _needs_listing(provider, own) else (None, ())
    if provider.preset.plan:
        context = PLAN_WINDOW
    if own.price is not None:
        tiers = (own.price,) if isinstance(own.price, Price) else tuple(own.price)
    window = own.context or families.window_of(model, context, local=provider.local and not host)
    return Model(provider, model, own, window, tiers)


def efforts_of(settings: Settings, name: str) -> tuple[EffortLevel, ...]:
    """A model's levels, without loading the price list."""
    provider, model, _ = _split(settings, name)
    return families.efforts_of(model, provider.vendor)


def usable_models(settings: Settings, env: Mapping[str, str]) -> list[str]:
    """The models that the settings name, then the main ones of each preset whose key is at hand."""
    names = [f"{provider}/{model}" for provider, own in settings.providers.items() for model in own.models]
    for provider in PRESETS:
        own = settings.providers.get(provider) or _NO_SETTINGS
        if preset := preset_of(provider, own):
            models = sorted(preset.models, key=lambda model: not _has_sign(preset.serving(model), env))
            if models and _is_at_hand(preset.serving(models[0]), own, env):
                names += [f"{provider}/{model}" for model in models]
    return list(dict.fromkeys(names))


def _is_at_hand(preset: Preset, own: ProviderSettings, env: Mapping[str, str]) -> bool:
    variables = [own.api_key_env] if own.api_key_env else [*preset.key_variables]
    if preset.gateway_token and (own.base_url or any(map(env.get, preset.address_variables))):
        variables.append(preset.gateway_token)
    set_up = preset.cloud and (own.model_fields_set or _has_sign(preset, env))
    return bool(own.api_key_command or set_up or any(map(env.get, variables)))


def _has_sign(preset: Preset, env: Mapping[str, str]) -> bool:
    return any(env.get(variable, "").lower() not in ("", "0", "false") for variable in preset.signs)


def default_model(settings: Settings, env: Mapping[str, str]) -> str | None:
    return settings.model or next(iter(usable_models(settings, env)), None)


def model_like(settings: Settings, wanted: str | None, usual: str) -> str:
    """An alias such as `sonnet` is a model of that family from the provider of the `usual` model, or else that one."""
    if wanted not in MODEL_ALIASES:
        return wanted or usual
    provider = usual.partition("/")[0]
    own, preset = settings.providers.get(provider) or _NO_SETTINGS, PRESETS.get(provider) or Preset()
    names = (usual, *(f"{provider}/{name}" for name in (*own.models, *preset.models)))
    return next((name for name in names if wanted in name.partition("/")[2].lower()), usual)


@lru_cache(maxsize=32)
def key_variables(settings: Settings) -> frozenset[str]:
    """The environment variables that hold provider keys."""
    named = {own.api_key_env for own in settings.providers.values() if own.api_key_env}
    for preset in EVERY_PRESET:
        free_headers = (variable for variable, header in preset.header_variables.items() if not header)
        named.update(preset.key_variables, free_headers, filter(None, [preset.gateway_token]))
    return frozenset(named)


@lru_cache(maxsize=32)
def _split(settings: Settings, name: str) -> tuple[Provider, str, ModelSettings]:
    provider_name, _, model = name.partition("/")
    if not model.strip() or not name.isprintable():
        raise AgentlsError("model.unknown", f"{name!r} is not of the form PROVIDER/MODEL. `agentls models` lists some.")
    provider = resolve_provider(settings, provider_name, model)
    return provider, model, provider.settings.models.get(model) or ModelSettings()


def _needs_listing(provider: Provider, own: ModelSettings) -> bool:
    described = provider.preset.plan or (own.context is not None and own.price is not None)
    return not described and (bool(provider.preset.key_variables) or not provider.local)


@cache
def address_of(url: str) -> str:
    return re.sub(r"^localhost(?=:|$)", "127.0.0.1", urlsplit(url).netloc.rpartition("@")[2])


@cache
def _price_list() -> Any:
    """What genai-prices knows. Slow the first time. It is the bundled data: nothing is fetched."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@cache
def _look_up(model: str, provider_id: str | None, base_url: str) -> tuple[int | None, tuple[Price, ...]]:
    """A model's window and prices. Behind an unlisted gateway it has only its window: the gateway sets the price."""
    if listed := _find(model, provider_id, base_url):
        return listed.context_window, _tiers(listed.get_prices(datetime.now(UTC)))
    listed = _find(model.rpartition("/")[2], None, None)
    return (listed.context_window if listed else None), ()


def _find(model: str, provider_id: str | None, base_url: str | None) -> Any:
    try:
        return _price_list().find_provider_model(model, None, provider_id, base_url)[1]
    except LookupError:
        return None


def _tiers(prices: Any) -> tuple[Price, ...]:
    names = ("input", "output", "cache_read", "cache_write")
    rates = {name: rate for name in names if (rate := getattr(prices, f"{name}_mtok")) is not None}
    if not {"input", "output"} <= rates.keys():
        return ()
    starts = {0, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))}
    return tuple(Price(above=start, **{name: _rate(rates[name], start) for name in rates}) for start in sorted(starts))


def _rate(rate: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
