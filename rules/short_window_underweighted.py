"""A short last window is flushed, but its losses are still divided by the full N.

## Why it matters

With one micro-batch left over, the epoch's last update has 1/N of the strength of the others. This
is common and often accepted, so the rule is opt-in.

## Example

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0 or i + 1 == len(loader):
        optimizer.step()
        optimizer.zero_grad()
```

Use instead:

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / min(accum, len(loader) - i // accum * accum)).backward()
    if (i + 1) % accum == 0 or i + 1 == len(loader):
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- The divisor is computed for each window, or the gradients are rescaled.
- A framework makes the division.

## Fix

Unsafe, because the last update of each epoch becomes larger and noisier. It needs the loop's own
index.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, May, Scaling, may_happen, only
from accumlint.rule_api import (
    Fault,
    Grade,
    Guard,
    Quantity,
    Repair,
    Severity,
    Timeline,
    Workbench,
    evidence,
    guards,
    nodes,
    rewriting,
    training_in,
)

CODE = "ACC204"
OPT_IN = True
NEEDS_SHORT_TAILS = True


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates if timeline.has_short_tails else ():
        if not (update.guard and update.quantity and update.accumulates):
            continue
        loop, share = update.guard.period.loop, Quantity() / update.quantity
        trained = [b for b in only(Backward, training.events) if b.at.is_within(loop)]
        for window in training.windows:
            is_flush = trained and trained[-1] in window.backwards
            is_short = len(window.micro_batches) < update.length and not may_happen(
                May.SCALE | May.AVERAGE, window.events
            )
            scalings = (
                [s for term in trained[-1].loss.terms for s in term.scalings] if is_flush else []
            )
            for division in (s for s in scalings if is_short and s.factor == share):
                yield Fault(
                    severity=Severity.WARNING,
                    message=f"an epoch's short last window is still divided by {update.times},"
                    " so its update is too small",
                    event=division,
                    label="divides by the length of a whole window",
                    help="divide by the number of micro-batches that the window really has",
                    step=update.step,
                    related=((window.step.at.node, "also runs after a short window"),),
                    evidence=evidence(timeline, update, division, (update.windows[0], window)),
                    repairs=partial(_repairs, update.guard, division),
                    stands_alone=True,
                )


def _repairs(guard: Guard, division: Scaling, bench: Workbench) -> Iterator[Repair]:
    period, loop, operation = guard.period, guard.period.loop, division.at.node
    counter = nodes.last_name(guards.counter_of(guard))
    is_index = (
        division.at.statement.is_inside(loop.statement)
        and loop.statement
        and counter in nodes.assigned_names(loop.statement)
    )
    is_division = isinstance(operation, nodes.Binary) and operation.operator == "/"
    if (
        is_index
        and is_division
        and division.operand
        and period.operation
        and period.exact
        and loop.length_code
    ):
        n = rewriting.operand(division.operand.code)
        done = f"{rewriting.shifted(period.operation.left, -1)} // {n} * {n}"
        size = f"min({n}, {loop.length_code} - {done})"
        edits = rewriting.replace_or_name(bench, [division.operand], size, "window_size")
        yield Repair(title="Divide by the window's true length", grade=Grade.UNSAFE, edits=edits)
