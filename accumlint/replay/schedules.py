"""What a scheduler's constructor says about the length of its schedule."""

from collections.abc import Iterator

from accumlint.program import nodes
from accumlint.quantity import Origin, Quantity
from accumlint.replay.numbers import as_number
from accumlint.replay.state import Run
from accumlint.replay.values import Function, Invocation, Number, Symbol, Value
from accumlint.subjects import Loader, Optimizer, ScheduleLength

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
_GIVEN_A_LOADER = Quantity.of(Origin("len(loader)", counts_data=True))


def length_of(run: Run, maker: Invocation) -> ScheduleLength | None:
    if not maker.node:
        return None
    spellings = dict(maker.node.keywords)
    given = [(maker.keywords[k], spellings[k]) for k in _LENGTH_KEYWORDS if k in spellings]
    position = _LENGTH_POSITIONS.get(maker.name) if maker.path else None
    if position and position < len(maker.arguments) == len(maker.node.arguments):
        given.append((maker.arguments[position], maker.node.arguments[position]))
    for value, spelling in given:
        if isinstance(value, Number | Symbol) and (quantity := as_number(run, value).quantity):
            return ScheduleLength(quantity, spelling)
    return None


def numbers_in(run: Run, values: list[Value], depth: int = 3) -> Iterator[Quantity]:
    """The numbers that a schedule was given: directly, in containers, or through closures."""
    for value in values if depth else ():
        inner = value.contents()
        if isinstance(value, Function):
            inner = _captured(run, value)
        elif isinstance(value, Symbol) and isinstance(value.role, Optimizer | Loader):
            yield from [_GIVEN_A_LOADER] if isinstance(value.role, Loader) else []
        elif isinstance(value, Symbol | Number):
            yield from filter(None, [as_number(run, value).quantity])
            inner = value.made_by.inputs if isinstance(value, Symbol) and value.made_by else []
        yield from numbers_in(run, inner, depth - 1)


def _captured(run: Run, function: Function) -> list[Value]:
    """The values of the variables and attributes that a function reads from around it."""
    own = {parameter.name for parameter in function.definition.parameters}
    outer, run.frame = run.frame, function.frame
    try:
        read = [
            run.evaluate(expression)
            for statement in nodes.walk(function.definition.body)
            for expression in statement.expressions
            if _root_name(expression) not in (None, "grad", *own)
        ]
    finally:
        run.frame = outer
    return [*read, *(function.preset.inputs if function.preset else ())]


def _root_name(expression: nodes.Expression) -> str | None:
    while isinstance(expression, nodes.Attribute):
        expression = expression.owner
    return expression.name if isinstance(expression, nodes.Name) else None
