"""Statements as whole lines of text, so that a move keeps comments, indents and line ends."""

from __future__ import annotations

import re
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING

from accumlint.program import names
from accumlint.program.nodes import If, Node, Statement
from accumlint.text.findings import Edit, Span
from accumlint.text.source import LEADING_FORM_FEEDS, LINE_END

if TYPE_CHECKING:
    from accumlint.program.parsed import Program

_COMMENT_OR_NOTHING = re.compile(r"\s*;?\s*(#.*)?")


class Unfixable(Exception):
    """The move is not surely right here. The message, if any, follows "but" in the help."""


class Layout:
    def __init__(self, program: Program) -> None:
        self.program, self.source = program, program.source

    def span(self, node: Node) -> Span:
        if not self.program.holds(node):
            raise Unfixable("the code to change is in another file")
        return self.program.span(node)

    def text(self, node: Node) -> str:
        span = self.span(node)
        return self.source.text[span.start : span.end]

    def indent(self, statement: Statement) -> str:
        return self._indent(self._rows(statement)[0])

    def indent_at(self, node: Node) -> str:
        """The indent of the line on which a node starts."""
        return self._indent(self.source.position(self.span(node).start)[0])

    def indent_step(self, statement: Statement) -> str:
        """One level of indentation, as the code around the statement has it."""
        outer = self.indent_at(statement.parent) if statement.parent else self.program.indent
        return self.indent_at(statement)[len(outer) :] or "    "

    def lines(self, statement: Statement, *, with_heading: bool = False) -> list[str]:
        """The statement's lines without their common indent, after its own comments.

        A comment that heads the whole paragraph is left out, unless `with_heading`.
        """
        first, last = self._rows(statement)
        indent = self.indent(statement)
        if first != last and re.search(r"'''|\"\"\"|['\"].*\\\r?\n", self.text(statement)):
            raise Unfixable("indenting the call would change a string")
        top = self._first_comment(first) if with_heading else self._first_own_comment(statement)
        rows = range(top, last + 1)
        return [self._line(row).removeprefix(indent) for row in rows]

    def insert_before(self, statement: Statement, lines: list[str]) -> Edit:
        offset = self._start(self._first_comment(self._rows(statement)[0]))
        return Edit(Span(offset, offset), self._render(lines, statement))

    def define_before(self, statement: Statement, lines: list[str], *, is_first: bool) -> Edit:
        """Insert a top-level definition, with two blank lines on either side."""
        row = self._first_comment(self._rows(statement)[0])
        blank = sum(1 for _ in takewhile(self._is_blank, range(row - 1, 0, -1)))
        above = [""] * (0 if is_first else max(2 - blank, 0))
        return self.insert_before(statement, [*above, *lines, "", ""])

    def insert_after(self, statement: Statement, lines: list[str]) -> Edit:
        offset = self._start(self._rows(statement)[1] + 1)
        text = self._render(lines, statement)
        if self.source.text[offset - 1] not in "\r\n":  # the file has no final line end
            text = self.line_end(statement) + text.rstrip("\r\n")
        return Edit(Span(offset, offset), text)

    def replace(self, statement: Statement, lines: list[str]) -> Edit:
        """Replace the statement's own lines, and leave the comments above it."""
        first, last = self._rows(statement)
        end = self._start(last) + len(self.source.line(last))
        return Edit(Span(self._start(first), end), self._render(lines, statement).rstrip("\r\n"))

    def replace_all(self, neighbours: list[Statement], lines: list[str]) -> Edit:
        """Replace neighbouring statements with the comments above them."""
        first, last = (
            self._first_comment(self._rows(neighbours[0])[0]),
            self._rows(neighbours[-1])[1],
        )
        return Edit(self._whole_rows(first, last), self._render(lines, neighbours[0]))

    def remove_all(self, statements: list[Statement]) -> tuple[Edit, ...]:
        """Remove statements, and leave `pass` in a block that has lost them all."""
        edits = [
            self.remove(s, fills=set(s.siblings) <= set(statements) and s is s.siblings[0])
            for s in statements
        ]
        for earlier, later in pairwise(sorted(edits)):
            if earlier.span.end > later.span.start:  # both took the blank line between them
                edits[edits.index(later)] = Edit(Span(earlier.span.end, later.span.end), later.text)
        return tuple(edits)

    def remove(self, statement: Statement, *, fills: bool = False) -> Edit:
        """Remove the statement with its own comments."""
        first, last = self._first_own_comment(statement), self._rows(statement)[1]
        if fills or len(statement.siblings) == 1:
            return Edit(self._whole_rows(first, last), self._render(["pass"], statement))
        is_first, is_last = statement is statement.siblings[0], statement is statement.siblings[-1]
        while first == 1 and self._is_blank(last + 1) and self._is_blank(last + 2):
            last += 1
        if self._is_blank(last + 1) and is_first and not self._is_blank(first - 1):
            last += 1
        elif self._is_blank(first - 1) and (is_last or self._is_blank(last + 1)):
            first -= 1
        return Edit(self._whole_rows(first, last), "")

    def comments(self, statement: Statement) -> list[str]:
        """The comments above a statement and at its end."""
        first = self._rows(statement)[0]
        above = [
            self.source.line(row).strip()
            for row in range(self._first_own_comment(statement), first)
        ]
        return [*above, *filter(None, [self.final_comment(statement)])]

    def final_comment(self, statement: Statement) -> str:
        return self._rest_of_line(statement, self._rows(statement)[1]).lstrip("; \t").strip()

    def _rows(self, statement: Statement) -> tuple[int, int]:
        last, _ = self.source.position(self.span(statement).end)
        first, column = self.source.position(self.program.start(statement))
        is_first = not self.source.line(first)[: column - 1].strip()
        has_own_lines = is_first and _COMMENT_OR_NOTHING.fullmatch(
            self._rest_of_line(statement, last)
        )
        is_clause = isinstance(statement, If) and not self.text(statement).startswith("if")
        if is_clause or not has_own_lines:
            raise Unfixable("the statement shares its line with another")
        return first, last

    def _rest_of_line(self, statement: Statement, row: int) -> str:
        return self.source.line(row)[self.span(statement).end - self._start(row) :]

    def _first_own_comment(self, statement: Statement) -> int:
        """`# forward pass` above a clear heads the paragraph, and is not the clear's own."""
        first, last = self._rows(statement)
        top = self._first_comment(first)
        following = self.source.line(last + 1).strip() if statement.following() else ""
        if statement.blocks or not following or following.startswith("#"):
            return top
        words = re.findall(r"[A-Za-z]+", " ".join(map(self.source.line, range(top, first))))
        is_heading = any(map(names.passes, words)) and not any(map(names.updating, words))
        return first if is_heading else top

    def _first_comment(self, row: int) -> int:
        opening = self._indent(row) + "#"
        # The first two lines may be a shebang and an encoding declaration.
        while row > 3 and self.source.line(row - 1).startswith(opening):
            row -= 1
        return row

    def _render(self, lines: list[str], beside: Statement) -> str:
        indent, line_end = self.indent(beside), self.line_end(beside)
        return "".join((indent + line if line.strip() else "") + line_end for line in lines)

    def line_end(self, statement: Statement) -> str:
        text = self.source.text
        found = LINE_END.search(text, self.span(statement).end) or LINE_END.search(text)
        return found.group() if found else "\n"

    def _indent(self, row: int) -> str:
        line = self._line(row)
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _line(self, row: int) -> str:
        return LEADING_FORM_FEEDS.sub("", self.source.line(row))

    def _is_blank(self, row: int) -> bool:
        return 0 < row < len(self.source.line_starts) and not self.source.line(row).strip()

    def _start(self, row: int) -> int:
        starts = self.source.line_starts
        return starts[row - 1] if row <= len(starts) else len(self.source.text)

    def _whole_rows(self, first: int, last: int) -> Span:
        return Span(self._start(first), self._start(last + 1))
