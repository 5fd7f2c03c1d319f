"""Arithmetic on settings and counters."""

import operator
from collections.abc import Callable
from dataclasses import replace

from accumlint.program import flow, names, nodes
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Condition, Constant, Number, Symbol, Value
from accumlint.timeline.event_context import LoopRun, Period
from accumlint.timeline.quantity import Origin, OriginKind, Quantity, shortened

_FILLED_TENSORS = ("torch.ones", "torch.full", "torch.linspace", "torch.arange")
_SIZES = ("size", "numel", "nelement")
_OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}


def as_number(run: Run, value: Value) -> Number:
    """The value as a number, with its stand-in if it is the length of a window."""
    if isinstance(value, Constant | Condition) and isinstance(value.value, bool):
        return Number.literal(value.value)
    if not isinstance(value, Number):
        value = Number(None, quantity_of(value), since=value.born)
    if value.quantity and not value.quantity.is_literal:
        size = run.size_of(value.quantity)
        return value if size is None else replace(value, value=size)
    return value


def quantity_of(value: Value) -> Quantity | None:
    if isinstance(value, Number):
        return value.quantity
    maker = value.made_by if isinstance(value, Symbol) else None
    given = (each.quantity for each in maker.inputs if isinstance(each, Number)) if maker else ()
    if maker and maker.path in ("builtins.min", "builtins.max", "builtins.pow"):
        given = (quantity_of(each) for each in maker.inputs)
    operation, operands = maker.name if maker else "", tuple(filter(None, given))
    kind = _kind_of(value)
    origin = Origin(value.key, kind=kind, operation=operation, operands=operands, born=value.born)
    return Quantity.of(origin)


def _kind_of(value: Value) -> OriginKind:
    if not isinstance(value, Symbol):
        return OriginKind.UNKNOWN
    if value.path.startswith(("math.", "numpy.", "torch.")):
        return OriginKind.CONSTANT
    if value.made_by and value.made_by.path in _FILLED_TENSORS:
        return OriginKind.TENSOR
    makers = (symbol.made_by for symbol in value.lineage() if symbol.made_by)
    is_measured = any(maker.name in _SIZES for maker in makers) or any(
        symbol.name == "shape" for symbol in value.lineage()
    )
    if is_measured or names.amount(value.made_by.name if value.made_by else value.name):
        return OriginKind.COUNT
    return OriginKind.UNKNOWN if value.born or value.key == "?" else OriginKind.SETTING


def named(run: Run, name: str, value: Value) -> Value:
    """Give a literal an origin when it is stored: a variable that holds 1 is still configurable."""
    if not (isinstance(value, Number) and value.quantity and value.quantity.is_literal):
        return value
    default = value.quantity.coefficient
    if default == 0 or name in run.effects.counters or (default == 1 and _is_fallback(run, name)):
        return value
    kind = OriginKind.COUNT if names.amount(name) else OriginKind.SETTING
    origin = Origin(f"{name}={default:g}", default, kind=kind)
    return Number(None if default == 1 else default, Quantity.of(origin))


def _is_fallback(run: Run, name: str) -> bool:
    """Whether a test chooses the value, as in `n = args.n if accumulates else 1`."""
    statement = run.statement if run.path else None
    if not isinstance(statement, nodes.Assign) or name not in nodes.assigned_names(statement):
        return False
    arms = statement.parent.blocks if isinstance(statement.parent, nodes.If) else []
    is_chosen = sum(any(name in nodes.assigned_names(s) for s in arm) for arm in arms) == 2
    return is_chosen or isinstance(statement.value, nodes.Conditional)


def calculate(run: Run, expression: nodes.Binary, left: Value, right: Value) -> Number:
    if isinstance(left, Symbol) and left.position and left.is_named(names.epoch):
        left = replace(left.position, value=0)  # a generator that yields the epoch with each batch
    counter = _as_counter(run, left) if expression.operator == "%" else None
    if counter := counter or _counted_elsewhere(run, expression):
        return _remainder(run, expression, counter, as_number(run, right))
    if isinstance(left, Symbol) and left.position and expression.operator in ("+", "-"):
        left = left.position
    if isinstance(right, Symbol) and right.position and expression.operator == "+":
        right = right.position
    return combine(run, expression.operator, as_number(run, left), as_number(run, right))


