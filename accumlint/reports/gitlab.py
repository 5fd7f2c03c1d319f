"""GitLab's code quality report, which it shows in a merge request."""

import json
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from accumlint.reports.full import in_one_paragraph
from accumlint.reports.identity import fingerprints, relative_name, repository_root
from accumlint.reports.regions import region_of
from accumlint.reports.results import FileResult
from accumlint.reports.text import visible
from accumlint.text.findings import Severity

_SEVERITIES = {Severity.ERROR: "major", Severity.WARNING: "minor", Severity.NOTE: "info"}


def render(results: Sequence[FileResult]) -> str:
    root = repository_root()
    reported = (result for result in results if result.findings or result.error)
    return json.dumps([item for r in reported for item in _items(r, root)], indent=2) + "\n"


def _items(result: FileResult, root: Path) -> Iterator[dict[str, object]]:
    name = relative_name(result.path, root)
    path = name.encode(errors="backslashreplace").decode()  # JSON has no place for stray bytes
    # Or a merge request would show the findings of a file that failed as mended, and no more.
    if result.error:
        yield {
            "check_name": "accumlint",
            "description": visible(result.error),
            "severity": "critical",
            "fingerprint": sha256(path.encode()).hexdigest(),
            "location": {"path": path, "lines": {"begin": 1}},
        }
    for finding, fingerprint in zip(result.findings, fingerprints(result, name), strict=True):
        region = region_of(result.source, finding.primary.span)
        yield {
            "check_name": finding.code,
            "description": visible(f"{finding.code}: {in_one_paragraph(result, finding)}"),
            "severity": _SEVERITIES[finding.severity],
            "fingerprint": fingerprint,
            "location": {"path": path, "lines": {"begin": region.row, "end": region.end_row}},
        }
