"""SARIF 2.1.0, for code scanning services and viewers."""

import json
import os
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from accumlint.config.catalogue import Rule, rules
from accumlint.reports.full import in_one_paragraph
from accumlint.reports.identity import fingerprints, relative_name, repository_root
from accumlint.reports.regions import region_of
from accumlint.reports.results import FileResult
from accumlint.reports.text import visible
from accumlint.text.findings import Fix, Span
from accumlint.text.notebook import Notebook

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "SRCROOT"
Json = dict[str, object]


def render(results: Sequence[FileResult]) -> str:
    root = repository_root()
    reported = {finding.code for result in results for finding in result.findings}
    described = [rule for rule in rules() if rule.code in reported]
    indices = {rule.code: index for index, rule in enumerate(described)}
    files = [_Artifact(result, root) for result in results if result.findings or result.error]
    failures = [file.failure() for file in files if file.result.error]
    driver = {"name": "accumlint", "version": version("accumlint")}
    run = {
        "tool": {"driver": {**driver, "rules": list(map(_rule, described))}},
        # The run goes on after a file fails, and GitHub rejects the log of an unsuccessful one.
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": failures}],
        "originalUriBaseIds": {_ROOT: {"uri": root.as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [item for file in files for item in file.items(indices)],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: Rule) -> Json:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": rule.page, "markdown": rule.page},
    }


def _message(text: str) -> Json:
    """In a message, `{0}` would be a placeholder and `[text](1)` a link."""
    return {"text": visible(text).replace("{", "{{").replace("}", "}}").replace("](", "\\](")}


class _Artifact:
    def __init__(self, result: FileResult, root: Path) -> None:
        name = relative_name(result.path, root)
        self.result, self._name = result, name
        self._artifact: Json = {"uri": quote(os.fsencode(name)), "uriBaseId": _ROOT}
        if name.startswith("../") or Path(name).is_absolute():
            self._artifact = {"uri": result.path.resolve().as_uri()}

    def failure(self) -> Json:
        location = {"physicalLocation": {"artifactLocation": self._artifact}}
        message = _message(self.result.error or "")
        return {"level": "error", "message": message, "locations": [location]}

    def items(self, indices: dict[str, int]) -> Iterator[Json]:
        findings = self.result.findings
        for finding, fingerprint in zip(
            findings, fingerprints(self.result, self._name), strict=True
        ):
            item: Json = {
                "ruleId": finding.code,
                "ruleIndex": indices[finding.code],
                "level": str(finding.severity),
                "message": _message(in_one_paragraph(self.result, finding)),
                "locations": [self._location(finding.primary.span)],
                "relatedLocations": [
                    {"id": number, "message": _message(label.text), **self._location(label.span)}
                    for number, label in enumerate(finding.related, start=1)
                ],
                # GitHub reads only `primaryLocationLineHash`, which its upload action adds.
                "partialFingerprints": {"accumlint/v1": fingerprint},
            }
            # A notebook's edits are to its cells, and would break its JSON.
            if finding.fix and not isinstance(self.result.source, Notebook):
                item["fixes"] = [self._fix(finding.fix)]
            yield item

    def _location(self, span: Span) -> Json:
        physical = {"artifactLocation": self._artifact, "region": self._region(span)}
        return {"physicalLocation": physical}

    def _region(self, span: Span) -> Json:
        region = region_of(self.result.source, span)
        columns = zip(("startColumn", "endColumn"), region.columns or (), strict=False)
        return {"startLine": region.row, "endLine": region.end_row, **dict(columns)}

    def _fix(self, fix: Fix) -> Json:
        replacements = [
            {"deletedRegion": self._region(edit.span), "insertedContent": {"text": edit.text}}
            for edit in fix.edits
        ]
        return {
            "description": _message(fix.title),
            "artifactChanges": [{"artifactLocation": self._artifact, "replacements": replacements}],
            "properties": {"safe": fix.safe, "changesTraining": fix.changes_training},
        }
