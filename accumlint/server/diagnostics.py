"""Findings as the editor underlines them."""

from lsprotocol import types

from accumlint.reports.text import visible
from accumlint.server.positions import Locator
from accumlint.text.findings import Finding, Severity

SOURCE = "accumlint"
_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.NOTE: types.DiagnosticSeverity.Information,
}


def diagnostic(finding: Finding, locator: Locator) -> types.Diagnostic:
    related = [
        types.DiagnosticRelatedInformation(locator.location(label.span), visible(label.text))
        for label in finding.related
    ]
    return types.Diagnostic(
        locator.location(finding.primary.span).range,
        visible(finding.message),
        severity=_SEVERITIES[finding.severity],
        code=finding.code,
        source=SOURCE,
        related_information=related or None,
    )


def not_checked(cause: str) -> types.Diagnostic:
    """Says why a file was not checked. Without a diagnostic it would look clean."""
    start = types.Position(0, 0)
    return types.Diagnostic(
        types.Range(start, start),
        f"not checked: {visible(cause)}",
        severity=types.DiagnosticSeverity.Warning,
        source=SOURCE,
    )
