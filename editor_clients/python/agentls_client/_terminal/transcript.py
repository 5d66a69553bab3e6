"""Prints a conversation, from its history or as it grows: the model's text, and between it what the tools did."""

import sys
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from textwrap import indent
from typing import TextIO

from rich.text import Text

from agentls_client._client import Client
from agentls_client._conversation import Conversation
from agentls_client._terminal import figures, render
from agentls_client._terminal.markdown import Markdown
from agentls_client._terminal.sanitize import HarmlessStream, exact, harmless, one_line
from agentls_client._terminal.screen import Line, Screen
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import (
    ArtifactMessage,
    AssistantMessage,
    CompactionMessage,
    FileDiff,
    Message,
    NoticeMessage,
    Part,
    TextPart,
    ToolPart,
    UserMessage,
)

MAX_FOOTER_TEXT = 4000
MAX_LIVE_LINES = 5
MAX_PROMPT_LINES = 30
_SLOW_KINDS = ("execute", "fetch", "delegate")


class Transcript:
    """It only ever adds lines. Either stream may be None, which leaves that part out."""

    def __init__(
        self, client: Client, screen: Screen, *, text: TextIO | None, progress: TextIO | None, verbose: bool = False
    ) -> None:
        self.own_prompt: str | None = None
        """The user has just typed this one, so it is not repeated."""
        self.in_chat = False
        """The chat shows the todo list and children in its own ways, so the list and their ids are left out."""
        self.held: TextPart | None = None
        """Text that may end as reasoning, which a pipe could not take back."""
        self._client, self._screen, self._text, self._progress, self._verbose = client, screen, text, progress, verbose
        self._asked: dict[str, list[FileDiff]] = {}
        """The calls that have asked, with the diffs that were shown then."""
        self._announced: str | None = None
        self._writing: str | None = None
        self._goes_on = False
        """The last text broke off, and the next is the rest of it."""
        self._written: dict[str, int] = {}
        self._line = ""
        self._filter, self._markdown = HarmlessStream(), Markdown(screen)
        self._last: TextIO | None = None
        self._last_was_text = False
        self._text_so_far = False

    async def history(self, message: Message, open_parts: Container[str] = ()) -> None:
        """A message with its parts."""
        await self.add(message)
        for part in message.parts if isinstance(message, AssistantMessage) else ():
            await self.add(part, is_open=part.id in open_parts)

    async def add(self, item: Message | Part, *, is_open: bool = False) -> None:
        """Prints what is new of a part, or of a message but for its parts."""
        if self._goes_on and isinstance(item, ToolPart | UserMessage):
            self._end_text()
        if self.held and self.held.id == item.id:
            self.held = None
        match item:
            case TextPart(tentative=True) if is_open and self._is_piped() and item.id not in self._written:
                self.held = item
            case TextPart(type="text"):
                self._write(item)
                self._goes_on = bool(item.cut) or (self._goes_on and self._writing != item.id)
                if not (is_open or item.cut):
                    self._end_text()
            case TextPart() if item.id == self._writing and not is_open:  # its end showed what it was
                self._write(item)
                self._end_text()
                self.say(Text("• That was the model's reasoning. Its answer follows.", "dim"))
            case TextPart() if self._verbose and not is_open and item.text.strip():
                self.say(*(Text(f"  {line}", "dim italic") for line in harmless(item.text).strip().split("\n")))
            case ToolPart(status="completed" | "failed"):
                await self._result(item)
            # With no footer to show what runs, a long command would otherwise pass in silence.
            case ToolPart(status="running") if not self._screen.live and item.kind in _SLOW_KINDS:
                self._announce(item)
            case UserMessage():
                self._prompt(item)
            case CompactionMessage() if item.status != "running":
                self._compaction(item)
            case NoticeMessage():
                line = Text(f"! {harmless(item.text)}", "yellow")
                self.warn(render.with_code(line) if self.in_chat else line)
            case ArtifactMessage():
                self.say(Text(f"• Saved the artifact {one_line(item.name)} (version {item.version})", "dim"))

    def ask(self, ask: Ask) -> None:
        self._asked[ask.part_id] = ask.diffs
        if ask.kind != "question" or not self.in_chat:
            return self.warn(*render.ask_lines(ask))
        question = ask.model_copy(update={"heading": "A question"})
        markdown, (heading, *options) = Markdown(self._screen), render.ask_lines(question)
        lines: list[Text] = []
        for line in indent(exact(ask.title), "  ").split("\n"):  # an MCP server's words are no Markdown
            lines += markdown.line(line) if ask.tool == "question" else self._screen.wrapped(Text(line), 2)
        rows = (row for option in options for row in self._screen.wrapped(option, 5))
        return self.warn(heading, *lines, *markdown.finish(), *rows)

    def warn(self, *lines: Line) -> None:
        """Shown even where progress is left out."""
        self._tell(self._progress or sys.stderr, lines)

    def say(self, *lines: Line) -> None:
        if self._progress is not None and lines:
            self._tell(self._progress, lines)

    def gap(self) -> None:
        """Sets what comes next apart from what came before."""
        self._last_was_text = True

    def release(self) -> None:
        if self.held:
            self._write(self.held)
            self.held = None

    def close(self) -> None:
        self.release()
        self._end_text()
        self._screen.footer([])

    def footer(self, conversation: Conversation, children: Mapping[str, Conversation], status: str) -> None:
        """Draws what is still open, and under it the status."""
        calling = any(isinstance(live.part, ToolPart) for live in conversation.open_parts.values())
        mark = " " if calling and not conversation.retry else render.spinner()
        self._screen.footer([*self.open_lines(conversation, children), Text(f"{mark} {status}", "dim")])

    def open_lines(self, conversation: Conversation, children: Mapping[str, Conversation]) -> list[Text]:
        """The text and the calls that have not ended, and so are not yet printed."""
        lines = self._markdown.preview(self._line[-MAX_FOOTER_TEXT:]) if self._formats() else []
        writing, asking = bool(lines), {ask.part_id for ask in conversation.asks}
        for live in () if conversation.retry else conversation.open_parts.values():
            if isinstance(part := live.part, ToolPart):
                if part.id in asking:
                    continue
                lines.append(render.call_header(part, "·" if part.status == "pending" else render.spinner()))
                if part.status == "streaming" and live.input_size:
                    lines[-1].append(f"  {figures.short(live.input_size)} characters", "dim")
                lines += [_child_at_work(children[each]) for each in part.children or () if each in children]
                if live.output.strip():
                    lines += render.output_tail(live.output[-MAX_FOOTER_TEXT:], None)[-MAX_LIVE_LINES:]
            elif part.type == "reasoning" and (thought := one_line(part.text[-MAX_FOOTER_TEXT:])):
                lines += self._screen.wrapped(Text(f"  {thought}", "dim italic"), 2)[-3:]
        # As it will be printed, so that nothing shifts then.
        return [Text(), *lines] if lines and self._last_was_text and not writing else lines

    async def _result(self, part: ToolPart) -> None:
        approved = self._asked.get(part.id)
        is_just_above = approved is not None and part.kind == "question" and part.answer
        if self._progress is None or is_just_above:
            return
        shown = part.model_copy(update={"todos": None}) if self.in_chat else part
        lines = render.call_result(shown, whole=self._verbose, approved=approved or ())
        for child_id in part.children or ():
            with suppress(AgentlsError):  # it was deleted
                lines.append(render.child_line(await self._client.session(child_id).info(), with_id=not self.in_chat))
        self._announce(part)
        # In a clipped diff, a change at the end of a line would look like none.
        whole = self._verbose or part.error or part.answer or (part.details and part.details.diffs)
        clip = self._progress.isatty() and not whole
        if part.error and self.in_chat and not part.proposed:
            lines = [row for line in lines for row in self._screen.wrapped(line, 4)]
        self.say(*(self._screen.clipped(line) if clip else line for line in lines))

    def _announce(self, part: ToolPart) -> None:
        if self._announced != part.id:
            source = [] if part.id in self._asked else render.call_source(part, whole=self._verbose)
            self.say(render.call_header(part), *source)
            self._announced = part.id

    def _compaction(self, message: CompactionMessage) -> None:
        if message.status != "completed":
            return self.say(Text("✗ The conversation was not compacted", "red"))
        summary = harmless(message.summary).strip().split("\n") if self._verbose else []
        said = Text("• Compacted the conversation: its older part is now a summary", "dim")
        return self.say(said, *(Text(f"    {line}", "dim") for line in summary))

    def _prompt(self, message: UserMessage) -> None:
        if message.id == self.own_prompt:
            return self.say(*(Text(f"• Attached {one_line(each.name)}", "dim") for each in message.attachments))
        lines = harmless(message.text).strip().split("\n") if message.text.strip() else []
        if message.synthetic and lines and not self._verbose:
            return self.say(Text(f"• {lines[0]}", "dim"))
        if self._last is not None and not self._last_was_text:
            self.say("")
        names = [one_line(each.name) for each in message.attachments]
        if self._progress is None or not self._screen.formats(self._progress) or self._verbose:
            attached = (Text(f"> [{name}]", "dim") for name in names)
            return self.say(*(Text(f"> {line}", "bold blue") for line in lines), *attached)
        most = MAX_PROMPT_LINES * self._screen.size.columns
        marked = (Text.assemble(("> ", "bold blue"), (line[:most], "bold")) for line in lines[: MAX_PROMPT_LINES + 1])
        rows = [row for line in marked for row in self._screen.wrapped(line, 2)]
        if len(rows) > MAX_PROMPT_LINES:
            rows[MAX_PROMPT_LINES:] = [Text(f"> … {figures.count(len(message.text), 'character')} in all", "dim")]
        self.say(*rows, *(Text(f"  Attached {name}", "dim") for name in names))
        return self.gap()

    def _tell(self, stream: TextIO, lines: Sequence[Line]) -> None:
        if not self._formats() and self._text is not None and self._mingles(self._text, stream):
            self._end_line()
        gap = self._last_was_text and self._last is not None and self._mingles(self._last, stream)
        self._screen.lines(stream, ["", *lines] if gap else lines)
        self._last, self._last_was_text, self._announced = stream, False, None

    def _write(self, part: TextPart) -> None:
        if self._text is None or not (piece := part.text[self._written.get(part.id, 0) :]):
            return
        self._written[part.id] = len(part.text)
        if self._goes_on and self._writing:
            self._writing = part.id
        elif self._writing != part.id:
            if not (piece := piece.lstrip("\n")):
                return
            self._end_text()
            if self._text_so_far or (self._last is not None and self._mingles(self._last, self._text)):
                self._screen.write(self._text, "\n")
            self._writing, self._markdown = part.id, Markdown(self._screen)
        self._emit(self._text, self._filter.feed(piece))

    def _emit(self, stream: TextIO, text: str) -> None:
        self._last, self._last_was_text, self._text_so_far = stream, True, True
        if self._formats():
            *complete, self._line = (self._line + text).split("\n")
            self._screen.lines(stream, [row for line in complete for row in self._markdown.line(line)])
        elif text:
            self._screen.write(stream, text)
            self._line = text[-1].strip("\n")

    def _end_text(self) -> None:
        self._goes_on = False
        if self._text is not None and self._writing is not None:
            self._emit(self._text, self._filter.finish())
            self._end_line()
            self._screen.lines(self._text, self._markdown.finish())
            self._writing = None

    def _end_line(self) -> None:
        if self._text is not None and self._line:
            self._emit(self._text, "\n")

    def _is_piped(self) -> bool:
        return self._text is not None and not self._text.isatty()

    def _formats(self) -> bool:
        return self._text is not None and self._screen.formats(self._text)

    @staticmethod
    def _mingles(one: TextIO, other: TextIO) -> bool:
        return one is other or (one.isatty() and other.isatty())


def _child_at_work(child: Conversation) -> Text:
    steps = (message for message in reversed(child.messages) if isinstance(message, AssistantMessage))
    call = next((part for step in steps for part in reversed(step.parts) if isinstance(part, ToolPart)), None)
    doing = f"{call.label} {call.summary or ''}" if call and child.session.status == "running" else None
    return Text(
        f"    {one_line(child.session.title[:40])}: {one_line(doing or render.state(child.session).plain)}", "dim"
    )
