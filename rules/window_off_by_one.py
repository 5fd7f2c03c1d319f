"""The first window has another length than the rest.

## Why it matters

`i % N == 0` on an index that starts at 0 updates after a single micro-batch, at 1/N of the
strength. Every later window is shifted, so each epoch ends with micro-batches that are dropped or
that leak into the next.

## Example

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if i % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

Use instead:

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- The counter is raised before it is tested, or starts at 1.
- The counter's start is not in sight, or the loop changes N, as in a warm-up.
- The optimizer sits out the first windows, as that of a frozen backbone does.

## Fix

Safe: the counter is shifted by one in the guard, in tests with the same text, and in its remainders
under the guard, as also in `i // n` if that started at 1. A counter that nothing else reads gets
another start instead. There is none if a test under the guard would no longer be met, or the rest
of the loop relies on the early update.
It is unsafe if a save waits for the last update's number, as an epoch may have one update less.
A checkpoint that came with the first update still does, or a short epoch would never reach it.
As with any right guard, an epoch of fewer than N batches then makes no update: see ACC106.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.rule_api import (
    Edits,
    Effect,
    Fault,
    Grade,
    Guard,
    Repair,
    Severity,
    Timeline,
    Update,
    Window,
    Workbench,
    evidence,
    flow,
    guards,
    nodes,
    rewriting,
    training_in,
)

CODE = "ACC104"


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        guard = update.guard
        if not (guard and guard.period.exact and update.accumulates and update.spelling):
            continue
        first = next((window for window in update.all_windows if window.backwards), None)
        is_counted = not (update.is_inverted or guard.period.quantity.counts_data)
        if first and is_counted and _starts_in_sight(first, guard) and not _ramps_up(guard):
            length, usual = (
                len(w.passes_of(guard.period.loop)) for w in (first, update.windows[-1])
            )
            if length != usual:
                yield _fault(timeline, update, guard, first, length - usual)


def _starts_in_sight(first: Window, guard: Guard) -> bool:
    """Whether the count is known from its first value on, and no batches were skipped."""
    periods = (other.period for other in first.step.at.guards)
    is_known = any(period.exact and period.quantity == guard.period.quantity for period in periods)
    return is_known and not any(current.index for current in first.backwards[0].at.passes)


def _ramps_up(guard: Guard) -> bool:
    """Whether the loop sets N, as a warm-up does that starts with windows of one micro-batch."""
    loop = guard.period.loop.statement
    inside = (s for s in nodes.walk([loop] if loop else []) if s.parent is not loop)
    return any(guard.period.spelling in flow.written(statement) for statement in inside)


def _fault(timeline: Timeline, update: Update, guard: Guard, first: Window, excess: int) -> Fault:
    is_single = len(first.passes_of(guard.period.loop)) == 1
    size = (
        "one micro-batch"
        if is_single
        else f"{update.times} {'+' if excess > 0 else '-'} {abs(excess)} micro-batches"
    )
    following = update.all_windows[update.all_windows.index(first) + 1 :][:2]
    return Fault(
        severity=Severity.WARNING,
        message=f"the first update comes after {size}, and the others after {update.times}",
        event=first.step,
        label="the first window has another length",
        help="count micro-batches from 1 in the guard",
        step=update.step,
        related=((guard.test, "this is off by one"),),
        evidence=evidence(timeline, update, first.step, (first, *following)),
        repairs=partial(_repairs, timeline, guard, is_single),
        stands_alone=True,
        cause=guard.period.operation or guard.test,
    )


def _repairs(
    timeline: Timeline, guard: Guard, is_single: bool, bench: Workbench
) -> Iterator[Repair]:
    operation = guard.period.operation
    if not (operation and guard.period.is_remainder):
        return
    goal = partial(guards.has_whole_windows, timeline)
    repair = partial(Repair, grade=Grade.SAFE, goal=goal, reshapes=True)
    if not isinstance(operation.left, nodes.Binary):
        yield from (
            repair(title=title, edits=edits) for title, edits in _other_starts(bench, guard)
        )
    scope = bench.statement_of(operation).function
    # Tests with the same text, as for `no_sync`, must stay in step with the guard.
    twins = [
        expression
        for statement in bench.effects.statements
        for expression in statement.expressions
        if statement.function is scope and type(expression) is nodes.Binary
        if not _opens_window(bench, statement, guard)
        if expression.operator == "%" and expression.code == operation.code
    ]
    # Unshifted, the counter's other remainders under the guard would never again be 0.
    nested = [
        other
        for other in _operations_under(guard)
        if other.operator == "%" and other.left.code == operation.left.code
    ]
    # If `count + 1` is one too many in the remainder, it is also in `count + 1 == len(loader)`.
    flushes = [
        expression
        for expression in bench.statement_of(operation).expressions
        if isinstance(expression, nodes.Comparison) and type(expression.left) is nodes.Binary
        if _bare(expression.left) == _bare(operation.left)
    ]
    for remainders in (twins, [operation]):
        for shift in (1, -1):
            tests = (*remainders, *nested, *(flushes if shift < 0 else ()))
            counters = {test.left: rewriting.shifted(test.left, shift) for test in tests}
            if shift > 0 and not is_single:  # the first update's number is still to be 1
                counters |= {
                    count: rewriting.shifted(count, 1)
                    for count in _counts_in_quotients(guard, operation)
                }
            if is_single and shift > 0:
                counters |= {
                    test.left: _window_start(operation)
                    for test in nested
                    if test not in remainders and not _spares_first(bench, test)
                }
            edits = tuple(
                edit
                for counter, code in counters.items()
                for edit in rewriting.replace_with_parentheses(bench, counter, code)
            )
            edits += _without_first_test(bench, guard, operation.left) if shift > 0 else ()
            remainder = f"{rewriting.shifted(operation.left, shift)} % {operation.right.code}"
            yield repair(title=f"Test `{remainder}` in the guard", edits=edits)


def _window_start(remainder: nodes.Binary) -> str:
    """What the counter was at the window's first micro-batch, seen from its last."""
    counter, length = remainder.left, remainder.right
    if isinstance(length, nodes.Literal) and isinstance(length.value, int):
        return rewriting.shifted(counter, 1 - length.value)
    following = rewriting.shifted(counter, 1)
    inner = following[1:-1] if following.startswith("(") else following
    return f"({inner} - {rewriting.operand(length.code)})"


