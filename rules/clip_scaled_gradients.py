"""Gradients are clipped while a GradScaler's factor is still on them.

## Why it matters

The scaled gradients are some 65,536 times too large, so they are always clipped. The scaler then
divides them, which leaves an update of almost nothing.

## Example

```python
for x, y in loader:
    optimizer.zero_grad()
    scaler.scale(criterion(model(x), y)).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
```

Use instead:

```python
for x, y in loader:
    optimizer.zero_grad()
    scaler.scale(criterion(model(x), y)).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
```

## When it stays silent

- The clip unscales by itself, as Accelerate's and Fabric's do, or its limit allows for the scale.
- The clip is a project's own helper that cannot be read, and may unscale.
- Scaling and unscaling hang on separate tests of one precision setting.

## Fix

Safe: `unscale_` goes before the clip, under the conditions of the scaler's step, if no path then
unscales twice or without a scaler. It is unsafe if the optimizer has only a part of the clipped
model, and the rest is not frozen.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Backward, Clip, May, Step, Unscale, may_happen, only
from accumlint.rule_api import (
    Effect,
    Fault,
    Grade,
    Parameters,
    Repair,
    Severity,
    Timeline,
    Training,
    Unfixable,
    Window,
    Workbench,
    evidence,
    nodes,
    quoted,
    relocation,
    training_in,
)

CODE = "ACC303"
_WIDER = "the clip also counts weights that the optimizer lacks, and theirs stay scaled"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        for clip, backward in _clips_of_scaled(training, update.windows[-1]):
            yield Fault(
                severity=Severity.ERROR,
                message=f"{quoted(clip)} clips gradients that are still scaled,"
                " so next to nothing is left once they are unscaled",
                event=clip,
                label="meets gradients that are thousands of times too large",
                help="call the scaler's `unscale_` before clipping"
                if update.step.scaler or backward.loss.scaler
                else "clip with the framework's own call, or in its hook before the step",
                step=update.step,
                related=((backward.at.node, "the loss is scaled here"),),
                evidence=evidence(timeline, update, clip),
                repairs=partial(_repairs, training, clip, update.windows[-1]),
                cause=update.step.at.node,
            )


def _clips_of_scaled(training: Training, window: Window) -> Iterator[tuple[Clip, Backward]]:
    scaled = None
    for event in window.events if only(Clip, window.events) else ():
        is_own = training.serves(event, window.step.optimizer)
        if isinstance(event, Backward) and event in window.backwards:
            scaled = event if event.loss.is_scaled else None
        elif not scaled:
            continue
        elif isinstance(event, Clip) and is_own and not event.unscales:
            yield event, scaled
        elif (isinstance(event, Unscale | Clip) and is_own) or may_happen(May.SCALE, [event]):
            scaled = None
        elif isinstance(event, Unscale) and not any(window.step.optimizer.parameters.modules):
            scaled = None  # it cannot be told whose parameters a later clip means


def _repairs(training: Training, clip: Clip, window: Window, bench: Workbench) -> Iterator[Repair]:
    step = window.step
    scope = step.at.statement.function
    around = [s for s in clip.at.path if s not in step.at.path and s.function is scope]
    is_shared = sum(training.serves(clip, optimizer) for optimizer in training.optimizers) > 1
    if not (step.scaler and step.spelling and around) or is_shared:
        return
    place = next((s for s in around if isinstance(s, nodes.Loop)), around[-1])
    clipping = [s for s in around[0].siblings if bench.effects.of([s]) & Effect.CLIP]
    if len(clipping) > 1:  # each may have a condition of its own, and one call serves them all
        place = clipping[0]
    if relocation.exits_between(bench, place, step.at.statement):
        raise Unfixable(
            "a batch can be skipped before the step, and the next `unscale_` would raise"
        )
    is_caught = any(isinstance(statement, nodes.Try) for statement in clip.at.path)
    if is_caught and "error_if_nonfinite" in clip.at.node.code:
        raise Unfixable("the clip may raise before the step, and the next `unscale_` would too")
    doubt = _WIDER if _is_wider(clip, step) and not bench.effects.may_freeze else ""
    between = bench.effects.flow.between(window.backwards[-1].at.statement, step.at.statement)
    if any("get_scale" in nodes.mentioned_names(statement) for statement in between):
        raise Unfixable("the loop allows for the scale by hand before the step")
    for late in only(Unscale, window.events):
        edits = relocation.move(bench, late, around[0], after=False)
        yield Repair(
            title=f"Move {quoted(late)} before the clipping",
            grade=Grade.SAFE,
            edits=edits,
            goal=_unscales_once,
            doubt=doubt,
        )
    if not bench.effects.of(around[0].siblings) & Effect.UNSCALE:
        code = f"{step.scaler.code}.unscale_({step.spelling.code})"
        for lines in ([code], relocation.as_often_as(bench, step, place, [code])):
            yield Repair(
                title=f"Insert `{code}`",
                grade=Grade.SAFE,
                edits=(bench.layout.insert_before(place, lines),),
                goal=_unscales_once,
                recounts=(Unscale,),
                doubt=doubt,
            )


def _is_wider(clip: Clip, step: Step) -> bool:
    target, owned = clip.target, step.optimizer.parameters
    return (
        isinstance(target, Parameters) and target.holds_any(owned) and not owned.holds_any(target)
    )


def _unscales_once(before: Timeline, after: Timeline) -> bool:
    """A second `unscale_` raises, and so does one on a path that has no scaler."""
    for window in training_in(after).windows:
        count = sum(
            call.optimizer is window.step.optimizer for call in only(Unscale, window.events)
        )
        if count > bool(window.step.scaler):
            return False
    return len(only(Unscale, after.events)) - len(only(Unscale, before.events)) <= len(
        only(Step, after.events)
    )
