"""From the engine's offsets and texts to ranges and edits, in the units that the editor counts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from lsprotocol import types
from pygls.workspace import PositionCodec

from accumlint.server.buffers import Buffer, Document, split_lines
from accumlint.text.findings import Edit, Span
from accumlint.text.source import Source

# No position lies between the two characters of a line end.
_TOKEN = re.compile(r"\r\n|\w+|.", re.DOTALL)


@dataclass(frozen=True)
class Locator:
    """`source` is what the engine made of `buffer`."""

    buffer: Buffer
    source: Source
    codec: PositionCodec

    def location(self, span: Span) -> types.Location:
        start, end = self.source.place(span.start), self.source.place(span.end)
        document = self.buffer.document(start.cell)
        first, last = (
            _position(document.lines, place.row - 1, place.column - 1, self.codec)
            for place in (start, end if end.cell == start.cell else start)
        )
        return types.Location(document.uri, types.Range(first, last))


def text_edits(document: Document, new_text: str, codec: PositionCodec) -> list[types.TextEdit]:
    """The words that differ and no more, so that the cursor, marks and folds stay in place."""
    source = Source(document.text)

    def position(offset: int) -> types.Position:
        row, column = source.position(offset)
        return _position(document.lines, row - 1, column - 1, codec)

    differences = _differences(document.lines, split_lines(new_text))
    return [
        types.TextEdit(types.Range(position(edit.span.start), position(edit.span.end)), edit.text)
        for edit in (_within_last_line(edit, document.text) for edit in differences)
    ]


def _within_last_line(edit: Edit, text: str) -> Edit:
    """Neovim adds a blank line to whatever is inserted after the final line end."""
    line_end = "\r\n" if text.endswith("\r\n") else "\n"
    if edit.span.start == len(text) and text.endswith(line_end) and edit.text.endswith(line_end):
        offset = len(text) - len(line_end)
        return Edit(Span(offset, offset), line_end + edit.text.removesuffix(line_end))
    return edit


def _differences(old: list[str], new: list[str]) -> Iterator[Edit]:
    head, tail = _common_ends(old, new)  # the matcher is slow on many lines
    offset = sum(map(len, old[:head]))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        removed, added = "".join(old[start:end]), "".join(new[new_start:new_end])
        if kind != "equal":
            yield _narrowed(offset, removed, added)
        offset += len(removed)


def _narrowed(offset: int, removed: str, added: str) -> Edit:
    """The replacement at `offset`, without the words that both texts start or end with."""
    old, new = _TOKEN.findall(removed), _TOKEN.findall(added)
    head, tail = _common_ends(old, new)
    start = offset + sum(map(len, old[:head]))
    end = offset + sum(map(len, old[: len(old) - tail]))
    return Edit(Span(start, end), "".join(new[head : len(new) - tail]))


def _common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many items two lists share at their start, and then at their end."""
    head = sum(takewhile(bool, map(eq, old, new)))
    return head, sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))


def _position(lines: list[str], line: int, column: int, codec: PositionCodec) -> types.Position:
    if line < len(lines):
        return types.Position(line, codec.client_num_units(lines[line][:column]))
    # The engine ends every cell with a line end, which the editor's text may lack.
    if lines and not lines[-1].endswith(("\r", "\n")):
        return types.Position(len(lines) - 1, codec.client_num_units(lines[-1]))
    return types.Position(len(lines), 0)
