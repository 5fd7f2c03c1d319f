"""Backwards that run between two steps, and yet are no part of the window."""

from accumlint.program.nodes import Call, If
from accumlint.timeline.events import Backward, Clear, Derivative, Event, Step, only
from accumlint.timeline.windows import Window


def is_redone(backward: Backward, events: tuple[Event, ...]) -> bool:
    """Whether its gradients are cleared and worked out again from the same graph, as in MAML."""
    call, sources = backward.at.node, backward.loss.sources
    is_retained = isinstance(call, Call) and "retain_graph" in dict(call.keywords)
    if not (sources and (is_retained or backward.loss.totals)):
        return False
    later = events[events.index(backward) + 1 :]
    uses = [event.loss for event in later if isinstance(event, Backward | Derivative)]
    losses = [*uses, *(keep.loss for use in uses for keep in use.totals)]
    return bool(only(Clear, later)) and any(sources <= loss.sources for loss in losses)


def without_idle_runs(
    backwards: tuple[Backward, ...], step: Step, events: tuple[Event, ...]
) -> tuple[Backward, ...]:
    """An earlier run of an unguarded step's loop may only time or probe, and clear as it goes."""
    loop = step.at.loop
    if not loop or step.at.guards or not any(c.at.loop is loop for c in only(Clear, events)):
        return backwards
    return tuple(backward for backward in backwards if backward.at.is_within(loop)) or backwards


def last_window_sat_out(step: Step, previous: Window | None, events: tuple[Event, ...]) -> int:
    """The last micro-batch on which the step's guard opened without it, as while it is frozen."""
    guards = [guard for guard in step.at.guards if guard.period.is_remainder]
    way = (
        step.at.path[len(guards[-1].path) :]
        if guards and guards[-1].path[-1] in step.at.path
        else ()
    )
    if not (way and isinstance(way[0], If)):
        return -1
    beside = (e for e in events if not set(way[0].siblings).isdisjoint(e.at.path))
    opened = {e.at.micro_batch for e in beside if isinstance(e, Step | Clear)}
    stepped = {each.at.micro_batch for each in (step, previous.step if previous else step)}
    return max(opened - stepped, default=-1)
