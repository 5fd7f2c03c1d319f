"""`--statistics`: how often each rule fired, most often first."""

import json
from collections import Counter
from collections.abc import Sequence

from accumlint.config.catalogue import rules
from accumlint.reports.results import FileResult
from accumlint.reports.text import Style, paint


def as_text(results: Sequence[FileResult]) -> str:
    rows = _rows(results)
    digits = max((len(str(count)) for _, _, count, _ in rows), default=0)
    letters = max((len(name) for _, name, _, _ in rows), default=0)
    return "".join(
        f"{count:{digits}}  {paint(code, Style.BOLD)}  {name:{letters}}  {fixable} fixable\n"
        for code, name, count, fixable in rows
    )


def as_json(results: Sequence[FileResult]) -> str:
    keys = ("code", "name", "count", "fixable_count")
    items = [dict(zip(keys, row, strict=True)) for row in _rows(results)]
    return json.dumps(items, indent=2) + "\n"


def _rows(results: Sequence[FileResult]) -> list[tuple[str, str, int, int]]:
    findings = [finding for result in results for finding in result.findings]
    counts = Counter(finding.code for finding in findings)
    fixable = Counter(finding.code for finding in findings if finding.fix)
    rows = [(r.code, r.name, counts[r.code], fixable[r.code]) for r in rules() if counts[r.code]]
    return sorted(rows, key=lambda row: -row[2])
