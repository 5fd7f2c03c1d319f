"""When a guard comes to open on other micro-batches, so does everything else under it."""

from collections.abc import Iterator

from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.edits.guards import counter_of
from accumlint.program import flow, idioms, names, nodes
from accumlint.program.flow import Flow, Use
from accumlint.program.nodes import Statement
from accumlint.timeline.event_context import Guard
from accumlint.timeline.events import Step, only
from accumlint.timeline.timeline import Timeline


def obstacles(change: Change) -> Iterator[Obstacle]:
    for before, after in change.replays:
        old, new = _stepping(before), _stepping(after)
        if set(old) <= set(new):
            continue
        guards = {g.test: g for step in only(Step, before.events) for g in step.at.guards}
        for guard in guards.values():
            holders = {guard.path[-1], *change.rewritten}
            governed = {s for holder in holders for s in _governed_by(holder, change)}
            governed |= _governed_through_flags(change, guard, governed)
            yield from _stalled_tests(change, guard, governed)
            if not new or new[0] > old[0]:
                yield from _early_readers(change, guard, governed)
            if new and new[0] < old[0]:
                yield from _lowered_quotients(change, guard, governed)
            if old[0] == 0 and new[:1] != [0]:
                yield from _late_quotients(change, after, governed)
                yield from _final_actions(change, governed)


def _stepping(timeline: Timeline) -> list[int]:
    return [step.at.micro_batch for step in only(Step, timeline.events)]


def _governed_by(holder: Statement, change: Change) -> list[Statement]:
    if not isinstance(holder, nodes.If):
        return []
    exits = isinstance(holder.then[-1], nodes.JUMPS) and not any(
        holder in step.at.path for step in change.old_events(Step)
    )
    block = [*holder.then, *holder.otherwise, *(holder.following() if exits else ())]
    effects, found = change.before.effects, list(nodes.walk(block))
    entered: set[nodes.Def] = set()
    for statement in found:  # grows with each function that may be called
        for function in (f for f in effects.callees[statement] if f in effects.flow.order):
            found += nodes.walk(function.body) if function not in entered else ()
            entered.add(function)
    return found


def _governed_through_flags(
    change: Change, guard: Guard, governed: set[Statement]
) -> set[Statement]:
    """The `if`s that ask whether the guard has opened, and the flags that those under it test."""
    values = change.before.effects.flow
    flags = {s for s in governed if idioms.assigns_boolean(s)}
    flags |= {s for s in values.statements if guard.period.operation in s.expressions and s.targets}
    found: set[Statement] = set()
    for test in (
        s for s in values.statements if isinstance(s, nodes.If) and s is not guard.path[-1]
    ):
        variables = (Use(test, e) for e in test.expressions if flow.variable(e))
        origins = {origin for use in variables for origin, _ in values.definitions(use)}
        if origins & flags:
            found.update(values.within([test]))
        if origins & flags or test in governed:
            found.update(s for s in origins if any(map(_is_exact_test, s.expressions)))
    return found


def _stalled_tests(change: Change, guard: Guard, governed: set[Statement]) -> Iterator[Obstacle]:
    """Under `(i + 1) % 4 == 0`, the test `i % 100 == 0` would never again be true."""
    values = change.before.effects.flow
    counters = _Counters(values, guard, governed)
    for statement in (s for s in values.statements if s in governed and s in change.kept):
        remaining = {expression.code for expression in change.kept[statement].expressions}
        for expression in (e for e in statement.expressions if e.code in remaining):
            parts = (Use(statement, part) for part in flow.children(expression))
            if _is_exact_test(expression) and any(map(counters.counts, parts)):
                yield Obstacle(f"the test on {change.line(statement)} would no longer be met")
            elif isinstance(expression, nodes.Yield):
                yielded = (Use(statement, part) for part in flow.parts(expression))
                if any(map(counters.counts, yielded)):
                    yield Obstacle(
                        f"whoever takes the `yield` on {change.line(statement)} may test it"
                    )
            elif _is_handed_the_counter(change, guard, expression) or (
                _may_test(change, statement, expression) and any(map(counters.counts, parts))
            ):
                reason = f"the call on {change.line(statement)} may test the counter too"
                yield Obstacle(reason, is_fatal=False)


