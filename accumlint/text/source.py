"""A file's text, decoded once, and the way back to its bytes."""

import io
import re
import tokenize
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from accumlint.text.findings import Edit

# `str.splitlines` also splits on form feeds and U+2028, which Python source does not.
LINE_END = re.compile(r"\r\n|\r|\n")
# Python counts a line's indent from its last form feed.
LEADING_FORM_FEEDS = re.compile(r"(?<![^\r\n])[ \t\f]*\f")


@dataclass(frozen=True)
class Place:
    """A position as the user knows it: in a notebook, `row` counts from the top of `cell`."""

    cell: int | None
    row: int
    column: int

    def __str__(self) -> str:
        return f"{f'cell {self.cell}:' if self.cell else ''}{self.row}:{self.column}"


@dataclass(frozen=True)
class Source:
    """`lossless` is false if encoding `text` would not give back the file, which forbids fixes."""

    text: str
    encoding: str = "utf-8"
    lossless: bool = True

    @classmethod
    def decode(cls, data: bytes) -> "Source":
        """Decode as Python would. Raises `SyntaxError` for an unusable encoding declaration."""
        encoding = _declared_encoding(data)
        try:
            text = data.decode(encoding, errors="replace")
            lossless = text.encode(encoding, errors="replace") == data
        except (LookupError, UnicodeError) as error:
            raise SyntaxError(f"{encoding} is not a text encoding") from error
        return cls(text, encoding, lossless)

    def encode(self) -> bytes:
        return self.text.encode(self.encoding)

    def edited(self, edits: Iterable[Edit]) -> "Source":
        text = self.text
        for edit in sorted(edits, reverse=True):
            text = text[: edit.span.start] + edit.text + text[edit.span.end :]
        return replace(self, text=text)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """The one-based row and column of an offset, counted in code points."""
        row = bisect_right(self.line_starts, offset)
        return row, offset - self.line_starts[row - 1] + 1

    def place(self, offset: int) -> Place:
        return Place(None, *self.position(offset))

    @property
    def as_written(self) -> "Source":
        """The text to show to the user, with the same offsets."""
        return self

    def line(self, row: int) -> str:
        """The text of a one-based row, without its line end."""
        start = self.line_starts[row - 1]
        end = LINE_END.search(self.text, start)
        return self.text[start : end.start() if end else None]


def _declared_encoding(data: bytes) -> str:
    # A stray byte in an opening comment must not stop the file from being checked.
    bom = b"\xef\xbb\xbf" if data.startswith(b"\xef\xbb\xbf") else b""
    head = bom + re.sub(rb"[\x80-\xff]", b"?", data[len(bom) : 4096])
    return tokenize.detect_encoding(io.BytesIO(head).readline)[0]
