"""What was found of a user's set-up, and how much of it is used."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

MAX_NOTICES = 5
_GUARDS = ("deny rule", "ask rule")


class Found(NamedTuple):
    kind: str
    """Such as `agent` or `hook`."""
    file: str
    name: str = ""
    """Which part of the file, if it holds several."""
    left_out: str = ""
    """Why it is not used at all."""
    lost: Sequence[str] = ()
    """What of it is not followed, each with the reason."""
    minor: bool = False
    """It is nothing that the user relies on, so only `doctor` names it."""

    @property
    def message(self) -> str:
        subject = f"The {self.kind} {f'{self.name[:100]!a} ' * bool(self.name)}in {self.file}"
        if self.left_out:
            return f"{subject} is left out: {self.left_out.removesuffix('.')}."
        return f"{subject} is used, but {'; '.join(each.removesuffix('.') for each in self.lost)}."


def unused_keys(keys: Iterable[str]) -> list[str]:
    return [f"`{key[:50]}` has no counterpart here" for key in keys]


def notices_of(found: Iterable[Found]) -> list[str]:
    """For a session, which a large set-up must not flood. A guard that does not hold is always named."""
    flawed = [each for each in found if each.left_out or each.lost]
    guards = [each for each in flawed if each.kind in _GUARDS]
    others = [each for each in flawed if not each.minor and each.kind not in _GUARDS]
    told = guards[: 10 * MAX_NOTICES] + others[:MAX_NOTICES]
    notices = [each.message for each in told]
    if rest := [each for each in flawed if each not in told]:
        kinds = list(dict.fromkeys(each.kind for each in rest))
        what = f"{len(rest)} {'more ' * bool(told)}item{'s' * (len(rest) > 1)} ({', '.join(kinds)})"
        notices.append(f"Of your set-up, {what} cannot be used in full. `agentls doctor` says why.")
    return notices