def _lowered_quotients(
    change: Change, guard: Guard, governed: set[Statement]
) -> Iterator[Obstacle]:
    """On an earlier micro-batch, `i // n` numbers the updates from 0, and no longer from 1."""
    counters = _Counters(change.before.effects.flow, guard, governed)
    for old in (s for s in change.before.effects.statements if s in governed and s in change.kept):
        remaining = {expression.code for expression in change.kept[old].expressions}
        quotients = (e for e in old.expressions if type(e) is nodes.Binary and e.operator == "//")
        if any(e.code in remaining and counters.counts(Use(old, e.left)) for e in quotients):
            yield Obstacle(f"the quotient on {change.line(old)} may be one less", is_fatal=False)


def _late_quotients(
    change: Change, after: Timeline, governed: set[Statement]
) -> Iterator[Obstacle]:
    """`(i + 1) // n % 2 == 0` held on the first batch. A short epoch may now never meet it."""
    periods = (guard.period for step in only(Step, after.events) for guard in step.at.guards)
    counts = {period.operation.left.code for period in periods if period.operation}
    for old in (s for s in change.before.effects.statements if s in governed and s in change.kept):
        tests = filter(_is_exact_test, change.kept[old].expressions)
        sides = (side for test in tests for side in flow.children(test))
        quotients = (s for s in sides if isinstance(s, nodes.Binary) and s.operator == "//")
        if any(quotient.left.code in counts for quotient in quotients):
            yield Obstacle(f"the test on {change.line(old)} may no longer be met in a short epoch")


def _final_actions(change: Change, governed: set[Statement]) -> Iterator[Obstacle]:
    """An epoch may now have one update less, so `if updates == total: save()` may never run."""
    raised = {key for s in governed if idioms.is_increment(s) for key in flow.written(s)}
    for test in (s for s in change.before.effects.statements if s in governed):
        ends = (e for e in test.expressions if isinstance(e, nodes.Comparison))
        counts = {flow.variable(e.left) for e in ends if e.operator in ("==", ">=")}
        actions = nodes.walk(test.then) if isinstance(test, nodes.If) and counts & raised else ()
        if any(names.costly(call.last_name) for s in actions for call in flow.calls(s)):
            reason = f"the count on {change.line(test)} may no longer reach its end"
            yield Obstacle(reason, is_fatal=False)


def _is_exact_test(expression: nodes.Expression) -> bool:
    if not isinstance(expression, nodes.Binary):
        return False
    if expression.operator == "%":
        return not isinstance(getattr(expression.left, "value", None), str)
    is_remainder = getattr(expression.left, "operator", "") == "%"
    return expression.operator in ("==", "!=", "in") and not is_remainder


def _is_handed_the_counter(change: Change, guard: Guard, call: nodes.Expression) -> bool:
    """As by `hook.after_step(self)` under a test of `self.step`, if the hook takes a remainder."""
    owner = flow.variable(counter_of(guard)).rpartition(".")[0]
    if not (owner and isinstance(call, nodes.Call)) or change.before.effects.flow.helper_of(call):
        return False
    is_given = owner in map(flow.variable, flow.inputs(call))
    return is_given and change.before.project.takes_a_remainder(call)


def _may_test(change: Change, statement: Statement, call: nodes.Expression) -> bool:
    """Whether it is a call, made for its effect, that was not read and does more than report."""
    if not isinstance(call, nodes.Call):
        return False
    is_whole = statement.blocks or getattr(statement, "value", None) is call
    spelled = nodes.dotted_name(call.callee).split(".")
    reports = any(map(names.harmless, spelled)) or names.reporting(call.last_name)
    reports = reports and not change.before.project.takes_a_remainder(call)
    is_read = change.before.effects.flow.helper_of(call)
    return bool(is_whole) and not (reports or is_read or isinstance(statement, nodes.Assign))


