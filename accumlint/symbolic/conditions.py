"""Values as conditions: known, periodic, a flag that keeps one value, or a test of data."""

import operator
from collections.abc import Callable
from dataclasses import replace

from accumlint.program import names, nodes
from accumlint.program.effects import Effect
from accumlint.symbolic import losses
from accumlint.symbolic.numbers import as_number, period_of
from accumlint.symbolic.state import NO_ACCUMULATION, WINDOW, Run
from accumlint.symbolic.values import (
    NONE,
    Condition,
    Constant,
    DictValue,
    Instance,
    ListValue,
    Number,
    Symbol,
    Value,
)
from accumlint.timeline.event_context import Period
from accumlint.timeline.quantity import Origin, Quantity

ON_DATA = Condition()
BUDGET = Quantity.of(Origin("<budget>"))

_OPPOSITES = {**nodes.NEGATED, "<=": ">", ">=": "<"}
_ORDERS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "is": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}


def test(run: Run, expression: nodes.Expression) -> Condition:
    if isinstance(expression, nodes.Logical):
        first = test(run, expression.left)
        if first.value is (expression.operator == "or"):
            return first
        return join(expression.operator, first, test(run, expression.right))
    if isinstance(expression, nodes.Unary) and expression.operator == "not":
        return negate(test(run, expression.operand))
    return condition_of(run, run.evaluate(expression))


def condition_of(run: Run, value: Value) -> Condition:
    match value:
        case Condition():
            return value
        case Constant():
            return Condition(bool(value.value))
        case ListValue(items=content) | DictValue(entries=content):
            return Condition(bool(content)) if value.complete else ON_DATA
        case Number() if value.value is not None or value.periods:
            run.note_count(value)
            return Condition(
                None if value.value is None else bool(value.value), periods=value.periods
            )
        case Symbol() if _is_constructed(value):
            return Condition(True)
        case Number() | Symbol():
            return _flag(run, value.key, value)
    return Condition(True)


def negate(truth: Condition) -> Condition:
    value = None if truth.value is None else not truth.value
    return Condition(value, truth.flag, truth.operands, not truth.negated, truth.periods)


def join(symbol: str, left: Condition, right: Condition) -> Condition:
    if symbol == "or":
        return negate(join("and", negate(left), negate(right)))
    operands = (left, right)
    if any(map(_has_remainder, operands)):
        # Beside a remainder, "or this is the last batch" is no period of its own.
        left, right = (o if _has_remainder(o) else replace(o, periods=()) for o in operands)
    values = (left.value, right.value)
    value = False if False in values else None if None in values else True
    return Condition(value, operands=(left, right), periods=left.periods + right.periods)


def by_its_period(truth: Condition) -> bool | None:
    """The condition's value if its unknown operands, such as "is last", leave it to the period."""
    if truth.value is not None or not (truth.operands and truth.periods):
        return truth.value
    values = [by_its_period(operand) for operand in truth.operands if operand.periods]
    return None if None in values else all(values) != truth.negated


def is_of_flags(truth: Condition) -> bool:
    if truth.operands:
        return all(map(is_of_flags, truth.operands))
    return bool(truth.flag) or truth.value is not None


def compare(run: Run, expression: nodes.Comparison, left: Value, right: Value) -> Condition:
    symbol = _OPPOSITES.get(expression.operator, expression.operator)
    truth = _compare(run, expression, symbol, left, right)
    return truth if symbol == expression.operator else negate(truth)


def _compare(
    run: Run, expression: nodes.Comparison, symbol: str, left: Value, right: Value
) -> Condition:
    if symbol == "in":
        return _membership(run, left, right)
    if isinstance(left, Constant) and not isinstance(right, Constant):
        left, right = right, left
    if isinstance(right, Constant):
        return _compare_with_constant(run, left, right)
    if symbol in ("==", "is") and _are_members(left, right):
        return Condition(left.key == right.key)
    first, second = as_number(run, left), as_number(run, right)
    run.note_count(first)
    run.note_count(second)
    if run.loop and _is_unraised_counter(expression.left, first, second):
        # In `done = 0; while done < steps:`, `done` may count updates or micro-batches.
        first = replace(first, quantity=None, loop=run.loop, counts_updates=True)
    if first.loop and second.loop:
        value = (
            None if _is_cut_short(run, first, second) else _order(symbol, first.value, second.value)
        )
        return Condition(value, periods=first.periods)
    if first.loop:
        return _compare_counter(run, symbol, first, second, expression, expression.right)
    if second.loop:
        mirrored = {"<": ">", ">": "<"}.get(symbol, symbol)
        return _compare_counter(run, mirrored, second, first, expression, expression.left)
    return _compare_settings(run, symbol, left, right)


def _is_cut_short(run: Run, *counters: Number) -> bool:
    """In `i == len(rows)`, the loop that filled `rows` was replayed for fewer passes than `i`'s."""
    loops = [counter.loop for counter in counters if counter.loop]
    running = [current.loop for current in run.passes]
    is_long = any(loop in running and loop.statement in run.plan.long_loops for loop in loops)
    over = (loop for loop in loops if loop not in running)
    return is_long and any(
        not (loop.statement in run.plan.long_loops or run.size_of(loop.length)) for loop in over
    )


def _are_members(left: Value, right: Value) -> bool:
    """Whether both belong to one imported enum, as `Unit.STEP` and `Unit.EPOCH` are."""
    paths = [value.path.rpartition(".") for value in (left, right) if isinstance(value, Symbol)]
    owners = [owner for owner, _, name in paths if name.isupper()]
    return (
        len(owners) == 2 and owners[0] == owners[1] and owners[0].rpartition(".")[2][:1].isupper()
    )


