"""What genai-prices knows about a model."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

from agentls.config.settings import Price


@cache
def price_list() -> Any:
    """Slow the first time. It is the bundled data: nothing is fetched."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@cache
def look_up(model: str, provider_id: str | None, base_url: str) -> tuple[int | None, tuple[Price, ...]]:
    """A model's window and prices. Behind an unlisted gateway it has only its window: the gateway sets the price."""
    if listed := _find(model, provider_id, base_url):
        return listed.context_window, _tiers(listed.get_prices(datetime.now(UTC)))
    listed = _find(model.rpartition("/")[2], None, None)
    return (listed.context_window if listed else None), ()


def _find(model: str, provider_id: str | None, base_url: str | None) -> Any:
    try:
        return price_list().find_provider_model(model, None, provider_id, base_url)[1]
    except LookupError:
        return None


def _tiers(prices: Any) -> tuple[Price, ...]:
    names = ("input", "output", "cache_read", "cache_write")
    rates = {name: rate for name in names if (rate := getattr(prices, f"{name}_mtok")) is not None}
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
