"""A total or a list that is kept for logging holds a live loss.

## Why it matters

The loss keeps its graph alive. After a backward that is only the graph's nodes, some 10 KB for each
step, and the finding is a note. If no backward ever runs, as in validation without `no_grad`, it is
every activation of every batch, and the finding is a warning.

## Example

```python
total = 0
for x, y in loader:
    optimizer.zero_grad()
    loss = criterion(model(x), y)
    loss.backward()
    optimizer.step()
    total += loss
```

Use instead:

```python
total = 0
for x, y in loader:
    optimizer.zero_grad()
    loss = criterion(model(x), y)
    loss.backward()
    optimizer.step()
    total += loss.detach()
```

## When it stays silent

- The total reaches a backward.
- The forward ran under `no_grad`, or under a context or decorator that cannot be read.
- The value was detached earlier.
- No backward follows, and the model is not the one that is trained, or the code freezes weights,
  or the project makes inputs `volatile`, as before PyTorch 0.4.

## Fix

Safe, and training stays as it is: `.detach()` is added. There is none inside a helper, such as a
meter's `update`. It is unsafe if the value may be a plain number: a criterion's second result, that
of a decorated or overridden helper, or that of a project's criterion which can return 0.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, Derivative, Fetch, Keep, Reduction, only
from accumlint.rule_api import Fault, Grade, Repair, Severity, Timeline, Workbench, rewriting

CODE = "ACC602"


def check(timeline: Timeline) -> Iterator[Fault]:
    needed = {keep.at.statement for use in _uses(timeline) for keep in use.loss.totals}
    backwards = only(Backward, timeline.events)
    latest = {keep.at.site: keep for keep in only(Keep, timeline.events) if keep.previous}
    for keep in latest.values():
        if keep.at.statement in needed or not keep.previous or not keep.loss.sources:
            continue
        if any(keep.loss.sources <= backward.loss.sources for backward in backwards):
            if keep.previous.at.micro_batch != keep.at.micro_batch:
                yield _fault(keep, Severity.NOTE, "its graph, which costs some 10 KB a step")
        elif _is_never_backpropagated(timeline, keep, backwards):
            yield _fault(keep, Severity.WARNING, "all its activations, as no backward frees them")


def _uses(timeline: Timeline) -> list[Backward | Derivative]:
    return [event for event in timeline.events if isinstance(event, Backward | Derivative)]


def _is_never_backpropagated(timeline: Timeline, keep: Keep, backwards: list[Backward]) -> bool:
    """Only a run that is seen to train is known to have gradients switched on."""
    forwards = keep.loss.forwards
    is_live = not any(forward.may_be_detached or forward.may_be_frozen for forward in forwards)
    # A teacher, an average or a quantised copy may have no weight that asks for gradients.
    is_live &= any(f.model.overlaps(b.loss.models) for f in forwards for b in backwards)
    is_loss = keep.loss.is_finished or all(
        term.reduction in (Reduction.MEAN, Reduction.SUM, Reduction.TOKEN_MEAN)
        for term in keep.loss.terms
    )
    is_apart = all(
        use.loss.forwards and not use.loss.forwards & forwards for use in _uses(timeline)
    )
    takes_batches = any(
        f.iterators and f.at.loop is keep.at.loop for f in only(Fetch, timeline.events)
    )
    is_suspect = is_live and is_loss and is_apart and takes_batches
    return is_suspect and not any(forward.may_be_volatile for forward in forwards)


def _fault(keep: Keep, severity: Severity, cost: str) -> Fault:
    return Fault(
        severity=severity,
        message=f"a loss that is kept for logging holds on to {cost}",
        event=keep,
        label="keeps a live loss",
        help="keep `loss.detach()` or `loss.item()` instead",
        repairs=partial(_repairs, keep),
    )


def _repairs(keep: Keep, bench: Workbench) -> Iterator[Repair]:
    loop = keep.at.passes[-1].loop.statement
    # In a helper, other callers may pass plain numbers.
    is_in_loop = (
        loop is None and len({s.function for s in keep.at.path}) == 1
    ) or keep.at.statement.is_inside(loop)
    if keep.operand and is_in_loop:
        code = f"{rewriting.operand(bench.layout.text(keep.operand))}.detach()"
        edits = rewriting.replace_with_parentheses(bench, keep.operand, code)
        yield Repair(
            title="Detach the loss",
            grade=Grade.SAFE,
            edits=edits,
            goal=_trains_alike,
            reshapes=True,
            changes_training=False,
        )


def _trains_alike(before: Timeline, after: Timeline) -> bool:
    """No backward, in any replay, loses a forward pass."""
    old, new = ([len(use.loss.forwards) for use in _uses(each)] for each in (before, after))
    return old == new
