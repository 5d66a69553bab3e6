"""Regular expressions from outside, on RE2: it cannot backtrack, so no pattern holds up the daemon."""

from typing import Any


def compile_untrusted(pattern: str) -> Any:
    """It works like a pattern of `re`. Raises ValueError with the reason."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None
