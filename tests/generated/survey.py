"""Many loops at once: drawing them, judging them, and sorting their disagreements by cause."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field

from hypothesis import HealthCheck, Phase, given, seed, settings

from .case import Case
from .design import Design, designs, settled
from .loops import source_of
from .properties import PROPERTIES, missed_fault, unsound_fix

_CRASH = "could not be judged:"


@dataclass(frozen=True)
class Disagreement:
    design: Design
    check: Callable
    detail: str = field(compare=False)

    @property
    def kind(self):
        return self.check.__name__.replace("_", " ")

    @property
    def suspects(self):
        """A fault that was missed also leaves the loop wrong once its other faults are fixed."""
        return (missed_fault, unsound_fix) if self.check is unsound_fix else (self.check,)

    def explains(self, other):
        is_part = self.design.departures.items() <= other.design.departures.items()
        return is_part and self.check in other.suspects

    def __str__(self):
        return f"{self.kind}: {self.detail}\n{self.design}\n\n{source_of(self.design)}"


@dataclass(frozen=True)
class Verdict:
    """`codes` are those of the loop's findings. `mended` says that fixes made it match."""

    matches: bool = False
    mended: bool = False
    codes: frozenset = frozenset()
    disagreements: tuple = ()


def distinct_designs(count, number):
    """The first `count` designs that Hypothesis draws from a seed, each with another source."""
    drawn = {}

    @seed(number)
    @settings(
        max_examples=count * 3,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(designs())
    def draw(design):
        drawn.setdefault(source_of(design), design)
        if len(drawn) == count:
            raise _Enough

    try:
        draw()
    except _Enough:
        return list(drawn.values())
    raise ValueError(f"there are not {count} distinct designs")


class _Enough(BaseException):
    """Not an `Exception`, which Hypothesis would take for a failure and replay."""


def verdict_on(design):
    case = Case(design)
    disagreements = tuple(_disagreements(case, PROPERTIES))
    if any(found.detail.startswith(_CRASH) for found in disagreements):
        return Verdict(disagreements=disagreements[:1])
    mended = bool(case.differences) and not case.fixed.differences
    codes = frozenset(code for code, _, _ in case.reading.findings)
    return Verdict(not case.differences, mended, codes, disagreements)


def shrunk(found):
    """Take choices away, many at a time and then singly, for as long as it disagrees."""
    for size in (8, 3, 1, 1):
        names = list(found.design.departures)
        for start in range(0, len(names), size):
            simpler = settled(found.design.without(*names[start : start + size]))
            if simpler != found.design:
                found = next(_disagreements(Case(simpler), found.suspects), found)
    return found


def _disagreements(case, checks):
    for check in checks:
        try:
            detail = check(case)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            detail = f"{_CRASH} {error!r} at {place.filename}:{place.lineno}"
        if detail:
            yield Disagreement(case.design, check, detail)