class _Counters:
    """The numbers that advance on every micro-batch."""

    def __init__(self, values: Flow, guard: Guard, governed: set[Statement]) -> None:
        self._values, self._governed = values, governed
        self._own, self._loop = flow.variable(counter_of(guard)), guard.period.loop.statement
        self._pass = set(values.within([self._loop])) if self._loop else set(values.statements)

    def counts(self, use: Use, seen: frozenset[Use] = frozenset()) -> bool:
        statement, expression = use
        key = flow.variable(expression)
        if use in seen:
            return False
        if type(expression) is nodes.Binary and expression.operator in "+-*":
            sides = (Use(statement, side) for side in flow.children(expression))
            return any(self.counts(side, seen | {use}) for side in sides)
        if not key or key == self._own:
            return bool(key)
        for found in self._values.definitions(use):
            if found.statement is self._loop:
                if key == _index_of(found.statement):
                    return True
            elif idioms.is_increment(found.statement):
                if found.statement in self._pass - self._governed and _adds_a_count(
                    found.statement
                ):
                    return True
            elif self.counts(found, seen | {use}):
                return True
        return False


def _index_of(loop: Statement) -> str:
    numbered = nodes.mentioned_names(loop) & {"enumerate", "range", "trange", "count"}
    return next(iter(flow.stored_in(loop.targets[0])), "") if numbered and loop.targets else ""


def _adds_a_count(increment: Statement) -> bool:
    return not any(map(names.loss, nodes.mentioned_names(increment)))


def _early_readers(change: Change, guard: Guard, governed: set[Statement]) -> Iterator[Obstacle]:
    """The guard opened on the first pass, and the rest of the loop may rely on what it left."""
    values, loop = change.before.effects.flow, guard.period.loop.statement
    outside = (set(values.within([loop])) if loop else set(values.statements)) - governed
    for writer in (s for s in values.statements if s in governed):
        for key in sorted(flow.mutated(writer) - {""}):
            is_filled = key not in flow.written(writer)
            for name, beside in _aliases(values, key, writer) if is_filled else [(key, writer)]:
                starts = [s for s in values.writers(name, beside) if s not in governed]
                readers = [u for u in values.readers(name, beside) if u.statement not in governed]
                for use in readers if outside.isdisjoint(starts) else ():
                    is_inside = use.statement in outside
                    is_fatal = _needs_it(use, starts, is_filled=is_filled, is_inside=is_inside)
                    if is_fatal is not None and name not in flow.mutated(use.statement):
                        when = "from the first batch on" if is_inside else "after a short epoch too"
                        yield Obstacle(
                            f"{change.line(use.statement)} needs `{name}` {when}", is_fatal
                        )


def _aliases(values: Flow, key: str, writer: Statement) -> list[tuple[str, Statement]]:
    """A container's name, and those under which callers hand it in."""
    mention = next(e for e in writer.expressions if flow.variable(e) == key)
    given = values.definitions(Use(writer, mention))
    return [(key, writer), *((flow.variable(e), s) for s, e in given if flow.variable(e))]


def _needs_it(
    use: Use, starts: list[Statement], *, is_filled: bool, is_inside: bool
) -> bool | None:
    """Whether a read fails before the guard has opened: surely, perhaps (False), or not (None)."""
    is_unbound = not (starts or is_filled)
    if not is_inside:
        return False if is_unbound and isinstance(use.expression, nodes.Name) else None
    is_indexed = isinstance(flow.parent_of(use), nodes.Subscript | nodes.Call)
    is_empty = all(map(_sets_nothing, starts)) and bool(starts or is_indexed)
    if is_unbound or is_empty or _is_operand(use, ("/", "//"), side="right"):
        return True
    return False if _is_operand(use, ("%",), side="left") else None


def _sets_nothing(statement: Statement) -> bool:
    match statement:
        case nodes.Assign(
            value=nodes.Literal(value=None)
            | nodes.Display(items=[])
            | nodes.DictDisplay(entries=[])
            | nodes.Call(callee=nodes.Name(name="list" | "dict" | "deque"), arguments=[])
        ):
            return True
    return False


def _is_operand(use: Use, operators: tuple[str, ...], *, side: str) -> bool:
    parent = flow.parent_of(use)
    is_operation = isinstance(parent, nodes.Binary) and parent.operator in operators
    return is_operation and getattr(parent, side) is use.expression
