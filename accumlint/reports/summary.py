"""What follows the findings: the fixes made, the loops not understood, and the last line."""

from collections import Counter
from collections.abc import Sequence

from accumlint.findings import Finding
from accumlint.reports.concise import flags_for
from accumlint.reports.results import FileResult
from accumlint.reports.text import Style, counted, paint, visible


def applied_fixes(results: Sequence[FileResult]) -> str:
    # No positions: each fix was made on a text that the next one changed.
    return "".join(
        f"{result.name}: {paint(f'fixed[{finding.code}]', Style.GREEN)}: "
        f"{visible(finding.fix.title if finding.fix else finding.message)}\n"
        for result in results
        for finding in result.applied
    )


def unread_loops(results: Sequence[FileResult]) -> str:
    return "".join(
        f"{result.place(loop.span.start)}: loop not understood: {visible(loop.text)}\n"
        for result in results
        for loop in result.report.unread
    )


def last_line(
    results: Sequence[FileResult], *, failed: int = 0, preview: bool = False, verbose: bool = False
) -> str:
    """`failed` counts the files on which accumlint itself failed; `preview` is for `--diff`."""
    findings = [finding for result in results for finding in result.report.findings]
    fixed = sum(len(result.applied) for result in results)
    sentences = [
        _checked(results, failed),
        f"Failed on {counted(failed, 'file')}" if failed else "",
        _not_understood(results, verbose),
        _outcome(findings, fixed, preview) if results else "",
        _waiting(findings),
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence) + "\n"


def _checked(results: Sequence[FileResult], failed: int) -> str:
    if not results and not failed:
        return paint("Checked no files: found no Python file that is not excluded", Style.YELLOW)
    loops = sum(result.report.loops for result in results)
    return f"Checked {counted(len(results), 'file')} and {counted(loops, 'loop')}"


def _not_understood(results: Sequence[FileResult], verbose: bool) -> str:
    unread = sum(len(result.report.unread) for result in results)
    hint = "" if verbose else " (see --verbose)"
    return f"{counted(unread, 'other loop')} not understood{hint}" if unread else ""


def _outcome(findings: Sequence[Finding], fixed: int, preview: bool) -> str:
    severities = Counter(finding.severity for finding in findings)
    found = ", ".join(
        counted(number, str(severity))
        for severity, number in sorted(severities.items(), reverse=True)
    )
    if not fixed:
        return f"Found {found or 'no faults'}"
    verb = "Would fix" if preview else "Fixed"
    return f"{verb} {counted(fixed, 'fault')} (changes training), leaving {found or 'none'}"


def _waiting(findings: Sequence[Finding]) -> str:
    waiting = Counter(flags_for(finding.fix) for finding in findings if finding.fix)
    return ", ".join(f"{number} fixable with {flags}" for flags, number in sorted(waiting.items()))
