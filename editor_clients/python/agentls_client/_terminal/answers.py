"""What a typed answer to an ask means. No I/O."""

import re
from typing import Literal

from agentls_protocol.asks import Ask, RuleScope

Meaning = Literal["once", "always", "suggested", "edit", "save", "reject", "feedback", "unclear", "slip"]

SCOPES: dict[str, str] = {
    "session": "for this session",
    "project": "for this project",
    "user": "for all projects",
}
CLOSED = ("ask.answered", "ask.gone", "ask.not-found")
"""The errors for an answer that came too late."""
_WORDS: dict[str, Meaning] = {"a": "always", "always": "always", "e": "edit", "edit": "edit", "once": "once"}
_WORDS |= {"s": "suggested", "suggested": "suggested", "w": "save", "write": "save", "save": "save"}
_WORDS |= {"n": "reject", "no": "reject", "reject": "reject"}
_YES = (
    "y|yes|yeah|yep|yup|ok|okay|sure|fine|approved?|lgtm|of course|alright|all right|go ahead|go for it|do it"
    "|(?:sounds|looks) good|(?:that's|that is) (?:fine|ok)"
)
_YES_ALONE = "allow|allow it|proceed|continue|go|go on|please do|run it"
"""With more words these are instructions, as in "go look at the tests"."""
_COURTESY = "please|thanks|thank you"
_AGREES = re.compile(rf"(?:please )?(?:{_YES}|{_YES_ALONE})(?: (?:{_YES}|{_YES_ALONE}|{_COURTESY}))*")
_STARTS_WITH_YES = re.compile(rf"(?:{_YES})\b")
_MAX_PHRASE = 100


def meaning(typed: str, ask: Ask) -> Meaning:
    """Only a plain yes allows. A yes with more to it, as in "yes, but not that file", is `unclear`."""
    if _agrees(typed):
        return "once"
    if word := _WORDS.get(_words(typed)):
        offered = {"suggested": ask.suggested or ask.rules, "save": ask.unsaved}.get(word, True)
        return word if offered else "slip"
    if _STARTS_WITH_YES.match(_words(typed)):
        return "unclear"
    return "slip" if len(typed.strip()) <= 2 and typed.isascii() else "feedback"


def option_or_words(typed: str, question: Ask) -> str:
    """An option's number stands for it."""
    return {str(number): option for number, option in enumerate(question.options, 1)}.get(typed, typed)


def suggestion(ask: Ask) -> tuple[list[str], RuleScope]:
    return ask.suggested or ask.rules, ask.suggested_scope if ask.suggested_scope in SCOPES else "project"


def _agrees(typed: str) -> bool:
    return len(typed) <= _MAX_PHRASE and bool(_AGREES.fullmatch(_words(typed)))


def _words(typed: str) -> str:
    return " ".join(re.sub(r"[.,!;]", " ", typed).lower().split())
