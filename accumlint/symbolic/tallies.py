"""Counts of tokens or samples, by which a window's losses or gradients are divided."""

import re

from accumlint.program import flow, nodes
from accumlint.program.effects import Effects
from accumlint.symbolic.numbers import quantity_of
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Number, Value
from accumlint.timeline.events import Normalisation


def note_division(run: Run, values: list[Value], node: nodes.Node | None = None) -> None:
    """A loss is scaled at `node` by one of these values. Without a node, the gradients are."""
    for value in values:
        if isinstance(value, Number) and value.counted:
            counted = value.counted
        elif not node and _counts_the_last_micro_batch(run, value):
            counted = range(run.micro_batch, run.micro_batch + 1)
        else:
            continue
        run.note_unrepeatable()
        run.emit(Normalisation(run.here(node), counted, is_of_gradients=not node))
        return


def _counts_the_last_micro_batch(run: Run, value: Value) -> bool:
    """Whether it is `mask.sum()` or the like, taken on each pass and not as the window closes."""
    quantity, backward = quantity_of(value), run.last_backward
    if not (quantity and backward and backward.at.passes):
        return False
    counts = [origin for origin, _ in quantity.powers if origin.born]
    if len(counts) != 1 or any(map(quantity.power_of, run.plan.sizes)):
        return False
    closing = [s for guard in run.guards for s in (guard.path[-1], *guard.path[-1].following())]
    called = {call.last_name for s in nodes.walk(closing) for call in flow.calls(s)}
    method = re.search(r"\.(sum|numel)\(\)(#\d+)?(\.item\(\))?(#\d+)?$", counts[0].key)
    is_own = counts[0].born >= backward.at.passes[-1].serial
    return is_own and method is not None and method[1] not in called


def shares_data(run: Run, division: nodes.Binary | None) -> bool:
    """Whether a count may be of the data that the sum was made of, and not of a whole window."""
    is_traceable = division is not None and run.statement in run.effects.flow.order
    return not is_traceable or run.effects.about((run.statement, division), _shares_data)


def _shares_data(effects: Effects, division: tuple[nodes.Statement, nodes.Binary | None]) -> bool:
    statement, operation = division
    assert operation
    total, count = (
        _data_behind(effects, flow.Use(statement, side))
        for side in (operation.left, operation.right)
    )
    return not total.isdisjoint(count)


def _data_behind(effects: Effects, value: flow.Use) -> set[str]:
    """The variables that it is made from. `labels[k]` stands for itself, and not for `labels`."""
    traced = effects.flow.trace(
        [value], lambda _, found: not isinstance(found.statement, nodes.For)
    )
    parts = [use.expression for use in traced]
    rows = [p for p in parts if isinstance(p, nodes.Subscript) and _is_by_a_variable(p)]
    inside = {inner for row in rows for inner in flow.parts(row)}
    whole = {p.name for p in parts if isinstance(p, nodes.Name) and p not in inside}
    return {row.code for row in rows} | (whole - effects.imports.keys())


def _is_by_a_variable(item: nodes.Subscript) -> bool:
    return any(isinstance(part, nodes.Name) for part in flow.parts(item.index))
