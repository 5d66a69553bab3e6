"""The one classifier: from whatever a provider says went wrong to a `ProviderError`."""

import json
import math
import re
import time
from collections.abc import Container, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

from agentls.providers.types import FailureKind, ProviderError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION = r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m(?!il)|h)"

# Statuses are unreliable (a bad key can be a 400, an empty account a 429), so words are tried first, in this order.
_BY_WORDS: dict[FailureKind, str] = {
    "quota": (
        r"insufficient[_ ](quota|balance|credits|funds)|billing_(error|hard_limit|not_active)|credit balance is too low"
        r"|usage_limit_(reached|exceeded)|specified (workspace )?api usage limits|spend(ing)?[_ ](limit|cap)"
        r"|available credits|credits are depleted|(no|n't have any) credits|key limit exceeded"
        r"|quotaid=\w*perday|-per-day|quota exceeded for .* limit: 0\b"
    ),
    "rate-limit": r"rate[_ ]?limit|resource_exhausted|too[_ ]many[_ ]requests|throttl|slow_down|tokens per min",
    "context-overflow": (
        r"context_length_exceeded|exceed_context_size|request_too_large|(prompt|input) (is )?too long"
        r"|maximum (context|prompt|model) length|(exceed|greater than|larger than|longer than)[^.]{0,60}context"
        r"|context (window|length|size)[^.]{0,30}(exceed|is only)|input token count.{0,30} exceeds|too many tokens"
        r"|reduce the length of the (messages|prompt)|exceeded model token limit|input tokens exceed"
        r"|(prompt token count|input length).{0,40} exceeds|`inputs` tokens \+|range of input length"
        r"|prompt exceeds max|context length of only|too many images|too much media|many-image requests"
    ),
    "auth": (
        r"api[_ -]?key[_ ](is )?(invalid|not valid|expired)|(invalid|incorrect|wrong)[_ ](\w+[ -])?api[_ -]?key"
        r"|authentication_error|unauthenticated|(bearer token has|signature) expired|security token included in"
    ),
    "content-filter": (
        r"content[_ ](filter|policy|management policy)|responsibleaipolicy|usage polic|cyber_policy|was flagged"
        r"|content exists risk|data_inspection_failed|for safety reasons"
    ),
    "no-route": r"no (allowed |available )?(endpoints|providers) (are )?(found|available)",
    "not-found": (
        r"model_not_found|model_decommissioned|(invalid|unknown)[_ ]model\b|not a valid model|model not (found|exist)"
        r"|supported api model names"
    ),
    "invalid-output": r"tool_use_failed|output_parse_failed",
    # llama.cpp gives these a 500, though the same request can never pass.
    "invalid-request": r"jinja|(chat|prompt) template|unsupported param|provide the mmproj",
}
_BY_STATUS: dict[FailureKind, Container[int]] = {
    "auth": (401, 407),
    "quota": (402,),
    "forbidden": (403,),
    "not-found": (404, 405, 410),
    "timeout": (408, 504, 524),
    "context-overflow": (413,),
    "rate-limit": (429,),
    "no-route": range(300, 400),
    "server": range(498, 600),  # 498 is Groq out of capacity, and 499 is Google having cancelled the request itself
    "invalid-request": range(400, 500),
}
# Inside a stream there is often no status, only a name.
_BY_NAME: dict[FailureKind, str] = {
    "timeout": r"time[d_ ]*out|deadline_exceeded",
    "server": r"server[_ ]error|api_error|overloaded|internal|unavailable|capacity|upstream|disconnected|can retry",
    "forbidden": r"permission",
    "not-found": r"not_found",
    "invalid-request": r"invalid|bad_?request|failed_precondition",
}
_PLAN_LIMIT = r"usage_limit_reached|sharing_usage_limit_exceeded"
_DAILY_LIMIT = r"quotaid=\w*perday|-per-day"
_STALE_STATE = (
    r"signature|encrypted[_ ](content|index)|`?(redacted_)?thinking`? block|(type|required) 'reasoning'"
    r"|reasoning_(details|content)|property 'reasoning'|item with id|duplicate item|server_tool_use|_tool_result"
    r"|both content and thinking"
)


def classify(body: str, status: int = 200, headers: Mapping[str, str] | None = None) -> ProviderError:
    """For an HTTP error, or with status 200 for an error inside a stream. Header names are in lower case."""
    headers = headers or {}
    error = _error_object(body)
    sentence = _sentence(error) or _plain_text(body) or "The provider gave no reason."
    details = [detail for detail in _as_list(error.get("details")) if isinstance(detail, dict)]
    words = " ".join([sentence, *_codes(error, details)]).lower()
    kind = _kind(words, status, error)
    # A request that is larger than the limit for a whole minute cannot pass later either.
    hopeless = headers.get("x-should-retry") == "false" or "request too large" in words
    wait = _retry_after(headers, details, words)
    stale = kind in ("invalid-request", "not-found") and bool(re.search(_STALE_STATE, words))
    reset = _reset(error, words)
    passing = None
    if kind == "quota":  # an empty account stays empty, but a limit for a period lifts
        of_a_plan = bool(re.search(_PLAN_LIMIT, words))
        reset = wait if reset is None and of_a_plan else reset
        passing = bool(reset is not None or of_a_plan or re.search(_DAILY_LIMIT, words)) and "limit: 0" not in words
    elif kind == "rate-limit" and (reset or wait):
        passing = "request too large" not in words
    elif status in (501, 505):
        passing = False
    return ProviderError(
        kind,
        sentence,
        status=status,
        retry_after=wait,
        should_retry=not hopeless,
        stale_state=stale,
        passing=passing,
        resets_in=reset,
    )


