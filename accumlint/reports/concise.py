"""One line per finding, in the form that editors and `grep` understand."""

from collections.abc import Sequence

from accumlint.reports.results import FileResult
from accumlint.reports.text import SEVERITY_STYLES, paint, visible
from accumlint.text.findings import Finding, Fix


def render(results: Sequence[FileResult]) -> str:
    return "".join(
        _line(result, finding) for result in results for finding in result.report.findings
    )


def heading(finding: Finding) -> str:
    return paint(f"{finding.severity!s}[{finding.code}]", SEVERITY_STYLES[finding.severity])


def flags_for(fix: Fix) -> str:
    return "--fix" if fix.safe else "--fix --unsafe-fixes"


def effect_of(fix: Fix) -> str:
    return "changes training" if fix.changes_training else "training stays the same"


def _line(result: FileResult, finding: Finding) -> str:
    place = result.place(finding.primary.span.start)
    flags = f" [{flags_for(finding.fix)}]" if finding.fix else ""
    return f"{place}: {heading(finding)}: {visible(finding.message)}{flags}\n"
