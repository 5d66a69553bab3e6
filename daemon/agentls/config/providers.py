"""The `[providers]` tables."""

from typing import Any, Literal

from pydantic import Field

from agentls.config.section import Section

WireName = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]


class Price(Section):
    """Dollars per million tokens, once the whole context is over `above` tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = None
    cache_write: float | None = None
    above: int = 0


class ModelSettings(Section):
    context: int | None = Field(default=None, gt=0)
    max_output: int | None = Field(default=None, gt=0)
    price: Price | list[Price] | None = None


class ProviderSettings(Section):
    wire: WireName | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_command: str | list[str] | None = None
    timeout: float = Field(default=300, gt=0)
    """Seconds of silence after which a stream counts as stalled."""
    headers: dict[str, str] = {}
    body: dict[str, Any] = {}
    models: dict[str, ModelSettings] = {}
