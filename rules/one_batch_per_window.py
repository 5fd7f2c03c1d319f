"""The loop over a window's micro-batches never takes new data.

## Why it matters

The same batch is run N times, which gives the gradient of one micro-batch at N times the cost. The
batch is not N times larger, and the run sees 1/N of the data that it is thought to.

## Example

```python
batches = iter(loader)
for step in range(20):
    x, y = next(batches)
    for micro_step in range(accum):
        (criterion(model(x), y) / accum).backward()
    optimizer.step()
    optimizer.zero_grad()
```

Use instead:

```python
batches = iter(loader)
for step in range(20):
    for micro_step in range(accum):
        x, y = next(batches)
        (criterion(model(x), y) / accum).backward()
    optimizer.step()
    optimizer.zero_grad()
```

## When it stays silent

- Each pass takes its own slice of the batch, or otherwise uses the loop's index.
- The model's input is made anew on each pass, as with fresh noise, masks or augmentation. Noise
  that an unread model draws by itself is not seen.
- A pass builds on the last one's results, or a call before the forward pass may change the model.
- Nothing in the loop's header calls it a window.

## Fix

Unsafe, because the run then takes N times as many batches: the draw moves into the loop. There is
none if the outer loop's own header gives the batch.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Fetch, Forward, only
from accumlint.rule_api import (
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Unfixable,
    Workbench,
    evidence,
    flow,
    is_window_loop,
    nodes,
    relocation,
    training_in,
)

CODE = "ACC503"


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        loop, window = update.loop, update.windows[-1]
        if not (loop and isinstance(loop.statement, nodes.For) and is_window_loop(loop)):
            continue
        fetches = only(Fetch, window.events)
        forwards = [f for backward in window.backwards for f in backward.loss.forwards]
        first = min(forwards, key=lambda forward: forward.at.tick, default=None)
        if not (first and first.reuses_data and first.at.loop is loop and fetches):
            continue
        if any(fetch.at.is_within(loop) for fetch in fetches) or _may_differ(loop.statement):
            continue
        if _is_steered(loop.statement, first):
            continue
        yield Fault(
            severity=Severity.WARNING,
            message=f"all {update.times} micro-batches of a window are the same batch",
            event=first,
            label="gets the same data on every pass",
            help="take a new batch inside the loop over the micro-batches",
            step=update.step,
            related=((fetches[-1].at.node, "runs once for the window"),),
            evidence=evidence(timeline, update, fetches[-1]),
            repairs=partial(_repairs, fetches[-1], loop.statement),
        )


def _may_differ(loop: nodes.For) -> bool:
    """Whether a pass uses its index other than in a test, draws at random or feeds the model."""
    if loop.iterable.last_name not in ("range", "trange"):
        return True
    body = list(nodes.walk(loop.body))
    parts = [part for statement in body for part in statement.expressions]
    tested = {p for test in parts if isinstance(test, nodes.Comparison) for p in flow.parts(test)}
    called = [part.last_name for part in parts if isinstance(part, nodes.Call)]
    return any(part.code == loop.target.code and part not in tested for part in parts) or any(
        name.startswith(("rand", "set_input")) or (name.endswith("_") and "grad" not in name)
        for name in called
    )


def _is_steered(loop: nodes.For, forward: Forward) -> bool:
    """Whether the forward pass follows a call made for its effect, or uses a last pass's value."""
    body = list(nodes.walk(loop.body))
    last = max(index for index, statement in enumerate(body) if statement in forward.at.path)
    carried = {name for statement in body for name in flow.mutated(statement)}
    for statement in body[: last + 1]:
        is_for_effect = isinstance(statement, nodes.Evaluate) and statement is not body[last]
        if is_for_effect or carried & flow.read(statement):
            return True
        carried -= flow.written(statement)
    return False


def _repairs(fetch: Fetch, loop: nodes.For, bench: Workbench) -> Iterator[Repair]:
    drawing = next((s for s in fetch.at.path if loop in s.following()), None)
    if not drawing:
        raise Unfixable("the batch does not come from a call beside the loop")
    outer = fetch.at.loop.length if fetch.at.loop else None
    if outer and outer.counts_data and not isinstance(drawing, nodes.Try):
        raise Unfixable("the loader would run out, as the outer loop counts its batches")
    batch = {name for inner in nodes.walk([drawing]) for name in flow.written(inner)}
    moved = [drawing]
    for statement in bench.effects.flow.between(drawing, loop):
        if statement.parent is loop.parent and batch & flow.read(statement):
            if not isinstance(statement, nodes.Assign):
                raise Unfixable("other code uses the batch before the loop")
            batch |= flow.written(statement)
            moved.append(statement)
    yield Repair(
        title="Take a new batch on each pass",
        grade=Grade.UNSAFE,
        edits=relocation.move_statements(bench, moved, loop.body[0], after=False),
        goal=_keeps_its_windows,
        reshapes=True,
    )


def _keeps_its_windows(before: Timeline, after: Timeline) -> bool:
    old, new = ([len(w.backwards) for w in training_in(t).windows] for t in (before, after))
    return old == new
