"""A Jupyter notebook as the text of its cells, and a change to that text as a change to the notebook."""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentls.text.encoding import Decoded, printable
from agentls.text.lines import split_lines, with_lf
from agentls.text.merge import merge3, restyle
from agentls_protocol._json import check_values
from agentls_protocol.errors import AgentlsError

Cell = dict[str, Any]

OUTPUT_LINES = 10
OUTPUT_WIDTH = 200
_OUTPUT = "--- output ---"
_HEADER = re.compile(r"--- (?:new )?cell(?: (\d{1,9}))?: (code|markdown|raw) ---")
_MARKER = re.compile(rf"\\*(?:{_HEADER.pattern}|{_OUTPUT})")
"""A cell's own line that looks like one of ours is shown behind a backslash."""
_NEARLY_A_HEADER = re.compile(r"\s*--- (?:new )?cell\b.{0,30} ---", re.IGNORECASE)
_TITLE = "--- notebook"
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_MASKS = str.maketrans("0123456789", "".join(map(chr, range(0x10FFF0, 0x10FFFA))))
_MASK = re.compile("[\U0010fff0-\U0010fff9]{8}")
_MASK_OR_TEXT = re.compile(f"{_MASK.pattern}|(?:(?!{_MASK.pattern}).)+")
_TEXT_TYPES = ("text/plain", "text/markdown", "text/latex", "application/json", "text/html")


def is_notebook(path: object) -> bool:
    return str(path).lower().endswith(".ipynb")


def has_markers(text: str) -> bool:
    return any(_HEADER.fullmatch(line) or line == _OUTPUT for line in map(str.strip, split_lines(text)))


class _Row(NamedTuple):
    text: str
    is_source: bool = False
    rest: str = ""
    """What was cut from it."""


@dataclass(slots=True)
class _Written:
    """A cell as the model has left it."""

    number: int
    kind: str
    lines: list[str] = field(default_factory=list)


