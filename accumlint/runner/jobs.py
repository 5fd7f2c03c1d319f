"""One source's way through the engine, be it a script or a notebook. Nothing here writes."""

from __future__ import annotations

import gc
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from accumlint.config.context import Context
from accumlint.config.settings import Settings
from accumlint.reports.results import FileResult
from accumlint.text.findings import Report
from accumlint.text.source import Source

if TYPE_CHECKING:
    from accumlint.checker.linter import Spared
    from accumlint.reports.identity import Identity

# Syntax trees, and the results of a run, are many small objects that live to the end.
_ALLOCATIONS_PER_COLLECTION = 200_000


class Action(Enum):
    CHECK = auto()
    FIX = auto()
    IGNORE = auto()


@dataclass(frozen=True)
class Job:
    """`path` is what the result is called, even where `settings` has none.

    The findings that the baseline's `known` entries cover are reported, but never edited.
    """

    path: Path
    source: Source
    settings: Settings
    action: Action
    known: tuple[Identity, ...] = ()

    def result(self, report: Report) -> FileResult:
        return FileResult(self.path, report, self.source, fail_on=self.settings.fail_on)

    def run(self) -> FileResult:
        from accumlint.checker import add_ignore, linter

        source, context = parsable(self.source), self.settings.context()
        if self.action is Action.FIX:
            unsafe, spared = self.settings.unsafe_fixes, self._spared(source, context)
            done = linter.fix_source(source, context, unsafe=unsafe, spared=spared)
        elif self.action is Action.IGNORE:
            done = add_ignore.ignore_all(source, context, self._spared(source, context))
        else:
            done = linter.Fixed(source, (), linter.check_source(source, context))
        return FileResult(
            self.path,
            with_skipped_cells(done.source, done.report),
            done.source,
            applied=done.applied,
            unfixed=source if done.applied else None,
            fail_on=self.settings.fail_on,
        )

    def _spared(self, source: Source, context: Context) -> Spared | None:
        from accumlint.checker import linter
        from accumlint.reports.identity import matches

        if not self.known:
            return None
        findings = linter.check_source(source, context, with_fixes=False).findings
        # A stale entry must not pass for a known finding that a fix has rewritten.
        holding = list(matches(self.known, source, findings).values())
        return partial(matches, holding, edited=True)


def import_engine() -> None:
    """Importing leaves next to no garbage, so none is looked for."""
    was_collecting = gc.isenabled()
    gc.disable()
    with suppress(Exception):  # the first job meets the same error, and reports it
        import accumlint.checker.reporter  # noqa: F401
    if was_collecting:
        gc.enable()


def prepare_process() -> None:
    """For a process that is there only to run jobs."""
    import_engine()
    gc.freeze()  # or each full collection would walk all that was imported
    collect_seldom()


def collect_seldom() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, 3, 3)


def parsable(source: Source) -> Source:
    """A notebook's broken cells are set aside, so that the others can be checked."""
    from accumlint.checker.linter import parse_failure
    from accumlint.text.notebook import Notebook

    return source.without_broken_cells(parse_failure) if isinstance(source, Notebook) else source


def with_skipped_cells(source: Source, report: Report) -> Report:
    from accumlint.text.notebook import Notebook

    return source.with_skipped_cells_in(report) if isinstance(source, Notebook) else report
