"""The timeline as a table: a column for each micro-batch, a row for each call."""

from collections.abc import Iterable, Iterator
from itertools import islice

from accumlint.reports.text import Style, paint, visible, width
from accumlint.text.findings import Evidence


def evidence_lines(evidence: Evidence, fault_style: Style) -> Iterator[str]:
    micro_batches = sum(evidence.windows)
    cell_width = len(str(micro_batches))
    names = [evidence.caption, *(row.name for row in evidence.rows)]
    name_width = max(width(visible(name)) for name in names)

    def line(name: str, cells: Iterable[str]) -> str:
        padded = (cell.rjust(cell_width) for cell in cells)
        windows = (" ".join(islice(padded, length)) for length in evidence.windows)
        gap = " " * (name_width - width(visible(name)) + 4)
        return f"{visible(name)}{gap}{' | '.join(windows)}"

    yield line(evidence.caption, map(str, range(1, micro_batches + 1)))
    for row in evidence.rows:
        mark = "x" if row.at_fault else "o"
        text = line(row.name, [mark if runs else "." for runs in row.runs])
        yield paint(text, fault_style) if row.at_fault else text
