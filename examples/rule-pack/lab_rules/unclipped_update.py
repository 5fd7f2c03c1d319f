"""The optimizer steps on gradients that were never clipped.

## Why it matters

This lab clips every update, so that one bad batch cannot end a long run.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Clip, Step, Unknown, only
from accumlint.rule_api import (
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Unfixable,
    Workbench,
    quoted,
    training_in,
)

CODE = "LAB101"


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        events = update.windows[0].events
        # A call that could not be read may well clip.
        if not only(Clip, events) and not only(Unknown, events):
            yield Fault(
                severity=Severity.WARNING,
                message=f"{quoted(update.step)} applies gradients that were never clipped",
                event=update.step,
                label="no clip comes before this step",
                help="call `clip_grad_norm_` before the step",
                repairs=partial(_repairs, update.step),
            )


def _repairs(step: Step, bench: Workbench) -> Iterator[Repair]:
    if step.scaler or not bench.binds("torch") or not bench.binds("model"):
        raise Unfixable("only a plain loop over `model` is rewritten")
    clip = "torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)"
    edit = bench.layout.insert_before(step.at.statement, [clip])
    yield Repair(title="Clip before the step", grade=Grade.UNSAFE, edits=(edit,), recounts=(Clip,))
