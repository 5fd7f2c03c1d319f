"""What the survey does not hold against the linter. docs/differential.md gives the sizes."""

from collections.abc import Callable
from dataclasses import dataclass

from . import properties
from .design import COUNTER_GUARDS


@dataclass(frozen=True)
class Exemption:
    """Loops that are never written, because a true finding would pass for a false alarm."""

    name: str
    applies: Callable
    changes: dict


@dataclass(frozen=True)
class KnownClass:
    """Loops that are written and judged, but whose failures of `checks` are counted apart."""

    name: str
    applies: Callable
    checks: tuple = (properties.missed_fault, properties.missed_once_fixed)


_RESTARTING_GUARDS = (
    "remainder",
    "last_remainder",
    "not_remainder",
    "reset_equal",
    "reset_at_least",
)

EXEMPTIONS = (
    # With another length of loader this flush would go uncleared, as ACC102 says.
    Exemption(
        "a flush that the next window's clear can miss",
        lambda d: (
            d.tail == "or_last"
            and "window_start" in d.clear_at
            and d.guard not in _RESTARTING_GUARDS
        ),
        {"clear_at": "after_step"},
    ),
    # It then costs only memory, which the reference does not see.
    Exemption(
        "`cycle` over a loader that does not shuffle",
        lambda d: d.fetch == "itertools_cycle" and d.shuffle == "no",
        {"shuffle": "yes"},
    ),
)

_WRONG_SCALES = ("twice", "multiplied", "other_literal")
_WITHOUT_N = ("none", "gradients", "sum_of_samples", "share_of_samples", "other_literal")
_PLAIN_DIVISIONS = ("assign", "in_place", "at_backward", "inline", "copy")
_BY_NAME = (properties.missed_fault, properties.missed_once_fixed, properties.changed_by_disguise)


def _needs_unknown_length(d):
    """Under a budget of samples, or over parts of a size, N is not in sight."""
    is_unknown = d.guard == "samples" or d.driver in ("split", "strided")
    is_mis_sized = d.schedule_in == "micro_batches" and not d.paces_by_micro_batch
    return is_unknown and (d.scaling in _WRONG_SCALES or is_mis_sized)


def _shows_no_window(d):
    """A loop that steps on every batch accumulates only if a clear waits for a sound guard."""
    waits = d.clear_at.endswith(("after_step", "window_start")) and "top" not in d.clear_at
    is_broken = d.guard_slip in ("holds_backward", "never_reset", "never_raised")
    return d.step_at != "step" and (not waits or d.clear == "uncalled" or is_broken)


def _only_names_tell(d):
    """A window from a delayed update, or from time steps, whose losses are rightly summed."""
    is_delay = d.guard_slip == "holds_backward" or d.guard in COUNTER_GUARDS.split()
    return (
        (is_delay and d.guard_slip != "no" and d.scaling in _WITHOUT_N)
        or (d.has_inner_loop and d.step_at != "step" and d.scaling not in _PLAIN_DIVISIONS)
        or (d.backward == "once" and (d.splits_batches or d.driver == "inner_list"))
    )


def _may_be_counted_elsewhere(d):
    """An attribute may be raised, and a list filled, by code that is out of sight."""
    is_stuck = d.guard_slip == "never_raised" or (d.guard == "distance" and d.guard_slip != "no")
    return (d.home == "class" and is_stuck) or (d.guard, d.guard_slip) == ("list", "inverted")


def _steps_on_every_batch(d):
    return d.guard == "none" or d.step_at != "step"


KNOWN_CLASSES = (
    KnownClass("N is not in sight", _needs_unknown_length),
    KnownClass("no sign of a window", _shows_no_window, (*_BY_NAME, properties.wrong_order)),
    KnownClass(
        "a budget of samples, which a replay cannot count",
        lambda d: d.guard == "samples" and (d.guard_slip != "no" or "window_start" in d.clear_at),
        (properties.missed_fault, properties.missed_once_fixed, properties.wrong_order),
    ),
    KnownClass("only names tell a window", _only_names_tell, _BY_NAME),
    KnownClass("a counter that other code may raise", _may_be_counted_elsewhere),
    KnownClass(
        "two terms, halved twice",
        lambda d: d.length == "2" and d.scaling == "twice" and d.loss == "two_terms",
    ),
    KnownClass("two clips in a row", lambda d: "+" in d.clip_at and _steps_on_every_batch(d)),
    KnownClass(
        "an average taken just before the step",
        lambda d: d.average_at == "after_backward" and _steps_on_every_batch(d),
    ),
    # The finding is true, but a run of whole windows never reaches the flush.
    KnownClass(
        "a fault left in a flush that never runs",
        lambda d: d.tail == "flush",
        (properties.false_alarm_once_fixed,),
    ),
)
