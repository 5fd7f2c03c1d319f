"""A JSON list of findings with Ruff's keys, plus `severity` and `related`."""

import json
from collections.abc import Sequence

from accumlint.reports.results import FileResult
from accumlint.text.findings import Finding, Fix, Span
from accumlint.text.source import Place, Source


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
        "changes_training": fix.changes_training,
        "edits": [{"content": edit.text, **_range(source, edit.span)} for edit in fix.edits],
    }


def _range(source: Source, span: Span) -> dict[str, object]:
    start, end = source.place(span.start), source.place(span.end)
    return {"cell": start.cell, "location": _point(start), "end_location": _point(end)}


def _point(place: Place) -> dict[str, int]:
    return {"row": place.row, "column": place.column}
