"""The `[providers]` tables."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from agentls.config.section import Section

WireName = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def _web_address(url: str, schemes: tuple[str, ...] = ("http", "https")) -> str:
    parts = urlsplit(url)
    if parts.scheme not in schemes or not parts.hostname or parts.port == 0 or re.search(r"\s", url):
        raise ValueError(f"must be an address that starts with {':// or '.join(schemes)}://")
    return url


def _proxy_address(url: str) -> str:
    return _web_address(url, ("http", "https", "socks5", "socks5h"))


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be the name of an environment variable, not the key itself")
    return name


def _sendable(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
            raise ValueError(f"{name!r} must be a header name with one line of ASCII as its value")
    return {name.lower(): value.strip() for name, value in headers.items()}


class Price(Section):
    """Dollars per million tokens, once the whole context is over `above` tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    above: int = Field(default=0, ge=0)


class ModelSettings(Section):
    context: int | None = Field(default=None, gt=0)
    max_output: int | None = Field(default=None, gt=0)
    price: Price | list[Price] | None = None
    effort: Effort | None = None
    """How much the model reasons. Left out, that is the provider's choice."""
    web_search: bool = False
    """Offer the provider's own search tool."""
    images: bool | None = None
    """False puts a note in the place of each image."""
    tool_calls: Literal["native", "text"] = "native"
    """`text` is for a model with no tool calling of its own: it writes its calls in fenced blocks."""
    body: dict[str, Any] = {}


class ProviderSettings(Section):
    """Fields that are left out keep the values of the preset of the same name."""

    wire: WireName | None = None
    base_url: Annotated[str, AfterValidator(_web_address)] | None = None
    api_key_env: Annotated[str, AfterValidator(_variable_name)] | None = None
    api_key_command: str | list[str] | None = None
    proxy: Annotated[str, AfterValidator(_proxy_address)] | None = None
    timeout: float = Field(default=300, gt=0)
    """Seconds of silence after which a stream counts as stalled."""
    headers: Annotated[dict[str, str], AfterValidator(_sendable)] = {}
    body: dict[str, Any] = {}
    """Merged into each request."""
    omit: list[str] = []
    """Fields of the request that this provider refuses."""
    models: dict[str, ModelSettings] = {}
