"""What `check` prints, on which stream, and with which exit status."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from accumlint.cli.terminal import ExitStatus, error_text, show, show_bytes
from accumlint.reports import Format, concise, summary
from accumlint.reports.results import FileResult, shown_path
from accumlint.reports.text import counted
from accumlint.runner.jobs import Action
from accumlint.runner.sifting import Sifted


@dataclass(frozen=True, kw_only=True)
class Output:
    """`echoes_source` is true when standard output holds the edited standard input."""

    format: Format
    action: Action
    diff: bool
    statistics: bool
    verbose: bool
    echoes_source: bool

    def findings(self, sifted: Sifted) -> ExitStatus:
        results = sifted.shown
        if self.diff:
            show_diff(results)
            # In a changed file, what remains has positions in text that was never written.
            show(concise.render([result for result in results if not result.unfixed]), stderr=True)
        else:
            self._remark(summary.stale_entries(sifted.stale), stderr=True)
            show(self._body(results), stderr=self.echoes_source)
        ignoring = self.action is Action.IGNORE
        last_line = summary.last_line(
            results, preview=self.diff, verbose=self.verbose, ignoring=ignoring, known=sifted.known
        )
        changes = "" if self.diff else summary.changes(results, ignoring=ignoring)
        self._close(results, changes, last_line)
        if any(result.error for result in results):
            return ExitStatus.ERROR
        fails = any(not result.passed or (self.diff and result.unfixed) for result in results)
        return ExitStatus.FINDINGS if fails else ExitStatus.CLEAN

    def cut_short(self, written: Sequence[FileResult]) -> None:
        self._remark(summary.changes(written, ignoring=self.action is Action.IGNORE), stderr=True)

    def recorded(self, results: Sequence[FileResult], file: Path, entries: int) -> ExitStatus:
        if self.format.for_programs or self.statistics:
            show(self._body(results))
        last_line = f"{summary.checked(results)}. {shown_path(file)} now lists"
        self._close(results, "", f"{last_line} {counted(entries, 'finding')}.\n")
        return ExitStatus.ERROR if any(result.error for result in results) else ExitStatus.CLEAN

    def _body(self, results: Sequence[FileResult]) -> str:
        if not self.statistics:
            return self.format.render(results)
        from accumlint.reports import statistics

        return (statistics.as_json if self.format.for_programs else statistics.as_text)(results)

    def _close(self, results: Sequence[FileResult], changes: str, last_line: str) -> None:
        for result in results:
            if result.error:
                details = result.traceback if self.verbose else ""
                self._remark(error_text(f"{result.name}: {result.error}", details), stderr=True)
        unread = summary.unread_loops(results) if self.verbose else ""
        is_taken = self.diff or self.echoes_source or self.format.for_programs
        self._remark(changes + unread + last_line, stderr=is_taken)

    def _remark(self, text: str, *, stderr: bool) -> None:
        if self.format.name == "github":
            from accumlint.reports.github import without_commands

            text = without_commands(text)
        show(text, stderr=stderr)


def show_diff(results: Sequence[FileResult]) -> None:
    from accumlint.reports import diff

    if sys.stdout.isatty():
        show(diff.for_terminal(results))
    else:
        show_bytes(diff.as_patch(results))
