"""Gradients are cleared before any step has used them.

## Why it matters

Cleared on every micro-batch, only the last micro-batch of each window reaches the update: the run
costs N backward passes per step and learns from one. Cleared between `backward` and `step`, nothing
is learned at all. Neither raises an error. If N is left to Accelerate's launcher, and so may be 1,
the finding is a warning.

## Example

```python
for i, (x, y) in enumerate(loader):
    optimizer.zero_grad()
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
```

Use instead:

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- A batch is skipped or tried again for a NaN, an overflow or a lack of memory.
- Under a test, a whole update with its own clear and loss replaces the one that was begun.
- A GAN clears what one network's loss left on the other.
- The gradients were read or backed up first, as in sharpness-aware or adversarial training. Logging
  their norm does not count.
- The backward is of another model, or a gradient is read after the clear, as an input's may be.
- Another optimizer steps on every batch, and nothing says that this one's guard is a window, as
  with a critic ratio.
- Only some of the optimizer's parameters are cleared just before the step, to freeze them.
- Another optimizer of the same weights has used the gradients, or they are then filled in by hand.
- A reset at the start of an epoch drops only a short last window.

## Fix

Safe: the call moves after the step, or is deleted if one already stands there. If later code reads
the gradients, it runs as each window opens instead. There is none if a `continue` between backward
and step relies on the clearing. Between two losses of one batch it is unsafe, as the first may lack
a step.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, Clear, Clip, Event, May, Step, Unknown, may_happen, only
from accumlint.rule_api import (
    Certainty,
    Fault,
    Grade,
    Parameters,
    Repair,
    Severity,
    Timeline,
    Training,
    Update,
    Window,
    Workbench,
    evidence,
    flow,
    guards,
    names,
    nodes,
    pace_label,
    pacing,
    quoted,
    relocation,
    training_in,
    uses_every_backward,
)

CODE = "ACC101"
_TWO_LOSSES = "the first loss may be meant to have a step of its own, or not to train at all"
_PROBE = "a backward whose gradients are read, as for an attack, would count in the update"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        wipes = [_wipes(training, update, window) for window in update.windows]
        for site, (clear, backward) in wipes[-1].items():
            is_regular = all(site in found for found in wipes) and not _drifts(clear, update)
            is_regular = is_regular and not _may_follow_a_flush(clear, update)
            if is_regular and (fault := _fault(timeline, update, clear, backward)):
                yield fault
        yield from _if_launched_with_a_window(timeline, update)


def _if_launched_with_a_window(timeline: Timeline, update: Update) -> Iterator[Fault]:
    """The framework lets a clear through on a window's last pass, and that comes too early."""
    guard, window = update.launchers_guard, update.windows[-1]
    if not (guard and window.backwards):
        return
    backward = window.backwards[0]
    for clear in only(Clear, window.events[: window.events.index(backward)]):
        is_in_block = guard.path[-1] in clear.at.path and clear.at.passes == backward.at.passes
        is_the_engines = any(clear.at.node is b.at.node for b in only(Backward, timeline.events))
        if clear.target is update.step.optimizer and is_in_block and not is_the_engines:
            yield Fault(
                severity=Severity.WARNING,
                message=f"{quoted(clear)} discards all but the last micro-batch of each update,"
                " once the script is launched with accumulation",
                event=clear,
                label="runs before the window's last backward",
                help=f"clear the gradients after {quoted(update.step)}",
                step=update.step,
                related=((guard.test, "takes N from the launcher"),),
                repairs=partial(_repairs, clear, update),
            )


def _wipes(
    training: Training, update: Update, window: Window
) -> dict[object, tuple[Clear, Backward]]:
    """The clears that meet gradients which nothing has used, each with the last of those."""
    uses = May.READ | May.STEP | (May(0) if update.accumulates else May.GLANCE)
    wipes: dict[object, tuple[Clear, Backward]] = {}
    if any(map(_may_save, only(Unknown, window.events))):
        return wipes  # the sum is put back after further passes, as in adversarial training
    unused, between, owned = None, list[Unknown](), window.step.optimizer.parameters
    for event in window.events:
        if isinstance(event, Backward) and event in window.backwards:
            unused, between = event, []
        elif isinstance(event, Step) and event.optimizer.parameters.overlaps(owned):
            unused = None  # a proximal step follows a plain one on the same weights
        elif isinstance(event, Unknown) and not (event.is_guess and update.accumulates):
            between.append(event)
        elif isinstance(event, Clear) and unused and training.serves(event, window.step.optimizer):
            if isinstance(event.target, Parameters) and unused.loss.models.excludes(event.target):
                continue  # one optimizer has two networks, and each is cleared before its own loss
            unused = None if may_happen(uses, between) else unused
            wipes.update({event.at.site: (event, unused)} if unused else {})
    return wipes


def _may_save(unknown: Unknown) -> bool:
    return any(map(names.backup, nodes.mentioned_names(unknown.at.statement)))


