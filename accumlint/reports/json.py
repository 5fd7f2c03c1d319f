"""A JSON list of findings with Ruff's keys, plus `severity` and `related`."""

import json
from collections.abc import Sequence

from accumlint.findings import Finding, Fix, Span
from accumlint.reports.results import FileResult
from accumlint.source import Source


def render(results: Sequence[FileResult]) -> str:
    items = [_item(result, finding) for result in results for finding in result.report.findings]
    return json.dumps(items, indent=2) + "\n"


def _item(result: FileResult, finding: Finding) -> dict[str, object]:
    path, source = result.path, result.source
    return {
        "code": finding.code,
        "severity": str(finding.severity),
        "message": finding.message,
        "filename": str(path.absolute()),
        "cell": None,
        **_range(source, finding.primary.span),
        "related": [
            {"message": label.text, **_range(source, label.span)} for label in finding.related
        ],
        "fix": _fix(source, finding.fix) if finding.fix else None,
    }


def _fix(source: Source, fix: Fix) -> dict[str, object]:
    return {
        "applicability": "safe" if fix.safe else "unsafe",
        "message": fix.title,
        "edits": [{"content": edit.text, **_range(source, edit.span)} for edit in fix.edits],
    }


def _range(source: Source, span: Span) -> dict[str, object]:
    return {"location": _point(source, span.start), "end_location": _point(source, span.end)}


def _point(source: Source, offset: int) -> dict[str, int]:
    row, column = source.position(offset)
    return {"row": row, "column": column}
