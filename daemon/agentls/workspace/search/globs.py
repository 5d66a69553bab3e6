"""Glob patterns as ignore files and the search tools write them."""

import re

_TOKEN = re.compile(r"(?<![^/{,])\*\*(?:/|$)|\*+|\\.|\[[!^]?\]?[^\]]*\]|.", re.DOTALL)


def translate(pattern: str) -> str:
    """A regular expression for whole paths. `*` stays within a name, and `**/` spans directories."""
    parts = []
    depth = 0
    for token in _TOKEN.findall(pattern):
        if token == "**/":
            parts.append("(?:.*/)?")
        elif token[0] == "*":
            parts.append("[^/]*")
        elif token == "?":
            parts.append("[^/]")
        elif token[0] == "[" and len(token) > 2:
            negated = token[1] in "!^"
            members = re.escape(token[1 + negated : -1]).replace("\\-", "-")
            parts.append(f"[^/{members}]" if negated else f"[{members}]")
        elif token == "{" or (depth and token in ",}"):
            depth += {"{": 1, ",": 0, "}": -1}[token]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        else:
            parts.append(re.escape(token[-1]))
    if pattern == "**" or pattern.endswith("/**"):
        parts[-1] = ".+"
    return "".join(parts)


def compile_glob(pattern: str) -> re.Pattern[str]:
    """For `fullmatch` on a relative path. A pattern with no slash matches a name at any depth. Raises re.error."""
    anywhere = "" if "/" in pattern else "(?:.*/)?"
    return re.compile(anywhere + translate(pattern.removeprefix("./").removeprefix("/")), re.DOTALL)
