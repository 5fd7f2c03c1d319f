"""Moving averages of the weights."""

from accumlint.program import names, nodes
from accumlint.symbolic import roles
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import NONE, Function, Invocation, Number, Symbol, Value
from accumlint.timeline.events import AverageUpdate

_EQUAL_WAYS = "torch.optim.swa_utils.get_swa_"


def interpret(run: Run, call: Invocation) -> Value | None:
    """The update of a weight average, whose body, if in sight, tells nothing more."""
    if not (run.passes and call.node in run.effects.average_updates):
        return None
    callee = call.callee
    average = callee.receiver if isinstance(callee, Function) else call.receiver
    maker = average.made_by if isinstance(average, Symbol) else None
    given = [*call.inputs, *(maker.inputs if maker else ())]
    body = nodes.walk(callee.definition.body) if isinstance(callee, Function) else ()
    is_of_weights = (maker and "swa_utils" in maker.path) or any(
        "parameters" in nodes.mentioned_names(statement) for statement in body
    )
    if not (is_of_weights or roles.parameters_in(given) or any(roles.models_in(run, given))):
        return None
    if not (_has_own_interval(callee, maker, call) or _allows_for_window(run, given)):
        run.emit(AverageUpdate(run.here(), maker is not None and _is_equal_average(maker)))
    return NONE


def _is_equal_average(maker: Invocation) -> bool:
    """`AveragedModel` weighs all calls alike, unless it is given another way to average."""
    is_in_sight = not (maker.has_unknown_arguments or "**" in maker.keywords)
    if not (maker.name == "AveragedModel" and maker.path.startswith("torch.") and is_in_sight):
        return False
    ways = filter(None, (maker.argument(2, "avg_fn"), maker.argument(3, "multi_avg_fn")))
    return all(way == NONE or way.key.startswith(_EQUAL_WAYS) for way in ways)


def _has_own_interval(callee: Value, maker: Invocation | None, call: Invocation) -> bool:
    """Whether the average may skip calls, or is told which step it is."""
    if isinstance(callee, Function):
        parts = (e for s in nodes.walk(callee.definition.body) for e in s.expressions)
        return any(isinstance(part, nodes.Binary) and part.operator == "%" for part in parts)
    keywords = {**call.keywords, **(maker.keywords if maker else {})}
    intervals = [value for name, value in keywords.items() if names.interval(name)]
    is_told = any(isinstance(value, Number) and value.loop for value in call.inputs)
    is_lazy = maker is not None and maker.path.startswith("ema_pytorch") and not intervals
    return is_told or is_lazy or any(value != Number.literal(1) for value in intervals)


def _allows_for_window(run: Run, given: list[Value]) -> bool:
    """Whether a number, such as a decay, was worked out from N."""
    numbers = (value.quantity for value in given if isinstance(value, Number) and value.quantity)
    windows = {origin for window in run.plan.sizes for origin, _ in window.powers}
    return any(origin in windows for number in numbers for origin in number.origins())
