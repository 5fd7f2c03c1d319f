"""Statements that share a line, which must be given lines of their own before one can move."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from accumlint.edits.layout import Layout
from accumlint.program.nodes import Statement
from accumlint.text.findings import Edit, Span
from accumlint.text.source import Source


def line_breaks(layout: Layout, statements: list[Statement]) -> list[Edit]:
    """The edits that give these statements a line each."""
    blocks = {id(statement.siblings): statement.siblings for statement in statements}
    rows = {_row(layout, layout.span(statement).start) for statement in statements}
    breaks = (edit for block in blocks.values() for edit in _breaks_in(layout, block))
    return [edit for edit in breaks if _row(layout, edit.span.start) in rows]


def by_row(source: Source, breaks: list[Edit]) -> list[list[Edit]]:
    rows: dict[int, list[Edit]] = defaultdict(list)
    for edit in breaks:
        rows[source.position(edit.span.start)[0]].append(edit)
    return list(rows.values())


def edits_between(old: Source, new: Source) -> tuple[Edit, ...]:
    """Edits of whole lines."""
    before, after = _lines(old), _lines(new)
    starts = [*old.line_starts, len(old.text)]
    return tuple(
        Edit(Span(starts[first], starts[last]), "".join(after[start:end]))
        for kind, first, last, start, end in SequenceMatcher(None, before, after).get_opcodes()
        if kind != "equal"
    )


def _row(layout: Layout, offset: int) -> int:
    return layout.source.position(offset)[0]


def _lines(source: Source) -> list[str]:
    return [source.text[a:b] for a, b in pairwise([*source.line_starts, len(source.text)])]


def _breaks_in(layout: Layout, block: list[Statement]) -> Iterator[Edit]:
    text, first, parent = layout.source.text, block[0], block[0].parent
    start = layout.span(first).start
    header = text[:start].rstrip(" \t")
    indent = layout.indent_at(first)
    if parent and header.endswith(":") and not first.blocks:
        indent = layout.indent_at(parent) + layout.indent_step(parent)
        yield Edit(Span(len(header), start), layout.line_end(first) + indent)
    for earlier, later in pairwise(block):
        gap = Span(layout.span(earlier).end, layout.span(later).start)
        if text[gap.start : gap.end].strip(" \t") == ";":
            yield Edit(gap, layout.line_end(earlier) + indent)
