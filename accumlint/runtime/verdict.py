"""Puts one fixture through the real linter and fixer, and lets PyTorch judge the result."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from accumlint.checker.linter import check_source, fix_source
from accumlint.config.catalogue import rules
from accumlint.config.context import Context
from accumlint.runtime.comparison import Deviation, compare
from accumlint.runtime.fixture import Fixture, measure_loop, run_loop, shipped_fixture
from accumlint.runtime.reference import train_reference
from accumlint.text.findings import Report
from accumlint.text.source import Source


@dataclass(frozen=True)
class Verdict:
    """The fixture passes if there are no `failures`.

    `fixed` is `None` for a correct fixture, and the sibling's run for a fault that has no fix.
    `peaks` is the memory held before and after the fix, for a fixture that declares a saving.
    """

    original: Deviation
    fixed: Deviation | None
    failures: tuple[str, ...]
    peaks: tuple[int, int] | None = None


def verify_fixture(fixture: Fixture, device: torch.device) -> Verdict:
    defaults = (rule.code for rule in rules() if rule.default)
    codes = frozenset((*defaults, *fixture.expected_codes, *fixture.opt_in_codes))
    reference = train_reference(fixture.recipe, device)

    def against_reference(source: Source) -> Deviation:
        return compare(run_loop(fixture.name, source, device), reference)

    report = check_source(fixture.source, Context(codes))
    failures = list(_lint_failures("original", report, fixture.expected_codes))
    original = against_reference(fixture.source)
    if not fixture.expected_codes or fixture.saving:
        failures += _training_failures("original", original)
    elif original.matches:
        failures.append("the original loop is declared faulty, but trains like the reference")
    if not fixture.expected_codes:
        return Verdict(original, None, tuple(failures))

    which, repaired = "fixed", fix_source(fixture.source, Context(codes), unsafe=True).source
    if fixture.sibling:
        if repaired.text != fixture.source.text:
            failures.append("the loop is declared to have no fix, but the fixer changed it")
        which, repaired = "sibling", shipped_fixture(fixture.sibling).source
    # Checked afresh: the fixer's own list of what remains is part of what is being tested.
    failures += _lint_failures(which, check_source(repaired, Context(codes)), ())
    fixed = against_reference(repaired)
    failures += _training_failures(which, fixed)
    if not fixture.saving:
        return Verdict(original, fixed, tuple(failures))

    before = measure_loop(fixture.name, fixture.source, device)[fixture.saving.of]
    after = measure_loop(fixture.name, repaired, device)[fixture.saving.of]
    # Training always holds something, so zero means that nothing was measured.
    if not 0 < after * fixture.saving.factor <= before:
        failures.append(f"the {which} loop does not hold {fixture.saving.factor:g} times less")
    return Verdict(original, fixed, tuple(failures), (before, after))


def _lint_failures(which: str, report: Report, expected: tuple[str, ...]) -> Iterator[str]:
    found = tuple(sorted(finding.code for finding in report.findings))
    if found != expected:
        yield f"the {which} loop has {_listed(found)}, expected {_listed(expected)}"
    # A loop that was not read has no findings either, and that must not pass for clean.
    for label in report.unread:
        yield f"the linter could not read the {which} loop: {label.text}"
    if not report.loops and not report.unread:
        yield f"the linter did not find the {which} loop"


def _training_failures(which: str, comparison: Deviation) -> Iterator[str]:
    if not comparison.matches:
        yield f"the {which} loop differs from the reference: {', '.join(comparison.differences)}"


def _listed(codes: tuple[str, ...]) -> str:
    return " ".join(codes) or "no findings"
