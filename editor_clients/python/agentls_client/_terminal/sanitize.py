"""Text that others wrote, made fit for a terminal."""

import re

# Whole colour and cursor sequences are dropped, so that a test runner's output reads well. Safety rests on _CONTROL.
_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def exact(text: str) -> str:
    """Shows each control character as an escape, and hides nothing. For what the user is asked to approve."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def harmless(text: str) -> str:
    return exact(_SEQUENCE.sub("", text).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(harmless(text).split())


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
