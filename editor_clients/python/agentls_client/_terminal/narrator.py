"""Tells a session as it happens, or from its history: the model's text, and between it what the tools did."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TextIO

from rich.text import Text

from agentls_client._stream import Update
from agentls_client._terminal import render
from agentls_client._terminal.markdown import Markdown
from agentls_client._terminal.screen import Line, Screen, styled
from agentls_client._terminal.text import Stream, harmless, one_line
from agentls_protocol import events
from agentls_protocol.asks import Ask
from agentls_protocol.messages import (
    AssistantMessage,
    CompactionMessage,
    Message,
    TextPart,
    ToolPart,
    UserMessage,
)

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_KEPT = 4000
_LIVE_LINES = 5


@dataclass
class _Call:
    part: ToolPart
    received: int = 0
    output: str = ""
    ask: Ask | None = None
    children: dict[str, str] = field(default_factory=dict)
    """What each child session is doing."""


class Narrator:
    """Either stream may be None, which leaves that part of the story out."""

    def __init__(self, screen: Screen, *, text: TextIO | None, progress: TextIO | None, verbose: bool = False) -> None:
        self.activity = "Working"
        self.hint = ""
        self.own_prompt: str | None = None
        """The user has just typed this one, so it is not repeated."""
        self.started = time.monotonic()
        self._screen, self._text, self._progress, self._verbose = screen, text, progress, verbose
        self._calls: dict[str, _Call] = {}
        self._announced: str | None = None
        self._thought = ""
        self._writing: str | None = None
        self._written: set[str] = set()
        self._line = ""
        self._filter, self._markdown = Stream(), Markdown(screen)
        self._last: TextIO | None = None
        self._last_was_text = False
        self._text_so_far = False

    @property
    def animated(self) -> bool:
        return self._screen.live and self._progress is not None

    def update(self, update: Update) -> None:
        if isinstance(update, events.Delta):
            self._delta(update)
        elif data := update.parsed():
            self._call_event(data) if isinstance(data, events.ToolEvent) else self._event(data)
        if not self._screen.has_footer:
            self.refresh()

    def message(self, message: Message) -> None:
        if isinstance(message, UserMessage):
            self._prompt(message)
        elif isinstance(message, CompactionMessage):
            self.say(Text(f"• Older history was summarised ({message.status})", "dim"))
        elif isinstance(message, AssistantMessage):
            for part in message.parts:
                if isinstance(part, ToolPart):
                    self._calls[part.id] = _Call(part)
                    self._settle(part)
                elif isinstance(part, TextPart) and part.text:
                    if part.type == "text":
                        self._write(part.id, part.text)
                    self._end_part(part)

    def ask(self, ask: Ask) -> None:
        """Shown whatever else is left out."""
        if call := self._calls.get(ask.part_id):
            call.ask = ask
        self._tell(self._progress or sys.stderr, render.ask_lines(ask))

    def child(self, part_id: str, child_id: str, doing: str) -> None:
        if call := self._calls.get(part_id):
            call.children[child_id] = one_line(doing)

    def say(self, *lines: Line) -> None:
        if self._progress is not None and lines:
            self._tell(self._progress, lines)

    def close(self) -> None:
        self._end_text()
        self._screen.footer([])

    def refresh(self) -> None:
        if not self.animated:
            return
        elapsed = time.monotonic() - self.started
        mark = _SPINNER[int(elapsed * 10) % len(_SPINNER)]
        lines = self._markdown.preview(self._line[-_KEPT:]) if self._line and self._formats() else []
        for call in self._calls.values():
            lines.append(render.call_header(call.part, mark))
            if call.part.status == "streaming" and call.received:
                lines[-1].append(f"  {render.short(call.received)} characters", "dim")
            lines += [Text(f"    {doing}", "dim") for doing in call.children.values()]
            if call.output.strip():
                lines += render.output_tail(call.output, None)[-_LIVE_LINES:]
        if thought := one_line(self._thought):
            lines += self._screen.wrapped(Text(f"  {thought}", "dim italic"), 2)[-3:]
        status = f"{' ' if self._calls else mark} {self.activity} · {render.duration(elapsed)}{self.hint}"
        self._screen.footer([*lines, Text(status, "dim")])

    def _delta(self, delta: events.Delta) -> None:
        if delta.kind == "text":
            self._write(delta.part_id, delta.text)
        elif delta.kind == "reasoning":
            self._thought = (self._thought + delta.text)[-_KEPT:]
        elif call := self._calls.get(delta.part_id):
            if delta.kind == "toolInput":
                call.received = len(delta.text) + (0 if delta.reset else call.received)
            elif delta.kind == "toolOutput":
                call.output = (("" if delta.reset else call.output) + delta.text)[-_KEPT:]

    def _event(self, data: events.EventData) -> None:
        match data:
            case events.PartStarted(part=ToolPart() as part):
                self._calls[part.id] = _Call(part)
            case events.PartEnded(part=part):
                self._end_part(part)
            case events.StepStarted():
                self.activity, self._thought = "Working", ""
            case events.RetryScheduled():
                self.activity, self._calls = "Waiting to try again", {}
                cause = one_line(data.error.message).removesuffix(".")
                self.say(Text(f"! {cause}. Trying again in {data.delay:g} s.", "yellow"))
            case events.CompactionStarted():
                self.activity = "Summarising older history"
            case events.CompactionEnded():
                self.say(Text("• Older history was summarised", "dim"))
            case events.InputPromoted(message=message) if message.id != self.own_prompt:
                self._prompt(message)
            case events.Notice(message=notice):
                self._tell(sys.stderr, [Text(f"! {harmless(notice)}", "yellow")])

    def _call_event(self, data: events.ToolEvent) -> None:
        statuses = {"tool.called": "pending", "tool.started": "running", "tool.completed": "completed"}
        blank = ToolPart(id=data.part_id, call_id=data.call_id, name=data.name, status="streaming")
        call = self._calls.setdefault(data.part_id, _Call(blank))
        status = "failed" if isinstance(data, events.ToolFailed) else statuses.get(data.event_type, call.part.status)
        fields = {name: value for name, value in data if name in ToolPart.model_fields}
        call.part = call.part.model_copy(update=fields | {"status": status})
        # With no footer to show what runs, a long command would otherwise pass in silence.
        if isinstance(data, events.ToolStarted) and not self._screen.live and data.name in render.SLOW_TOOLS:
            self._announce(call.part)
        self._settle(call.part)

    def _settle(self, part: ToolPart) -> None:
        if part.status not in ("completed", "failed"):
            return
        ask = self._calls.pop(part.id).ask
        if ask and ask.kind == "question" and not part.error:
            return
        lines = render.call_result(part, whole=self._verbose, approved=ask.diffs if ask else ())
        if self._announced != part.id:
            self._announce(part)
        clip = self._progress is not None and self._progress.isatty() and not self._verbose and not part.error
        self.say(*(self._screen.clipped(line) if clip else line for line in lines))

    def _announce(self, part: ToolPart) -> None:
        self.say(render.call_header(part))
        self._announced = part.id

    def _prompt(self, message: UserMessage) -> None:
        lines = harmless(message.text).strip().split("\n")
        if message.synthetic and not self._verbose:
            return self.say(Text(f"• {lines[0]}", "dim"))
        if self._last is not None and not self._last_was_text:
            self.say("")
        attached = [Text(f"> [{one_line(each.name)}]", "dim") for each in message.attachments]
        return self.say(*(Text(f"> {line}", "bold blue") for line in lines), *attached)

    def _tell(self, stream: TextIO, lines: Sequence[Line]) -> None:
        if not self._formats() and self._text is not None and self._mingles(self._text, stream):
            self._end_line()
        gap = self._last_was_text and self._last is not None and self._mingles(self._last, stream)
        self._screen.lines(stream, ["", *lines] if gap else lines)
        self._last, self._last_was_text, self._announced = stream, False, None

    def _write(self, part_id: str, piece: str) -> None:
        if self._text is None or part_id in self._written:
            return
        if self._writing != part_id:
            if not (piece := piece.lstrip("\n")):
                return
            self._end_text()
            if self._text_so_far or (self._last is not None and self._mingles(self._last, self._text)):
                self._screen.write(self._text, "\n")
            self._writing, self._markdown, self._thought = part_id, Markdown(self._screen), ""
        self._emit(self._text, self._filter.feed(piece))

    def _emit(self, stream: TextIO, text: str) -> None:
        self._last, self._last_was_text, self._text_so_far = stream, True, True
        if self._formats():
            *complete, self._line = (self._line + text).split("\n")
            self._screen.lines(stream, [row for line in complete for row in self._markdown.line(line)])
        elif text:
            self._screen.write(stream, text)
            self._line = text[-1].strip("\n")

    def _end_part(self, part: TextPart) -> None:
        if part.type == "text":
            self._end_text()
            self._written.add(part.id)
        else:
            self._thought = ""
            if self._verbose and part.text.strip():
                self.say(*(Text(f"  {line}", "dim italic") for line in harmless(part.text).strip().split("\n")))

    def _end_text(self) -> None:
        if self._text is not None and self._writing is not None:
            self._emit(self._text, self._filter.finish())
            self._end_line()
            self._writing = None

    def _end_line(self) -> None:
        if self._text is not None and self._line:
            self._emit(self._text, "\n")

    def _formats(self) -> bool:
        """Formatting takes whole lines, so it needs the footer to show the line that is still being written."""
        return self._text is not None and styled(self._text) and self._screen.live

    @staticmethod
    def _mingles(one: TextIO, other: TextIO) -> bool:
        return one is other or (one.isatty() and other.isatty())
