"""Saving or evaluating goes by the count of updates, but is tested on every micro-batch.

## Why it matters

The count stays the same for a whole window, so when the action is due it runs N times on the same
weights. That costs time, and whatever counts the evaluations, such as early stopping or a plateau
schedule, runs N times too fast.

## Example

```python
def evaluate():
    plateau.step(criterion(model(inputs), labels).item())


plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)
updates = 0
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
        updates += 1
    if updates % 10 == 0:
        evaluate()
```

Use instead:

```python
def evaluate():
    plateau.step(criterion(model(inputs), labels).item())


plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)
updates = 0
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
        updates += 1
        if updates % 10 == 0:
            evaluate()
```

## When it stays silent

- The action only logs, or moves a progress bar.
- The test also asks whether the window has closed, or something else that changes.
- The action is given the micro-batch or its output, notes that it has run, or ends the loop.

## Fix

Unsafe, because an action that ran at a count of 0 no longer does: the test also asks whether the
window has closed.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from accumlint.events import Occasion, Step, only
from accumlint.rule_api import (
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Unfixable,
    Update,
    Workbench,
    evidence,
    nodes,
    pace_label,
    pacing,
    relocation,
    rewriting,
    training_in,
)

CODE = "ACC405"


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        backwards = update.windows[0].backwards
        for occasion, repeats in _repeats(timeline) if update.accumulates and backwards else ():
            is_beside = occasion.at.loop is backwards[-1].at.loop
            if is_beside and update.length in repeats:
                yield Fault(
                    severity=Severity.WARNING,
                    message=f"`{occasion.counter.code}` stays the same for a whole window,"
                    f" so this runs {update.times} times whenever it is due",
                    event=occasion,
                    label="is tested on every micro-batch",
                    help="test it only when the window has closed",
                    step=update.step,
                    related=(pace_label(update),),
                    evidence=evidence(timeline, update, occasion),
                    repairs=partial(_repairs, occasion, update),
                    stands_alone=True,
                )


def _repeats(timeline: Timeline) -> Iterator[tuple[Occasion, list[int]]]:
    """For each test, how often it meets each count, but for its first count and its last."""
    runs: dict[object, list[Occasion]] = defaultdict(list)
    for occasion in only(Occasion, timeline.events):
        runs[occasion.at.site].append(occasion)
    for same in runs.values():
        lengths = [len(list(equal)) for _, equal in groupby(each.count for each in same)]
        yield same[0], lengths[1:-1]


def _repairs(occasion: Occasion, update: Update, bench: Workbench) -> Iterator[Repair]:
    closes, test = pacing.closing_test(update), occasion.at.node
    if not closes:
        raise Unfixable("the window's guard cannot be repeated here")
    statement, asked = occasion.at.statement, bench.layout.text(test)
    if statement.blocks[-1]:
        raise Unfixable("the other micro-batches would then take the test's other arm")
    actions = list(nodes.walk(statement.blocks[0]))
    relocation.require_results_bound(bench, actions, statement.innermost_loop)
    if " or " not in closes and rewriting.fits(bench, test, f"{closes} and {asked}"):
        edits = rewriting.replace(bench, test, f"{closes} and {asked}")
    else:
        name = bench.fresh_name("is_update")
        naming = bench.layout.insert_before(statement, [f"{name} = {closes}"])
        edits = (naming, *rewriting.replace(bench, test, f"{name} and {asked}"))
    yield Repair(
        title=f"Also test `{closes}`",
        grade=Grade.UNSAFE,
        edits=edits,
        goal=_is_tested_at_each_step,
        changes_training=False,
    )


def _is_tested_at_each_step(before: Timeline, after: Timeline) -> bool:
    """The guard's counter may have moved on, or been set back, by the time of the new test."""
    old, new = ({each.count for each in only(Occasion, t.events)} for t in (before, after))
    tested = {each.at.micro_batch for each in only(Occasion, after.events)}
    closing = {step.at.micro_batch for step in only(Step, after.events)}
    return len(old - new) <= 1 and len(closing - tested) <= 1
