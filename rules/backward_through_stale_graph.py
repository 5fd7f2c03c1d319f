"""A backward uses a forward pass that was made before a step changed its weights.

## Why it matters

Usually PyTorch raises. With a single layer, a fused optimizer or autocast it does not, and the
gradient belongs to weights that no longer exist.

## Example

```python
for x, y in loader:
    optimizer.zero_grad()
    output = model(x)
    criterion(output, y).backward(retain_graph=True)
    optimizer.step()
    optimizer.zero_grad()
    output.square().mean().backward()
    optimizer.step()
```

Use instead:

```python
for x, y in loader:
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
```

## When it stays silent

- The reused tensor is detached, or comes from weights that the step did not touch.
- The model returns several values, of which some may have no graph.
- It is not in sight which weights the optimizer owns.

## Fix

None: repeating the forward pass and merging the two updates train differently.
"""

from collections.abc import Iterator

from accumlint.events import Backward, Forward, only
from accumlint.rule_api import (
    Fault,
    Severity,
    Timeline,
    Training,
    Window,
    nodes,
    quoted,
    training_in,
)

CODE = "ACC603"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    order = {event: index for index, event in enumerate(timeline.events)}
    windows = [window for window in training.windows if window.backwards]
    for backward in only(Backward, timeline.events):
        # What is carried over from an earlier batch may be detached where the replay cannot see.
        forwards = [
            f
            for f in backward.loss.forwards
            if f.at.passes[-1] in backward.at.passes and f.spelling and _takes_data(f)
        ]
        for forward in sorted(forwards, key=order.__getitem__):
            between = (w for w in windows if order[forward] < order[w.step] < order[backward])
            if step := next(
                (w.step for w in between if _changes(training, w, forward, backward)), None
            ):
                yield Fault(
                    severity=Severity.ERROR,
                    message=f"{quoted(backward)} uses a forward pass from before {quoted(step)},"
                    " so it raises or is stale",
                    event=backward,
                    label="goes through weights that have changed",
                    help="run the forward pass again after the step, or call every backward"
                    " before it",
                    related=(
                        (forward.at.node, "the forward pass"),
                        (step.at.node, "changes its weights"),
                    ),
                )
                break


def _takes_data(forward: Forward) -> bool:
    """A module that only returns its parameter, such as a learned temperature, saves no weight."""
    call = forward.at.node
    return not isinstance(call, nodes.Call) or bool(call.arguments or call.keywords)


def _changes(training: Training, window: Window, forward: Forward, backward: Backward) -> bool:
    """Whether the step owns the whole model alone, or was itself trained on this very loss."""
    optimizer = window.step.optimizer
    owned = optimizer.parameters
    if owned.overlaps(forward.model) and backward.loss.sources:
        is_same_loss = all(b.loss.sources == backward.loss.sources for b in window.backwards)
        if is_same_loss and backward.loss.forwards == {forward}:
            return True
    if all(b.loss.models.excludes(forward.model) for b in window.backwards):
        return False  # a step leaves weights without gradients alone
    if any(isinstance(target, nodes.Display) for target in forward.at.statement.targets):
        return False  # of several results, some may be plain data
    rivals = (other.parameters for other in training.optimizers if other is not optimizer)
    return owned.holds_any(forward.model) and not any(r.overlaps(forward.model) for r in rivals)
