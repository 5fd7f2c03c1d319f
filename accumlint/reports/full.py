"""Each finding with its source lines, the timeline that shows the fault, and the remedy."""

from collections.abc import Iterator, Sequence

from accumlint.reports.concise import effect_of, flags_for, heading
from accumlint.reports.evidence import evidence_lines
from accumlint.reports.excerpt import excerpt_lines
from accumlint.reports.results import FileResult
from accumlint.reports.text import SEVERITY_STYLES, Style, paint, visible
from accumlint.text.findings import Finding


def render(results: Sequence[FileResult]) -> str:
    return "".join(
        "\n".join(_lines(result, finding)) + "\n\n"
        for result in results
        for finding in result.report.findings
    )


def _lines(result: FileResult, finding: Finding) -> Iterator[str]:
    excerpt = list(excerpt_lines(result.source, finding)) if result.source.text else []
    margin = " " * max((len(number) for number, _ in excerpt), default=1)

    def framed(number: str = "", text: str = "") -> str:
        gutter = paint(f"{number:>{len(margin)}} |", Style.BLUE)
        return f"{gutter} {text}" if text else gutter

    yield f"{heading(finding)}: {paint(visible(finding.message), Style.BOLD)}"
    yield f"{margin}{paint('-->', Style.BLUE)} {result.place(finding.primary.span.start)}"
    if excerpt:
        yield framed()
        yield from (framed(number, text) for number, text in excerpt)
        yield framed()
    if finding.evidence:
        header, *rows = evidence_lines(finding.evidence, SEVERITY_STYLES[finding.severity])
        yield f"{margin} {paint('=', Style.BLUE)} {header}"
        yield from (f"{margin}   {row}" for row in rows)
    if text := remedy(finding):
        yield f"{paint('help', Style.CYAN)}: {visible(text)}"


def in_one_paragraph(result: FileResult, finding: Finding) -> str:
    """For hosts that show one text at a line of the file, and know nothing of cells."""
    place = result.locate(finding)
    where = f"In cell {place.cell}, line {place.row}: " if place.cell else ""
    return where + ". Help: ".join(filter(None, (finding.message, remedy(finding)))) + "."


def remedy(finding: Finding) -> str:
    if fix := finding.fix:
        offer = f"fix available with {flags_for(fix)}; {effect_of(fix)}"
        return f"{finding.help or fix.title} ({offer})"
    return f"{finding.help} (no automatic fix)" if finding.help else ""
