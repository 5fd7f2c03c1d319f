"""Findings as the editor shows them: an underline, and a hover with the timeline."""

import re
from collections.abc import Iterator

from lsprotocol import types

from accumlint.reports.evidence import evidence_lines
from accumlint.reports.text import Style, visible
from accumlint.server.positions import Locator
from accumlint.text.findings import Finding, Report, Severity

SOURCE = "accumlint"
_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.NOTE: types.DiagnosticSeverity.Information,
}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_CODE_OR_MARKUP = re.compile(r"(?P<code>`[^`]+`(?!`))|[\\`*_\[\]<>&~]")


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


def hover(
    report: Report, locator: Locator, params: types.HoverParams, kind: types.MarkupKind
) -> types.Hover | None:
    uri, cursor = params.text_document.uri, types.Range(params.position, params.position)
    markdown = kind == types.MarkupKind.Markdown
    notes = [
        *((f.primary.span, "\n\n".join(_paragraphs(f, markdown))) for f in report.findings),
        *(
            (loop.span, _prose(f"accumlint did not check this loop: {loop.text}", markdown))
            for loop in report.unread
        ),
    ]
    shown = [(span, text) for span, text in notes if text and locator.touches(span, uri, cursor)]
    if not shown:
        return None
    text = "\n\n---\n\n".join(text for _, text in shown)
    return types.Hover(types.MarkupContent(kind, text), locator.location(shown[0][0]).range)


def _paragraphs(finding: Finding, markdown: bool) -> Iterator[str]:
    """What the diagnostic does not say already."""
    if not (finding.evidence or finding.help):
        return
    yield _prose(f"{finding.code}: {finding.primary.text or finding.message}", markdown)
    if finding.evidence:
        table = _COLOUR.sub("", "\n".join(evidence_lines(finding.evidence, Style.BOLD)))
        yield f"```text\n{table}\n```" if markdown else table
    if finding.help:
        yield _prose(f"help: {finding.help}", markdown)


def _prose(text: str, markdown: bool) -> str:
    """Messages quote the user's code, which must not turn into a link or an image."""
    text = visible(text)
    return _CODE_OR_MARKUP.sub(lambda m: m["code"] or f"\\{m[0]}", text) if markdown else text
