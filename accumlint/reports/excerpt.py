"""The source lines of a finding, with its labels underlined."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from accumlint.reports.text import SEVERITY_STYLES, Style, paint, visible, visible_code, width
from accumlint.text.findings import Finding, Label
from accumlint.text.source import Source

MAX_ROWS_PER_LABEL = 4
MAX_LINE_LENGTH = 160
CONTEXT_IN_LONG_LINE = 40
ELLIPSIS = "..."


@dataclass(frozen=True)
class _Underline:
    row: int
    line: str
    indent: int
    marks: str


def excerpt_lines(source: Source, finding: Finding) -> Iterator[tuple[str, str]]:
    """Pairs of a line number, which is empty beside an underline, and the text to its right."""
    written = source.as_written
    underlines = list(_underlines(written, finding.primary, "^", SEVERITY_STYLES[finding.severity]))
    for label in finding.related:
        underlines += _underlines(written, label, "-", Style.BLUE)
    underlines.sort(key=lambda underline: (underline.row, underline.indent))
    cell = source.place(finding.primary.span.start).cell
    for (row, line), group in groupby(underlines, lambda each: (each.row, each.line)):
        place = source.place(source.line_starts[row - 1])
        if place.cell != cell:
            cell = place.cell
            yield "", paint(f"cell {cell}", Style.BLUE)
        yield str(place.row), line
        yield from (("", " " * underline.indent + underline.marks) for underline in group)


def _underlines(source: Source, label: Label, mark: str, style: Style) -> Iterator[_Underline]:
    span = label.span
    first, _ = source.position(span.start)
    # A span that ends with a line end does not reach into the next line.
    last, _ = source.position(max(span.start, span.end - 1))
    rows = [row for row in range(first, last + 1) if row == first or source.line(row).strip()]
    if len(rows) > MAX_ROWS_PER_LABEL:
        del rows[MAX_ROWS_PER_LABEL - 1 : -1]

    for row in rows:
        line, offset = source.line(row), source.line_starts[row - 1]
        start = span.start - offset if row == first else len(line) - len(line.lstrip())
        before, marked, after = map(visible_code, _split(line, start, span.end - offset))
        text = f" {visible(label.text)}" if label.text and row == rows[-1] else ""
        marks = paint(mark * max(width(marked), 1) + text, style)
        yield _Underline(row, (before + marked + after).rstrip(), width(before), marks)


def _split(line: str, start: int, end: int) -> tuple[str, str, str]:
    """The text before, within and after a range. A very long line is cut around the range."""
    left = max(start - CONTEXT_IN_LONG_LINE, 0) if len(line) > MAX_LINE_LENGTH else 0
    right = left + MAX_LINE_LENGTH
    return (
        (ELLIPSIS if left else "") + line[left:start],
        line[start : min(end, right)],
        line[end:right] + (ELLIPSIS if right < len(line) else ""),
    )
