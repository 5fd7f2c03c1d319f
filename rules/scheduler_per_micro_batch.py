"""The learning rate scheduler steps on each micro-batch, and the optimizer on each window.

## Why it matters

A scheduler counts its own calls. If its length is given in updates, it runs N times too fast:
warm-up is cut short, a linear schedule reaches zero early, a cosine climbs back up, and
`OneCycleLR` raises. A scheduler that DeepSpeed was given needs no call at all: the engine steps it.

## Example

```python
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader) // accum)
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
    scheduler.step()
```

Use instead:

```python
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader) // accum)
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
```

## When it stays silent

- The schedule is visibly sized in micro-batches: from the loader's length, as updates times N, or
  by the loop's own bound.
- The call passes an explicit position.
- The schedule is of something else, such as noise or temperature, or is written into
  `param_groups` by hand.

## Fix

The call moves after the step. If the schedule is visibly sized in updates, the finding is an error
and the fix is safe. If its unit is not visible, it is a warning and the fix is unsafe. A call
beside DeepSpeed's own is deleted, which is unsafe too.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import SchedulerStep, Step, only
from accumlint.rule_api import (
    Fault,
    Grade,
    Quantity,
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

CODE = "ACC401"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        if calls := _beside_the_engines(timeline, update):
            yield from (_fault_beside_engine(timeline, update, call) for call in calls)
            continue
        # A scheduler of unknown owner may be keeping pace with another optimizer.
        has_rival = (
            bool(only(Step, update.windows[-1].filling[:-1])) and len(training.optimizers) > 1
        )
        for call in training.on_every_micro_batch(SchedulerStep, update):
            terms = [term for number in call.scheduler.numbers for term in number.terms()]
            is_consistent = any(_counts_micro_batches(term, timeline, update) for term in terms)
            if not is_consistent and (call.scheduler.optimizer or not has_rival):
                in_updates = any(_counts_updates(term, update) for term in terms)
                yield _fault(timeline, update, call, is_certain=in_updates)


def _beside_the_engines(timeline: Timeline, update: Update) -> list[SchedulerStep]:
    """The loop's own calls to a scheduler that the step's call steps too."""
    step, last = update.step, update.windows[-1].step.at.micro_batch
    calls = [c for c in only(SchedulerStep, timeline.events) if c.at.micro_batch == last]
    stepped = {call.scheduler for call in calls if call.at.node is step.at.node}
    own = (c for c in calls if c.at.node is not step.at.node and c.at.loop)
    return [call for call in own if call.scheduler in stepped and _is_in_same_loop(call, step)]


def _is_in_same_loop(call: SchedulerStep, step: Step) -> bool:
    return len({at.loop and at.loop.statement for at in (call.at, step.at)}) == 1


def _fault_beside_engine(timeline: Timeline, update: Update, call: SchedulerStep) -> Fault:
    def repairs(bench: Workbench) -> Iterator[Repair]:
        edits, title = relocation.delete(bench, call), f"Delete {quoted(call)}"
        yield Repair(title=title, grade=Grade.UNSAFE, edits=edits, recounts=(SchedulerStep,))

    return Fault(
        severity=Severity.ERROR,
        message=f"the engine steps this scheduler too, so {quoted(call)} runs it too fast",
        event=call,
        label="adds to the engine's steps",
        help="leave the scheduler to the engine",
        step=update.step,
        related=((update.step.at.node, "steps the scheduler with each update"),),
        evidence=evidence(timeline, update, call),
        repairs=repairs,
    )


def _counts_updates(length: Quantity, update: Update) -> bool:
    is_outer_count = update.loop is not None and length == update.passes and not length.is_literal
    return is_outer_count or any(
        length.power_of(size) < 0 or (update.guard and length * size == update.passes)
        for size in update.sizes
    )


def _counts_micro_batches(length: Quantity, timeline: Timeline, update: Update) -> bool:
    if _counts_updates(length, update):
        return False
    if update.loop and update.passes and length.power_of(update.passes) > 0:
        return True  # the updates times something
    if length.power_of(update.quantity or Quantity()) > 0:
        return True
    loop = update.guard.period.loop if update.guard else None
    bounds = {*timeline.bounds.get(loop.statement, ()), loop.length} if loop else set()
    own_bounds = {term for bound in bounds if bound for term in bound.terms()}
    own_bounds -= {update.quantity, Quantity(1), Quantity(-1)}
    # A sweep of rates multiplies by the bound's root.
    is_root = any(Quantity() / bound in length.operands_of("**") for bound in own_bounds)
    is_multiple = any(
        length.power_of(bound) > 0 and length.coefficient >= bound.coefficient
        for bound in own_bounds
        if not bound.is_literal
    )
    return length.counts_data or length in own_bounds or is_multiple or is_root


def _fault(timeline: Timeline, update: Update, call: SchedulerStep, *, is_certain: bool) -> Fault:
    unit = "as its length counts updates" if is_certain else "unless it is sized in micro-batches"
    return Fault(
        severity=Severity.ERROR if is_certain else Severity.WARNING,
        message=f"{quoted(call)} runs the schedule {update.times} times too fast, {unit}",
        event=call,
        label="runs on every micro-batch",
        help=f"step the scheduler right after {quoted(update.step)}",
        step=update.step,
        related=(pace_label(update),),
        evidence=evidence(timeline, update, call),
        repairs=partial(_repairs, call, update, Grade.SAFE if is_certain else Grade.UNSAFE),
    )


def _repairs(
    call: SchedulerStep, update: Update, grade: Grade, bench: Workbench
) -> Iterator[Repair]:
    for title, edits in pacing.with_the_step(bench, [call], update, quoted(call), after=True):
        yield Repair(title=title, grade=grade, edits=edits)