def _is_unraised_counter(spelling: nodes.Expression, number: Number, bound: Number) -> bool:
    """`count == n` while the count still holds the 0 that it was given."""
    is_zero = number.quantity == Quantity(0) and not isinstance(spelling, nodes.Literal)
    limit = bound.quantity
    return is_zero and limit is not None and (not limit.is_literal or limit.coefficient > 1)


def _compare_with_constant(run: Run, value: Value, constant: Constant) -> Condition:
    if isinstance(value, Constant):
        return Condition(value == constant)
    if isinstance(constant.value, bool):
        return condition_of(run, value) if constant.value else negate(condition_of(run, value))
    if not isinstance(value, Symbol):
        return Condition(False)
    if constant == NONE:
        return Condition(False) if losses.is_loss(value) else negate(condition_of(run, value))
    return _flag(run, f"{value.key}=={constant.key}", value)


def _compare_counter(
    run: Run,
    symbol: str,
    counter: Number,
    bound: Number,
    comparison: nodes.Comparison,
    spelling: nodes.Expression,
) -> Condition:
    assert counter.loop
    if counter.is_total:
        return _budget(run, symbol, counter)
    if counter.periods:
        limit = _within_window(run, counter.periods[0], bound)
        # A countdown has no remainder, so this test is its operation.
        periods = tuple(replace(p, operation=p.operation or comparison) for p in counter.periods)
        return Condition(_order(symbol, counter.value, limit), periods=periods)
    if bound.quantity is None or (bound.quantity.is_literal and abs(bound.value or 0) <= 1):
        return Condition(_order(symbol, counter.value, bound.value))
    # Only a counter that keeps up with the loop's passes makes its bound a count of batches.
    done = max((current.index for current in run.passes if current.loop is counter.loop), default=0)
    if not counter.counts_updates and (counter.value or 0) >= done >= WINDOW:
        run.bounds[counter.loop.statement].add(bound.quantity)
    period = period_of(counter, bound, comparison, spelling)
    assert period
    # A bound that is neither N nor a loader's length, like `max_steps`, is never reached.
    size = run.size_of(period.quantity)
    limit = size if bound.quantity.is_literal else bound.value
    known = size is not None or bound.quantity.counts_data
    return Condition(_order(symbol, counter.value, limit if known else None), periods=(period,))


def _within_window(run: Run, period: Period, bound: Number) -> float | None:
    """The 127 of `i % 128 == 127`, once a smaller number stands in for 128."""
    real, size = period.quantity.default, run.size_of(period.quantity)
    is_literal = bound.quantity is not None and bound.quantity.is_literal
    if real and size and is_literal and bound.value and bound.value >= max(real - 1, 1):
        return bound.value - real + size
    return bound.value


def _budget(run: Run, symbol: str, total: Number) -> Condition:
    """A budget of tokens or samples is a window of unknown length."""
    assert total.loop
    period = Period(BUDGET, "", total.loop, is_remainder=False, exact=False)
    current = [p.index for p in run.passes if p.loop is total.loop]
    if BUDGET not in run.plan.sizes or not current:
        return Condition(periods=(period,))
    spent = (current[0] + 1) % (run.size_of(BUDGET) or WINDOW) == 0
    return Condition(spent != (symbol == "<"), periods=(period,))


def _compare_settings(run: Run, symbol: str, left: Value, right: Value) -> Condition:
    first, second = as_number(run, left), as_number(run, right)
    is_named = isinstance(left, Symbol) and left.is_named(names.window) and not left.born
    if is_named and second.value == 1 and run.effects.of([run.statement]) & Effect.CLEAR:
        run.plan.adopt(first.quantity)  # `if accum == 1:` chooses where to clear
    value = _order(symbol, first.value, second.value)
    lengths = {n.quantity for n in (first, second) if n.quantity and n.quantity.counts_data}
    if value is not None and len(lengths) < 2:  # all loaders have one stand-in for their length
        is_window = any(run.size_of(n.quantity) for n in (first, second))
        return Condition(value, flag=NO_ACCUMULATION if is_window else "")
    if second.value == 0 and symbol != "<":
        is_set = _flag(run, first.key, left)
        return is_set if symbol == ">" else negate(is_set)
    return _flag(run, f"{first.key}{symbol}{second.key}", left, right)


def _membership(run: Run, item: Value, container: Value) -> Condition:
    if isinstance(item, Constant) and isinstance(container, ListValue) and container.complete:
        if all(isinstance(other, Constant) for other in container.items):
            return Condition(item in container.items)
    elif isinstance(container, DictValue) and item.key in container.entries:
        return Condition(True)
    return _flag(run, f"{item.key} in {container.key}", item, container)


def _flag(run: Run, key: str, *values: Value) -> Condition:
    symbols = [value for value in values if isinstance(value, Symbol)]
    is_raised = (
        bool(run.passes)
        and len(values) > 1
        and any(s.name in run.effects.own_counters for s in symbols)
    )
    changes = (
        is_raised
        or any(map(run.varies, values))
        or any(s.is_named(names.per_batch) for s in symbols)
    )
    return ON_DATA if changes or key == "?" else Condition(flag=key)


def _order(symbol: str, left: float | None, right: float | None) -> bool | None:
    return None if left is None or right is None else _ORDERS[symbol](left, right)


def _has_remainder(truth: Condition) -> bool:
    return any(period.is_remainder for period in truth.periods)


def _is_constructed(symbol: Symbol) -> bool:
    maker = symbol.made_by
    return symbol.is_set or isinstance(symbol, Instance) or bool(maker and maker.name[:1].isupper())
