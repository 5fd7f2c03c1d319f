"""The text while it is rewritten. Rows keep their identity, so that edits can nest."""

import io
import re
import tokenize
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from accumlint.accumulation.brackets import last_item
from accumlint.accumulation.outcome import Refusal
from accumlint.edits.layout import Layout, Unfixable
from accumlint.edits.rewriting import around_for
from accumlint.program import nodes
from accumlint.program.flow import Use, parent_of
from accumlint.program.nodes import Node, Statement
from accumlint.program.parsed import Program
from accumlint.text.findings import Edit, Span
from accumlint.text.source import LINE_END

_STAGES = {"forward", "backward", "backprop", "backpropagation", "step", "update", "optimize"}


@dataclass
class Line:
    """A row of the source with `text` put before it, or a new line if there is no `row`."""

    text: str
    row: int | None = None


class Draft:
    """Each row of the source is a slot, which holds the lines that will stand in its place."""

    def __init__(self, program: Program) -> None:
        self.source, self._layout = program.source, Layout(program)
        self._slots: dict[int, list[Line]] = {}
        self._changes: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
        self._string_rows = _rows_inside_strings(self.source.text)
        found = LINE_END.search(self.source.text)
        self._line_end = found.group() if found else "\n"

    def span(self, node: Node) -> Span:
        return self._layout.span(node)

    def rows(self, node: Node) -> range:
        span = self.span(node)
        return range(self.source.position(span.start)[0], self.source.position(span.end)[0] + 1)

    def where(self, node: Node) -> str:
        """The node's place, for a message."""
        place = self.source.place(self.span(node).start)
        return f"{f'cell {place.cell}, ' if place.cell else ''}line {place.row}"

    def margin(self, statement: Statement) -> str:
        try:
            return self._layout.indent(statement)
        except Unfixable:
            raise Refusal(f"give the statement on {self.where(statement)} its own line") from None

    def level(self, statement: Statement) -> str:
        """One level of indentation, as the code around the statement has it."""
        self.margin(statement)
        return self._layout.indent_step(statement)

    def comments_above(self, statement: Statement) -> range:
        first = start = self.rows(statement)[0]
        # The first two lines may be a shebang and an encoding declaration.
        while start > 3 and self._is_comment(start - 1):
            start -= 1
        return range(start, first)

    def extent(self, statements: list[Statement]) -> range:
        """The rows of neighbouring statements, with the comments above them."""
        for statement in statements:
            self.margin(statement)
        return range(self.comments_above(statements[0]).start, self.rows(statements[-1]).stop)

    def own_rows(self, statement: Statement) -> range:
        """The statement's rows, and the comments above it unless they head a group."""
        comments, rows = self.comments_above(statement), self.rows(statement)
        self.margin(statement)
        said = set(_words(" ".join(map(self.source.line, comments))))
        names = set(_words(statement.code))
        if "zero" in statement.code:
            names |= {"clear", "reset"}
        is_about_it = said & names and not said & (_STAGES - names)
        has_comments = is_about_it or self.is_blank(rows.stop)
        return range(comments.start, rows.stop) if has_comments else rows

    def is_blank(self, row: int) -> bool:
        return 0 < row <= len(self.source.line_starts) and not self.source.line(row).strip()

    def replace(self, node: Node, code: str) -> None:
        span = self.span(node)
        if len(self.rows(node)) > 1:
            raise Refusal(f"put `{node.code}` ({self.where(node)}) on one line")
        row, column = self.source.position(span.start)
        self._changes[row].append((column - 1, column - 1 + span.end - span.start, code))

    def insert(self, offset: int, code: str) -> None:
        row, column = self.source.position(offset)
        self._changes[row].append((column - 1, column - 1, code))

    def wrap(self, node: Node, before: str, after: str) -> None:
        span = self.span(node)
        self.insert(span.start, before)
        self.insert(span.end, after)

    def scale(self, use: Use, factors: str) -> None:
        """Append `factors`, such as ` / n`, to an expression."""
        self.wrap(use.expression, *around_for(use.expression, parent_of(use), factors))

    def replace_grouped(self, use: Use, product: str) -> None:
        """Replace an expression by a product, in parentheses where it is itself an operand."""
        parent = parent_of(use)
        is_operand = isinstance(parent, nodes.Unary | nodes.Attribute) or (
            type(parent) is nodes.Binary and parent.operator not in ("+", "-")
        )
        needs_group = is_operand and not use.expression.parentheses
        self.replace(use.expression, f"({product})" if needs_group else product)

    def add_arguments(self, call: nodes.Call, added: list[str]) -> None:
        self._extend(self.source.text.index("(", self.span(call.callee).end), added)

    def add_parameters(self, function: nodes.Def, added: list[str]) -> None:
        text = self.source.text
        opening = text.index("(", self.span(function).start)
        last = last_item(text, opening)
        if last and text.startswith("**", last.start):
            self.insert(last.start, "".join(f"{code}, " for code in added))
        else:
            self._extend(opening, added)

    def put_before(self, row: int, lines: Iterable[Line]) -> None:
        self._slot(row)[:0] = lines

    def put_after(self, row: int, lines: Iterable[Line]) -> None:
        self._slot(row).extend(lines)

    def declare(self, statement: Statement, *code: str) -> None:
        """Put lines of code before a statement and its comments."""
        self.put_before(self.extent([statement]).start, self.beside(statement, code))

    def follow(self, statement: Statement, *code: str) -> None:
        self.put_after(self.rows(statement)[-1], self.beside(statement, code))

    def beside(self, statement: Statement, code: Iterable[str]) -> list[Line]:
        return [Line(self.margin(statement) + line) for line in code]

    def take(self, rows: range) -> list[Line]:
        """Empty some slots, and one of the blank rows that would then meet."""
        lines = [line for row in rows for line in self._slot(row)]
        self._slots.update((row, []) for row in rows)
        before, after = rows.start - 1, rows.stop
        while self._slots.get(before) == []:
            before -= 1
        if self.is_blank(after) and (self.is_blank(before) or self._opens_block(before)):
            self._slot(after)[:] = [line for line in self._slot(after) if line.row != after]
        return lines

    def take_all(self, statements: list[Statement]) -> list[Line]:
        return [line for statement in statements for line in self.take(self.own_rows(statement))]

    def nest(self, header: str, rows: range, beside: Statement) -> None:
        """Make some rows the body of a new compound statement."""
        level = self.level(beside)
        for line in (line for row in rows for line in self._slot(row)):
            is_empty = self.is_blank(line.row) if line.row else not line.text
            if not is_empty and line.row not in self._string_rows:
                line.text = level + line.text
        self.put_before(rows.start, [Line(self.margin(beside) + header)])

    def edits(self) -> tuple[Edit, ...]:
        touched = sorted({*self._slots, *self._changes})
        runs = groupby(enumerate(touched), key=lambda pair: pair[1] - pair[0])
        edits = (self._edit([row for _, row in run]) for _, run in runs)
        return tuple(e for e in edits if e.text != self.source.text[e.span.start : e.span.end])

    def _extend(self, opening: int, added: list[str]) -> None:
        """Add to a list in parentheses, on lines of their own if its last item has one."""
        if not (last := last_item(self.source.text, opening)):
            self.insert(opening + 1, ", ".join(added))
            return
        row, column = self.source.position(last.start)
        line = self.source.line(row)
        has_own_line = not line[: column - 1].strip() and "#" not in line
        joint = f",\n{line[: column - 1]}" if has_own_line else ", "
        self.insert(last.end, "".join(joint + code for code in added))

    def _edit(self, rows: list[int]) -> Edit:
        text, start = self.source.text, self.source.line_starts[rows[0] - 1]
        end = self.source.line_starts[rows[-1] - 1] + len(self.source.line(rows[-1]))
        lines = [line for row in rows for line in self._slot(row)]
        new = "".join(self._text(line) + self._end_of(line.row or rows[0]) for line in lines)
        if final := LINE_END.match(text, end):
            return Edit(Span(start, final.end()), new)
        return Edit(Span(start, end), new.rstrip("\r\n"))

    def _text(self, line: Line) -> str:
        if not line.row:
            return line.text
        text = self.source.line(line.row)
        changes = sorted(self._changes.get(line.row, ()), key=lambda change: change[:2])
        for start, end, code in reversed(changes):
            text = (
                text[:start] + code.replace("\n", self._end_of(line.row) + line.text) + text[end:]
            )
        return line.text + text

    def _end_of(self, row: int) -> str:
        found = LINE_END.search(self.source.text, self.source.line_starts[row - 1])
        return found.group() if found else self._line_end

    def _slot(self, row: int) -> list[Line]:
        return self._slots.setdefault(row, [Line("", row)])

    def _is_comment(self, row: int) -> bool:
        return self.source.line(row).lstrip().startswith("#") and row not in self._string_rows

    def _opens_block(self, row: int) -> bool:
        return row > 0 and not self._is_comment(row) and self.source.line(row).rstrip()[-1:] == ":"


def _words(text: str) -> list[str]:
    return re.findall("[a-z]{2,}", text.lower())


def _rows_inside_strings(text: str) -> set[int]:
    """The rows that begin within a string, which indenting would change."""
    rows: set[int] = set()
    opened: list[int] = []
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
            kind = tokenize.tok_name[token.type]
            if kind == "STRING" or kind.endswith("STRING_START"):
                opened.append(token.start[0])
            if kind == "STRING" or kind.endswith("STRING_END"):
                rows.update(range(opened.pop() + 1, token.end[0] + 1))
    return rows
