"""Reasoning that a server leaves in the text, as `<think>…</think>` at the very start of a reply."""

from typing import Literal

from agentls.providers.wires.parser import Kind

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Holds back only what may be the start of a tag. A tag later in the reply is text like any other."""

    def __init__(self) -> None:
        self._place: Literal["before", "inside", "just-after", "after"] = "before"
        self._held = ""

    def split(self, text: str) -> list[tuple[Kind, str]]:
        if self._place == "after":
            return [("text", text)]
        text, self._held = self._held + text, ""
        if self._place == "before":
            start = text.lstrip()
            if start.startswith(_OPEN):
                self._place = "inside"
                return self.split(start.removeprefix(_OPEN))
            if _OPEN.startswith(start):
                self._held = text
                return []
        elif self._place == "inside":
            thought, closed, rest = text.partition(_CLOSE)
            if closed:
                self._place = "just-after"
            elif (start_of_tag := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[start_of_tag:]):
                thought, self._held = thought[:start_of_tag], thought[start_of_tag:]
            pieces: list[tuple[Kind, str]] = [("reasoning", thought)] if thought else []
            return pieces + (self.split(rest) if closed else [])
        elif not (text := text.lstrip("\n")):
            return []
        self._place = "after"
        return [("text", text)]

    def flush(self) -> list[tuple[Kind, str]]:
        held, self._held = self._held, ""
        return [("reasoning" if self._place == "inside" else "text", held)] if held else []
