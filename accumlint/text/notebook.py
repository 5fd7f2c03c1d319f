"""A Jupyter notebook as one source: its Python cells in order, and the way back to its JSON.

What is not Python is masked by Python of the same length, so an offset means the same place in
the text that the engine reads and in the text that the user wrote.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from accumlint.text import ipython
from accumlint.text.byte_filter import may_train
from accumlint.text.findings import Edit, Finding, Label, Report, Severity, Span
from accumlint.text.source import LEADING_FORM_FEEDS, LINE_END, Place, Source

# Blank lines keep a cell's last comment from the next cell's first statement. A fix may delete
# one along with either neighbour. With three, one is left to show which cell the edit was in.
_GAP = "\n\n\n"
_INDENTED = re.compile(r"(?:[ \t]*(?:#.*)?\r?\n)*[ \t]+[^\s#]")
_PUNCTUATION = re.compile(r"[\s,:]*")


class NotebookError(Exception):
    """The bytes are not a notebook that can be read."""


@dataclass(frozen=True)
class Cell:
    """`number` counts from one, over cells of all types. `written` ends with a line end.

    `code` is `written` with its `masks` on, and `skipped` says why all of it is masked. `opening`
    is `if True:` before a cell that is indented as a whole, which IPython accepts.
    """

    number: int
    written: str
    code: str
    masks: tuple[Span, ...]
    opening: str
    skipped: Finding | None = None

    @classmethod
    def of(cls, number: int, source: str) -> Cell:
        written = source + _missing_line_end(source)
        code, masks = ipython.masked(written)
        is_indented = _INDENTED.match(LEADING_FORM_FEEDS.sub("", code))
        return cls(number, written, code, masks, "if True:\n" if is_indented else "")

    def skip(self, cause: str, severity: Severity, offset: int = 0) -> Cell:
        label = Label(Span(offset, offset), "")
        finding = Finding("ACC001", severity, f"cell skipped: {cause}", label)
        code, opening = ipython.blank(self.code), ipython.blank(self.opening)
        return replace(self, code=code, opening=opening, skipped=finding)

    @property
    def may_train(self) -> bool:
        return may_train(self.written.encode(errors="replace"))

    def allows(self, edit: Edit) -> bool:
        if self.skipped or any(_overlap(edit.span, mask) for mask in self.masks):
            return False
        # Among lines that were pasted from a terminal, a new one would lack its prompt.
        return not (LINE_END.search(edit.text) and ipython.has_prompts(self.written))


@dataclass(frozen=True)
class Notebook(Source):
    """`document` is the JSON as it was read."""

    document: str = ""
    cells: tuple[Cell, ...] = ()

    @classmethod
    def decode(cls, data: bytes) -> Notebook:
        """Raises `NotebookError`."""
        encoding = "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else "utf-8"
        try:
            document = data.decode(encoding)
            # Editors create a new notebook as an empty file.
            cells = list(_python_cells(json.loads(document))) if document.strip() else []
        except UnicodeDecodeError as error:
            raise NotebookError(f"it is not UTF-8 (byte {error.start + 1})") from error
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            cause = error.msg.removesuffix(" at")
            raise NotebookError(f"it is not valid JSON ({cause} at {where})") from error
        except (RecursionError, ValueError) as error:
            raise NotebookError("its JSON is nested too deeply or has a huge number") from error
        return cls("", encoding, document=document)._with(cells)

    def encode(self) -> bytes:
        edits = []
        stored = _cell_starts(self.document)
        for cell in self.cells:
            span = _member(self.document, stored[cell.number - 1], "source")
            literal = self.document[span.start : span.end]
            old = "".join(json.loads(literal))
            new = re.sub(r"\r?\n\Z", "", cell.written) if _missing_line_end(old) else cell.written
            if new != old:
                escapes = self.document.isascii() and "\\u" in literal
                edits.append(Edit(span, _rewritten(literal, new, escapes)))
        # A lone surrogate can only be written as an escape, which JSON spells as Python does.
        return Source(self.document).edited(edits).text.encode(self.encoding, "backslashreplace")

    def edited(self, edits: Iterable[Edit]) -> Notebook:
        """Edits that reach into a mask or across cells change nothing, so their fix is dropped."""
        by_cell: dict[Cell, list[Edit]] = {}
        for edit in edits:
            touched = [
                (cell, start)
                for cell, start in self._starts
                if edit.span.start <= start + len(cell.code) and start <= edit.span.end
            ]
            if len(touched) != 1:
                return self
            [(cell, start)] = touched
            span = Span(max(edit.span.start - start, 0), min(edit.span.end - start, len(cell.code)))
            if not cell.allows(Edit(span, edit.text)):
                return self
            by_cell.setdefault(cell, []).append(Edit(span, edit.text))
        return self._with(
            Cell.of(cell.number, Source(cell.written).edited(by_cell[cell]).text)
            if cell in by_cell
            else cell
            for cell in self.cells
        )

    def place(self, offset: int) -> Place:
        cell, start = next(
            (pair for pair in self._starts if offset <= pair[1] + len(pair[0].code) + 1),
            self._starts[-1],
        )
        row, column = self.position(min(max(offset, start), start + len(cell.code)))
        return Place(cell.number, row - self.position(start)[0] + 1, column)

    def stored_row(self, place: Place) -> int:
        """The line of the JSON that holds a cell's line, where Jupyter gives each its own."""
        stored, starts = self._stored
        source = _member(stored.text, starts[(place.cell or 1) - 1], "source")
        items = _members(stored.text, source.start) if stored.text[source.start] == "[" else ()
        lines = [span for _, span in items] or [source]
        return stored.position(lines[min(place.row, len(lines)) - 1].start)[0]

    @cached_property
    def _stored(self) -> tuple[Source, list[int]]:
        document = self.encode().decode(self.encoding)
        return Source(document), _cell_starts(document)

    @property
    def as_written(self) -> Source:
        return Source("".join(_GAP + cell.opening + cell.written for cell in self.cells))

    def without_broken_cells(self, parse_failure: Callable[[Source], Report | None]) -> Notebook:
        """Each cell is parsed alone, as it is run: two broken ones could make a valid whole."""
        return self._with(_blank_if_broken(cell, parse_failure) for cell in self.cells)

    def with_skipped_cells_in(self, report: Report) -> Report:
        findings = list(report.findings)
        for cell, start in self._starts:
            if cell.skipped:
                offset = start + cell.skipped.primary.span.start
                findings.append(replace(cell.skipped, primary=Label(Span(offset, offset), "")))
        return replace(report, findings=tuple(sorted(findings, key=lambda f: f.primary.span)))

    def _with(self, cells: Iterable[Cell]) -> Notebook:
        cells = tuple(cells)
        return replace(self, cells=cells, text="".join(_GAP + c.opening + c.code for c in cells))

    @cached_property
    def _starts(self) -> list[tuple[Cell, int]]:
        starts, end = [], 0
        for cell in self.cells:
            start = end + len(_GAP + cell.opening)
            starts.append((cell, start))
            end = start + len(cell.code)
        return starts


