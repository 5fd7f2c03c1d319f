"""What a conversion leaves for the user to do, or to check."""

import re
from collections.abc import Iterator

from accumlint.accumulation import vocabulary
from accumlint.accumulation.cadence import Rate, is_handoff
from accumlint.accumulation.guards import Signal
from accumlint.accumulation.planning import ConversionPlan
from accumlint.accumulation.units import Unit
from accumlint.edits.tokens.model_losses import MeanOver
from accumlint.edits.tokens.weighing import has_gradient_hooks, is_distributed
from accumlint.program import nodes
from accumlint.program.flow import Use, calls, read, variable, written
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Reduction, ScalerUpdate, SchedulerStep

_BATCH_NORM = re.compile(r"BatchNorm|[rR]es[nN]et")
_DROP_LAST = re.compile(r"drop_last\s*=\s*True")
_ASSUMED = (Reduction.HIDDEN, Reduction.OUTPUT, Reduction.OTHER)


def advice_for(plan: ConversionPlan) -> Iterator[str]:
    """Places are those of the source before the rewrite, so code is quoted instead."""
    loop, length, rates = plan.loop, plan.length, plan.guards.rates
    n = length.spelling
    yield (
        f"Divide the batch size by `{n}` to train as before."
        " If you leave it, each update sees that many times more samples."
    )
    if length.unseen_setting:
        yield f"Define `{length.unseen_setting}`: this file does not mention it."
    if plan.hindrance:
        yield f"The Accelerator's `accumulate()` is not used, because {plan.hindrance}."
    yield from _on_schedules(plan)
    yield from _on_the_last_window(plan)
    yield from _on_token_weights(plan) if plan.tokens.counts else _on_the_reduction(plan)
    unread = list(filter(plan.cadence.is_unread_call, rates))
    for rate, when in ((Rate.UPDATE, "once per update"), (Rate.EITHER, "on every micro-batch")):
        if found := [statement for statement in unread if rates[statement] is rate]:
            yield f"Check that it is right to run this {when}: {_calls_in(found)}."
    if _reports_last_micro_batch(plan):
        yield "What is logged or decided after an update rests on its last micro-batch alone."
    if has_gradient_hooks(loop.analysis.effects):
        yield "Gradient hooks will run on each micro-batch, and see only its share."
    if _BATCH_NORM.search(loop.draft.source.text):
        yield "Any BatchNorm layers will take their statistics from the smaller batches."


def _on_the_reduction(plan: ConversionPlan) -> Iterator[str]:
    terms = (term for backward in plan.loop.backwards for term in backward.loss.terms)
    if not plan.tokens.model and any(term.reduction in _ASSUMED for term in terms):
        yield (
            "The loss is taken to be a mean over the batch. If it is a sum, remove the division;"
            " if it is a mean over tokens, see `accumlint explain ACC203`."
        )


def _on_token_weights(plan: ConversionPlan) -> Iterator[str]:
    loop = plan.loop
    if kind := plan.tokens.model:
        first = ", without each sequence's first" if kind is MeanOver.NEXT_TOKENS else ""
        yield f"The model's loss is taken to be a mean over its labels other than -100{first}."
    if plan.handover or plan.hindrance:
        yield "Do not launch this with DeepSpeed, which steps before the gradients are divided."
    if loop.has(loop.statement.body, ScalerUpdate) or "fp16" in loop.draft.source.text:
        yield (
            "Until the update, the gradients are sums over tokens. In float16 the loss scaler will"
            " skip more of the first updates, unless its initial scale is divided by their number."
        )
    if is_distributed(loop.draft.source.text) or plan.handover or plan.hindrance:
        yield "Tokens now weigh the same across processes too, as in one batch on one device."
    else:
        yield "If several processes train this model, average the window's count over them."
    backwards = {loss.statement for loss in loop.losses}
    readers = (
        use.statement
        for statement, loss in loop.losses
        for use in (loop.flow.readers(variable(loss), statement) if variable(loss) else ())
    )
    settled = {
        *backwards,
        *plan.batches.feeding,
        *(plan.guards.guarded if plan.window_loss else ()),
    }
    if set(loop.flow.within(plan.block)).intersection(readers) - settled:
        yield (
            "Code that reads the loss gets each micro-batch's own mean,"
            " which may be NaN if none of its tokens counts."
        )


def _on_schedules(plan: ConversionPlan) -> Iterator[str]:
    loop, cadence, units = plan.loop, plan.cadence, plan.units
    sizes = (use for use, unit in units.converted.items() if unit is not Unit.INDEX)
    changed = sorted({use.expression.code for use in sizes})
    if changed:
        spelt = " and ".join(f"`{code}`" for code in changed)
        yield f"Schedules and intervals that were sized by {spelt} now count updates."
    for budget in (s for s in loop.flow.statements if _is_left_in_batches(plan, s)):
        yield f"Check `{budget.targets[0].code}`: it grows with the loader, and was not converted."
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


def _is_left_in_batches(plan: ConversionPlan, statement: Statement) -> bool:
    """Such as `config.total_steps = len(loader) * epochs`, whose reader is out of sight."""
    if not isinstance(statement, nodes.Assign):
        return False
    (target, *_), units = statement.targets, plan.units
    lengths = [Use(statement, call) for call in calls(statement)]
    is_left = any(units.is_length(use) and use not in units.converted for use in lengths)
    is_handed_on = not isinstance(target, nodes.Name)
    return is_left and is_handed_on and vocabulary.step_count(nodes.last_name(target))


def _on_the_last_window(plan: ConversionPlan) -> Iterator[str]:
    loop, batches = plan.loop, plan.batches
    if batches.has_own_fetch:
        return
    if batches.length and _DROP_LAST.search(loop.draft.source.text):
        yield "With `drop_last`, smaller batches drop less: an epoch may gain a short update."
    if plan.handover and plan.means and not batches.length:
        yield "No length of the loader is in sight, so a short last window weighs less than it did."
    elif plan.drops_tail:
        yield (
            "No length of the loader is in sight, so a short last window is not flushed:"
            " its batches join the next epoch's, or are dropped."
        )
    elif batches.is_length_assumed and not (plan.handover and plan.tokens.counts):
        yield f"The loop now calls `{batches.length}`, which fails if the dataset is a stream."


def _calls_in(statements: list[Statement]) -> str:
    made = (s.value for s in statements if isinstance(s, nodes.Evaluate))
    return ", ".join(f"`{call.callee.code}()`" for call in made if isinstance(call, nodes.Call))


def _reports_last_micro_batch(plan: ConversionPlan) -> bool:
    loop, batches, cadence = plan.loop, plan.batches, plan.cadence
    later = plan.guards.under(Signal.CLOSES)
    values = {key for s in batches.feeding if cadence.reads_data(s) for key in written(s)}
    if batches.has_own_fetch:
        last = [s for s in loop.statement.body if s in loop.carriers][-1]
        later += last.following()
    if batches.has_own_fetch or plan.window_loss:
        values -= {loss.expression.code for loss in loop.losses}
    return any(read(statement) & values for statement in loop.flow.within(later))
