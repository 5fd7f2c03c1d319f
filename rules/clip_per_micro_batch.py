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

- The limit is infinite, so the call only measures the norm.
- Each clipped gradient is read and then cleared, as in per-sample clipping.

## Fix

Safe: the call moves before the step, with its condition and its `unscale_`. There is none if the
norm that it returns is used outside the update.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.faults import Fault, Repair, evidence, pace_label, quoted
from accumlint.findings import Severity
from accumlint.fixing.moves import Moves
from accumlint.timeline import Clear, Clip, Event, May, Step, Timeline, Unscale, may_happen, only
from accumlint.windows import Training, Window, training_in

CODE = "ACC301"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        if not update.accumulates:
            continue
        early = [_early_clips(training, window) for window in update.windows]
        for clip in early[-1]:
            if all(any(other.at.site == clip.at.site for other in clips) for clips in early):
                yield Fault(
                    Severity.ERROR,
                    f"{quoted(clip)} clips partial sums, so early micro-batches count for less",
                    clip,
                    "runs before the window is complete",
                    f"clip once, just before {quoted(update.step)}",
                    update.step,
                    (pace_label(update),),
                    evidence(timeline, update, clip),
                    partial(_repairs, _with_companions(update.windows[-1], clip, early[-1])),
                )


def _early_clips(training: Training, window: Window) -> list[Clip]:
    filling = window.filling
    if may_happen(May.READ, filling) and only(Clear, filling):
        return []
    stepped = {step.at.micro_batch for step in only(Step, filling)}
    return [
        clip
        for clip in only(Clip, filling)
        if _concerns(training, clip, window.step)
        # A clip of unknown parameters belongs to another optimizer that steps beside it.
        and (clip.target or clip.at.micro_batch not in stepped)
    ]


def _with_companions(window: Window, clip: Clip, early: list[Clip]) -> list[Event]:
    """The clips and `unscale_` calls of one micro-batch, which only make sense together."""
    together = [*early, *only(Unscale, window.filling)]
    return [e for e in window.events if e in together and e.at.micro_batch == clip.at.micro_batch]


def _repairs(calls: list[Event], moves: Moves) -> Iterator[Repair]:
    for edits in moves.beside_the_step(calls, _concerns, after=False):
        yield Repair("Move the clipping before the step", True, edits)


def _concerns(training: Training, clip: Event, step: Step) -> bool:
    return isinstance(clip, Clip) and training.covers(clip.target, step.optimizer)