class Notebook:
    """Making one raises `file.invalid-notebook` if the text cannot be shown as cells."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._json = _loaded(text)
        self.metadata: dict[str, Any] = self._json.get("metadata") or {}
        self.is_old = "worksheets" in self._json
        try:
            self.cells: list[Cell] = (_upgraded(text) if self.is_old else self._json)["cells"]
            if not isinstance(self.cells, list):
                raise TypeError
            self._rows = list(self._make_rows())
            self.is_shown_whole = self._is_shown_whole()
        except (AttributeError, LookupError, TypeError, ValueError):
            raise _invalid(problem(text) or "its cells are not as the format has them") from None

    @property
    def view(self) -> str:
        return printable("".join(f"{row.text}\n" for row in self._rows))

    @property
    def searchable(self) -> str:
        """Line for line the view, with all that was cut from it."""
        return printable("".join(f"{row.text} {row.rest}\n" if row.rest else f"{row.text}\n" for row in self._rows))

    def _is_shown_whole(self) -> bool:
        """Whether the view has all that the notebook holds, but for which kernel it runs on."""
        outputs = (output for cell in self.cells for output in cell.get("outputs") or ())
        return not (
            any(output.get("data", {}).keys() - {"text/plain"} for output in outputs)
            or any(row.rest for row in self._rows[1:])
            or any(cell.get("attachments") or cell.get("metadata") for cell in self.cells)
            or self.metadata.keys() - {"kernelspec", "language_info"}
        )

    def in_full(self, number: int) -> tuple[str, list[str]]:
        """A cell with its whole output, and its images in base64."""
        if not 1 <= number <= len(self.cells):
            raise AgentlsError("file.not-found", f"There is no cell {number}: there are {len(self.cells)}.")
        cell = self.cells[number - 1]
        lines = [_header(number, cell), _source(cell), *([_OUTPUT, _output(cell)] if cell.get("outputs") else [])]
        try:
            bundles = [each.get("data", {}) for each in cell.get("outputs") or ()]
            bundles += (cell.get("attachments") or {}).values()
            images = [each.get("image/png") or each.get("image/jpeg") for each in bundles]
            return printable("\n".join(lines)), [_joined(image) for image in images if image]
        except (AttributeError, TypeError):
            raise _invalid(f"The images of cell {number} are not as the format has them.") from None

    def changed(self, change: Callable[[Decoded], str], *, with_markers: bool) -> tuple[str, list[str]]:
        """The file's text once `change` has been made to the view, and what to say of it.

        Unless `with_markers`, all but the cells' own lines are masked, so that a word like `code` is found only there.
        """
        if with_markers:
            return self.rewritten(change(Decoded(self.view, self.view)), clearing=True)
        masks = {_mask(n): row.text for n, row in enumerate(self._rows) if not row.is_source}
        masked = "".join(f"{row.text if row.is_source else _mask(n)}\n" for n, row in enumerate(self._rows))
        try:
            text = change(Decoded(printable(masked), masked))
        except AgentlsError as error:
            raise AgentlsError(error.type, _MASK.sub(lambda mask: masks.get(mask[0], mask[0]), error.message)) from None
        # A quote may take the line break at a cell's edge along, which must not join two cells.
        lines = (piece for line in text.split("\n") for piece in _MASK_OR_TEXT.findall(line) or [""])
        headers = {mask: line for mask, line in masks.items() if _HEADER.fullmatch(line)}
        return self.rewritten("\n".join(headers.get(n, n) for n in lines if n in headers or n not in masks))

    def rewritten(self, view: str, *, clearing: bool = False) -> tuple[str, list[str]]:
        """A cell that stays keeps all but its text. With `clearing`, it loses an output that the view now lacks."""
        if self.is_old:
            raise _invalid("This notebook has the old format 3. Convert it first: jupyter nbconvert --to notebook.")
        written, outputs = _parsed(view)
        had = {line for cell in self.cells for line in _source(cell).split("\n")}
        for line in (line for each in written for line in each.lines if line not in had):
            if _NEARLY_A_HEADER.match(line) and not _MARKER.fullmatch(line):
                advice = "A cell starts with a line of its own: `--- cell: code ---`, or markdown, or raw."
                raise _invalid(f"`{line[:80]}` would become a cell's text. {advice}")
        shown = [_short_output(n, cell) for n, cell in enumerate(self.cells, 1)]
        if not outputs <= set(shown):
            raise _invalid("Only the text of cells can be changed, not their outputs.")
        origins, cells, stale, cleared = self._origins(written), [], [], []
        for number, (each, origin) in enumerate(zip(written, origins, strict=True), 1):
            old = self._new_cell() if origin is None else self.cells[origin]
            cells.append(cell := _with(old, each.kind, "\n".join(each.lines)))
            if origin is not None and old.get("outputs"):
                if each.kind != "code" or (clearing and shown[origin] not in outputs):
                    cell |= {"outputs": [], "execution_count": None} if each.kind == "code" else {}
                    cleared.append(number)
                elif cell != old:
                    stale.append(number)
        notes = {
            "Removed what was cell {}.": [n + 1 for n in sorted(set(range(len(self.cells))) - set(origins))],
            "Added cell {}.": [n for n, origin in enumerate(origins, 1) if origin is None],
            "Removed the output of cell {}.": cleared,
            "The output of cell {} is from before this change.": stale,
        }
        told = [note.format(", ".join(map(str, numbers))) for note, numbers in notes.items() if numbers]
        return self._dumped(self._json | {"cells": cells}), told

    def _make_rows(self) -> Iterator[_Row]:
        metadata = self.metadata
        language = (metadata.get("kernelspec") or {}).get("language") or (metadata.get("language_info") or {}).get(
            "name"
        )
        title = f"{_TITLE}: {' '.join(str(language).split())[:40]} ---" if language else f"{_TITLE} ---"
        yield _Row(title, rest=json.dumps(metadata, ensure_ascii=False))
        for number, cell in enumerate(self.cells, 1):
            yield _Row(_header(number, cell))
            yield from (_Row(_escaped(line), True) for line in _source(cell).split("\n"))
            if cell.get("outputs"):
                yield _Row(_OUTPUT)
                yield from _output_rows(number, cell)

    def _origins(self, written: list[_Written]) -> list[int | None]:
        """Which cell each one was. Its text counts before its number, which a model may have tried to keep in order."""
        free = {n: (cell["cell_type"], _source(cell)) for n, cell in enumerate(self.cells)}
        origins: list[int | None] = [None] * len(written)
        texts = [(each.kind, "\n".join(each.lines)) for each in written]
        ways: tuple[Callable[[int], int | None], ...] = (
            lambda n: written[n].number - 1 if free.get(written[n].number - 1) == texts[n] else None,
            lambda n: next((old for old, text in free.items() if text == texts[n]), None),
            lambda n: written[n].number - 1,
        )
        for way in ways:
            for n in range(len(written)):
                if origins[n] is None and (origin := way(n)) is not None and origin in free:
                    origins[n] = origin
                    del free[origin]
        return origins

    def _new_cell(self) -> Cell:
        has_ids = isinstance(minor := self._json.get("nbformat_minor"), int) and minor >= 5
        return {"cell_type": "", **({"id": uuid.uuid4().hex[:8]} if has_ids else {}), "metadata": {}, "source": []}

    def _dumped(self, notebook: dict[str, Any]) -> str:
        """In the file's own layout, so that only the lines of what changed differ."""
        text = with_lf(self._text)
        indent = re.match(r"\s*\{\n([ \t]*)", text)
        commas = None if indent or '": ' in text[:100] else (",", ":")
        escapes = text.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[0-7])", text))

        def dump(value: dict[str, Any]) -> str:
            body = json.dumps(value, indent=indent[1] if indent else None, separators=commas, ensure_ascii=escapes)
            return re.sub("[\ud800-\udfff]", lambda half: f"\\u{ord(half[0]):x}", body) + "\n" * text.endswith("\n")

        new = dump(notebook)
        if (old := dump(self._json)) != text and (merged := merge3(old, new, text)):  # Colab escapes more, for one
            with suppress(ValueError):
                new = merged if json.loads(merged) == notebook else new
        return restyle(self._text, new) if "\r" in self._text else new


