"""What a scheduler's constructor says about the length of its schedule."""

from collections.abc import Iterator
from dataclasses import replace

from accumlint.program import names, nodes
from accumlint.symbolic.numbers import as_number
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Function, Invocation, Number, Symbol, Value, symbols_in
from accumlint.timeline.quantity import Origin, OriginKind, Quantity
from accumlint.timeline.subjects import Loader, Optimizer, ScheduleLength

_LENGTH_KEYWORDS = (
    *("num_training_steps", "total_steps", "steps_per_epoch", "T_max", "total_iters", "t_total"),
    *("num_train_steps", "max_steps", "training_steps"),
)
_LENGTH_POSITIONS = {
    "OneCycleLR": 2,
    "CosineAnnealingLR": 1,
    "PolynomialLR": 1,
    "LinearLR": 3,
    "get_scheduler": 3,
    "get_linear_schedule_with_warmup": 2,
    "get_cosine_schedule_with_warmup": 2,
    "get_cosine_with_hard_restarts_schedule_with_warmup": 2,
    "get_polynomial_decay_schedule_with_warmup": 2,
}
# How long a warm-up, a cycle or a stage lasts.
_PHASE_KEYWORDS = ("num_warmup_steps", "warmup_steps", "T_0", "step_size", "step_size_up")
_PHASE_POSITIONS = {"StepLR": 1, "CosineAnnealingWarmRestarts": 1, "CyclicLR": 3}
_GIVEN_A_LOADER = Quantity.of(Origin("len(loader)", counts_data=True, kind=OriginKind.LENGTH))


def length_of(run: Run, maker: Invocation) -> ScheduleLength | None:
    if length := next(_arguments(run, maker, _LENGTH_KEYWORDS, _LENGTH_POSITIONS), None):
        return length
    functions = [value for value in maker.inputs if isinstance(value, Function)]
    return _length_in(run, functions[0]) if maker.node and len(functions) == 1 else None


def phases_of(run: Run, maker: Invocation) -> Iterator[ScheduleLength]:
    """The lengths of the schedule's parts, and those of the schedulers that it is made of."""
    yield from _arguments(run, maker, _PHASE_KEYWORDS, _PHASE_POSITIONS)
    parts = symbols_in(maker.inputs) if maker.name in ("SequentialLR", "ChainedScheduler") else ()
    for part in (p.made_by for p in parts if p.made_by and names.scheduler_class(p.made_by.name)):
        for length in filter(None, [length_of(run, part), *phases_of(run, part)]):
            yield replace(length, is_borrowed=True)


def _arguments(
    run: Run, maker: Invocation, keywords: tuple[str, ...], positions: dict[str, int]
) -> Iterator[ScheduleLength]:
    if not maker.node:
        return
    spellings = dict(maker.node.keywords)
    given = [(maker.keywords[k], spellings[k]) for k in keywords if k in spellings]
    position = positions.get(maker.name) if isinstance(maker.callee, Symbol) else None
    if position and position < len(maker.arguments) == len(maker.node.arguments):
        given.append((maker.arguments[position], maker.node.arguments[position]))
    for value, spelling in given:
        if isinstance(value, Number | Symbol) and (quantity := as_number(run, value).quantity):
            yield ScheduleLength(quantity, spelling)


def _length_in(run: Run, function: Function) -> ScheduleLength | None:
    """The largest count that a `LambdaLR`'s function reads, unless it also converts by N."""
    read = [
        ScheduleLength(quantity, spelling)
        for spelling, value in _captured(run, function)
        if isinstance(value, Number | Symbol) and (quantity := as_number(run, value).quantity)
    ]
    if function.preset or any(run.size_of(number.quantity) for number in read):
        return None
    counts = [
        number
        for number in read
        if number.quantity.counts_data or any(map(number.quantity.power_of, run.plan.sizes))
    ]
    return max(counts, key=lambda count: abs(count.quantity.coefficient), default=None)


def numbers_in(run: Run, values: list[Value], depth: int = 3) -> Iterator[Quantity]:
    """The numbers that a schedule was given: directly, in containers, or through closures."""
    for value in values if depth else ():
        inner = value.contents()
        if isinstance(value, Function):
            inner = [read for _, read in _captured(run, value)]
            inner += value.preset.inputs if value.preset else ()
        elif isinstance(value, Symbol) and isinstance(value.role, Optimizer):
            continue
        elif isinstance(value, Symbol) and (
            isinstance(value.role, Loader) or value.is_named(names.loader)
        ):
            yield _GIVEN_A_LOADER
        elif isinstance(value, Symbol | Number):
            yield from filter(None, [as_number(run, value).quantity])
            inner = _made_of(value) if isinstance(value, Symbol) else []
        yield from numbers_in(run, inner, depth - 1)


def _made_of(symbol: Symbol) -> list[Value]:
    """A constructor's arguments, and the numbers that were stored in a configuration."""
    stored: list[Value] = [
        value for value in symbol.attributes.values() if isinstance(value, Number)
    ]
    return symbol.made_by.inputs if symbol.made_by else stored


def _captured(run: Run, function: Function) -> list[tuple[nodes.Expression, Value]]:
    """The variables and attributes that a function reads from around it, with their values."""
    own = {parameter.name for parameter in function.definition.parameters}
    outer, run.frame = run.frame, function.frame
    try:
        return [
            (expression, run.evaluate(expression))
            for statement in nodes.walk(function.definition.body)
            for expression in statement.expressions
            if _root_name(expression) not in (None, *own) and expression.last_name != "grad"
        ]
    finally:
        run.frame = outer


def _root_name(expression: nodes.Expression) -> str | None:
    while isinstance(expression, nodes.Attribute):
        expression = expression.owner
    return expression.name if isinstance(expression, nodes.Name) else None
