"""Gradients are clipped while the window's sum is still incomplete.

## Why it matters

Each clip shrinks all that has been accumulated so far, so early micro-batches are shrunk again and
again and the last one dominates. The update is no longer the clipped gradient of the large batch.

## Example

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

Use instead:

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- The limit is a million or more, so the call only measures the norm.
- Each clipped gradient is read and then cleared, as in per-sample clipping.

## Fix

Safe: the call moves before the step, with its condition and its `unscale_`, or is deleted if the
same call already stands there. There is none if the norm that it returns is used outside the
update.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Clear, Clip, Event, May, Unscale, may_happen, only
from accumlint.rule_api import (
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Window,
    Workbench,
    evidence,
    pace_label,
    quoted,
    relocation,
    training_in,
)

CODE = "ACC301"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        filling = update.windows[-1].filling
        is_per_sample = may_happen(May.READ, filling) and only(Clear, filling)
        for clip in () if is_per_sample else training.inside_window(Clip, update):
            yield Fault(
                severity=Severity.ERROR,
                message=f"{quoted(clip)} clips partial sums, so early micro-batches count for less",
                event=clip,
                label="runs before the window is complete",
                help=f"clip once, just before {quoted(update.step)}",
                step=update.step,
                related=(pace_label(update),),
                evidence=evidence(timeline, update, clip),
                repairs=partial(
                    _repairs, training.clipping_beside(clip, update), update.windows[-1]
                ),
                stands_alone=True,
            )


def _repairs(calls: list[Event], window: Window, bench: Workbench) -> Iterator[Repair]:
    if 0 < len(calls[-1].at.guards) < len(window.step.at.guards):
        return  # the clip has a window of its own, and the step may have slipped under another test
    if edits := relocation.without_duplicates(bench, calls, window):
        yield Repair(
            title="Delete the duplicate clipping",
            grade=Grade.SAFE,
            edits=edits,
            recounts=(Clip, Unscale),
        )
        return
    for edits in relocation.beside_the_step(bench, calls, after=False):
        yield Repair(title="Move the clipping before the step", grade=Grade.SAFE, edits=edits)
