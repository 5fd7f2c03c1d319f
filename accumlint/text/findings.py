"""What a check reports: plain data that knows nothing of syntax trees or output formats."""

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path


class Severity(IntEnum):
    NOTE = 1
    WARNING = 2
    ERROR = 3

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, order=True)
class Span:
    """A half-open range of offsets into `Source.text`."""

    start: int
    end: int


@dataclass(frozen=True)
class Label:
    span: Span
    text: str


@dataclass(frozen=True, order=True)
class Edit:
    span: Span
    text: str


@dataclass(frozen=True)
class Fix:
    """Edits that do not overlap, in the order of the text."""

    title: str
    safe: bool
    edits: tuple[Edit, ...]
    changes_training: bool = True


@dataclass(frozen=True)
class Row:
    """One call in the evidence, and whether it runs on each micro-batch."""

    name: str
    runs: tuple[bool, ...]
    at_fault: bool


@dataclass(frozen=True)
class Evidence:
    """A stretch of the timeline. `windows` holds the number of micro-batches in each update."""

    caption: str
    windows: tuple[int, ...]
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    message: str
    primary: Label
    related: tuple[Label, ...] = ()
    help: str = ""
    evidence: Evidence | None = None
    fix: Fix | None = None
    # One fault may show in two files: that with the call to change, and as an echo in the loop's.
    origin: str = field(default="", compare=False, repr=False)
    is_echo: bool = field(default=False, compare=False, repr=False)


@dataclass(frozen=True)
class Report:
    """The result for one file.

    `loops` counts the training loops that were replayed. `unread` has one label, with the
    reason, for each loop that could not be. `consulted` has every other path that the result
    depends on: imported files, and the places where one was looked for in vain. `gaps` has the
    aspects that were not judged, and `partly_judged` counts the loops that they belong to.
    """

    findings: tuple[Finding, ...] = ()
    loops: int = 0
    unread: tuple[Label, ...] = ()
    consulted: tuple[Path, ...] = ()
    gaps: tuple[Label, ...] = ()
    partly_judged: int = 0
