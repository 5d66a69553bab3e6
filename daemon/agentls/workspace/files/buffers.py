"""An open file, and how it stands to the disk. LSP has no dirty flag, so that is worked out here."""

import re
from copy import copy

from agentls.text.encoding import UTF8, Decoded, Encoding, decode, decodings_like, printable
from agentls.text.lines import with_lf
from agentls.text.merge import common_start, restyle
from agentls.workspace.files import disk
from agentls.workspace.files.documents import Document, PositionEncoding
from agentls.workspace.files.paths import FileId, Uri
from agentls_protocol.errors import AgentlsError

_UNDECODED = re.compile("\ufffd+")


def same_text(a: str, b: str) -> bool:
    """Equal but for what editors change by merely loading or saving a file."""
    return a == b or _essence(a) == _essence(b)


def _essence(text: str) -> str:
    text = with_lf(text).removeprefix("\ufeff").removesuffix("\n")
    return _UNDECODED.sub("\ufffd", text) if "\ufffd" in text else text


def _carried_over(new: str, old: str, twin: str) -> str:
    """What `twin` becomes when `old`, which is the same text in another form, becomes `new`."""
    new_ended, old_ended, twin_ended = (text.endswith(("\n", "\r")) for text in (new, old, twin))
    if new and old and new_ended == old_ended != twin_ended:
        new = new + "\n" if twin_ended else with_lf(new)[:-1]
    return restyle(twin, new)


class Buffer(Document):
    def __init__(self, path: FileId, uri: str, text: str, version: int, encoding: PositionEncoding) -> None:
        super().__init__(text, encoding)
        self.path = path
        self.uri = uri
        """As the editor spells it."""
        self.version = version
        self.authors: set[str] = set()
        """The sessions with edits in it that are not on disk."""
        self.behind = False
        """The disk has changed since the two last agreed."""
        self.file_encoding: Encoding | None = None
        self._stamp = disk.stamp(path)
        self._newer_text: str | None = None
        # It may be unsaved from the start, as after a reconnect. Then the disk's text stands in for the agreed one.
        self.rebase(self._read())

    @property
    def unsaved(self) -> bool:
        return isinstance(self.path, Uri) or self.text != self._agreed_text

    def frozen(self) -> "Buffer":
        """A copy that typing does not change, so that a thread can work on its text."""
        frozen = copy(self)
        frozen.replace(self.text)
        return frozen

    def agree(self, data: bytes | None, text: str | None = None) -> bool:
        """Takes the disk's bytes as this text, or an earlier one, saved, if they are."""
        text = self.text if text is None else text
        decoded = self._as_shown(data or b"", text)
        if decoded is None:
            return False
        self.agreed_bytes, self._agreed_text, self.file_encoding = data, text, decoded.encoding
        self._normalised = decoded.exact != text
        self.behind, self._newer_text = False, None
        self.authors.clear()
        return True

    def rebase(self, data: bytes | None) -> None:
        """Takes the text to be these bytes of the disk, with any difference unsaved."""
        if not self.agree(data):
            on_disk = decode(data or b"", self.file_encoding)
            self.agreed_bytes, self._agreed_text, self.file_encoding = data, on_disk.text, on_disk.encoding
            self._normalised, self.behind, self._newer_text = False, False, None

    def reconcile(self, data: bytes | None) -> None:
        """Takes note of what is on disk now."""
        self.behind = data != self.agreed_bytes and not self.agree(data)

    def notice_reload(self) -> None:
        """Call it after each change: a reload looks like any other, and typing may follow it at once."""
        if (stamp := disk.stamp(self.path)) != self._stamp:
            self._stamp = stamp
            self.reconcile(data := self._read())
            self._newer_text = decode(data, self.file_encoding).text if data and self.behind else None
        elif self._newer_text is not None and self._newer_text == self.text:
            self.reconcile(self._read())

    def notice_save(self, text: str | None = None) -> bytes | None:
        """`text` is what was saved, if the user may have typed since. Returns what the disk holds now."""
        self._stamp = disk.stamp(self.path)
        if not self.agree(data := self._read(), text):
            self.reconcile(data)
        return data

    def contents(self) -> tuple[bytes, Decoded]:
        """This text as a file: in the file's encoding, and with what the editor smoothed over put back."""
        exact = printable(self.text)
        if self._normalised:
            saved = decode(self.agreed_bytes or b"", self.file_encoding).exact
            exact = _carried_over(exact.removeprefix("\ufeff"), self._agreed_text, saved)
        encoding = self.file_encoding or UTF8
        try:
            return encoding.encode(exact), Decoded(printable(exact), exact, encoding)
        except AgentlsError:
            return UTF8.encode(exact), Decoded(printable(exact), exact)

    def text_for(self, file: Decoded, instead_of: Decoded) -> str:
        """What this buffer should hold for a new content of the file: the reverse of `contents`."""
        if self.text == instead_of.text:
            return file.text
        mark = "\ufeff" if self.text.startswith("\ufeff") else ""
        return mark + _carried_over(file.text, instead_of.text, self.text.removeprefix(mark))

    def _as_shown(self, data: bytes, text: str) -> Decoded | None:
        """The bytes, decoded the way that gives `text`."""
        decoded = decode(data, self.file_encoding)
        if not decoded.binary and text == decoded.text:
            return decoded
        ours, theirs = _essence(decoded.text), _essence(text)
        if not decoded.binary and ours == theirs:
            return decoded
        if decoded.encoding.codec.startswith("utf") and decoded.text == decoded.exact:
            return None
        if ours[(at := common_start(ours, theirs)) : at + 1].isascii():
            return None  # no encoding explains that difference, and trying them on a large file is slow
        return next((other for other in decodings_like(data, text) if same_text(text, other.text)), None)

    def _read(self) -> bytes | None:
        try:
            return disk.read_blocking(self.path)
        except AgentlsError:
            return None  # whoever reads the file through `Files` gets the reason
