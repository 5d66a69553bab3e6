"""How a tool's calls are shown. Each tool declares it, and clients draw what comes of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agentls_protocol.messages import CallFacts, Place, ToolKind

MAX_SUMMARY = 200


class Display(NamedTuple):
    kind: ToolKind = "other"
    label: str | None = None
    """Without it, the tool's name."""
    facts: Callable[[dict[str, Any]], CallFacts] | None = None
    """What a call's arguments say, with any path as the model wrote it. The summary defaults to the tool's subject.

    Without it, or if the arguments make it raise, they are shown as JSON. History is described afresh whenever it is
    read, so only the tools in `sessions.describe` can have it; of any other, the kind and the label are stored.
    """
    markdown: bool = False
    """Its output is Markdown."""


PLAIN = Display()


def by_path(arguments: dict[str, Any], line: Any = None) -> CallFacts:
    """For a tool whose subject is the file in its `path`."""
    return CallFacts(place=Place(path=arguments["path"], line=line if type(line) is int and 0 < line < 2**31 else None))


def by_pattern(arguments: dict[str, Any]) -> CallFacts:
    where = " ".join(filter(None, (arguments.get("path"), arguments.get("glob"))))
    return CallFacts(summary=arguments["pattern"] + (where and f" in {where}"))


def one_line(subject: Any) -> str | None:
    if isinstance(subject, list):
        subject = "; ".join(item for item in subject if isinstance(item, str))
    if not isinstance(subject, str) or not subject.strip():
        return None
    line, more, _ = subject.strip().partition("\n")
    return line[:MAX_SUMMARY] + (" …" if more or len(line) > MAX_SUMMARY else "")
