"""A GradScaler's `unscale_` or `update` runs inside the window.

## Why it matters

The scale must stay on the gradients, unchanged, until the window is complete. A second `unscale_`
raises, and so does an `update` with no step before it. With both on every micro-batch nothing
raises, and the earlier micro-batches are divided again until they vanish.

## Example

```python
for i, (x, y) in enumerate(loader):
    scaler.scale(criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        scaler.step(optimizer)
        optimizer.zero_grad()
    scaler.update()
```

Use instead:

```python
for i, (x, y) in enumerate(loader):
    scaler.scale(criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
```

## When it stays silent

- apex, which unscales safely after every backward.
- The call belongs to another optimizer, which steps on that micro-batch.

## Fix

Safe: `unscale_` moves before the step, with the clipping that follows it, and `update` after the
step.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Clip, Event, ScalerUpdate, Unscale
from accumlint.rule_api import (
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Update,
    Workbench,
    evidence,
    pace_label,
    pacing,
    quoted,
    relocation,
    training_in,
)

CODE = "ACC304"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        for call in (
            *training.inside_window(Unscale, update),
            *training.inside_window(ScalerUpdate, update),
        ):
            is_unscale = isinstance(call, Unscale)
            calls: list[Event] = training.clipping_beside(call, update) if is_unscale else [call]
            yield Fault(
                severity=Severity.ERROR,
                message=f"{quoted(call)} runs inside the window,"
                " so the scaler raises or mixes two scales",
                event=call,
                label="runs before the window is complete",
                help=f"call it once, {'before' if is_unscale else 'after'} {quoted(update.step)}",
                step=update.step,
                related=(pace_label(update),),
                evidence=evidence(timeline, update, call),
                repairs=partial(_repairs, calls, update),
                stands_alone=True,
            )


def _repairs(calls: list[Event], update: Update, bench: Workbench) -> Iterator[Repair]:
    if edits := relocation.without_duplicates(bench, calls, update.windows[-1]):
        title = f"Delete the duplicate {quoted(calls[0])}"
        yield Repair(title=title, grade=Grade.SAFE, edits=edits, recounts=(Clip, Unscale))
        return
    after = isinstance(calls[0], ScalerUpdate)
    for title, edits in pacing.with_the_step(bench, calls, update, quoted(calls[0]), after=after):
        yield Repair(title=title, grade=Grade.SAFE, edits=edits)
