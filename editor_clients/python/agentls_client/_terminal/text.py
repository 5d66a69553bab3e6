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
