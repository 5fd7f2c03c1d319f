"""What a conversion ends in."""

from dataclasses import dataclass

from accumlint.text.findings import Edit, Report
from accumlint.text.source import Source


class Refusal(Exception):
    """The loop is left as it is. The message gives the reason."""


class Unreadable(Refusal):
    """The source is not valid Python. `report` says where."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.findings[0].message)
        self.report = report


@dataclass(frozen=True)
class Accumulated:
    """`edits` do not overlap, and turn the given source into `source`.

    `advice` has a sentence for each thing that is left for the user to do or to check.
    """

    edits: tuple[Edit, ...]
    source: Source
    advice: tuple[str, ...]