def problem(text: str) -> str | None:
    """What nbformat first finds wrong with a notebook."""
    return next(iter(problems(text)), None)


def problems(text: str) -> list[str]:
    """Blocks. They quote none of the notebook's text."""
    from nbformat import ValidationError
    from nbformat.validator import iter_validate

    try:
        notebook = _loaded(text)
        version = [notebook.get(key) for key in ("nbformat", "nbformat_minor")]
        if version[0] not in (3, 4) or type(version[1]) is not int:
            return ['it needs "nbformat": 4, and a number as "nbformat_minor"']
        errors: list[ValidationError] = list(iter_validate(notebook))  # type: ignore[no-untyped-call]
        ids = [cell["id"] for cell in notebook.get("cells", ()) if "id" in cell] if not errors else []
    except AgentlsError as error:
        return [error.message]
    except (AttributeError, LookupError, TypeError, ValueError, ValidationError):
        return ["its cells are not as the format has them"]
    found = ["two cells have the same id"] * (len(ids) - len(set(ids)))
    for each in errors:
        place = re.sub(r"^cells\.(\d+)", lambda n: f"cell {int(n[1]) + 1}", ".".join(map(str, each.absolute_path)))
        what = "its type is missing or unknown" if each.validator == "oneOf" and isinstance(each.instance, dict) else ""
        if each.validator in ("required", "additionalProperties"):  # these messages have only keys
            what = each.message[:200]
        found.append(f"in {place or 'its top level'}, {what or 'a value is not allowed'}")
    return found


def searchable(path: object, text: str) -> str:
    """A file's text as a search takes it, in the lines that `read` shows."""
    try:
        return Notebook(text).searchable if is_notebook(path) else text
    except AgentlsError:
        return text


def _loaded(text: str) -> dict[str, Any]:
    try:
        check_values(text.encode(errors="replace"))
    except ValueError as error:
        raise _invalid(str(error)) from None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
            line = text.count("\n", 0, conflict.start()) + 1
            raise _invalid(f"it has a merge conflict at line {line}") from None
        where = f"{error.msg} (line {error.lineno})" if isinstance(error, json.JSONDecodeError) else "it is too deep"
        raise _invalid(f"its JSON is broken: {where}") from None
    if not isinstance(value, dict):
        raise _invalid("its JSON is not an object")
    return value


def _upgraded(text: str) -> Any:
    import nbformat

    try:
        return nbformat.convert(nbformat.reader.reads(text), 4)  # type: ignore[no-untyped-call]
    except (nbformat.ValidationError, AssertionError):
        raise ValueError from None


