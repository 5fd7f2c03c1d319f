"""Statements that no event depends on, such as `writer.add_scalar("loss", loss.item())`.

Each runs twice in full. After that it only emits what those runs may have done to gradients.
"""

from collections.abc import Callable

from accumlint.program.nodes import Statement
from accumlint.symbolic.state import Run
from accumlint.timeline import events
from accumlint.timeline.events import Unknown, only

_RUNS = 2
# `Effects` goes by names and can miss these, so a statement that emits one is never skipped.
_TRAINING_EVENTS = (
    *(events.Scaling, events.Backward, events.Unscale, events.Clip, events.Step, events.Clear),
    *(events.ScalerUpdate, events.SchedulerStep, events.AverageUpdate),
)


class _Routines(dict[tuple[Statement, ...], tuple[int, list[Unknown]]]):
    """How often each has run in the same way, and what it may do to gradients."""


def execute(run: Run, statement: Statement, in_full: Callable[[Statement], None]) -> None:
    summaries, site = run.state(_Routines), tuple(run.path)
    runs, unknowns = summaries.get(site, (0, []))
    if runs == _RUNS:
        for event in unknowns:
            at = run.here(event.at.node)
            at.path = event.at.path
            run.emit(Unknown(at, event.may, event.is_guess, event.reason, event.source))
        return
    first, known_tests = len(run.events), run.known_tests
    in_full(statement)
    emitted = run.events[first:]
    trains = any(isinstance(event, _TRAINING_EVENTS) for event in emitted)
    is_routine = known_tests == run.known_tests and not trains
    seen = (*unknowns, *only(Unknown, emitted))
    distinct = {(event.may, event.is_guess, event.source): event for event in seen}
    summaries[site] = (runs + 1 if is_routine else 0), list(distinct.values())
