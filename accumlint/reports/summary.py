"""What follows the findings: the changes made, the loops not understood, and the last line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from accumlint.reports.concise import effect_of, flags_for
from accumlint.reports.results import FileResult
from accumlint.reports.text import Style, counted, paint, visible
from accumlint.text.findings import Finding

if TYPE_CHECKING:
    from accumlint.reports.identity import Identity


def changes(results: Sequence[FileResult], *, ignoring: bool = False) -> str:
    def line(finding: Finding) -> str:
        if ignoring or not finding.fix:
            return f"{paint(f'ignored[{finding.code}]', Style.CYAN)}: {visible(finding.message)}"
        title = f"{visible(finding.fix.title)} ({effect_of(finding.fix)})"
        return f"{paint(f'fixed[{finding.code}]', Style.GREEN)}: {title}"

    # No positions: each fix was made on a text that the next one changed.
    return "".join(f"{result.name}: {line(f)}\n" for result in results for f in result.applied)


def unread_loops(results: Sequence[FileResult]) -> str:
    return "".join(
        f"{result.place(label.span.start)}: {prefix}{visible(label.text)}\n"
        for result in results
        for prefix, labels in (
            ("loop not understood: ", result.report.unread),
            ("", result.report.gaps),
        )
        for label in labels
    )


def stale_entries(entries: Sequence[Identity]) -> str:
    lines = [
        f"{visible(entry.path)}: {paint(f'stale[{visible(entry.code)}]', Style.YELLOW)}: "
        + visible(f"no longer found{f' at `{entry.source}`' if entry.source else ''}")
        for entry in entries
    ]
    advice = ["Run with --write-baseline to drop the stale entries."] if entries else []
    return "".join(f"{line}\n" for line in lines + advice)


def last_line(
    results: Sequence[FileResult],
    *,
    preview: bool = False,
    verbose: bool = False,
    ignoring: bool = False,
    known: int = 0,
) -> str:
    """`preview` is for `--diff`, and `known` counts the findings that a baseline left out."""
    findings = [finding for result in results for finding in result.findings]
    applied = [finding for result in results for finding in result.applied]
    failed = sum(bool(result.error) for result in results)
    found = _found(findings)
    if applied:
        done = _ignored(applied, preview) if ignoring else _fixed(applied, preview)
        outcome = f"{done}, leaving {found or 'none'}"
    else:
        outcome = f"Found {found or ('no new faults' if known else 'no faults')}"
        has_gaps = any(result.report.unread or result.report.gaps for result in results)
        outcome += " in what was judged" if has_gaps and not found else ""
    sentences = [
        checked(results),
        f"Failed on {counted(failed, 'file')}" if failed else "",
        _not_understood(results, verbose),
        outcome if any(map(_was_checked, results)) else "",
        f"{known} in the baseline" if known else "",
        _waiting(findings),
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence) + "\n"


def checked(results: Sequence[FileResult]) -> str:
    if not results:
        return paint("Checked no files: found no Python file that is not excluded", Style.YELLOW)
    files, loops = sum(map(_was_checked, results)), sum(r.report.loops for r in results)
    return f"Checked {counted(files, 'file')} and {counted(loops, 'loop')}"


def _was_checked(result: FileResult) -> bool:
    return not result.error or bool(result.findings)


def _not_understood(results: Sequence[FileResult], verbose: bool) -> str:
    unread = sum(len(result.report.unread) for result in results)
    hint = "" if verbose else " (see --verbose)"
    partly = sum(result.report.partly_judged for result in results)
    counts = (
        f"{counted(partly, 'loop')} judged only in part" if partly else "",
        f"{counted(unread, 'other loop')} not understood" if unread else "",
    )
    return ", ".join(filter(None, counts)) + hint if partly or unread else ""


def _found(findings: Sequence[Finding]) -> str:
    severities = sorted(Counter(finding.severity for finding in findings).items(), reverse=True)
    return ", ".join(counted(number, str(severity)) for severity, number in severities)


def _ignored(applied: Sequence[Finding], preview: bool) -> str:
    return f"{'Would ignore' if preview else 'Ignored'} {counted(len(applied), 'finding')}"


def _fixed(applied: Sequence[Finding], preview: bool) -> str:
    fixes = [finding.fix for finding in applied if finding.fix]
    changing = sum(fix.changes_training for fix in fixes)
    is_mixed = 0 < changing < len(fixes)
    effect = f"{changing} changing training" if is_mixed else effect_of(fixes[0])
    return f"{'Would fix' if preview else 'Fixed'} {counted(len(applied), 'fault')} ({effect})"


def _waiting(findings: Sequence[Finding]) -> str:
    waiting = Counter(flags_for(finding.fix) for finding in findings if finding.fix)
    return ", ".join(f"{number} fixable with {flags}" for flags, number in sorted(waiting.items()))
