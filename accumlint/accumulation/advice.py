"""What a conversion leaves for the user to do, or to check."""

import re
from collections.abc import Iterator

from accumlint.accumulation.batches import BatchSource
from accumlint.accumulation.cadence import Cadence, Rate, is_handoff
from accumlint.accumulation.guards import GuardPlan, Signal
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.units import Unit, Units
from accumlint.accumulation.window_length import WindowLength
from accumlint.program import nodes
from accumlint.program.flow import calls, read, written
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Reduction, SchedulerStep

_BATCH_NORM = re.compile(r"BatchNorm|[rR]es[nN]et")
_DROP_LAST = re.compile(r"drop_last\s*=\s*True")
_ASSUMED = (Reduction.HIDDEN, Reduction.OUTPUT, Reduction.OTHER)


def advice_for(
    loop: PlainLoop,
    batches: BatchSource,
    cadence: Cadence,
    plan: GuardPlan,
    units: Units,
    length: WindowLength,
) -> Iterator[str]:
    """Places are those of the source before the rewrite, so code is quoted instead."""
    n = length.spelling
    yield (
        f"Divide the batch size by `{n}` to train as before."
        " If you leave it, each update sees that many times more samples."
    )
    if length.unseen_setting:
        yield f"Define `{length.unseen_setting}`: this file does not mention it."
    yield from _on_schedules(loop, cadence, units)
    yield from _on_the_last_window(loop, batches)
    if any(term.reduction in _ASSUMED for b in loop.backwards for term in b.loss.terms):
        yield (
            "The loss is taken to be a mean over the batch. If it is a sum, remove the division;"
            " if it is a mean over tokens, see `accumlint explain ACC203`."
        )
    unread = [s for s, rate in plan.rates.items() if cadence.is_unread_call(s)]
    for rate, when in ((Rate.UPDATE, "once per update"), (Rate.EITHER, "on every micro-batch")):
        if found := [statement for statement in unread if plan.rates[statement] is rate]:
            yield f"Check that it is right to run this {when}: {_calls_in(found)}."
    if _reports_last_micro_batch(loop, batches, cadence, plan):
        yield "What is logged or decided after an update rests on its last micro-batch alone."
    if _BATCH_NORM.search(loop.draft.source.text):
        yield "Any BatchNorm layers will take their statistics from the smaller batches."


def _on_schedules(loop: PlainLoop, cadence: Cadence, units: Units) -> Iterator[str]:
    sizes = (use for use, unit in units.converted.items() if unit is not Unit.INDEX)
    changed = sorted({use.expression.code for use in sizes})
    if changed:
        spelt = " and ".join(f"`{code}`" for code in changed)
        yield f"Schedules and intervals that were sized by {spelt} now count updates."
    has_schedule = loop.has(loop.statement.body, SchedulerStep) or any(
        is_handoff(call) and "save" not in call.callee.code
        for statement in loop.scope
        for call in calls(statement)
    )
    if (has_schedule or cadence.state) and not changed:
        yield (
            "Schedule lengths and step budgets go on counting updates."
            " Check any that are computed elsewhere from the loader's length or the batch size."
        )


def _on_the_last_window(loop: PlainLoop, batches: BatchSource) -> Iterator[str]:
    if batches.has_own_fetch:
        return
    if batches.length and _DROP_LAST.search(loop.draft.source.text):
        yield "With `drop_last`, smaller batches drop less: an epoch may gain a short update."
    if not batches.length:
        yield (
            "No length of the loader is in sight, so a short last window is not flushed:"
            " its batches join the next epoch's, or are dropped."
        )
    elif batches.is_length_assumed:
        yield f"The loop now calls `{batches.length}`, which fails if the dataset is a stream."


def _calls_in(statements: list[Statement]) -> str:
    made = (s.value for s in statements if isinstance(s, nodes.Evaluate))
    return ", ".join(f"`{call.callee.code}()`" for call in made if isinstance(call, nodes.Call))


def _reports_last_micro_batch(
    loop: PlainLoop, batches: BatchSource, cadence: Cadence, plan: GuardPlan
) -> bool:
    later = [s for guard in plan.guards if guard.signal is Signal.CLOSES for s in guard.statements]
    values = {key for s in batches.feeding if cadence.reads_data(s) for key in written(s)}
    if batches.has_own_fetch:
        last = [s for s in loop.statement.body if s in loop.carriers][-1]
        later += last.following()
        values -= {b.spelling.code for b in loop.backwards if b.spelling}
    return any(read(statement) & values for statement in loop.flow.within(later))
