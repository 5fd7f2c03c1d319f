"""Writing suppression comments, for `--add-ignore` and the editor."""

from collections.abc import Iterable

from accumlint.checker import linter
from accumlint.config.context import Context
from accumlint.text.findings import Edit, Finding, Span
from accumlint.text.source import Source
from accumlint.text.suppression import suppressions_in
from accumlint.text.tokens import line_ends

_ABOUT_THE_FILE = ("ACC001", "ACC002")


def ignore_edit(source: Source, finding: Finding) -> Edit | None:
    """The comment goes at the first line end that can take one, or joins the one that is there."""
    if finding.code in _ABOUT_THE_FILE or not source.lossless:
        return None
    ends = line_ends(source.text)
    end = next((end for end in ends if end > finding.primary.span.start), len(source.text))
    row = source.position(end)[0]
    for suppression in suppressions_in(source):
        bracket = suppression.span.end - 1
        if suppression.row == row and source.text[bracket] == "]":
            return Edit(Span(bracket, bracket), f", {finding.code}")
    return Edit(Span(end, end), f"  # accumlint: ignore[{finding.code}]")


def ignore_all(
    source: Source, context: Context, spared: linter.Spared | None = None
) -> linter.Fixed:
    """Suppress each finding. A comment that turns out to suppress nothing is left out."""
    report = linter.check_source(source, context)
    left = spared(source, report.findings) if spared else ()
    wanted = [f for f in report.findings if f not in left and ignore_edit(source, f)]
    while wanted:
        edited = _with_comments(source, wanted)
        after = linter.check_source(edited, context)
        # Comments at line ends move no finding to another row or column.
        remaining = {(f.code, edited.place(f.primary.span.start)) for f in after.findings}
        if any(code == "ACC001" for code, _ in remaining):
            break
        gone = [f for f in wanted if (f.code, source.place(f.primary.span.start)) not in remaining]
        if gone == wanted:
            return linter.Fixed(edited, tuple(gone), after)
        wanted = gone
    return linter.Fixed(source, (), report)


def _with_comments(source: Source, findings: Iterable[Finding]) -> Source:
    # From the bottom, so that each edit leaves the spans above it valid.
    order = sorted(findings, key=lambda f: (-source.position(f.primary.span.start)[0], f.code))
    for finding in order:
        is_there = (
            suppression.rule == finding.code.lower()
            and suppression.row == source.position(finding.primary.span.start)[0]
            for suppression in suppressions_in(source)
        )
        if not any(is_there) and (edit := ignore_edit(source, finding)):
            source = source.edited([edit])
    return source
