"""Going through the session's changes hunk by hunk, to keep, revert or comment on each."""

import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

from rich.text import Text

from agentls_client._terminal import figures, render
from agentls_client._terminal.change_lines import how_far, name_untracked, remarks_on, tell_reverted
from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.dialogs import Dismissed, Field, Page
from agentls_client._terminal.chat.menu import Choice
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.chat.shell import open_in_editor
from agentls_client._terminal.paths import near
from agentls_client._terminal.sanitize import exact, one_line
from agentls_protocol import methods
from agentls_protocol.changes import (
    MAX_PATHS,
    ChangeList,
    FileChange,
    Hunk,
    KeepParams,
    ListChangesParams,
    RevertParams,
    Take,
    UndoParams,
)
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Attachment

_CONTEXT = 3
_KEYS = {
    "y": "y keep",
    "r": "r revert",
    "c": "c comment",
    "n": "n/p next, previous",
    "Y": "Y/R whole file",
    "a": "a all",
    "f": "f files",
    "e": "e edit",
    **dict.fromkeys(["p", "R", "left", "right"], ""),
}


class Review:
    def __init__(self, chat: Chat, sending: Sending) -> None:
        self._chat, self._sending, self._id = chat, sending, chat.handle.id
        self._files: list[FileChange] = []
        self._file = self._hunk = 0
        self._path = ""
        self._done: list[tuple[str, str, str, int]] = []
        """Each keep and revert: which it was, its id for an undo, and the place at which it was made."""

    async def run(self) -> None:
        listing = await self._list()
        name_untracked(self._chat.screen, listing.skipped, listing.notes or ())
        if not self._files:
            return self._chat.say("No changes are under review.")
        while True:
            file, hunk = await self._current()
            self._path = file.path if file else ""
            key = await self._page(file, hunk).answer()
            try:
                if key == "u":
                    await self._undo()
                elif file:
                    await self._act(key, file, hunk)
            except Dismissed as left:
                self._chat.composer.drafts.remember(left.typed)
            except AgentlsError as error:
                self._chat.complain(error)

    async def _list(self) -> ChangeList:
        listing = await self._changes(brief=True)
        self._files = listing.items
        return listing

    async def _changes(self, **narrowed: Any) -> ChangeList:
        return await self._chat.client.request(methods.CHANGES_LIST, ListChangesParams(session_id=self._id, **narrowed))

    async def _current(self) -> tuple[FileChange | None, Hunk | None]:
        """Lists only that file anew, as there may be thousands. Where the place has run over, it is in another."""
        while self._files or (await self._list()).items:
            self._file %= len(self._files)
            if self._hunk < 0:
                self._file = (self._file - 1) % len(self._files)
                self._hunk = max((self._files[self._file].hunk_count or 1) - 1, 0)
            if not (found := (await self._changes(paths=[self._files[self._file].path])).items):
                del self._files[self._file]
                self._hunk = 0
                continue
            file = self._files[self._file] = found[0]
            if self._hunk < max(len(file.hunks), 1):
                return file, file.hunks[self._hunk] if file.hunks else None
            self._file, self._hunk = self._file + 1, 0
        return None, None

    def _page(self, file: FileChange | None, hunk: Hunk | None) -> Page:
        page = partial(Page, self._chat.window, self._chat.screen)
        undo = {"u": f"u undo the {self._done[-1][0]}"} if self._done else {}
        if file is None:  # it stays open, so that a further `y` is not typed into the composer
            return page("Changes", Text("  Nothing is left to review.", "green"), [], undo)
        counts = [each.hunk_count or 1 for each in self._files]
        title = f"Change {sum(counts[: self._file]) + self._hunk + 1} of {sum(counts):,}"
        facts = [one_line(file.status), *remarks_on(file), *["binary"] * (file.binary and not file.detail)]
        head = Text.assemble("  ", (near(file.path), "bold"), " ", render.diff_stat(file.stat))
        head.append(f"  {' · '.join(facts)}", "dim")
        warnings = [
            file.uncertain,
            file.during_command and not file.uncertain and "It changed while a command ran.",
            hunk and hunk.conflict and "These lines have been changed since, so this cannot be reverted.",
            hunk and hunk.committed and "This is committed. A revert leaves the commit as it is.",
        ]
        lines = [
            row
            for each in warnings
            if each
            for row in self._chat.screen.wrapped(Text(f"  {one_line(str(each))}", "yellow"), 2)
        ]
        shown = page(title, head, lines + (_hunk_lines(file, hunk) if hunk else []), _KEYS | undo)
        shown.indent = _gutter(hunk) + 2 if hunk else 2
        return shown

    async def _act(self, key: str, file: FileChange, hunk: Hunk | None) -> None:
        whole: dict[str, Any] = {"paths": [file.path]}
        this = {"hunk_id": hunk.id} if hunk else whole
        match key:
            case "n" | "right" | "p" | "left":
                self._hunk += 1 if key in ("n", "right") else -1
            case "y" | "Y":
                await self._keep(this if key == "y" else whole)
            case "r" | "R":
                if not file.uncertain or await self._chat.confirm("It may not be the agent's work. Revert it anyway?"):
                    await self._revert(this if key == "r" else whole, "all" if file.uncertain else "commands")
            case "a":
                await self._all()
            case "f":
                await self._list()
                choices = [_file_choice(index, each) for index, each in enumerate(self._files)]
                self._file, self._hunk = await self._chat.pick("Files", choices), 0
            case "e":
                await open_in_editor(self._chat, file.path, hunk.start_line if hunk else None)
            case "c":
                await self._comment(file, hunk)

    async def _all(self) -> None:
        """Those that are listed now, and none that change while the user reads the question."""
        listing = await self._list()
        files = figures.count(len(listing.items), "file")
        listed = {"paths": [each.path for each in listing.items][:MAX_PATHS]}
        choices = [Choice(True, "Keep all", files), Choice(False, "Revert all", files)]
        if await self._chat.decide("All changes", choices):
            await self._keep(listed)
        else:
            await self._revert(listed, await how_far(self._chat.screen, listing, self._chat.confirm))
        await self._list()

    async def _keep(self, narrowed: dict[str, Any]) -> None:
        params = KeepParams(session_id=self._id, undo_id=(undo_id := uuid.uuid4().hex), **narrowed)
        await self._chat.client.request(methods.CHANGES_KEEP, params)
        self._done.append(("keep", undo_id, self._path, self._hunk))

    async def _revert(self, narrowed: dict[str, Any], take: Take | None) -> None:
        params = RevertParams(session_id=self._id, undo_id=(undo_id := uuid.uuid4().hex), take=take, **narrowed)
        result = await self._chat.client.request(methods.CHANGES_REVERT, params)
        tell_reverted(self._chat.screen, result, "Reverted a change in" if "hunk_id" in narrowed else "Reverted")
        if result.paths:
            self._done.append(("revert", undo_id, self._path, self._hunk))

    async def _undo(self) -> None:
        what, undo_id, path, self._hunk = self._done.pop()
        params = UndoParams(session_id=self._id, undo_id=undo_id)
        if what == "keep":
            await self._chat.client.request(methods.CHANGES_UNKEEP, params)
        else:
            restored = await self._chat.client.request(methods.CHANGES_RESTORE, params)
            tell_reverted(self._chat.screen, restored, "Restored")
        paths = [each.path for each in (await self._list()).items]
        self._file = paths.index(path) if path in paths else 0

    async def _comment(self, file: FileChange, hunk: Hunk | None) -> None:
        if hunk is None:
            raise AgentlsError("usage", "This change has no lines to comment on. Say it in a message.")
        window, title = self._chat.window, f"Comment on {near(file.path)}:{hunk.start_line}"
        rows = [self._chat.screen.row(line) for line in _hunk_lines(file, hunk)[: window.size.rows]]
        if (words := await Field(window, title, hint="Enter sends it with this change", under=rows).answer()).strip():
            self._chat.composer.drafts.remember(words)
            await self._sending.send(words, "queue", [Attachment(type="hunk", path=file.path, hunk_id=hunk.id)])
            self._hunk += 1


