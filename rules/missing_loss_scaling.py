"""The mean losses of N micro-batches are summed into one gradient, and nothing divides by N.

## Why it matters

The gradient is N times that of the large batch. With SGD so is the update. Adam barely moves,
unless clipping or coupled weight decay meets the larger gradient. Either way, changing N changes
more than the memory in use.

## Example

```python
for i, (x, y) in enumerate(loader):
    loss = criterion(model(x), y)
    loss.backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

Use instead:

```python
for i, (x, y) in enumerate(loader):
    loss = criterion(model(x), y)
    (loss / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- The loss is a sum, or is multiplied by anything but a literal.
- The gradients or the learning rate are divided instead.
- The backward calls are terms of one batch, or replay a cached window.
- The loss or the gradients pass through code that cannot be read.

The result of a model or a criterion from another file is taken to be a mean. If it is a sum,
suppress the finding.

## Fix

Unsafe, because a learning rate may have been tuned to the larger gradient. Only what is
backpropagated is divided, so logged values stay as they are.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.faults import Fault, Repair, evidence, pace_label, quoted
from accumlint.findings import Severity
from accumlint.fixing.moves import Moves
from accumlint.quantity import Quantity
from accumlint.timeline import Backward, Clip, May, Reduction, Timeline, may_happen, only
from accumlint.windows import Update, training_in

CODE = "ACC201"
_MEANS = (Reduction.MEAN, Reduction.OUTPUT)
_UNITS = (Quantity(1), Quantity(-1))


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        window = update.windows[-1]
        replays_cache = update.loop is not None and bool(update.step.at.guards)
        if not update.accumulates or replays_cache or _is_scaled_elsewhere(update):
            continue
        for backward in window.backwards:
            if _is_undivided_mean(backward, update) and not _is_once_per_window(backward, update):
                yield _fault(timeline, update, backward)


def _is_scaled_elsewhere(update: Update) -> bool:
    rate = update.step.optimizer.rate
    rate_is_divided = bool(rate and update.quantity and rate.power_of(update.quantity) < 0)
    return rate_is_divided or may_happen(May.SCALE, update.windows[-1].events)


def _is_undivided_mean(backward: Backward, update: Update) -> bool:
    length = update.quantity or Quantity()
    for term in backward.terms:
        may_divide = any(power < 0 for _, power in term.factor.powers) and term.reduction in _MEANS
        is_share = term.factor.default == 1 / (length.default or update.length)
        if term.reduction in (Reduction.SUM, Reduction.HIDDEN) or may_divide or is_share:
            return False
    # Unreadable code that was given N, or the settings that hold it, may have divided.
    holders = tuple(key + joint for key in backward.settings for joint in ".[")
    if any(o.key in backward.settings or o.key.startswith(holders) for o, _ in length.powers):
        return False
    return any(term.reduction in _MEANS and term.factor in _UNITS for term in backward.terms)


def _is_once_per_window(backward: Backward, update: Update) -> bool:
    """An extra term, such as a penalty that is added just before the step."""
    backwards = update.windows[-1].backwards
    repeats = sum(other.at.node is backward.at.node for other in backwards) > 1
    is_alone = sum(other.at.micro_batch == backward.at.micro_batch for other in backwards) == 1
    return not (repeats or is_alone)


def _fault(timeline: Timeline, update: Update, backward: Backward) -> Fault:
    times = f"`{update.spelling}`" if update.spelling else "N"
    algorithm = update.step.optimizer.algorithm
    consequence = f"so the gradient is {times} times too large"
    if only(Clip, update.windows[-1].events):
        consequence += " when it is clipped"
    elif algorithm == "SGD":
        consequence = f"so each update is {times} times too large"
    elif "Adam" in algorithm:
        consequence += f", though {algorithm} cancels most of that"
    return Fault(
        Severity.WARNING,
        f"{quoted(backward)} sums the mean losses of a window, {consequence}",
        backward,
        "the loss is not divided",
        f"divide the loss by {times if update.spelling else 'the number of micro-batches'}",
        update.step,
        (pace_label(update),),
        evidence(timeline, update, backward),
        partial(_repairs, update, backward),
    )


def _repairs(update: Update, backward: Backward, moves: Moves) -> Iterator[Repair]:
    if not (update.quantity and update.spelling):
        return
    for divisor in filter(None, (update.spelling, backward.numbers.get(update.quantity))):
        for edits in moves.divide(backward, divisor):
            yield Repair(
                f"Divide the loss by `{divisor}`", False, edits, partial(_is_right, backward)
            )


def _is_right(edited: Backward, before: Timeline, after: Timeline) -> bool:
    """Wherever the edited call runs, it is divided by the length of its own window."""
    pairs = zip(only(Backward, before.events), only(Backward, after.events), strict=True)
    changed = [(old, new) for old, new in pairs if old.at.node is edited.at.node]
    lengths = {
        backward.at.site: update.quantity
        for update in training_in(after).updates
        for window in update.windows
        for backward in window.backwards
        if update.quantity
    }
    return 1 in after.sizes.values() or all(
        new.at.site in lengths and old.terms[0].factor / lengths[new.at.site] == new.terms[0].factor
        for old, new in changed
    )
