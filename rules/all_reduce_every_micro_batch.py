"""DDP or FSDP synchronises gradients inside the window.

## Why it matters

The gradients are right, but each update pays for N all-reduces where one would do. With FSDP that
may be a deliberate way to save memory, so the rule is opt-in.

## Example

```python
model = torch.nn.parallel.DistributedDataParallel(model)
for i, (x, y) in enumerate(loader):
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

- All but the window's last micro-batch run under `no_sync`, forward pass included.
- A framework synchronises, or the condition for `no_sync` cannot be read.

## Fix

Unsafe. The wrapper's own switch is set before the forward pass: `require_backward_grad_sync` for
DDP, and `set_requires_gradient_sync` for FSDP2 (`fully_shard`). There is no fix for FSDP1, which
has only `no_sync()`, nor where the wrapper is out of sight or depends on a setting.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, Clip, May, SyncSwitch, may_happen, only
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

CODE = "ACC604"
OPT_IN = True


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        window = update.windows[-1]
        early = [
            b for b in window.backwards if b.syncs and b.at.micro_batch != window.micro_batches[-1]
        ]
        if update.accumulates and early:
            yield Fault(
                severity=Severity.NOTE,
                message=f"{quoted(early[0])} all-reduces the gradients {update.times}"
                " times per update,"
                " where once would do",
                event=early[0],
                label="synchronises inside the window",
                help=_help(early[0]),
                step=update.step,
                related=(pace_label(update),),
                evidence=evidence(timeline, update, early[0]),
                repairs=partial(_repairs, update, early[0]),
            )


def _help(backward: Backward) -> str:
    if any(forward.switch is SyncSwitch.FSDP2 for forward in backward.loss.forwards):
        return "call `set_requires_gradient_sync(False)` for all but the window's last backward"
    return "run all but the window's last forward and backward under `no_sync()`"


def _repairs(update: Update, backward: Backward, bench: Workbench) -> Iterator[Repair]:
    forwards = [forward for forward in backward.loss.forwards if forward.spelling]
    closes = pacing.closing_test(update)
    if len(forwards) == 1 and forwards[0].spelling and forwards[0].switch and closes:
        model, filling = forwards[0].spelling.code, update.windows[-1].filling
        if forwards[0].switch is SyncSwitch.DDP:
            code = f"{model}.require_backward_grad_sync = {closes}"
        elif only(Clip, filling) or may_happen(May.READ | May.MEASURE, filling):
            return  # FSDP2 leaves `.grad` empty until a backward that synchronises
        else:
            code = f"{model}.set_requires_gradient_sync({closes})"
        edits = (bench.layout.insert_before(forwards[0].at.statement, [code]),)
        title = "Synchronise on the window's last micro-batch only"
        yield Repair(
            title=title,
            grade=Grade.UNSAFE,
            edits=edits,
            goal=_syncs_last_only,
            changes_training=False,
        )


def _syncs_last_only(before: Timeline, after: Timeline) -> bool:
    """Every update, a flushed one too, must still be all-reduced."""
    pairs = zip(training_in(before).windows, training_in(after).windows, strict=True)
    return all(
        new.backwards[-1].syncs == old.backwards[-1].syncs for old, new in pairs if old.backwards
    )