def combine(run: Run, symbol: str, left: Number, right: Number) -> Number:
    since = max(left.since, right.since)
    if not (left.loop or right.loop):
        value = _apply(symbol, left.value, right.value)
        if symbol in ("/", "//") and _counts_samples(left) and not run.size_of(right.quantity):
            value = left.value  # the batches of an epoch
        quantity = _combine_quantities(symbol, left.quantity, right.quantity)
        return as_number(run, Number(value, quantity, since=since))
    counter = max(left, right, key=lambda number: _depth(run, number.loop))
    run.note_count(right if counter is left else left)
    value = _apply(symbol, _assumed(run, symbol, left), _assumed(run, symbol, right))
    exact = all(number.exact and _stated(number) is not None for number in (left, right))
    exact &= symbol != "*" or _counts_finished_epochs(
        run, counter, left if counter is right else right
    )
    periods = left.periods + right.periods
    other = right if counter is left else left
    if counter.counted and not _leaves_a_count_whole(run, symbol, other):
        counter = replace(counter, counted=None)
    divisor = right.quantity if symbol == "/" and counter is left else None
    if divisor or counter.factor:
        counter = replace(counter, factor=divisor and Quantity() / divisor)
    return replace(counter, value=value, quantity=None, periods=periods, exact=exact, since=since)


def _leaves_a_count_whole(run: Run, symbol: str, other: Number) -> bool:
    """`world_size / tokens` does. With a count of batches, it is an average."""
    factor = other.quantity
    if not factor or other.loop or other.since or symbol not in "*/" or other.value == 0:
        return False
    is_window = any(factor.power_of(size) or factor == size for size in run.plan.sizes)
    return not (is_window or factor.has(OriginKind.LENGTH))


def increment(run: Run, expression: nodes.Binary, left: Value, right: Value) -> Number:
    """`x += k` in a loop, which makes `x` a counter of that loop."""
    start, amount = as_number(run, left), as_number(run, right)
    if isinstance(expression.left, nodes.Literal):
        start, amount = amount, start
    assert run.loop
    run.note_count(start)
    run.note_count(amount)
    counter = Number(None, loop=run.loop, counts_updates=bool(run.guards), since=run.now)
    if _stated(amount) is None or start.is_total:
        is_fresh = start.value == 0 or not (start.is_total or start.loop or start.since)
        first_batch = start.counted.start if start.counted else run.micro_batch
        is_tally = expression.operator == "+" and (is_fresh or start.counted)
        counted = range(first_batch, run.micro_batch + 1) if is_tally else None
        return replace(counter, is_total=True, counted=counted)
    if start.loop and _is_left_by_another(run, start.loop):
        start = replace(start, exact=False)  # another loop has left it, and was cut short
    first, periods = _stated(start), start.periods
    if expression.operator == "-" and start.quantity and start.quantity.coefficient:
        first = run.size_of(start.quantity)
        is_written = start.quantity.is_literal and _is_set_to_a_literal(run, expression.left)
        spelling = str(start.quantity) if is_written else ""
        periods = (Period(start.quantity, spelling, run.loop, is_remainder=False, exact=True),)
    elif first is None and not start.loop:
        first, start = 0, replace(start, exact=False)
    value = _apply(expression.operator, first, _stated(amount))
    return replace(
        counter, value=value, periods=periods, exact=start.exact and _stated(amount) in (0, 1)
    )


def _is_left_by_another(run: Run, loop: LoopRun) -> bool:
    """Whether the loop is over, and is not one that the running loops repeat."""
    earlier = loop.statement
    running = [current.loop.statement for current in run.passes]
    return not (earlier is None or earlier in running or any(map(earlier.is_inside, running)))


def _is_set_to_a_literal(run: Run, counter: nodes.Expression) -> bool:
    """After `left = get_size()`, a fix must not write down the number that this returns today."""
    starts = run.effects.flow.writers(flow.variable(counter), run.statement)
    return any(isinstance(getattr(s, "value", None), nodes.Literal) for s in starts)


def period_of(
    counter: Number, length: Number, operation: nodes.Binary, spelling: nodes.Expression
) -> Period | None:
    if counter.loop is None or length.quantity is None:
        return None
    quantity, code, is_remainder = length.quantity, spelling.code, operation.operator == "%"
    settings = [term for term in quantity.terms() if not term.is_literal]
    if not is_remainder and len(settings) == 1 and settings[0] != quantity:
        # `count == n - 1` is a test against n.
        is_offset = isinstance(spelling, nodes.Binary) and isinstance(spelling.right, nodes.Literal)
        code = spelling.left.code if isinstance(spelling, nodes.Binary) and is_offset else ""
        quantity = settings[0]
    return Period(quantity, code, counter.loop, is_remainder, counter.exact, operation)