def _drifts(clear: Clear, update: Update) -> bool:
    """Whether the clear keeps a pace that the replay can only guess relative to the step's."""
    paces = {guard.period.quantity for guard in update.step.at.guards}
    tests = {guard.test for guard in update.step.at.guards}
    counters = {flow.variable(guards.counter_of(guard)) for guard in update.step.at.guards}
    known = {*update.step.at.path, *(guard.path[-1] for guard in clear.at.guards)}
    unread = (s for s in clear.at.path if isinstance(s, nodes.If) and s not in known)
    return any(counters & flow.read(test) for test in unread) or any(
        guard.test not in tests and not (guard.period.exact and guard.period.quantity in paces)
        for guard in clear.at.guards
    )


def _may_follow_a_flush(clear: Clear, update: Update) -> bool:
    """Whether it opens the step's loop, whose last pass may have stepped unseen by the replay."""
    at = update.step.at
    is_before = at.loop is not None and at.loop.statement not in clear.at.path
    return is_before and not all(guard.is_sole for guard in at.guards)


def _fault(timeline: Timeline, update: Update, clear: Clear, backward: Backward) -> Fault | None:
    training, window = training_in(timeline), update.windows[-1]
    later = window.events[window.events.index(clear) :]
    survivors = [b for b in training.gradients_at(window) if b in window.backwards and b in later]
    if survivors and _is_for_something_else(backward, survivors, update, later):
        return None
    if not survivors and training.clears(clear, update.step.optimizer) is not Certainty.YES:
        return None  # a part of the weights is frozen
    if not survivors and may_happen(May.SCALE, (e for e in only(Unknown, later) if not e.is_guess)):
        return None  # the gradients are filled in by hand, as in Reptile
    related = (
        (backward.at.node, "these gradients are discarded"),
        (update.step.at.node, "the update"),
    )
    is_by_model = isinstance(clear.target, Parameters) and not clear.is_total
    if not survivors and is_by_model and not update.step.optimizer.parameters:
        return None  # then the optimizer must be training something else
    if not survivors:
        message = "discards the gradients before the step uses them, so nothing is learned"
        label = "runs between backward and step"
    elif update.accumulates:
        kept = len({b.at.micro_batch for b in survivors})
        lost = "all but the last micro-batch" if kept == 1 else "some micro-batches"
        message = f"discards {lost} of each update"
        label = "runs inside the window" if clear.at.guards else "runs on every micro-batch"
        related = (related[0], pace_label(update))
    elif window.step.at.loop and not backward.at.is_within(window.step.at.loop):
        return None  # an earlier run of the loop had no step at all, as to time the backward
    elif update.loop and isinstance(update.loop.statement, nodes.While):
        return None  # the batch is tried again until its loss will do
    elif _starts_over(clear, backward, survivors, update.step):
        return None
    elif len(training.optimizers) == 1:
        message, label = "discards gradients that no step has used", "runs between two backwards"
    else:
        return None
    return Fault(
        severity=Severity.ERROR,
        message=f"{quoted(clear)} {message}",
        event=clear,
        label=label,
        help=f"clear the gradients after {quoted(update.step)}",
        step=update.step,
        related=related,
        evidence=evidence(timeline, update, clear),
        repairs=partial(_repairs, clear, update),
    )


def _starts_over(clear: Clear, wiped: Backward, survivors: list[Backward], step: Step) -> bool:
    """Whether a test leads to a whole update of its own, which replaces the one that was begun."""
    tests = (s for s in clear.at.path if isinstance(s, nodes.If) and s not in wiped.at.path)
    return any(all(test in e.at.path for e in (*survivors, step)) for test in tests)


def _is_for_something_else(
    wiped: Backward, survivors: list[Backward], update: Update, later: tuple[Event, ...]
) -> bool:
    """An input's or another model's gradients outlive the clear, and may be read after it."""
    if any(survivor.at.site == wiped.at.site for survivor in survivors):
        return False
    is_read = may_happen(May.READ, (e for e in only(Unknown, later) if not e.is_guess))
    return is_read or wiped.loss.models.excludes(update.step.optimizer.parameters)


def _repairs(clear: Clear, update: Update, bench: Workbench) -> Iterator[Repair]:
    window = update.windows[-1]
    # Between the losses of one batch another clear may come next, as where a step is missing.
    is_of_terms = len(window.backwards) > 1 and not update.accumulates
    doubt = (_PROBE if window.may_have_a_probe else _TWO_LOSSES) if is_of_terms else ""
    repair = partial(
        Repair, grade=Grade.SAFE, goal=uses_every_backward if is_of_terms else None, doubt=doubt
    )
    # A model may have weights that the optimizer's clear misses and the clipping counts.
    target, owned = clear.target, window.step.optimizer.parameters
    others = [
        other.target for other in only(Clear, window.events) if other.at.node is not clear.at.node
    ]
    is_wider = isinstance(target, Parameters) and not (target in others or owned.holds_any(target))
    with bench.attempt():
        if not (is_wider and only(Clip, window.events)):
            edits = relocation.delete(bench, clear)
            yield repair(title=f"Delete the duplicate {quoted(clear)}", edits=edits)
    with bench.attempt():
        for edits in relocation.beside_the_step(bench, [clear], after=True):
            yield repair(title=f"Move {quoted(clear)} after the step", edits=edits)
    if isinstance(clear.at.statement, nodes.Evaluate) and not clear.at.guards:
        for title, edits in pacing.clear_at_the_start(bench, update, [clear.at.node.code], clear):
            yield repair(title=title, edits=edits)
