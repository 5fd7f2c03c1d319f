"""What the renderers are given."""

from dataclasses import dataclass, field
from pathlib import Path

from accumlint.findings import Finding, Report
from accumlint.reports.text import visible
from accumlint.source import Source


@dataclass(frozen=True)
class FileResult:
    """The spans of `report` point into `source`, which is the fixed text if fixes were applied.

    In that case `unfixed` is the text as it was read.
    """

    path: Path
    report: Report = field(default_factory=Report)
    source: Source = field(default_factory=lambda: Source(""))
    applied: tuple[Finding, ...] = ()
    unfixed: Source | None = None

    @property
    def name(self) -> str:
        return shown_path(self.path)

    def place(self, offset: int) -> str:
        return f"{self.name}:{self.source.place(offset)}"


def shown_path(path: Path) -> str:
    return visible(str(shortened(path)))


def shortened(path: Path) -> Path:
    """`path` from the working directory, if it lies there."""
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path
