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
same call already stands there. If the norm that it returns is logged on every micro-batch, a call
with a limit of `inf` stays to measure it, unless the log says that the limit was passed. Inside a
`try`, the call is put under the guard's test where it stands. The fix is unsafe if a bare step
after the loop would be left without a clip.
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
    Unfixable,
    Update,
    Workbench,
    evidence,
    pace_label,
    pacing,
    quoted,
    relocation,
    training_in,
)

CODE = "ACC301"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        filling = update.windows[-1].filling
        is_per_sample = only(Clear, filling) and may_happen(May.READ, filling)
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
                repairs=partial(_repairs, timeline, training.clipping_beside(clip, update), update),
                stands_alone=True,
            )


def _repairs(
    timeline: Timeline, calls: list[Event], update: Update, bench: Workbench
) -> Iterator[Repair]:
    window = update.windows[-1]
    if 0 < len(calls[-1].at.guards) < len(window.step.at.guards):
        raise Unfixable("the clip has a guard of its own, so the step may be what is misplaced")
    if edits := relocation.without_duplicates(bench, calls, window):
        yield Repair(
            title="Delete the duplicate clipping",
            grade=Grade.SAFE,
            edits=edits,
            recounts=(Clip, Unscale),
        )
        return
    is_flushed = _has_bare_flush(timeline, update)
    doubt = "the step after the loop would apply a short window unclipped" if is_flushed else ""
    for title, edits in pacing.with_the_step(bench, calls, update, "the clipping", after=False):
        yield Repair(title=title, grade=Grade.SAFE, edits=edits, doubt=doubt)
    match calls:
        case [Clip() as clip] if not window.backwards[-1].loss.is_scaled:
            for title, edits in pacing.measuring_in_place(bench, clip):
                yield Repair(title=title, grade=Grade.SAFE, edits=edits, doubt=doubt)


def _has_bare_flush(timeline: Timeline, update: Update) -> bool:
    """Whether a step follows the loop come what may. In the replay it has nothing to apply."""
    return any(
        w.previous in update.all_windows and not (w.backwards or only(Clip, w.events))
        for w in training_in(timeline).windows
    )
