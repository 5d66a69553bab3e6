"""Text that others wrote, made fit for a terminal."""

import re

# Whole colour and cursor sequences are dropped, so that a test runner's output reads well. Safety rests on _CONTROL.
_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_CONTROL = re.compile(f"[{_CONTROLS}]")
# Not the two joiners, which Persian and emoji need.
_UNSEEN = re.compile(f"[{_CONTROLS}\u061c\u200b\u200e\u200f\u2028\u2029\u2060-\u206f\ufeff\U000e0000-\U000e007f]")


def exact(text: str) -> str:
    """Shows each control or invisible character as an escape. For what the user is asked to approve."""
    return _UNSEEN.sub(_escape, text)


def harmless(text: str) -> str:
    return _CONTROL.sub(_escape, _SEQUENCE.sub("", text).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(harmless(text).split())


def _escape(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


class HarmlessStream:
    """`harmless` for text that comes in pieces: it holds back what may be the start of a sequence or of a CRLF."""

    _UNFINISHED = re.compile(r"(?:\x1b(?:\[[0-?]{0,32}|\][^\x07\x1b\n]{0,256}\x1b?)?|\r)\Z")

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        end = found.start() if (found := self._UNFINISHED.search(text)) else len(text)
        self._held = text[end:]
        return harmless(text[:end])

    def finish(self) -> str:
        text, self._held = self._held, ""
        return harmless(text)
