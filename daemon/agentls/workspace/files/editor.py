"""All that the workspace knows of an editor. Each endpoint implements it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from agentls.workspace.files.buffers import Buffer
from agentls.workspace.files.documents import Point, PositionEncoding
from agentls.workspace.files.paths import FileId, from_uri
from agentls_protocol.editor import Diagnostics, DiagnosticsParams, Navigated, NavigateParams, Range
from agentls_protocol.errors import AgentlsError


@dataclass(frozen=True, slots=True)
class Focus:
    path: FileId
    selection: tuple[Point, Point] | None

    @classmethod
    def of(cls, uri: str, selection: Range | None) -> Self:
        if selection is None:
            return cls(from_uri(uri), None)
        start, end = sorted((point.line, point.character) for point in (selection.start, selection.end))
        return cls(from_uri(uri), (start, end))

    @property
    def lines(self) -> tuple[int, int] | None:
        """The first and last selected line, from 1."""
        if self.selection is None:
            return None
        start, end = self.selection
        return start[0] + 1, max(start[0] + 1, end[0] + (end[1] > 0))


class Editor(ABC):
    """It keeps `buffers` and their text current, and reports to `Files.saved` and `Files.closed`.

    `Files` bounds the time of every call that it makes here, and turns an `AgentlsError` into the tool's failure.
    """

    encoding: PositionEncoding = "utf-16"
    shared = True
    """Whether its buffers count in every session, or only in those that it prompted."""
    takes_edits = True
    """If not, a clean buffer's file is changed on disk, and an unsaved one not at all."""
    saved_by: Literal["request", "daemon", "editor"] = "editor"
    """Who saves an edited buffer: `save` on request, the daemon by writing the file, or the editor if it likes."""

    def __init__(self, id: str) -> None:
        self.id = id
        """Its client's id."""
        self.buffers: dict[FileId, Buffer] = {}
        self.folders: list[Path] = []
        self.serves: frozenset[str] = frozenset()
        """Of `diagnostics` and `navigate`."""
        self.focus: Focus | None = None

    async def fetch(self, path: FileId) -> None:  # noqa: B027
        """For an editor that does not sync: asks for a file's text and puts it in `buffers`.

        It is called before every read and edit in a session that this editor prompted.
        """

    @abstractmethod
    async def edit(self, buffer: Buffer, text: str) -> None:
        """Turns the buffer's present text into `text`, as one undo step, and returns once `buffer` shows it.

        Raises `disk.Stale` if the editor did nothing because the user typed first, and `buffer` now shows that.
        """

    async def save(self, buffer: Buffer) -> bool:
        """Saves the buffer, unless it has moved on from `buffer.version`."""
        return False

    async def diagnostics(self, params: DiagnosticsParams) -> Diagnostics:
        raise AgentlsError("editor.unsupported", "This editor does not report diagnostics.")

    async def navigate(self, params: NavigateParams) -> Navigated:
        raise AgentlsError("editor.unsupported", "This editor does not answer questions about symbols.")
