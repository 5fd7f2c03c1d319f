"""`accumlint verify` without a script: the table of the shipped fixtures."""

from collections import Counter
from collections.abc import Iterator, Sequence

import torch

from accumlint.cli.terminal import ExitStatus, show
from accumlint.reports.text import Style, paint
from accumlint.runtime.comparison import TOLERANCE, Deviation
from accumlint.runtime.fixture import Fixture
from accumlint.runtime.memory import UNITS
from accumlint.runtime.verdict import Verdict, verify_fixture
from accumlint.text.truncation import truncated

HEADINGS = ("fixture", "findings", "original", "fixed", "result")
# "gradients weights rates batches" is the longest usual cell; an exception's text is cut to it.
ORIGINAL_WIDTH = 31
FIXED_WIDTH = len("match 1e-16")


def verify_fixtures(fixtures: Sequence[Fixture], device: torch.device) -> ExitStatus:
    show(
        f"Comparing {len(fixtures)} fixtures with a large-batch trainer on {device} "
        f"(PyTorch {torch.__version__}, float64, tolerance {TOLERANCE:g})\n\n"
    )
    progress = [f"{done + 1}/{len(fixtures)}" for done in range(len(fixtures))]
    widths = (
        len(progress[-1]),
        max(len(HEADINGS[0]), *(len(fixture.name) for fixture in fixtures)),
        max(len(HEADINGS[1]), *(len(_findings_cell(fixture)) for fixture in fixtures)),
        ORIGINAL_WIDTH,
        FIXED_WIDTH,
    )
    show(_row(("", *HEADINGS), widths))
    failed = 0
    for position, fixture in zip(progress, fixtures, strict=True):
        verdict = verify_fixture(fixture, device)
        show(_row((position.rjust(widths[0]), *_cells(fixture, verdict)), widths))
        for remark in _remarks(fixture, verdict):
            show(f"{'':{widths[0]}}    {remark}\n")
        failed += bool(verdict.failures)

    if failed:
        show(f"\n{failed} of {len(fixtures)} fixtures failed on {device}.\n")
        return ExitStatus.FINDINGS
    show(f"\nAll {len(fixtures)} fixtures passed on {device}:\n")
    for claim, count in Counter(map(_claim, fixtures)).most_common():
        show(f"{count:{widths[0]}}  {claim}\n")
    return ExitStatus.CLEAN


def _row(cells: tuple[str, ...], widths: tuple[int, ...]) -> str:
    padded = (cell.ljust(width) for cell, width in zip(cells[:-1], widths, strict=True))
    return "  ".join((*padded, cells[-1])) + "\n"


def _cells(fixture: Fixture, verdict: Verdict) -> tuple[str, ...]:
    if verdict.fixed is None:
        fixed = "-"
    else:
        fixed = _comparison_cell(verdict.fixed) if verdict.fixed.matches else "differs"
    result = paint("FAILED", Style.RED) if verdict.failures else paint("ok", Style.GREEN)
    return fixture.name, _findings_cell(fixture), _comparison_cell(verdict.original), fixed, result


def _remarks(fixture: Fixture, verdict: Verdict) -> Iterator[str]:
    if fixture.sibling:
        yield f"no fix: the second run is {fixture.sibling}"
    if fixture.saving and verdict.peaks:
        before, after = verdict.peaks
        yield f"peak {UNITS[fixture.saving.of]}: {before:,} as written, {after:,} once fixed"
    for failure in verdict.failures:
        yield paint(failure, Style.RED)


def _claim(fixture: Fixture) -> str:
    """What it shows that the fixture passed."""
    if not fixture.expected_codes:
        return "correct, and matching as written"
    if fixture.sibling:
        return "faulty with no fix, beside a correct sibling that matches"
    if fixture.saving:
        return "wasteful, and holding less memory once fixed"
    return "faulty, and matching only once fixed"


def _findings_cell(fixture: Fixture) -> str:
    # "ACC101,201,301" keeps a loop with many faults from widening the whole table.
    return ",".join(fixture.expected_codes).replace(",ACC", ",") or "-"


def _comparison_cell(comparison: Deviation) -> str:
    if comparison.matches:
        return f"match {comparison.largest_error:.0e}"
    text = " ".join(" ".join(comparison.differences).split())
    return truncated(text, ORIGINAL_WIDTH)