def not_a_reply(body: str) -> ProviderError:
    """For a 200 that is neither a stream nor an error that can be read, such as a gateway's login page."""
    message = f"The answer is not a model's reply; check `base_url` and `wire`. It says: {_plain_text(body)}"
    return ProviderError("invalid-output", message, status=200)


def _kind(words: str, status: int | None, error: dict[str, Any]) -> FailureKind:
    if status == 200:  # an error inside a stream may name a status of its own
        named = (str(error.get(key)) for key in ("status_code", "code", "status"))
        status = next((int(each) for each in named if re.fullmatch(r"[45]\d\d", each)), None)
    for kind, pattern in () if status in (401, 402) else _BY_WORDS.items():
        # On a 429, talk of too many tokens is about a rate, not about the window.
        if re.search(pattern, words) and (status != 429 or kind == "quota"):
            return kind
    if status is None:
        return next((kind for kind, pattern in _BY_NAME.items() if re.search(pattern, words)), "unknown")
    return next((kind for kind, statuses in _BY_STATUS.items() if status in statuses), "unknown")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _error_object(body: str) -> dict[str, Any]:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    if isinstance(found, list) and found:
        found = found[0]
    if not isinstance(found, dict):
        return {"message": found} if isinstance(found, str) else {}
    inner = found.get("error") or next(iter(_as_list(found.get("errors"))), None) or found.get("detail")
    return {**found, **inner} if isinstance(inner, dict) else found


def _sentence(error: dict[str, Any]) -> str:
    said = next((error[key] for key in ("message", "Message", "detail", "error") if error.get(key)), "")
    sentence = said.strip() if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and isinstance(raw := metadata.get("raw"), str):  # OpenRouter, quoting its upstream
        return f"{sentence}: {_sentence(_error_object(raw)) or raw}"
    return sentence


def _plain_text(body: str) -> str:
    if body.lstrip().startswith("<"):
        body = re.sub(r"(?is)<(script|style)\b.*?(</\1>|\Z)", " ", body)
        import html  # its table of entities takes half a megabyte

        body = html.unescape(re.sub(r"<[^<>]*>", " ", body))
    return " ".join(body.split())


def _codes(error: dict[str, Any], details: list[dict[str, Any]]) -> list[str]:
    violations = [each for detail in details for each in _as_list(detail.get("violations")) if isinstance(each, dict)]
    return [
        *(str(error[key]) for key in ("code", "type", "status") if error.get(key)),
        *(str(detail.get("reason", "")) for detail in details),
        *(f"quotaId={violation.get('quotaId')}" for violation in violations),
    ]


def _retry_after(headers: Mapping[str, str], details: list[dict[str, Any]], words: str) -> float | None:
    hints: list[tuple[Any, float]] = [(headers.get("retry-after-ms"), 0.001), (headers.get("retry-after"), 1)]
    with suppress(ValueError, OverflowError):
        hints.append((parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 1))
    hints += [(str(detail.get("retryDelay")).removesuffix("s"), 1) for detail in details]
    if said := re.search(rf"(?:try again|retry) (?:in|after) (?:{_DURATION})+", words):
        hints.append((sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION, said[0])), 1))
    return _first_number(hints)


def _reset(error: dict[str, Any], words: str) -> float | None:
    """Seconds until a usage limit lifts, as ChatGPT, OpenRouter and Anthropic each say it."""
    moments: list[tuple[Any, float]] = [(error.get("resets_at"), 1)]
    with suppress(LookupError, TypeError):
        moments.append((error["metadata"]["headers"]["X-RateLimit-Reset"], 0.001))
    if said := re.search(r"regain access on ([\d-]{10}) at (\d\d:\d\d) utc", words):
        with suppress(ValueError):
            moments.append((datetime.fromisoformat(f"{said[1]}T{said[2]}Z").timestamp(), 1))
    seconds, moment = _first_number([(error.get("resets_in_seconds"), 1)]), _first_number(moments)
    return seconds if seconds is not None or moment is None else max(moment - time.time(), 0)


def _first_number(hints: list[tuple[Any, float]]) -> float | None:
    """Each is a value that may be junk, with its unit in seconds."""
    for value, unit in hints:
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(seconds := float(value) * unit):
                return max(seconds, 0)
    return None
