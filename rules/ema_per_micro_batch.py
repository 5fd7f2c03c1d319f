"""A moving average of the weights is updated on micro-batches where they did not change.

## Why it matters

Each update of the weights is averaged in N times, so a decay of d acts as d to the power of N, and
the average is over far fewer updates than intended.

## Example

```python
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.999))
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
    average.update_parameters(model)
```

Use instead:

```python
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.999))
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
        average.update_parameters(model)
```

## When it stays silent

- The average has an update interval of its own other than 1, or is told the step.
- It is an equal average, as `AveragedModel` is by default. Counting each update's weights N times
  changes that only at its two ends.
- It averages something other than a model's weights.

## Fix

Unsafe, because the decay may have been tuned to the faster pace: the call moves after the step.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import AverageUpdate, Step, only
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
    training_in,
)

CODE = "ACC404"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        if only(Step, update.windows[-1].filling):
            continue  # another optimizer changes weights within the window
        for call in training.on_every_micro_batch(AverageUpdate, update):
            yield Fault(
                severity=Severity.WARNING,
                message=f"{quoted(call)} averages unchanged weights,"
                f" so the average forgets {update.times} times too fast",
                event=call,
                label="runs on every micro-batch",
                help=f"update the average after {quoted(update.step)}",
                step=update.step,
                related=(pace_label(update),),
                evidence=evidence(timeline, update, call),
                repairs=partial(_repairs, call, update),
            )


def _repairs(call: AverageUpdate, update: Update, bench: Workbench) -> Iterator[Repair]:
    for title, edits in pacing.with_the_step(bench, [call], update, quoted(call), after=True):
        yield Repair(title=title, grade=Grade.UNSAFE, edits=edits)
