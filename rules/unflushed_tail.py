"""An epoch's short last window never gets its own update.

## Why it matters

If the loader's length is not a multiple of N, the last micro-batches of each epoch are dropped, or
are added to the next epoch's first window. This is common and often accepted, so the rule is
opt-in.

## Example

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

Use instead:

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0 or i + 1 == len(loader):
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- The last window is flushed, in the guard or after the loop.
- The counter runs on across epochs.

## Fix

Unsafe, because it adds an update to each epoch, for which a schedule may have no room. ACC204 then
gives the short window its true weight.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, only
from accumlint.rule_api import (
    Fault,
    Grade,
    Guard,
    Repair,
    Severity,
    Timeline,
    Training,
    Update,
    Workbench,
    guards,
    nodes,
    pace_label,
    rewriting,
    training_in,
)

CODE = "ACC106"
OPT_IN = True
NEEDS_SHORT_TAILS = True


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates if timeline.has_short_tails else ():
        guard = update.guard
        if (
            guard
            and update.accumulates
            and not guard.condition
            and _strands_a_tail(training, update, guard)
        ):
            yield Fault(
                severity=Severity.WARNING,
                message="an epoch's short last window is dropped,"
                " or leaks into the next epoch's first",
                event=update.step,
                label="does not run after the last batch",
                help="also step on the last batch",
                step=update.step,
                related=(pace_label(update),),
                repairs=partial(_repairs, guard),
                stands_alone=True,
            )


def _strands_a_tail(training: Training, update: Update, guard: Guard) -> bool:
    """A counter that runs on across epochs strands nothing: its windows stay whole."""
    loop, counter = guard.period.loop, guards.counter_of(guard)
    restarts = loop.statement and nodes.last_name(counter) in nodes.assigned_names(loop.statement)
    trained = [b for b in only(Backward, training.events) if b.at.is_within(loop)]
    if not (restarts and trained and loop.length and loop.length.counts_data):
        return False
    stepped = {window.step.at.micro_batch for window in training.windows}
    return trained[-1].at.micro_batch not in stepped


def _repairs(guard: Guard, bench: Workbench) -> Iterator[Repair]:
    remainder, test, length = guard.period.operation, guard.test, guard.period.loop.length_code
    if remainder and length and isinstance(test, nodes.Comparison) and test.operator == "==":
        count = remainder.left.code.removeprefix("(").removesuffix(")")
        edits = rewriting.append(bench, test, f" or {count} == {length}")
        yield Repair(
            title="Also step on the last batch",
            grade=Grade.UNSAFE,
            edits=edits,
            goal=_stays_synchronised,
            reshapes=True,
            leads_to=("ACC204",),
        )


def _stays_synchronised(before: Timeline, after: Timeline) -> bool:
    """Under DDP the new update must not follow a backward that `no_sync` holds back."""
    windows = (window for window in training_in(after).windows if window.backwards)
    return all(window.backwards[-1].syncs is not False for window in windows)
