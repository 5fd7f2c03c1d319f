"""A Gluon loop accumulates while `grad_req` is still "write".

## Why it matters

By default each backward overwrites the gradient. Only the last micro-batch of each window reaches
the update, which the step then divides by the size of the whole window.

## Example

```python
from mxnet import autograd, gluon

net.initialize()
trainer = gluon.Trainer(net.collect_params(), "sgd")
for i, (x, y) in enumerate(loader):
    with autograd.record():
        loss = loss_fn(net(x), y)
    loss.backward()
    if (i + 1) % accum == 0:
        trainer.step(batch_size * accum)
```

Use instead:

```python
from mxnet import autograd, gluon

net.initialize()
trainer = gluon.Trainer(net.collect_params(), "sgd")
for parameter in net.collect_params().values():
    if parameter.grad_req != "null":
        parameter.grad_req = "add"
for i, (x, y) in enumerate(loader):
    with autograd.record():
        loss = loss_fn(net(x), y)
    loss.backward()
    if (i + 1) % accum == 0:
        trainer.step(batch_size * accum)
        for parameter in net.collect_params().values():
            parameter.zero_grad()
```

## When it stays silent

- There is one backward for each device.
- The network is not initialised in sight, so `grad_req` may be set elsewhere.

## Fix

Unsafe, because any other loop over the same network must then clear too: trainable parameters are
set to "add", and cleared after the step.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.rule_api import (
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Update,
    Window,
    Workbench,
    evidence,
    nodes,
    pace_label,
    quoted,
    relocation,
    training_in,
)

CODE = "ACC701"


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        window = update.windows[-1]
        is_overwritten = bool(window.backwards) and all(b.overwrites for b in window.backwards)
        if update.accumulates and is_overwritten and not _takes_devices_in_turn(update):
            yield Fault(
                severity=Severity.ERROR,
                message=f"{quoted(window.backwards[0])} overwrites the gradient,"
                " so only each window's last micro-batch counts",
                event=window.backwards[0],
                label='runs while `grad_req` is "write"',
                help='set `grad_req` to "add", and clear the gradients after each step',
                step=update.step,
                related=(pace_label(update),),
                evidence=evidence(timeline, update, window.backwards[0]),
                repairs=partial(_repairs, timeline, window),
            )


def _takes_devices_in_turn(update: Update) -> bool:
    """As `devices[i % n]` or `mx.gpu(i % n)` do. Each device has gradients of its own."""
    loop = update.guard.period.loop.statement if update.guard else None
    parts = (part for s in nodes.walk([loop] if loop else []) for part in s.expressions)
    choices = (p for p in parts if isinstance(p, nodes.Subscript) or p.last_name == "gpu")
    return any(f"% {update.spelling}" in choice.code for choice in choices)


def _repairs(timeline: Timeline, window: Window, bench: Workbench) -> Iterator[Repair]:
    step = window.step
    loops = [s for s in step.at.statement.ancestors() if isinstance(s, nodes.Loop)]
    if not loops:
        return
    # "null" marks frozen parameters, which must stay frozen.
    body = ['if {0}.grad_req != "null":', '\t{0}.grad_req = "add"']
    adding = bench.layout.insert_before(loops[-1], relocation.for_each_parameter(bench, step, body))
    for edits in relocation.insert_after_update(
        bench, timeline, window, relocation.clearing(bench, step)
    ):
        yield Repair(
            title='Set `grad_req` to "add", and clear after the step',
            grade=Grade.UNSAFE,
            edits=(adding, *edits),
            leads_to=("ACC201",),
        )
