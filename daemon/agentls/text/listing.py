"""Lists in messages, within a bound."""

from collections.abc import Mapping, Sequence

MAX_LISTING = 12_000
"""Characters, for the skills, the agents or a folder's rules."""
_SHORTEST = 30


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def shortened(text: str, most: int) -> str:
    return f"{text[: most - 1]}…" if len(text) > most else text


def listing(described: Mapping[str, str]) -> str:
    """The longest descriptions are shortened first. Then all of them go, and last some of the names."""
    if (limit := description_limit(described)) >= _SHORTEST:
        lines = (f"- {name}: {shortened(text, limit)}" for name, text in described.items())
        return "\n".join(lines)
    names = ", ".join(described)
    if len(names) <= MAX_LISTING:
        return names
    shown = names[:MAX_LISTING].split(", ")[:-1]
    return f"{', '.join(shown)} and {len(described) - len(shown)} more"


def description_limit(described: Mapping[str, str]) -> int:
    room = MAX_LISTING - sum(len(name) + len("- : \n") for name in described)
    for settled, length in enumerate(sorted(map(len, described.values()))):
        if length > (share := room // (len(described) - settled)):
            return max(share, 0)
        room -= length
    return MAX_LISTING
