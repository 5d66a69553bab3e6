"""The conversation with one running server: which texts it has open, and what it reports of them."""

import itertools
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import anyio
from pydantic import ValidationError

from agentls.config.settings import LanguageServer
from agentls.process import relocation
from agentls.process.processes import Process
from agentls.workspace.files.documents import PositionEncoding
from agentls.workspace.files.paths import from_uri
from agentls.workspace.language_servers.known import language_of
from agentls.workspace.language_servers.rpc import Refusal, Rpc
from agentls_protocol import __version__
from agentls_protocol._json import dig
from agentls_protocol.editor import Diagnostic

MAX_PER_FILE = 2000
_QUIET = 0.15
"""Seconds of silence after which a server that pushes its reports is taken to have finished."""
_CAPABILITIES = {
    "general": {"positionEncodings": get_args(PositionEncoding)},
    "window": {"workDoneProgress": True},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
        "workspaceEdit": {"documentChanges": True},
        "symbol": {},
    },
    "textDocument": {
        "synchronization": {},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
        "definition": {},
        "references": {},
        "rename": {},
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
    },
}


@dataclass(slots=True)
class _Document:
    text: str
    version: int
    pushed: Any = None
    """The report on this version."""


class Client:
    def __init__(self, process: Process, config: LanguageServer, root: Path) -> None:
        self._config = config
        self._folder = {"uri": root.as_uri(), "name": root.name}
        self._root = root
        self._open: dict[Path, _Document] = {}
        self._versions = itertools.count(1)
        self._capabilities: dict[str, Any] = {}
        self._work: set[str] = set()
        """The tokens of the work that it has announced and not finished."""
        self._news = anyio.Event()
        self._has_pushed = self._gives_versions = self._has_loaded = False
        self._passed_over: set[Path] = set()
        """The files on which it never reported, and which are not waited for again."""
        self.complaint = ""
        """The last error that it wanted the user shown, such as that it could not load the project."""
        self.encoding: PositionEncoding = "utf-16"
        acknowledged = ("client/registerCapability", "client/unregisterCapability")
        handlers: dict[str, Callable[[Any], Any]] = {
            **dict.fromkeys((*acknowledged, "workspace/diagnostic/refresh"), lambda params: None),
            "window/workDoneProgress/create": lambda params: None,
            "workspace/applyEdit": lambda params: {"applied": False},
            "workspace/workspaceFolders": lambda params: [self._folder],
            "workspace/configuration": self._configuration,
            "textDocument/publishDiagnostics": self._published,
            "window/showMessage": self._complained,
            "window/showMessageRequest": self._complained,
            "$/progress": self._progressed,
        }
        self.rpc = Rpc(process, handlers, relocation.around(root))

    @property
    def is_busy(self) -> bool:
        return bool(self._work)

    @property
    def pushes(self) -> bool:
        """Whether it reports when it likes, and cannot be asked."""
        return not self.provides("diagnostic")

    def provides(self, feature: str) -> bool:
        return self._capabilities.get(f"{feature}Provider") not in (None, False)

    def text_of(self, path: Path) -> str | None:
        return self._open[path].text if path in self._open else None

    async def initialize(self) -> None:
        params = {
            "processId": None,  # in a sandbox it would not find us, and leave
            "clientInfo": {"name": "agentls", "version": __version__},
            "rootPath": str(self._root),
            "rootUri": self._folder["uri"],
            "workspaceFolders": [self._folder],
            "capabilities": _CAPABILITIES,
            "initializationOptions": self._config.options,
        }
        capabilities = dig(await self.rpc.request("initialize", params), "capabilities")
        self._capabilities = capabilities if isinstance(capabilities, dict) else {}
        if (encoding := dig(capabilities, "positionEncoding")) in get_args(PositionEncoding):
            self.encoding = encoding
        self.rpc.notify("initialized", {})
        # Even if there are none: until then, pyright knows only the open files.
        self.rpc.notify("workspace/didChangeConfiguration", {"settings": self._config.settings})

    def tell_of_disk(self, changes: Mapping[str, int]) -> None:
        events = [{"uri": Path(path).as_uri(), "type": kind} for path, kind in changes.items()]
        self.rpc.notify("workspace/didChangeWatchedFiles", {"changes": events})

    async def show(self, texts: Mapping[Path, str], to_check: Collection[Path] = ()) -> None:
        """Makes these its open documents.

        A server that pushes may keep silent about a text that is unchanged, or as clean as before. But it reports on
        each that is opened, so those `to_check` are opened anew.
        """
        changed = {path for path, document in self._open.items() if texts.get(path, document.text) != document.text}
        again = self._open.keys() & to_check if self.pushes else set()
        again -= changed if self._gives_versions else set()
        for path in again | (self._open.keys() - texts.keys()):
            del self._open[path]
            self.rpc.notify("textDocument/didClose", {"textDocument": {"uri": path.as_uri()}})
        if again and not self._gives_versions:
            with anyio.move_on_after(2):
                await self._ping()  # closing clears a file's report, which must not pass for the next one
        for path in changed - again:
            document = self._open[path] = _Document(texts[path], next(self._versions))
            named = {"uri": path.as_uri(), "version": document.version}
            changes = [{"text": document.text}]
            self.rpc.notify("textDocument/didChange", {"textDocument": named, "contentChanges": changes})
        for path in [path for path in texts if path not in self._open]:
            document = self._open[path] = _Document(texts[path], next(self._versions))
            item = {"uri": path.as_uri(), "languageId": language_of(path), "version": document.version}
            self.rpc.notify("textDocument/didOpen", {"textDocument": {**item, "text": document.text}})
        if not self._has_loaded:
            with anyio.move_on_after(self._config.timeout / 4):  # until it has loaded the project, answers are partial
                await self._until_quiet(working=True)
            self._has_loaded = True

    async def diagnostics(self, paths: Collection[Path]) -> dict[Path, list[Diagnostic]]:
        """For files that were just shown `to_check`. One that the server passes over is left out."""
        if self.pushes:
            await self._await_pushes(paths)
            reports = [self._open[path].pushed for path in paths]
        else:
            reports = await anyio.amap(self._pull, paths)
        return {
            path: _parsed(path, items) for path, items in zip(paths, reports, strict=True) if isinstance(items, list)
        }

    async def _pull(self, path: Path) -> Any:
        return dig(await self.rpc.request("textDocument/diagnostic", {"textDocument": {"uri": path.as_uri()}}), "items")

    async def _await_pushes(self, paths: Collection[Path]) -> None:
        def awaited() -> list[Path]:
            if self._passed_over and not self._has_pushed:
                return []
            return [path for path in paths if self._open[path].pushed is None and path not in self._passed_over]

        with anyio.move_on_after(self._config.timeout * 0.75):
            while awaited():
                with anyio.move_on_after(None if self.is_busy else self._config.timeout / 2) as silence:
                    await self._news.wait()
                if silence.cancelled_caught:
                    await self._ping()
                    self._passed_over.update(awaited())
        if awaited():
            await self._ping()  # if it hangs, the caller's time runs out here
        elif paths and self._has_pushed:
            if not self._gives_versions and self.provides("definition"):
                # A first report may be of the syntax alone. A question queues behind the rest of the work.
                place = {"textDocument": {"uri": [*paths][-1].as_uri()}, "position": {"line": 0, "character": 0}}
                with suppress(Refusal), anyio.move_on_after(self._config.timeout / 5):
                    await self.rpc.request("textDocument/definition", place)
            with anyio.move_on_after(1):
                await self._until_quiet(working=False)

    async def _until_quiet(self, *, working: bool) -> None:
        """With `working`, also until its announced work is done."""
        while True:
            with anyio.move_on_after(None if working and self.is_busy else _QUIET) as silence:
                await self._news.wait()
            if silence.cancelled_caught:
                return

    async def _ping(self) -> None:
        """Every server has to refuse a request whose name starts so."""
        with suppress(Refusal):
            await self.rpc.request("$/ping", {})

    def _configuration(self, params: Any) -> list[Any]:
        sections = (dig(item, "section") for item in params["items"])
        return [dig(self._config.settings, *section.split(".") if section else ()) for section in sections]

    def _published(self, params: Any) -> None:
        uri, version = dig(params, "uri"), dig(params, "version")
        path = from_uri(uri) if isinstance(uri, str) and "\0" not in uri else None
        if not isinstance(path, Path) or not (document := self._open.get(path)):
            return
        self._has_pushed, self._gives_versions = True, self._gives_versions or version is not None
        if version == document.version or not self._gives_versions:
            document.pushed = dig(params, "diagnostics")
            self._passed_over.discard(path)
            self._tell()

    def _progressed(self, params: Any) -> None:
        if (kind := dig(params, "value", "kind")) in ("begin", "end"):
            (self._work.add if kind == "begin" else self._work.discard)(str(dig(params, "token")))
            self._tell()

    def _complained(self, params: Any) -> None:
        if dig(params, "type") == 1:
            self.complaint = " ".join(str(dig(params, "message")).split())

    def _tell(self) -> None:
        self._news.set()
        self._news = anyio.Event()


def _parsed(path: Path, items: list[Any]) -> list[Diagnostic]:
    """The errors and warnings. Hints are mostly of unused names, which an editor only greys out."""
    found, uri = [], path.as_uri()
    for item in itertools.islice((each for each in items if dig(each, "severity") not in (3, 4)), MAX_PER_FILE):
        fields = {name: value for name in ("range", "severity", "message", "source") if (value := dig(item, name))}
        try:
            found.append(Diagnostic(uri=uri, **fields))
        except ValidationError:
            raise Refusal("its report is not valid LSP") from None
    return found
