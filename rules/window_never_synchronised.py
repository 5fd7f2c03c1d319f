"""The window's last forward pass also runs under `no_sync`.

## Why it matters

Gradients are averaged by the first backward outside `no_sync`. If the last one is inside, each rank
steps on its own gradient, and the copies of the model drift apart without an error.

## Example

```python
model = torch.nn.parallel.DistributedDataParallel(model)
for i, (x, y) in enumerate(loader):
    with model.no_sync():
        (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

Use instead:

```python
model = torch.nn.parallel.DistributedDataParallel(model)
for i, (x, y) in enumerate(loader):
    model.require_backward_grad_sync = (i + 1) % accum == 0
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- The condition for `no_sync` cannot be read.
- The loop does not accumulate, as in local SGD.
- The loop touches the gradients itself, and so may average them by hand.

## Fix

None.
"""

from collections.abc import Iterator

from accumlint.events import May, may_happen
from accumlint.rule_api import Fault, Severity, Timeline, Window, evidence, pace_label, training_in

CODE = "ACC605"
EXPLAINS = ("ACC604",)


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        windows = [window for window in update.windows if window.backwards]
        if (
            update.accumulates
            and windows
            and all(_ends_unsynced(window) for window in windows)
            # Code that touches the gradients may be averaging them by hand.
            and not any(may_happen(May.SCALE, window.events) for window in windows)
        ):
            backward = windows[-1].backwards[-1]
            yield Fault(
                severity=Severity.ERROR,
                message="the window's last gradient is never averaged,"
                " so the ranks' weights drift apart",
                event=backward,
                label="does not synchronise, even on the last micro-batch",
                help="run the window's last forward and backward outside `no_sync()`",
                step=update.step,
                related=(pace_label(update),),
                evidence=evidence(timeline, update, backward),
            )


def _ends_unsynced(window: Window) -> bool:
    last = [b for b in window.backwards if b.at.micro_batch == window.micro_batches[-1]]
    return all(backward.syncs is False for backward in last)
