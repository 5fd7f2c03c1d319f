"""Judging a design on every property, and shrinking a disagreement to its cause."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field

from .case import Case
from .design import Design
from .drawing import settled
from .exemptions import KNOWN_CLASSES
from .properties import PROPERTIES, missed_fault, missed_once_fixed

_CRASH = "could not be judged:"


@dataclass(frozen=True)
class Disagreement:
    design: Design
    check: Callable
    detail: str = field(compare=False)

    @property
    def is_crash(self):
        return self.detail.startswith(_CRASH)

    @property
    def kind(self):
        return "crash" if self.is_crash else kind_of(self.check)

    @property
    def known_class(self):
        """The name of the class that expects this disagreement, if one does."""
        expecting = (c for c in KNOWN_CLASSES if self.check in c.checks and c.applies(self.design))
        return None if self.is_crash else next((known.name for known in expecting), None)

    @property
    def suspects(self):
        """A fault that was missed also leaves the loop wrong once its other faults are fixed."""
        return (missed_fault, self.check) if self.check is missed_once_fixed else (self.check,)

    def explains(self, other):
        is_part = self.design.departures.items() <= other.design.departures.items()
        return is_part and self.check in other.suspects

    def __str__(self):
        return f"{self.kind}: {self.detail}"


@dataclass(frozen=True)
class Verdict:
    """`matches` is None if a crash left it open.

    `codes` are those of the findings that were fixed or left.
    `mended_by` has the options after which a faulty loop matches and has no alarm left.
    `fixed` has the files after each command that changed a disagreeing loop.
    `known` names the classes whose expected disagreements were set apart.
    """

    disagreements: tuple
    matches: bool | None = None
    mended_by: tuple = ()
    codes: frozenset = frozenset()
    known: frozenset = frozenset()
    fixed: dict = field(default_factory=dict)


def kind_of(check):
    return check.__name__.replace("_", " ")


def verdict_on(design, checks=PROPERTIES):
    case, found = Case(design), []
    for disagreement in _disagreements(case, checks):
        if disagreement.is_crash:
            return Verdict((*(d for d in found if not d.known_class), disagreement))
        found.append(disagreement)
    unexpected = tuple(d for d in found if not d.known_class)
    mended = (o for o, fixed in case.fixed.items() if not (fixed.differences or fixed.alarms))
    return Verdict(
        unexpected,
        matches=not case.differences,
        mended_by=tuple(mended) if case.differences else (),
        codes=frozenset(code for code, _ in case.fixing.applied + case.fixing.remaining),
        known=frozenset(d.known_class for d in found if d.known_class),
        fixed={options: fixed.files for options, fixed in case.changed if unexpected},
    )


def shrunk(found):
    """Take choices away, many at a time and then singly, for as long as it disagrees."""
    for size in (8, 3, 1, 1):
        names = list(found.design.departures)
        for start in range(0, len(names), size):
            simpler = settled(found.design.without(*names[start : start + size]))
            if len(simpler.departures) < len(found.design.departures):
                again = _disagreements(Case(simpler), found.suspects)
                alike = (d for d in again if d.is_crash == found.is_crash and not d.known_class)
                found = next(alike, found)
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