def _spares_first(bench: Workbench, remainder: nodes.Binary) -> bool:
    """As in `i > 0 and i % every == 0`."""
    tests = (e for e in bench.statement_of(remainder).expressions if isinstance(e, nodes.Logical))
    sides = (side for test in tests if test.operator == "and" for side in (test.left, test.right))
    return any(_skips_first(side, remainder.left) for side in sides)


def _skips_first(test: nodes.Expression, counter: nodes.Expression) -> bool:
    return test.code.strip("()") in {counter.code + end for end in ("", " > 0", " != 0", " >= 1")}


def _bare(count: nodes.Expression) -> str:
    return count.code.strip("()").replace(" ", "")


def _opens_window(bench: Workbench, statement: nodes.Statement, guard: Guard) -> bool:
    """Whether it is a test above the backward that only prepares, such as by setting the rate."""
    is_idle = not bench.effects.of([statement]) & (Effect.TRAINING | Effect.SYNC | Effect.STEER)
    is_early = bench.effects.after(statement) & Effect.BACKWARD
    return (
        isinstance(statement, nodes.If)
        and is_idle
        and bool(is_early)
        and statement not in guard.path
    )


def _operations_under(guard: Guard) -> list[nodes.Binary]:
    holder = guard.path[-1]
    exits = isinstance(holder, nodes.If) and isinstance(holder.then[-1], nodes.JUMPS)
    governed = list(nodes.walk([holder, *(holder.following() if exits else ())]))[1:]
    return [e for statement in governed for e in statement.expressions if type(e) is nodes.Binary]


def _counts_in_quotients(guard: Guard, remainder: nodes.Binary) -> Iterator[nodes.Expression]:
    """The counter in `i // n` and in `total / i`."""
    for quotient in (e for e in _operations_under(guard) if e.operator in ("/", "//")):
        if (quotient.left.code, quotient.right.code) == (remainder.left.code, remainder.right.code):
            yield quotient.left
        elif quotient.right.code == remainder.left.code:
            yield quotient.right


def _other_starts(bench: Workbench, guard: Guard) -> Iterator[tuple[str, Edits]]:
    """`step = 1` above a loop that raises it before its test should be `step = 0`."""
    counter = guards.counter_of(guard)
    if not isinstance(counter, nodes.Name | nodes.Attribute):
        return
    writers = bench.effects.flow.writers(counter.code, guard.path[-1])
    starts = [
        s.value
        for s in writers
        if isinstance(s, nodes.Assign) and s not in bench.effects.increments
    ]
    if starts and all(start.code == "1" for start in starts):
        edits = tuple(edit for start in starts for edit in rewriting.replace(bench, start, "0"))
        yield f"Start `{counter.code}` at 0", edits


def _without_first_test(bench: Workbench, guard: Guard, counter: nodes.Expression) -> Edits:
    """`i > 0 and` kept the first batch from stepping, and would now drop it where N is 1."""
    test = guard.test
    if not (isinstance(test, nodes.Logical) and test.operator == "and"):
        return ()
    for idle, needed in ((test.left, test.right), (test.right, test.left)):
        if _skips_first(idle, counter):
            return rewriting.drop_operand(bench, test, keep=needed)
    return ()
