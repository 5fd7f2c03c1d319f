"""Handing the window to Accelerate, which paces what it has prepared and sets `sync_gradients`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from accumlint.accumulation.batches import BatchSource
from accumlint.accumulation.guards import GuardPlan, Signal
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.units import Unit, Units
from accumlint.edits.tokens.weighing import accelerator_of
from accumlint.program import names, nodes
from accumlint.program.flow import Use, calls, inputs, parts, variable
from accumlint.program.nodes import Call, Statement, last_name
from accumlint.timeline.events import Forward

LENGTH_ARGUMENT = "gradient_accumulation_steps"
_LENGTH_POSITION = 3
_OVERRULING = (None, "gradient_accumulation_plugin", "deepspeed_plugin", "deepspeed_plugins")


class Hindrance(Exception):
    """Why `accumulate()` would not train as the loop did, so that a guard must be written."""


@dataclass
class Handover:
    """`stretch` goes under `accumulate(*models)`, and is empty if the loop has such a block.

    `self_paced` statements need no guard, as Accelerate makes them do nothing within a window.
    """

    accelerator: str
    constructor: Use
    models: list[str]
    stretch: list[Statement]
    self_paced: list[Statement]


def handover_for(
    loop: PlainLoop, batches: BatchSource, plan: GuardPlan, units: Units, clears: list[Statement]
) -> Handover | None:
    """None for a loop without Accelerate. `clears` are those that move after the step."""
    effects = loop.analysis.effects
    accelerators = {accelerator_of(effects, backward) for backward in loop.backwards}
    if not any(accelerators):
        return None
    if len(accelerators) > 1:
        raise Hindrance("some backward passes do not go through it")
    (accelerator,) = accelerators
    constructor = _constructor(loop, accelerator)
    _require_same_windows(loop, batches, plan, units, clears)
    self_paced = [
        statement
        for guard in plan.guards
        if guard.signal is Signal.CLOSES and not guard.lifted
        for statement in guard.statements
        if _is_self_paced(loop, statement)
    ]
    stretch = _stretch(loop, plan, self_paced)
    return Handover(accelerator, constructor, _models(loop, batches), stretch, self_paced)


def _constructor(loop: PlainLoop, accelerator: str) -> Use:
    statement = loop.backwards[0].at.statement
    receiver = next(e for e in statement.expressions if variable(e) == accelerator)
    made = [use for use in loop.origins(Use(statement, receiver)) if not variable(use.expression)]
    call = made[0].expression if len(made) == 1 else None
    if not (isinstance(call, Call) and call.last_name == "Accelerator"):
        raise Hindrance("the Accelerator is made elsewhere")
    if call.arguments[_LENGTH_POSITION:] or any(key in _OVERRULING for key, _ in call.keywords):
        raise Hindrance("the Accelerator's other arguments may set its number of steps")
    is_shared = any(
        other not in loop.scope and last_name(call) in ("backward", "accumulate")
        for other in loop.flow.statements
        for call in calls(other)
        if names.accelerator(last_name(getattr(call.callee, "owner", None)))
    )
    calls_helper = (
        helper in loop.links and Use(other, call) != loop.links[helper]
        for other in loop.flow.statements
        for call, helper in loop.flow.helpers(other)
    )
    if is_shared or any(calls_helper):
        raise Hindrance("the Accelerator would also divide the losses of other code")
    return made[0]


def _require_same_windows(
    loop: PlainLoop, batches: BatchSource, plan: GuardPlan, units: Units, clears: list[Statement]
) -> None:
    if not batches.loader:
        raise Hindrance("the loop fetches its own batches")
    if not _is_prepared(loop, Use(loop.statement, batches.loader)):
        raise Hindrance("it closes a short last window only for a loader that it has prepared")
    if plan.may_stop_within_a_window:
        raise Hindrance("it would carry a window that a `break` cuts short into the next epoch")
    if not all(_is_self_paced(loop, clear) for clear in clears):
        raise Hindrance("it does not pace the clear that comes before the backward pass")
    opening = [s for s in plan.under(Signal.OPENS) if s not in clears]
    if any(last_name(call) == "zero_grad" for s in loop.flow.within(opening) for call in calls(s)):
        raise Hindrance("it would skip the clear that has to stay before the backward pass")
    if not batches.length and (opening or Unit.INDEX in units.converted.values()):
        raise Hindrance("the loop needs its place in the window, and has no length in sight")


def _stretch(loop: PlainLoop, plan: GuardPlan, self_paced: list[Statement]) -> list[Statement]:
    """From the forward pass to the last call that Accelerate paces."""
    body = loop.statement.body

    def holders(wanted: Iterable[Statement]) -> list[int]:
        statements = set(wanted)
        return [at for at, s in enumerate(body) if statements.intersection(loop.flow.within([s]))]

    closing = holders(s for g in plan.guards if g.signal is Signal.CLOSES for s in g.members)
    blocks = holders(s for s in loop.scope if any(last_name(c) == "accumulate" for c in calls(s)))
    if blocks:
        if closing and closing[0] < blocks[0]:
            raise Hindrance("a part of the update stands before its block")
        return []
    paced = holders([*loop.carriers, *(s for s in self_paced if not _asks_accelerate(s))])
    forwards = [at for at, statement in enumerate(body) if loop.has([statement], Forward)]
    first, last = min(forwards + closing + paced), paced[-1]
    jumps = holders(s for s in nodes.walk(plan.under(Signal.OPENS)) if isinstance(s, nodes.JUMPS))
    if any(first <= at <= last for at in jumps):
        raise Hindrance("it would count the batch at which the loop ends")
    return body[first : last + 1]


def _is_self_paced(loop: PlainLoop, statement: Statement) -> bool:
    match statement:
        case nodes.Evaluate(
            value=Call(callee=nodes.Attribute(owner=owner, name="step" | "zero_grad"))
        ):
            subject = Use(statement, owner)
            is_model = names.model(last_name(owner))
            return _is_prepared(loop, subject) and not (is_model or _is_miscounted(loop, subject))
    return _asks_accelerate(statement)


def _is_miscounted(loop: PlainLoop, subject: Use) -> bool:
    """Accelerate stops a scheduler with `total_steps` after that many calls, skipped ones too."""
    if not names.scheduler(last_name(subject.expression)):
        return False
    key = variable(subject.expression)
    origins = loop.flow.trace([subject], lambda use, _: variable(use.expression) == key)
    makers = {last_name(e) for _, e in origins if isinstance(e, Call)}
    is_in_sight = any(map(names.scheduler_class, makers))
    is_unlinked = "step_scheduler_with_optimizer" in loop.draft.source.text
    return "OneCycleLR" in makers or is_unlinked or not is_in_sight


def _asks_accelerate(statement: Statement) -> bool:
    match statement:
        case nodes.If(test=nodes.Logical(operator="and", left=test), otherwise=[]):
            return last_name(test) == "sync_gradients"
        case nodes.If(test=test, otherwise=[]):
            return last_name(test) == "sync_gradients"
    return False


def _models(loop: PlainLoop, batches: BatchSource) -> list[str]:
    """The prepared models that the loop calls, or hands to a helper."""
    found: list[Use] = []
    for statement in (s for s in loop.scope if s in batches.feeding or s in loop.carriers):
        for call in calls(statement):
            given = (p for value in inputs(call) for p in parts(value) if names.model(last_name(p)))
            found += (Use(statement, model) for model in (call.callee, *given) if variable(model))
    models = (model for model in found if _is_in_reach(loop, model) and _is_prepared(loop, model))
    return list(dict.fromkeys(model.code for _, model in models))


def _is_in_reach(loop: PlainLoop, value: Use) -> bool:
    """Whether it means the same in the loop's own body."""
    root, scope_of = re.split(r"[.\[]", variable(value.expression))[0], loop.flow.scope_of
    return root == "self" or scope_of(root, value.statement) is scope_of(root, loop.statement)


def _is_prepared(loop: PlainLoop, value: Use) -> bool:
    return any(last_name(e).startswith("prepare") for _, e in loop.origins(value)[1:])
