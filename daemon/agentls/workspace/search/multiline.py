"""Regular expressions that are meant to match across lines."""

import re

_TOKENS = re.compile(r"\[(?>\\.|[^\]\\]){1,200}+\]|\\.|\n")
"""A set, an escape or a line break."""
_BREAKS = ("\\n", "\n")
_DOT_MATCHES_ALL = re.compile(r"(\(\?[a-z]+\))*\(\?[a-z]*s[a-z]*\)")


def spans_lines(pattern: str) -> bool:
    """Whether it asks for a line break. A plain `\\s` or `[^,]` does not, and stays within a line."""
    return bool(_DOT_MATCHES_ALL.match(pattern)) or any(
        token in (*_BREAKS, r"[\s\S]", r"[\S\s]") or (re.match(r"\[[^^]", token) and "\\n" in re.findall(r"\\.", token))
        for token in _TOKENS.findall(pattern)
    )


def with_breaks_as(pattern: str, other: str) -> str:
    return _TOKENS.sub(lambda token: other if token[0] in _BREAKS else token[0], pattern)