def _remainder(run: Run, expression: nodes.Binary, counter: Number, length: Number) -> Number:
    if length.quantity == Quantity(1):
        return Number.literal(0)
    period = period_of(counter, length, expression, expression.right)
    size = run.size_of(length.quantity)
    if length.quantity and length.quantity.counts_data:
        size = int(length.value or 0)
    value = _apply("%", counter.value, size)
    # A total's remainder stays unknown however the window is sized.
    periods = (period,) if period and counter.value is not None else ()
    return replace(counter, value=value, quantity=None, periods=periods, since=run.now)


def _as_counter(run: Run, value: Value) -> Number | None:
    """The left side of a remainder as a counter, if it is one or is yet to be raised."""
    if isinstance(value, Symbol):
        if value.position:
            return value.position
        is_counter = value.name in run.effects.own_counters and not value.is_named(names.epoch)
        return Number(0, loop=run.loop, exact=False) if is_counter and run.loop else None
    if not isinstance(value, Number):
        return None
    if value.loop:
        # A batch that was drawn ahead, before its loop, is numbered for that loop.
        return replace(value, loop=run.loop) if value.is_drawn and run.loop else value
    is_literal = value.quantity and value.quantity.is_literal
    return Number(value.value, loop=run.loop) if is_literal and run.loop else None


def _counted_elsewhere(run: Run, remainder: nodes.Binary) -> Number | None:
    """The left side of `(progress.step + 1) % n`, whose count is kept by code out of sight."""
    counter, offset = remainder.left, 0
    match counter:
        case nodes.Binary(operator="+", left=inner, right=nodes.Literal(value=int(offset))):
            counter = inner
    name = counter.last_name
    is_field = flow.variable(counter) and not isinstance(counter, nodes.Name)
    if remainder.operator != "%" or not (is_field and run.passes and names.progress(name)):
        return None
    value = run.evaluate(counter)
    if not isinstance(value, Symbol) or value.born or name in run.effects.own_counters:
        return None
    return Number(run.passes[-1].index + offset, loop=run.loop, exact=False, since=run.now)


def _counts_finished_epochs(run: Run, counter: Number, factor: Number) -> bool:
    """Whether this is `epoch * len(loader)`. `i * batch_size % n` cannot be replayed exactly."""
    is_length = factor.quantity is not None and factor.quantity.counts_data
    return is_length and any(
        p.loop is counter.loop and p.index == counter.value for p in run.passes
    )


def _counts_samples(number: Number) -> bool:
    terms = number.quantity.terms() if number.quantity else ()
    return any(o.counts_data and not o.counts_batches for term in terms for o, _ in term.powers)


def _stated(number: Number) -> float | None:
    if number.value is None and number.quantity:
        return number.quantity.default
    return number.value


def _assumed(run: Run, symbol: str, number: Number) -> float | None:
    """The value assumed for an unknown number: 0 in `i + start`, an epoch in `epoch * size`."""
    stated = _stated(number)
    if stated is not None or number.loop or run.varies(number):
        return stated
    return {"+": 0, "-": 0, "*": run.epoch_length}.get(symbol)


def _apply(symbol: str, left: float | None, right: float | None) -> float | None:
    if left is None or right is None or symbol not in _OPERATIONS:
        return None
    try:
        result = _OPERATIONS[symbol](left, right)
    except ArithmeticError:
        return None
    return result if abs(result) < 1e18 else None


def _combine_quantities(
    symbol: str, left: Quantity | None, right: Quantity | None
) -> Quantity | None:
    if left is None or right is None:
        return None
    if left.is_literal and right.is_literal:
        value = _apply(symbol, left.coefficient, right.coefficient)
        if value is not None:
            return Quantity(value)
    match symbol:
        case "*":
            return left * right
        case "/" | "//":
            return left / right
        case "+":
            return left + right
        case "-":
            return left + -right
    return Quantity.of(
        Origin(shortened(f"({left}{symbol}{right})"), operation=symbol, operands=(left, right))
    )


def _depth(run: Run, loop: LoopRun | None) -> int:
    """Ranks the loops that drive counters: the innermost running one wins."""
    running = [current.loop for current in run.passes]
    return running.index(loop) if loop in running else -1 if loop else -2
