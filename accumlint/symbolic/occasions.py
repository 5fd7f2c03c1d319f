"""Saving and evaluating now and then: `if step % every == 0:`."""

from accumlint.program import flow, idioms, names, nodes
from accumlint.program.effects import Effect
from accumlint.symbolic import conditions
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Condition, Number, Symbol, Value
from accumlint.timeline.events import Occasion

_EXISTS = ("exists", "isfile", "is_file")


def note(run: Run, test: nodes.If) -> None:
    """Emit the count that the test is asked about, unless another condition may hold it back."""
    remainder = idioms.occasional_remainder(test)
    if not (remainder and run.plan.sizes and run.passes):
        return
    count = run.evaluate(remainder.left)
    run.note_unrepeatable()
    counters = {flow.variable(part) for part in flow.parts(remainder.left)} - {""}
    for other in flow.conjuncts(test.test):
        is_about_count = _compares(other, counters)
        truth = conditions.test(run, other)
        is_unread = truth.value is None and not (is_about_count or _is_steady(truth))
        if is_unread or (conditions.by_its_period(truth) is False and not is_about_count):
            return
    if isinstance(count, Number) and count.value is not None and _acts_alike(run, test, counters):
        run.emit(Occasion(run.here(test.test), count.value, remainder.left))


def _compares(condition: nodes.Expression, counters: set[str]) -> bool:
    """Unlike `step > 0`, `exists(path(step))` may change while the count stays."""
    parts = list(flow.parts(condition))
    is_plain = all(part.last_name == "len" for part in parts if isinstance(part, nodes.Call))
    return is_plain and not counters.isdisjoint(map(flow.variable, parts))


def _acts_alike(run: Run, test: nodes.If, counters: set[str]) -> bool:
    """Whether the action needs no micro-batch's data, and no inner test picks one of them."""
    inner = list(nodes.walk(test.then))
    own = counters.union(*map(flow.written, inner))

    def changing(statement: nodes.Statement) -> list[Value]:
        read = (e for e in statement.expressions if type(e) is nodes.Name and e.name not in own)
        return [value for value in map(run.evaluate, read) if run.varies(value)]

    def is_picked(action: nodes.Statement) -> bool:
        tests = [s for s in action.ancestors() if s in inner and isinstance(s, nodes.If)]
        return any(changing(s) or any(map(flow.inputs, flow.calls(s))) for s in tests)

    actions = [s for s in inner if any(names.costly(call.last_name) for call in flow.calls(s))]
    given = (value for action in actions for value in changing(action))
    data = (v for v in given if isinstance(v, Symbol) and not v.is_named(names.loss))
    helpers = (helper for action in actions for helper in run.effects.callees[action])
    draws = run.effects.of(actions) & Effect.ITERATE
    return not (
        draws or any(data) or all(map(is_picked, actions)) or any(map(_may_decline, helpers))
    )


def _may_decline(helper: nodes.Def) -> bool:
    """Whether it asks if the work is done: by a call such as `exists(path)`, or its own record."""
    body = list(nodes.walk(helper.body))
    noted = {name for statement in body for name in flow.mutated(statement)}
    for test in (s for s in body if isinstance(s, nodes.If)):
        is_exit = isinstance(test.then[-1], nodes.Return)
        inner = (call for s in nodes.walk(test.then) for call in flow.calls(s))
        asks = flow.read(test) & noted or any(c.last_name in _EXISTS for c in flow.calls(test))
        if asks and (is_exit or any(names.costly(call.last_name) for call in inner)):
            return True
    return False


def _is_steady(truth: Condition) -> bool:
    return conditions.is_of_flags(truth) or conditions.by_its_period(truth) is not None
