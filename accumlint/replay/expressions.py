"""Evaluating expressions."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from accumlint.frameworks import by_hand, paths
from accumlint.program import flow, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.idioms import is_increment
from accumlint.symbolic import (
    branches,
    conditions,
    generators,
    loops,
    losses,
    numbers,
    opaque_calls,
    storage,
    streams,
)
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    Condition,
    Constant,
    DictValue,
    Frame,
    Function,
    Invocation,
    ListValue,
    Mode,
    Number,
    Symbol,
    Value,
)
from accumlint.timeline.event_context import LoopRun
from accumlint.timeline.events import Fetch, only


def evaluate(run: Run, expression: nodes.Expression) -> Value:
    if type(expression) is nodes.Name:  # every other expression is one
        return storage.load(run, expression.name)
    return _EVALUATORS[type(expression)](run, expression)


def _literal(run: Run, expression: nodes.Literal) -> Value:
    return _value_of(expression.value)


@lru_cache(maxsize=4096, typed=True)
def _value_of(literal: float | str | None) -> Value:
    if literal is None or isinstance(literal, str | bool):
        return Constant(literal)
    return Number.literal(literal)


def _attribute(run: Run, expression: nodes.Attribute) -> Value:
    owner = evaluate(run, expression.owner)
    if expression.name == "grad" and not (isinstance(owner, Symbol) and owner.path):
        return by_hand.gradient(run)
    return storage.attribute(run, owner, expression.name)


def _subscript(run: Run, expression: nodes.Subscript) -> Value:
    owner, index = evaluate(run, expression.owner), evaluate(run, expression.index)
    is_slice = isinstance(expression.index, nodes.Slice)
    is_stored_slice = isinstance(index, Symbol) and index.made_by and index.made_by.name == "slice"
    if (is_slice or is_stored_slice) and run.varies(index) and not losses.graph_of(owner):
        run.emit(Fetch(run.here(expression)))  # a new stretch of rows on each pass
    if is_slice and isinstance(owner, ListValue):
        return ListValue(list(owner.items), complete=False)
    return storage.item(run, owner, index)


def _opaque(run: Run, parts: list[nodes.Expression]) -> Value:
    born = max((evaluate(run, part).born for part in parts), default=0)
    return Symbol("?", born=born)


def _callee(run: Run, expression: nodes.Expression) -> Value:
    if isinstance(expression, nodes.Attribute) and expression.name != "grad":
        owner = evaluate(run, expression.owner)
        if type(run.statement) is nodes.Evaluate:
            run.receivers.add((run.statement, owner.key))
        return storage.method(run, owner, expression.name)
    return evaluate(run, expression)


def _call(run: Run, expression: nodes.Call) -> Value:
    callee, arguments = _callee(run, expression.callee), _items(run, expression.arguments)
    keywords: dict[str, Value] = {}
    for name, argument in expression.keywords:
        value = evaluate(run, argument)
        if name is None and isinstance(value, DictValue):
            keywords.update((key.strip("'"), item) for key, (_, item) in value.entries.items())
        if name or not (isinstance(value, DictValue) and value.complete):
            keywords[name or "**"] = value
    call = Invocation(callee, arguments.items, keywords, not arguments.complete, expression)
    run.calls.append(expression)
    try:
        return run.invoke(call)
    finally:
        run.calls.pop()


def _binary(run: Run, expression: nodes.Binary) -> Value:
    left, right = evaluate(run, expression.left), evaluate(run, expression.right)
    operator = expression.operator
    statement = run.statement
    is_running = (
        bool(run.loop)
        and expression is getattr(statement, "value", None)
        and is_increment(statement)
    )
    is_backpropagated = operator in "*/" and run.effects.own(statement) & Effect.BACKWARD
    if is_backpropagated and isinstance(left, Symbol) and opaque_calls.is_loss_field(run, left):
        left = Symbol("?", born=left.born, graph=opaque_calls.as_loss(run, left))
    if losses.graph_of(left) or losses.graph_of(right):
        if Mode.NO_GRAD in run.modes:
            return run.unknown()
        if is_running and nodes.last_name(expression.left) == nodes.last_name(statement.targets[0]):
            is_fresh = run.effects.about(statement, _starts_anew)
            right = losses.keep(run, right, [] if is_fresh else [left], expression.right)
        return losses.calculate(run, operator, left, right, expression)
    if isinstance(left, Condition) and isinstance(right, Condition) and operator in "&|":
        return conditions.join("and" if operator == "&" else "or", left, right)
    if isinstance(left, ListValue) or isinstance(right, ListValue):
        sides = [
            side if isinstance(side, ListValue) else ListValue([side], False)
            for side in (left, right)
        ]
        complete = operator == "+" and all(side.complete for side in sides)
        return ListValue((sides[0].items + sides[1].items)[:32], complete)
    if path := paths.joined(run, operator, left, right):
        return path
    if _is_text(left) or _is_text(right):
        return Symbol("?", born=max(left.born, right.born))
    if is_running:
        return numbers.increment(run, expression, left, right)
    return numbers.calculate(run, expression, left, right)


def _starts_anew(_: Effects, increment: nodes.Statement) -> bool:
    """As `loss += penalty` does below `loss = ...`, even where the slice skips that."""
    key = flow.variable(increment.targets[0])
    earlier = flow.earlier_in_pass(increment) if increment.innermost_loop else []
    return any(key in flow.written(s) - flow.read(s) for s in earlier)


def _is_text(value: Value) -> bool:
    return isinstance(value, Constant) and isinstance(value.value, str)


def _comparison(run: Run, expression: nodes.Comparison) -> Value:
    left, right = evaluate(run, expression.left), evaluate(run, expression.right)
    return conditions.compare(run, expression, left, right)


def _logical(run: Run, expression: nodes.Logical) -> Value:
    left = evaluate(run, expression.left)
    first = conditions.condition_of(run, left)
    is_or = expression.operator == "or"
    if first.value is is_or:
        return left
    right = evaluate(run, expression.right)
    second = conditions.condition_of(run, right)
    if (
        isinstance(left, Condition)
        or isinstance(right, Condition)
        or first.periods
        or second.periods
    ):
        return conditions.join(expression.operator, first, second)
    return left if is_or and first.value is None else right  # `setting or default`


def _unary(run: Run, expression: nodes.Unary) -> Value:
    if expression.operator == "not":
        return conditions.test(run, expression)
    operand = evaluate(run, expression.operand)
    if losses.graph_of(operand) or expression.operator != "-":
        return operand
    return numbers.combine(run, "*", Number.literal(-1), numbers.as_number(run, operand))


def _conditional(run: Run, expression: nodes.Conditional) -> Value:
    arms = expression.then, expression.otherwise
    if [getattr(arm, "value", None) for arm in arms] == [True, False]:
        return conditions.test(run, expression.test)
    return evaluate(run, arms[not branches.choose(run, expression.test)])


def _items(run: Run, expressions: list[nodes.Expression]) -> ListValue:
    result = ListValue([])
    for expression in expressions:
        value = evaluate(run, expression)
        if isinstance(expression, nodes.Starred):
            result.items += value.items[:32] if isinstance(value, ListValue) else [value]
            result.complete &= isinstance(value, ListValue) and value.complete
        else:
            result.items.append(value)
    return result


def _dict(run: Run, expression: nodes.DictDisplay) -> Value:
    result = DictValue({})
    for key_expression, value_expression in expression.entries:
        value = evaluate(run, value_expression)
        if key_expression:
            key = evaluate(run, key_expression)
            result.entries[key.key] = key, storage.labelled(run, key.key.strip("'"), value)
        else:
            result.entries.update(value.entries if isinstance(value, DictValue) else {})
            result.complete = False
    return result


def _comprehension(run: Run, expression: nodes.Comprehension) -> Value:
    """Short lists in sight are gone through; any other iterable gives one sample item."""
    results: list[tuple[Value | None, Value]] = []
    complete, first_event = len(expression.clauses) == 1, len(run.events)
    outer, run.frame = run.frame, Frame({}, run.frame, run.frame.function)
    try:
        target, iterable = expression.clauses[0]
        stream = streams.stream_of(run, evaluate(run, iterable))
        complete &= stream.count is not None
        loop = LoopRun(run.statement, stream.length.quantity if stream.length else None)

        def one_item(index: int) -> None:
            storage.assign(run, target, stream.item(index, loop))
            for inner_target, inner_iterable in expression.clauses[1:]:
                inner = streams.stream_of(run, evaluate(run, inner_iterable))
                sample = (
                    run.unknown() if inner.count == 0 else inner.item(0, LoopRun(run.statement))
                )
                storage.assign(run, inner_target, sample)
            key = evaluate(run, expression.key) if expression.key else None
            results.append((key, evaluate(run, expression.element)))

        if stream.count is None and _trains(run, expression):
            loops.repeat(run, loop, loops.usual_passes(run, run.statement), one_item)
        else:
            for index in range(1 if stream.count is None else stream.count):
                one_item(index)
    finally:
        run.frame = outer
    if expression.key:
        return DictValue({key.key: (key, value) for key, value in results if key}, complete)
    fetches = len(expression.clauses) == 1 and only(Fetch, run.events[first_event:])
    return ListValue(
        [value for _, value in results], complete, fetched_in=stream if fetches else None
    )


def _trains(run: Run, comprehension: nodes.Comprehension) -> bool:
    """Whether it is a training loop, as `[update(batch) for batch in loader]` is."""
    if not run.effects.of([run.statement]) & Effect.STEP:
        return False
    calls = (part for part in flow.parts(comprehension.element) if isinstance(part, nodes.Call))
    called = (function for call in calls for function in run.effects.graph.namesakes(call))
    return any(run.effects.of_call(function) & Effect.BACKWARD for function in called)


def _yield(run: Run, expression: nodes.Yield) -> Value:
    sent = _opaque(run, expression.parts)
    generators.pause(run)
    return sent


def _walrus(run: Run, expression: nodes.Walrus) -> Value:
    value = evaluate(run, expression.value)
    storage.assign(run, expression.target, value)
    return value


_EVALUATORS: dict[type[nodes.Expression], Callable[[Run, Any], Value]] = {
    nodes.Literal: _literal,
    nodes.Attribute: _attribute,
    nodes.Subscript: _subscript,
    nodes.Slice: lambda run, expression: _opaque(run, expression.bounds),
    nodes.Starred: lambda run, expression: evaluate(run, expression.value),
    nodes.Call: _call,
    nodes.Binary: _binary,
    nodes.Comparison: _comparison,
    nodes.Logical: _logical,
    nodes.Unary: _unary,
    nodes.Conditional: _conditional,
    nodes.Display: lambda run, expression: _items(run, expression.items),
    nodes.DictDisplay: _dict,
    nodes.Comprehension: _comprehension,
    nodes.Lambda: lambda run, expression: Function(expression.function, run.frame),
    nodes.Walrus: _walrus,
    nodes.Other: lambda run, expression: _opaque(run, expression.parts),
    nodes.Yield: _yield,
}
