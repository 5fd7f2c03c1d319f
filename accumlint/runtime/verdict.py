"""Puts one fixture through the real linter and fixer, and lets PyTorch judge the result."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from accumlint.catalogue import rules
from accumlint.findings import Report
from accumlint.linter import check_source, fix_source
from accumlint.runtime.comparison import Comparison, compare
from accumlint.runtime.fixture import Fixture, run_loop
from accumlint.runtime.reference import train_reference
from accumlint.source import Source


@dataclass(frozen=True)
class Verdict:
    """`fixed` is `None` for a correct fixture. The fixture passes if there are no `failures`."""

    original: Comparison
    fixed: Comparison | None
    failures: tuple[str, ...]


def verify_fixture(fixture: Fixture, device: torch.device) -> Verdict:
    codes = frozenset(rule.code for rule in rules() if rule.default) | set(fixture.expected_codes)
    reference = train_reference(fixture.recipe, device)

    def against_reference(source: Source) -> Comparison:
        return compare(run_loop(fixture.name, source, device), reference)

    report = check_source(fixture.source, codes)
    failures = list(_lint_failures("original", report, fixture.expected_codes))
    original = against_reference(fixture.source)
    if not fixture.expected_codes:
        failures += _training_failures("original", original)
        return Verdict(original, None, tuple(failures))

    if original.matches:
        failures.append("the original loop is declared faulty, but trains like the reference")
    fixed_source = fix_source(fixture.source, codes, unsafe=True).source
    # Checked afresh: the fixer's own account of what remains is part of what is on trial.
    failures += _lint_failures("fixed", check_source(fixed_source, codes), ())
    fixed = against_reference(fixed_source)
    failures += _training_failures("fixed", fixed)
    return Verdict(original, fixed, tuple(failures))


def _lint_failures(which: str, report: Report, expected: tuple[str, ...]) -> Iterator[str]:
    found = tuple(sorted(finding.code for finding in report.findings))
    if found != expected:
        yield f"the {which} loop has {_listed(found)}, expected {_listed(expected)}"
    # A loop that was not read has no findings either, and that must not pass for clean.
    for label in report.unread:
        yield f"the linter could not read the {which} loop: {label.text}"
    if not report.loops and not report.unread:
        yield f"the linter did not find the {which} loop"


def _training_failures(which: str, comparison: Comparison) -> Iterator[str]:
    if not comparison.matches:
        yield f"the {which} loop differs from the reference: {', '.join(comparison.differences)}"


def _listed(codes: tuple[str, ...]) -> str:
    return " ".join(codes) or "no findings"
