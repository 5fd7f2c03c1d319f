"""Checking and fixing one source. LibCST is imported only once a source passes the byte filter."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from accumlint.findings import Finding, Label, Report, Severity, Span
from accumlint.source import Source

if TYPE_CHECKING:
    from accumlint.reporting import Reporter

LARGEST_SOURCE = 1_000_000
_STACK_BYTES = 255 * 1024 * 1024
_RECURSION_LIMIT = 20_000
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Fixed:
    """The fixed source, the findings whose fixes made it, and what remains."""

    source: Source
    applied: tuple[Finding, ...]
    report: Report


def check_source(source: Source, codes: frozenset[str]) -> Report:
    return _with_deep_stack(lambda: _read(source, codes, lambda reporter: reporter.report()))


def fix_source(source: Source, codes: frozenset[str], *, unsafe: bool) -> Fixed:
    """Apply one fix at a time, so that each is proved on the text that the last one left."""

    def fix_all(reporter: Reporter) -> Report:
        nonlocal source
        while mended := reporter.first_fix(unsafe=unsafe):
            finding, reporter = mended
            applied.append(finding)
            source = reporter.source
        return reporter.report()

    applied: list[Finding] = []
    report = _with_deep_stack(lambda: _read(source, codes, fix_all))
    return Fixed(source, tuple(applied), report)


def unreadable(cause: str, span: Span | None = None) -> Report:
    label = Label(span or Span(0, 0), "")
    return Report((Finding("ACC001", Severity.ERROR, cause, label),))


def _read(source: Source, codes: frozenset[str], use: Callable[[Reporter], Report]) -> Report:
    from accumlint.analysis import Analysis
    from accumlint.program.parsed import ParseError
    from accumlint.reporting import Reporter

    if len(source.text) > LARGEST_SOURCE:
        return unreadable(f"not checked: it has more than {LARGEST_SOURCE:,} characters")
    try:
        return use(Reporter(Analysis(source), codes))
    except ParseError as error:
        return unreadable(f"could not parse: {error}", error.span)
    except RecursionError:
        return unreadable("not checked: its code is nested too deeply")


def _with_deep_stack(work: Callable[[], _Result]) -> _Result:
    """LibCST's parser recurses natively, and a long chain of operators overflows a usual stack."""
    outcome: Future[_Result] = Future()

    def run() -> None:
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
