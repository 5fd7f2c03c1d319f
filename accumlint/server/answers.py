"""What a worker answers: plain data, so that reading it does not import the engine."""

from dataclasses import dataclass, field

from accumlint.server.file_states import FileStates
from accumlint.text.findings import Evidence, Finding, Report, Span
from accumlint.text.source import Source


@dataclass(frozen=True)
class Rewrite:
    """The new text of each document, and what the user should be told with it."""

    texts: list[str]
    advice: tuple[str, ...] = ()


@dataclass(frozen=True)
class Offer:
    """A finding, with its proved fix and with the comment that would ignore it."""

    finding: Finding
    fixed: Rewrite | None
    ignored: Rewrite | None


@dataclass(frozen=True)
class LoopNote:
    """`headline` has the window and the verdict, and `calls` are the backwards and the steps."""

    header: Span
    calls: tuple[Span, ...]
    headline: str
    details: tuple[str, ...]
    timeline: Evidence | None = None


@dataclass(frozen=True)
class Checked:
    """The spans of `report` point into `source`. `error` says why there is no report."""

    depends_on: FileStates
    report: Report = field(default_factory=Report)
    source: Source = field(default_factory=lambda: Source(""))
    loops: tuple[LoopNote, ...] = ()
    error: str = ""
    offers: tuple[Offer, ...] = ()