def _python_cells(notebook: Any) -> Iterator[Cell]:
    if _lookup(notebook, "worksheets") is not None:
        raise NotebookError("it is in format 3; save it with a current Jupyter")
    if not isinstance(_lookup(notebook, "cells"), list):
        raise NotebookError("it has no list of `cells`")
    metadata = notebook.get("metadata")
    kernel = _lookup(metadata, "kernelspec", "language")
    if not _is_python(kernel or _lookup(metadata, "language_info", "name")):
        return
    for number, cell in enumerate(notebook["cells"], start=1):
        if not isinstance(_lookup(cell, "cell_type"), str):
            raise NotebookError(f"cell {number} has no `cell_type`")
        if cell["cell_type"] != "code":
            continue
        lines = cell.get("source")
        if not isinstance(lines, str | list) or not all(isinstance(line, str) for line in lines):
            raise NotebookError(f"the `source` of cell {number} is not text")
        source = "".join(lines)
        if not (source and _is_python(_lookup(cell, "metadata", "vscode", "languageId"))):
            continue
        found = Cell.of(number, source)
        if not (magic := ipython.foreign_magic(found.written)):
            yield found
        elif found.may_train:
            yield found.skip(f"the code under `%%{magic}` is not checked", Severity.NOTE)


def _lookup(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_python(language: object) -> bool:
    return not language or "python" in str(language).lower()


def _missing_line_end(source: str) -> str:
    return "" if source.endswith("\n") else "\r\n" if "\r\n" in source else "\n"


def _overlap(first: Span, second: Span) -> bool:
    return first.start < second.end and second.start < first.end


def _blank_if_broken(cell: Cell, parse_failure: Callable[[Source], Report | None]) -> Cell:
    if failure := parse_failure(Source(cell.opening + cell.code)):
        [finding] = failure.findings
        offset = min(max(finding.primary.span.start - len(cell.opening), 0), len(cell.code) - 1)
        # Notebooks collect scratch cells, and those should not block a commit.
        return cell.skip(
            finding.message, Severity.ERROR if cell.may_train else Severity.NOTE, offset
        )
    return cell


def _members(document: str, start: int) -> Iterator[tuple[str, Span]]:
    """The key and the place of each value in a JSON object, or in an array, whose keys are ""."""
    decode = json.JSONDecoder().raw_decode

    def next_token(offset: int) -> int:
        gap = _PUNCTUATION.match(document, offset)
        return gap.end() if gap else offset

    start = next_token(start)
    offset, key = start + 1, ""
    while document[offset := next_token(offset)] not in "]}":
        if document[start] == "{":
            key, offset = decode(document, offset)
        value = next_token(offset)
        _, offset = decode(document, value)
        yield key, Span(value, offset)


def _member(document: str, start: int, key: str) -> Span:
    return dict(_members(document, start))[key]


def _cell_starts(document: str) -> list[int]:
    return [span.start for _, span in _members(document, _member(document, 0, "cells").start)]


def _rewritten(literal: str, source: str, escapes: bool) -> str:
    """A cell's `source` in the layout of `literal`, with unchanged lines spelt as they were."""
    if literal.startswith('"'):
        return json.dumps(source, ensure_ascii=escapes)
    if not source:
        return "[]"
    spans = [span for _, span in _members(literal, 0)]
    spelt = {json.loads(item): item for item in (literal[s.start : s.end] for s in spans)}
    opening, closing = literal[: spans[0].start], literal[spans[-1].end :]
    comma = literal[spans[0].end : spans[1].start] if len(spans) > 1 else "," + opening[1:]
    ends = [match.end() for match in LINE_END.finditer(source)]
    lines = (source[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True))
    items = (spelt.get(line) or json.dumps(line, ensure_ascii=escapes) for line in lines if line)
    return opening + comma.join(items) + closing
