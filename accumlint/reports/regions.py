"""Where a span lies in the file as it is stored, for hosts that know nothing of cells."""

from dataclasses import dataclass

from accumlint.text.findings import Span
from accumlint.text.notebook import Notebook
from accumlint.text.source import Source


@dataclass(frozen=True)
class Region:
    """In a notebook the rows are those of the JSON, where columns would mean nothing."""

    row: int
    end_row: int
    columns: tuple[int, int] | None


def region_of(source: Source, span: Span) -> Region:
    start, end = source.place(span.start), source.place(span.end)
    if isinstance(source, Notebook):
        return Region(source.stored_row(start), source.stored_row(end), None)
    return Region(start.row, end.row, (start.column, end.column))
