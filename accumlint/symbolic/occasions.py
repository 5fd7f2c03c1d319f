"""Saving and evaluating now and then: `if step % every == 0:`."""

from accumlint.program import flow, idioms, nodes
from accumlint.symbolic import conditions
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Condition, Number
from accumlint.timeline.events import Occasion


def note(run: Run, test: nodes.If) -> None:
    """Emit the count that the test is asked about, unless another condition may hold it back."""
    remainder = idioms.occasional_remainder(test)
    if not (remainder and run.plan.sizes and run.passes):
        return
    count = run.evaluate(remainder.left)
    run.note_unrepeatable()
    counters = {flow.variable(part) for part in flow.parts(remainder.left)} - {""}
    for other in idioms.conjuncts(test.test):
        is_about_count = not counters.isdisjoint(map(flow.variable, flow.parts(other)))
        truth = conditions.test(run, other)
        is_unread = truth.value is None and not (is_about_count or _is_steady(truth))
        if is_unread or (conditions.by_its_period(truth) is False and not is_about_count):
            return
    if isinstance(count, Number) and count.value is not None:
        run.emit(Occasion(run.here(test.test), count.value, remainder.left))


def _is_steady(truth: Condition) -> bool:
    return conditions.is_of_flags(truth) or conditions.by_its_period(truth) is not None
