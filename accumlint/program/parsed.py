"""Parsing, and the way from a lowered node back to its text and position."""

from __future__ import annotations

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate

import libcst as cst
from libcst.metadata import CodePosition

from accumlint.program.lower import lower_block
from accumlint.program.nodes import Node, Statement, walk
from accumlint.program.sections import Fragment, Section, sections_of
from accumlint.text.findings import Span
from accumlint.text.source import LEADING_FORM_FEEDS, LINE_END, Source

PARSE_ERRORS = (cst.ParserSyntaxError, cst.CSTValidationError)
_PYTHON_2 = r"(?:^|[:;])\s*(?:print|exec)\s+[^\s(=]|\basync\s*=|(?<![\w.])0\d+(?![\w.])|<>|`"
_INDENT_OF_CODE = re.compile(r"(?<![^\r\n])[ \t]*(?=[^\s#])")
_LARGEST_SOURCE = 1_000_000
# LibCST's parser recurses natively for each operator of a chain and for each open bracket, and
# crashes the process at some 300,000 of the one, or far fewer of the other.
_MOST_OPERATORS = 100_000
_DEEPEST_BRACKETS = 2_000
_OPERATORS = (*"+-*/%|&^@~.([", " or ", " and ", "not ", "elif ", "lambda")
_DEPTH_CHANGES = bytes.maketrans(b"([{)]}", b"\x01\x01\x01\xff\xff\xff")
_NO_BRACKETS = bytes(set(range(256)) - set(b"([{)]}"))


class ParseError(Exception):
    def __init__(self, cause: str, span: Span) -> None:
        super().__init__(cause)
        self.span = span


class Program:
    """The sections that the source shares with an `earlier` version are not parsed again.

    `indent` is that of the top-level statements, which is "" except in a pasted fragment.
    """

    def __init__(self, source: Source, earlier: Program | None = None) -> None:
        self.source = source
        require_safe_size(source.text)
        self._parts: list[tuple[Section, list[Statement]]]
        # LibCST loses form feeds, or fails on them.
        self._text = LEADING_FORM_FEEDS.sub("", source.text) if "\f" in source.text else source.text
        self.indent = first[0] if (first := _INDENT_OF_CODE.search(self._text)) else ""
        with _without_collection():
            self._parts = self._parse(earlier)
        self.body = [statement for _, statements in self._parts for statement in statements]
        for statement in self.body:
            statement.siblings = self.body

    def _parse(self, earlier: Program | None) -> list[tuple[Section, list[Statement]]]:
        if self.indent:
            fragment, statements = _lowered_whole(Fragment(self._text), self.source)
            if statements:
                return [(fragment, statements)]
        known = {section.text: section for section, _ in earlier._parts} if earlier else {}
        try:
            return [_lowered(known.pop(s.text, s)) for s in sections_of(self._text)]
        except PARSE_ERRORS:
            return [_lowered_whole(Section(self._text), self.source)]

    def span(self, node: Node) -> Span:
        """Where the node stands, without parentheses around it."""
        section, row = self._homes[node.cst]
        extent = section.positions[node.cst]
        return Span(self._offset(row, extent.start), self._offset(row, extent.end))

    def start(self, statement: Statement) -> int:
        """Where a statement begins, which for a definition is at its first decorator."""
        section, row = self._homes[statement.cst]
        first = next(iter(getattr(statement.cst, "decorators", ())), statement.cst)
        return self._offset(row, section.positions[first].start)

    def holds(self, node: Node) -> bool:
        """False for a node of an imported file."""
        return node.cst in self._homes

    @cached_property
    def _homes(self) -> dict[cst.CSTNode, tuple[Section, int]]:
        """Each node's section, with the number of rows above it."""
        homes, rows_above = {}, 0
        for section, statements in self._parts:
            home = section, rows_above - section.added_rows
            for statement in walk(statements):
                homes[statement.cst] = home
                homes.update((expression.cst, home) for expression in statement.expressions)
            rows_above += len(LINE_END.findall(section.text))
        return homes

    def _offset(self, rows_above: int, position: CodePosition) -> int:
        starts = self.source.line_starts
        start = starts[min(rows_above + position.line, len(starts)) - 1]
        feeds = LEADING_FORM_FEEDS.match(self.source.text, start)
        start = feeds.end() if feeds else start
        return min(start + position.column, len(self.source.text))


def _lowered(section: Section) -> tuple[Section, list[Statement]]:
    """Only a definition is reused: other statements are linked to their siblings in one file."""
    is_shared = section.name and len(section.module.body) == 1
    return section, section.statements if is_shared else lower_block(section.body)


def _lowered_whole(section: Section, source: Source) -> tuple[Section, list[Statement]]:
    try:
        return _lowered(section)
    except PARSE_ERRORS as error:
        raise _parse_error(error, source, section.added_rows) from error


@contextmanager
def _without_collection() -> Iterator[None]:
    """Parsing leaves no garbage, and looking for some would cost a quarter of its time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def require_safe_size(text: str) -> None:
    if len(text) > _LARGEST_SOURCE:
        raise ParseError(
            f"not checked: it has more than {_LARGEST_SOURCE:,} characters", Span(0, 0)
        )
    if len(text) < _DEEPEST_BRACKETS:
        return
    brackets = text.encode(errors="replace").translate(_DEPTH_CHANGES, _NO_BRACKETS)
    depths = accumulate(memoryview(brackets).cast("b"))
    operators = sum(map(text.count, _OPERATORS)) if len(text) > _MOST_OPERATORS else 0
    if max(depths, default=0) > _DEEPEST_BRACKETS or operators > _MOST_OPERATORS:
        raise ParseError("not checked: it is too large or too deeply nested to parse", Span(0, 0))


def _parse_error(error: Exception, source: Source, added_rows: int) -> ParseError:
    if not isinstance(error, cst.ParserSyntaxError):
        return ParseError(f"could not parse: {error}", Span(0, 0))
    cause = re.sub(r"^\w+ error: (error at \d+:\d+: )?| at byte range \S+$", "", error.message)
    row = min(max(error.raw_line - added_rows, 1), len(source.line_starts))
    offset = source.line_starts[row - 1] + min(error.raw_column, len(source.line(row)))
    if re.match(r"([<=>])\1{6}", source.line(row)):
        cause = "it has a merge conflict marker"
    elif re.search(_PYTHON_2, source.line(row)):
        cause = f"this looks like Python 2 ({cause})"
    cause = "".join(c if c.isprintable() else f"U+{ord(c):04X}" for c in cause)
    return ParseError(f"could not parse: {cause}", Span(offset, offset))
