"""Checking and fixing one source. LibCST is imported only once a source passes the byte filter."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Container, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from accumlint.config.context import Context
from accumlint.text.findings import Finding, Report
from accumlint.text.reading import unreadable
from accumlint.text.source import Source

if TYPE_CHECKING:
    from accumlint.checker.analysis import Analysis

_MOST_FIXES = 500
_STACK_BYTES = 255 * 1024 * 1024
_RECURSION_LIMIT = 20_000
_Result = TypeVar("_Result")
_this_thread = threading.local()

# Picks, among a source's findings, those that must be left as they are.
Spared = Callable[[Source, Iterable[Finding]], Container[Finding]]


@dataclass(frozen=True)
class Fixed:
    """The fixed source, the findings whose fixes made it, and what remains."""

    source: Source
    applied: tuple[Finding, ...]
    report: Report


def check_source(source: Source, context: Context, *, with_fixes: bool = True) -> Report:
    """Proving the fixes may take longer than finding the faults."""
    from accumlint.checker.reporter import Reporter

    return inspect_source(
        source, context, lambda analysis: Reporter(analysis).report(with_fixes=with_fixes)
    )


def fix_source(
    source: Source, context: Context, *, unsafe: bool, spared: Spared | None = None
) -> Fixed:
    """Each fix is proved on the text that the earlier ones left, if they can bear on it."""
    from accumlint.checker.fix_rounds import next_round
    from accumlint.checker.reporter import Reporter

    def fix_all(analysis: Analysis) -> Fixed:
        reporter = Reporter(analysis, spared)
        applied: list[Finding] = []
        while len(applied) < _MOST_FIXES and (mended := next_round(reporter, unsafe=unsafe)):
            findings, reporter = mended
            applied += findings
        return Fixed(reporter.source, tuple(applied), reporter.unsparing().report())

    outcome = inspect_source(source, context, fix_all)
    return outcome if isinstance(outcome, Fixed) else Fixed(source, (), outcome)


def inspect_source(
    source: Source, context: Context, use: Callable[[Analysis], _Result]
) -> _Result | Report:
    """What `use` makes of the source's analysis, or the report of why there is none."""
    from accumlint.checker.analysis import Analysis

    return _unless_unreadable(lambda: use(Analysis(source, context)))


def parse_failure(source: Source) -> Report | None:
    """The report of why the source cannot be parsed, if it cannot."""
    from accumlint.program.parsed import Program

    parsed = _unless_unreadable(lambda: Program(source))
    return parsed if isinstance(parsed, Report) else None


def _unless_unreadable(work: Callable[[], _Result]) -> _Result | Report:
    from accumlint.program.parsed import ParseError

    try:
        return with_deep_stack(work)
    except ParseError as error:
        return unreadable(str(error), error.span)
    except RecursionError:
        return unreadable("not checked: its code is nested too deeply")


def with_deep_stack(work: Callable[[], _Result]) -> _Result:
    """LibCST's parser recurses natively, and a long chain of operators overflows a usual stack."""
    if hasattr(_this_thread, "has_deep_stack"):
        return work()
    outcome: Future[_Result] = Future()

    def run() -> None:
        _this_thread.has_deep_stack = True
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    limit, stack = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        threading.Thread(target=run, daemon=True).start()
        return outcome.result()
    finally:
        threading.stack_size(stack)
        sys.setrecursionlimit(limit)
