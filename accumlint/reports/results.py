"""What came of one file: what the API returns and the renderers are given."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from accumlint.reports.text import visible
from accumlint.text.findings import Finding, Report, Severity
from accumlint.text.source import Place, Source


@dataclass(frozen=True)
class FileResult:
    """The spans of `report` point into `source`, which is the fixed text if fixes were applied.

    In that case `unfixed` is the text as it was read. `error` is trouble of accumlint's own, as
    opposed to a finding. A file whose fixes could not be written has both: its findings stand.
    """

    path: Path
    report: Report = field(default_factory=Report)
    source: Source = field(default_factory=lambda: Source(""))
    applied: tuple[Finding, ...] = ()
    unfixed: Source | None = None
    fail_on: Severity = Severity.WARNING
    error: str | None = None
    traceback: str = ""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    @property
    def passed(self) -> bool:
        """Whether the file was checked, and has no finding at or above `fail_on`."""
        return not self.error and all(f.severity < self.fail_on for f in self.findings)

    @property
    def fixed_text(self) -> str | None:
        """The script, or the notebook's JSON, if a fix changed it."""
        # Decoding a file takes its byte order mark off, and a caller's own text must keep it.
        encoding = self.source.encoding.removesuffix("-sig")
        return self.source.encode().decode(encoding) if self.unfixed else None

    def locate(self, finding: Finding) -> Place:
        return self.source.place(finding.primary.span.start)

    @property
    def name(self) -> str:
        return shown_path(self.path)

    def place(self, offset: int) -> str:
        return f"{self.name}:{self.source.place(offset)}"


def with_findings(result: FileResult, findings: Iterable[Finding]) -> FileResult:
    return replace(result, report=replace(result.report, findings=tuple(findings)))


def shown_path(path: Path) -> str:
    return visible(str(relative_to_cwd(path)))


def relative_to_cwd(path: Path) -> Path:
    """`path` from the working directory, if it lies there."""
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path
