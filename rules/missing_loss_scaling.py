"""The mean losses of N micro-batches are summed into one gradient, and nothing divides by N.

## Why it matters

The gradient is N times that of the large batch. With SGD so is the update. Adam barely moves,
unless clipping or coupled weight decay meets the larger gradient. Either way, changing N changes
more than the memory in use.

The Hugging Face Trainer does not divide for a causal language model. It expects an override of
`compute_loss` to divide a sum by `num_items_in_batch`.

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

- The loss is a sum, or the whole of it has a factor that may be 1/N.
- The gradients or the learning rate are divided instead, the rate also by a batch size. If the
  optimizer's rate is out of sight, any such rate in the project counts.
- The backward calls are terms of one batch, or replay a cached window.
- The loss or the gradients pass through code that cannot be read.

The result of a model or a criterion from another file is taken to be a mean. If it is a sum,
suppress the finding.

## Fix

Unsafe, because a learning rate may have been tuned to the larger gradient. Only what is
backpropagated is divided, so logged values stay as they are. A slice of a batch is weighed by its
share of the rows, and micro-batches that cannot be counted are first put in a list.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, Clear, Clip, only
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
    nodes,
    pace_label,
    quoted,
    rewriting,
    scaling,
    shares,
    training_in,
)

CODE = "ACC201"


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        replays_cache = update.loop is not None and bool(update.step.at.guards)
        for backward in update.windows[-1].backwards if update.accumulates else ():
            is_counted = not (replays_cache or backward.overwrites or _is_extra(backward, update))
            alike = (b for b in update.windows[-1].backwards if b.at.site == backward.at.site)
            if (
                is_counted
                and not _is_probe(backward, update)
                and all(scaling.is_undivided(each, update) for each in alike)
            ):
                yield _fault(timeline, update, backward)


def _is_extra(backward: Backward, update: Update) -> bool:
    """Whether it runs once per window, as a penalty that is added just before the step does."""
    backwards = update.windows[-1].backwards
    repeats = sum(other.at.node is backward.at.node for other in backwards) > 1
    is_alone = sum(other.at.micro_batch == backward.at.micro_batch for other in backwards) == 1
    return not (repeats or is_alone)


def _is_probe(backward: Backward, update: Update) -> bool:
    """Whether all that it has added is cleared again, before another backward."""
    window = update.windows[-1]
    last = [other for other in window.backwards if other.at.site == backward.at.site][-1]
    later = window.events[window.events.index(last) :]
    clears = only(Clear, later)
    return bool(clears) and bool(only(Backward, later[later.index(clears[0]) :]))


def _fault(timeline: Timeline, update: Update, backward: Backward) -> Fault:
    algorithm, divisor = update.step.optimizer.algorithm, update.step.divisor
    consequence = f"so the gradient is {update.times} times too large"
    if only(Clip, update.windows[-1].events):
        consequence += " before clipping"
    elif algorithm == "SGD":
        consequence = f"so each update is {update.times} times too large"
    elif algorithm == "Adam" and update.step.optimizer.decays:
        consequence += ", which weakens Adam's weight decay"
    elif "Adam" in algorithm:
        consequence += f", though {algorithm} cancels most of that"
    remedy = "multiply the step's batch size" if divisor else "divide the loss"
    if isinstance(backward.at.node, nodes.Def):
        return Fault(
            severity=Severity.WARNING,
            message=f"this returns a mean, which the Trainer does not divide, {consequence}",
            event=backward,
            label="ignores `num_items_in_batch`",
            help="sum the loss over the tokens, and divide it by `num_items_in_batch`",
            step=update.step,
        )
    return Fault(
        severity=Severity.WARNING,
        message=f"{quoted(backward)} sums the losses of a window's micro-batches, {consequence}",
        event=backward,
        label="the loss is not divided",
        help=f"{remedy} by {update.times if update.spelling else 'the number of micro-batches'}",
        step=update.step,
        related=(pace_label(update),),
        evidence=evidence(timeline, update, backward),
        repairs=partial(_repairs, update, backward),
    )


def _repairs(update: Update, backward: Backward, bench: Workbench) -> Iterator[Repair]:
    loop = update.loop.statement if update.loop else None
    if not (update.quantity and update.spelling):
        if (
            update.step.divisor
            or not isinstance(loop, nodes.For)
            or loop.function is not backward.at.statement.function
        ):
            raise Unfixable("that number has no name here")
        title, edits = shares.weighed(bench, loop, backward.spelling)
        yield Repair(title=title, grade=Grade.UNSAFE, edits=edits)
        return
    if _may_be_zero(update):
        raise Unfixable(f"{update.times} may be 0")
    if divisor := update.step.divisor:
        edits = rewriting.scale(bench, divisor.spelling, "*", update.spelling)
        yield Repair(
            title=f"Multiply the step's batch size by {update.times}",
            grade=Grade.UNSAFE,
            edits=edits,
        )
        return
    for number in filter(None, (update.spelling, backward.numbers.get(update.quantity))):
        edits = rewriting.scale(bench, backward.spelling, "/", number)
        yield Repair(
            title=f"Divide the loss by `{number}`",
            grade=Grade.UNSAFE,
            edits=edits,
            goal=partial(_is_right, backward),
        )


def _may_be_zero(update: Update) -> bool:
    """Whether the loop has an arm for an N of 0, which must not become a divisor."""
    tests = {update.spelling + suffix for suffix in ("", " > 0", " != 0", " == 0", " <= 0", " < 1")}
    return any(e.code in tests for s in update.step.at.path for e in _conditions(s))


def _conditions(statement: nodes.Statement) -> list[nodes.Expression]:
    if not isinstance(statement, nodes.If):
        return []
    joints = (e for e in statement.expressions if isinstance(e, nodes.Logical))
    return [statement.test, *(side for joint in joints for side in (joint.left, joint.right))]


def _is_right(edited: Backward, before: Timeline, after: Timeline) -> bool:
    """Wherever the edited call runs, it is divided by the length of its own window."""
    pairs = zip(only(Backward, before.events), only(Backward, after.events), strict=True)
    lengths = {
        backward.at.site: update.quantity
        for update in training_in(after).updates
        for window in update.windows
        for backward in window.backwards
        if update.quantity
    }
    return after.has_single_windows or all(
        new.at.site in lengths
        and old.loss.terms[0].factor / lengths[new.at.site] == new.loss.terms[0].factor
        for old, new in pairs
        if old.at.node is edited.at.node
    )
