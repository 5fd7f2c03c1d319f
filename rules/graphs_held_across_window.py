"""Micro-batch losses are summed, and backward runs once for the window.

## Why it matters

The gradients are right, but the activations of all N micro-batches are in memory at once. That is
the memory of the large batch, which accumulation was meant to avoid, and it is no faster.

## Example

```python
total = 0
for i, (x, y) in enumerate(loader):
    total += criterion(model(x), y)
    if (i + 1) % accum == 0:
        (total / accum).backward()
        optimizer.step()
        optimizer.zero_grad()
        total = 0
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

- The sum is over the terms of one batch, time steps, an episode or devices.
- The micro-batches depend on each other, as in a contrastive loss.

## Fix

Unsafe, because the replay cannot see all that depends on the total. There is none if anything steps
or clears inside the window.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, Clear, Fetch, Keep, Scaling, Step, only
from accumlint.rule_api import (
    Fault,
    Repair,
    Severity,
    Timeline,
    Workbench,
    is_window_loop,
    nodes,
    relocation,
    rewriting,
    training_in,
)

CODE = "ACC601"


def check(timeline: Timeline) -> Iterator[Fault]:
    for window in training_in(timeline).windows:
        for backward in window.backwards:
            kept = [
                k
                for k in only(Keep, timeline.events)
                if k in backward.loss.totals and k.previous in backward.loss.totals
            ]
            if kept and _is_a_micro_batch(timeline, kept[-1]):
                yield Fault(
                    Severity.WARNING,
                    "each micro-batch's activations stay in memory until the window's one backward",
                    kept[-1],
                    "keeps this micro-batch's graph",
                    "call backward on each micro-batch: the gradients are the same",
                    window.step,
                    ((backward.at.node, "frees them all at once"),),
                    repairs=partial(_repairs, timeline, kept[-1], backward),
                )


def _is_a_micro_batch(timeline: Timeline, keep: Keep) -> bool:
    """Whether it is new data with a forward of its own, and not a time step or a loss term."""
    assert keep.previous
    this, loop = keep.at.passes[-1], keep.at.passes[-1].loop
    is_independent = all(this in forward.at.passes for forward in keep.loss.forwards)
    fetches = [f for f in only(Fetch, timeline.events) if f.at.loop is loop]
    sources = {fetch.iterators and fetch.iterators[0].loader for fetch in fetches}
    takes_batches = any(f.iterators or isinstance(f.at.node, nodes.Call) for f in fetches)
    is_new_data = (takes_batches and len(sources) == 1) or (bool(fetches) and is_window_loop(loop))
    return is_independent and is_new_data and keep.previous.at.loop is not None


def _repairs(
    timeline: Timeline, keep: Keep, backward: Backward, bench: Workbench
) -> Iterator[Repair]:
    adding, call = keep.at.statement, backward.at.statement
    first = min(timeline.events.index(k) for k in backward.loss.totals)
    between = timeline.events[first : timeline.events.index(backward)]
    if (
        any(isinstance(event, Clear | Step | Backward) for event in between)
        or backward.loss.is_scaled
    ):
        return
    divisions = {s for term in backward.loss.terms for s in term.scalings}
    late = [
        s
        for s in divisions
        if not any(s in t.scalings for k in backward.loss.totals for t in k.loss.terms)
    ]
    match adding.targets, keep.operand, call:
        case [nodes.Name(name=total)], nodes.Expression() as loss, nodes.Evaluate(
            value=nodes.Call(arguments=[], keywords=[])
        ):
            pass
        case _:
            return
    is_alone = len(
        {k.at.statement for k in backward.loss.totals}
    ) == 1 and backward.loss.sources == {s for k in backward.loss.totals for s in k.loss.sources}
    if len(late) > 1 or not is_alone or not all(_is_fixed_division(s) for s in late):
        return
    code = rewriting.operand(loss.code)
    if late and late[0].operand:
        code = f"({code} / {rewriting.operand(late[0].operand.code)})"
    others = [s for s in bench.readers_of(total, adding) if s not in (adding, call)]
    edits = relocation.delete_statement(bench, call)
    if all(nodes.assigned_names(s) == {total} and not s.blocks for s in others):
        edits += rewriting.replace(bench, adding, f"{code}.backward()")
        edits += tuple(edit for s in others for edit in relocation.delete_statement(bench, s))
    elif isinstance(loss, nodes.Name):  # the total is also logged
        edits += (bench.layout.insert_before(adding, [f"{code}.backward()"]),)
        edits += rewriting.append(bench, loss, ".detach()")
    else:
        return
    title = "Call backward on each micro-batch"
    yield Repair(title, False, edits, _steps_alike, reshapes=True, changes_training=False)


def _is_fixed_division(division: Scaling) -> bool:
    """A count that is only complete at the end of the window cannot divide earlier."""
    operation = division.at.node
    is_division = isinstance(operation, nodes.Binary) and operation.operator == "/"
    return is_division and "?" not in str(division.factor)


def _steps_alike(before: Timeline, after: Timeline) -> bool:
    """The same updates, each of which gets every backward of its window and no other."""
    training = training_in(after)
    return len(training.windows) == len(training_in(before).windows) and all(
        window.backwards and training.gradients_at(window) == list(window.backwards)
        for window in training.windows
    )