def _parsed(view: str) -> tuple[list[_Written], set[str]]:
    """The cells, and the text of each output."""
    cells: list[_Written] = []
    outputs: list[list[str]] = []
    lines = before = list[str]()
    for line in with_lf(view).removesuffix("\n").split("\n"):
        if header := _HEADER.fullmatch(line):
            cells.append(_Written(int(header[1] or 0), header[2], lines := []))
        elif line == _OUTPUT:
            outputs.append(lines := [])
        else:
            is_source = bool(cells) and lines is cells[-1].lines
            lines.append(line[1:] if is_source and _MARKER.fullmatch(line) else line)
    if any(line.strip() and not line.startswith(_TITLE) for line in before):
        raise _invalid("That leaves text before the first cell. Start a cell with a line like `--- cell: code ---`.")
    return cells, {"\n".join(output).strip() for output in outputs}


def _with(cell: Cell, kind: str, source: str) -> Cell:
    new = dict(cell)
    if source != _source(cell):
        was = _joined(cell.get("source") or "")
        source = restyle(was, source) if "\r" in was else source
        new["source"] = source if isinstance(cell.get("source"), str) else split_lines(source)
    if kind == cell["cell_type"]:
        return new
    own = ("attachments",) if kind == "code" else ("outputs", "execution_count")
    new = {key: value for key, value in new.items() if key not in own} | {"cell_type": kind}
    if cell.get("attachments") and kind == "code":
        raise _invalid("That cell has attached images, which a code cell cannot hold. Add a new cell instead.")
    return dict(sorted((new | ({"outputs": [], "execution_count": None} if kind == "code" else {})).items()))


def _mask(row: int) -> str:
    return f"{row:08}".translate(_MASKS)


def _header(number: int, cell: Cell) -> str:
    if not _HEADER.fullmatch(header := f"--- cell {number}: {cell.get('cell_type')} ---"):
        raise _invalid(f"the cell_type of cell {number} is not code, markdown or raw")
    return header


def _joined(text: Any) -> str:
    return text if isinstance(text, str) else "".join(text)


def _source(cell: Cell) -> str:
    return with_lf(_joined(cell.get("source") or ""))


def _escaped(line: str) -> str:
    return f"\\{line}" if _MARKER.fullmatch(line) else line


def _output(cell: Cell) -> str:
    pieces = []
    for output in cell["outputs"]:
        data = output.get("data", {})
        if "ename" in output:
            pieces.append("\n".join([f"{output['ename']}: {output.get('evalue', '')}", *output.get("traceback", ())]))
        elif kind := next((kind for kind in _TEXT_TYPES if kind in data), None):
            pieces.append(json.dumps(data[kind]) if kind == "application/json" else _joined(data[kind]))
        elif "text" in output:
            pieces.append(_joined(output["text"]))
        pieces += (f"[{each}]" for each in data if each not in _TEXT_TYPES)
    text = _COLOURS.sub("", "\n".join(piece.removesuffix("\n") for piece in pieces))
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))  # as progress bars end


def _output_rows(number: int, cell: Cell) -> Iterator[_Row]:
    lines = _output(cell).split("\n")
    is_long = len(lines) > OUTPUT_LINES + 1
    head, cut, tail = (
        (lines[: OUTPUT_LINES - 3], lines[OUTPUT_LINES - 3 : -3], lines[-3:]) if is_long else (lines, [], [])
    )

    def row(line: str) -> _Row:
        if len(line) > OUTPUT_WIDTH:
            return _Row(f"{line[:OUTPUT_WIDTH]}… (for more, read with cell {number})", rest=line)
        is_image = line in ("[image/png]", "[image/jpeg]")
        return _Row(f"{line} (to see it, read with cell {number})" if is_image else _escaped(line))

    yield from map(row, head)
    if cut:
        yield _Row(f"… ({len(cut):,} more lines: read with cell {number})", rest=" ".join(cut) or " ")
    yield from map(row, tail)


def _short_output(number: int, cell: Cell) -> str | None:
    return printable("\n".join(row.text for row in _output_rows(number, cell))).strip() if cell.get("outputs") else None


def _invalid(why: str) -> AgentlsError:
    return AgentlsError("file.invalid-notebook", why)