async def undo_turn(chat: Chat) -> None:
    params = ListChangesParams(session_id=chat.handle.id, last=True, brief=True)
    changes = await chat.client.request(methods.CHANGES_LIST, params)
    if not changes.last_turn:
        return chat.say("There is nothing to undo.")
    take = await how_far(chat.screen, changes, chat.confirm)
    turn = RevertParams(session_id=chat.handle.id, turn_id=changes.last_turn, take=take)
    result = await chat.client.request(methods.CHANGES_REVERT, turn)
    tell_reverted(chat.screen, result, "Reverted")
    return chat.say("/redo puts that back." if result.paths else "Nothing of that turn could be undone.")


async def redo(chat: Chat) -> None:
    restored = await chat.client.request(methods.CHANGES_RESTORE, UndoParams(session_id=chat.handle.id))
    tell_reverted(chat.screen, restored, "Restored")


async def diff(chat: Chat) -> None:
    changes = await chat.client.request(methods.CHANGES_LIST, ListChangesParams(session_id=chat.handle.id))
    for each in changes.items:
        facts = " · ".join([one_line(each.status), *remarks_on(each), *filter(None, [each.uncertain])])
        name = Text.assemble((near(each.path), "bold"), (f"  {one_line(facts)}", "dim"))
        chat.transcript.gap()
        chat.transcript.say(name, *render.hunk_lines(each.diff_hunks, each.stat))
    if not changes.items:
        chat.say("No changes are under review.")
    name_untracked(chat.screen, changes.skipped, changes.notes or ())


def _file_choice(index: int, file: FileChange) -> Choice[int]:
    facts = [render.diff_stat(file.stat).plain, file.status, *remarks_on(file), *["uncertain"] * bool(file.uncertain)]
    return Choice(index, near(file.path), one_line(" · ".join(facts)), "ansiyellow" if file.uncertain else "dim")


def _hunk_lines(file: FileChange, hunk: Hunk) -> list[Text]:
    """Numbered as the file is now, with the lines around it that the diff has."""
    blocks = (block for each in file.diff_hunks or () if not each.conflict for block in each.blocks)
    known = {
        at: line for block in blocks if block.kind != "removed" for at, line in enumerate(block.lines, block.new_start)
    }
    start, end = hunk.start_line, hunk.start_line + len(hunk.added)
    removed, added = render.changed_lines(hunk.removed, hunk.added)

    def context(numbers: Sequence[int]) -> list[tuple[int | None, Text]]:
        return [(at, Text(" " + exact(known[at]))) for at in numbers if at in known and not hunk.conflict]

    rows = [
        *context(range(start - _CONTEXT, start)),
        *((None, line) for line in removed),
        *enumerate(added, start),
        *context(range(end, end + _CONTEXT)),
    ]
    return [Text.assemble((f"{at or '':>{_gutter(hunk)}} ", "dim"), line) for at, line in rows]


def _gutter(hunk: Hunk) -> int:
    return len(str(hunk.start_line + len(hunk.added) + _CONTEXT)) + 2
