"""What tokens cost, and what genai-prices knows about a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from agentls.config.settings import Price
from agentls_protocol.messages import Tokens

_LISTED_AS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


def cost(tiers: Sequence[Price], tokens: Tokens) -> float | None:
    """In dollars. The tier is chosen by the whole context, and then applies to every token."""
    context = tokens.input + tokens.cache_read + tokens.cache_write
    reached = [tier for tier in tiers if tier.above == 0 or context > tier.above]
    if not reached:
        return None
    price = max(reached, key=lambda tier: tier.above)
    return (
        tokens.input * price.input
        + (tokens.output + tokens.reasoning) * price.output
        + tokens.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + tokens.cache_write * (price.input if price.cache_write is None else price.cache_write)
    ) / 1_000_000


@dataclass(frozen=True, slots=True)
class Listing:
    context: int | None = None
    tiers: tuple[Price, ...] = ()


@cache
def price_list() -> Any:
    """Slow the first time. It is the bundled data: nothing is fetched."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@cache
def look_up(model: str, provider_id: str | None, base_url: str) -> Listing:
    """Behind a gateway that is not listed, a known model has its window but no price: that is the gateway's to set."""
    if listed := _find(model, provider_id, base_url):
        return Listing(listed.context_window, _tiers(listed.get_prices(datetime.now(UTC))))
    listed = _find(model.rpartition("/")[2], None, None)
    return Listing(listed.context_window if listed else None)


def _find(model: str, provider_id: str | None, base_url: str | None) -> Any:
    try:
        return price_list().find_provider_model(model, None, provider_id, base_url)[1]
    except LookupError:
        return None


def _tiers(prices: Any) -> tuple[Price, ...]:
    rates = {ours: rate for ours, theirs in _LISTED_AS.items() if (rate := getattr(prices, theirs)) is not None}
    if not {"input", "output"} <= rates.keys():
        return ()
    starts = {0, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))}
    return tuple(
        Price(above=start, **{name: _rate_from(start, rate) for name, rate in rates.items()})
        for start in sorted(starts)
    )


def _rate_from(start: int, rate: Any) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
