"""Markdown for a terminal, a line at a time so that it can stream. Code stays as it is, to be copied."""

import re

from rich.text import Text

from agentls_client._terminal.screen import Screen

_MAX_PROSE = 10_000
_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)")
_HEADING = re.compile(r"#{1,6} +(.*)")
_MARKER = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]|>) +)?")
_INLINE = re.compile(r"(?P<ticks>`+)(?P<code>.+?)(?P=ticks)|(?<![\w*])\*\*(?P<bold>\S(?:.*?\S)??)\*\*(?![\w*])")


class Markdown:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._fence = ""

    def line(self, line: str) -> list[Text]:
        if fence := _FENCE.fullmatch(line):
            if not self._fence:
                self._fence = fence[1]
                return [Text(line, "dim")]
            if fence[1].startswith(self._fence) and not fence[2].strip():
                self._fence = ""
                return [Text(line, "dim")]
        return self.preview(line)

    def preview(self, line: str) -> list[Text]:
        """How a line looks that may not be complete yet."""
        if self._fence:
            return [Text(line, "cyan")]
        if line.lstrip().startswith("|") or len(line) > _MAX_PROSE:
            return [Text(line)]
        if heading := _HEADING.fullmatch(line):
            return self._screen.wrapped(_inline(heading[1], "bold underline"))
        marker = _MARKER.match(line)
        return self._screen.wrapped(_inline(line, ""), marker.end() if marker else 0)


def _inline(text: str, style: str) -> Text:
    line, end = Text(style=style), 0
    for found in _INLINE.finditer(text):
        line.append(text[end : found.start()])
        line.append(Text(found["code"], "cyan") if found["code"] else _inline(found["bold"], "bold"))
        end = found.end()
    return line.append(text[end:])
