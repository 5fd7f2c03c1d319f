"""A trace signature: a replay's events, without the details that no rule looks at."""

from accumlint.timeline.events import (
    Backward,
    Event,
    Forward,
    May,
    ModeSwitch,
    NewIterator,
    Occasion,
    Scaling,
    SchedulerStep,
    Step,
    Unknown,
)
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.timeline import Timeline


def signature_of(timeline: Timeline) -> list[object]:
    """Equal for two replays that differ in names and in the way to their losses alone."""
    signature: list[object] = []
    unknown = May(0)
    for event in timeline.events:
        if isinstance(event, Unknown):
            unknown |= event.may
        elif not isinstance(event, Forward | Scaling | ModeSwitch | Occasion):
            signature.append((unknown & ~May.GLANCE, event.at.node, _details(timeline, event)))
            unknown = May(0)
    return signature


def _details(timeline: Timeline, event: Event) -> object:
    match event:
        case Backward(loss=loss):
            terms = {(term.reduction, _form(timeline, term.factor)) for term in loss.terms}
            return terms, loss.is_scaled, bool(event.divisor), event.overwrites, event.syncs
        case SchedulerStep():
            numbers = (term for number in event.scheduler.numbers for term in number.terms())
            return {_form(timeline, number) for number in numbers}
        case NewIterator():
            return event.loader.is_unshuffled, event.repeats_order
        case Step():
            return event.divides_rate(timeline.sizes)
    return type(event)


def _form(timeline: Timeline, quantity: Quantity) -> object:
    windows = frozenset(quantity.power_of(window) for window in timeline.sizes)
    powers = frozenset(power for _, power in quantity.powers)
    return quantity.coefficient, powers, windows - {0}, quantity.counts_data
