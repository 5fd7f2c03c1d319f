"""After an evaluation, training goes on without `train()`.

## Why it matters

From the first evaluation on, dropout is off and batch norm uses and keeps the statistics that it
had by then. The training loss often looks better for it, and the model is worse.

## Example

```python
model = torch.nn.Sequential(torch.nn.Dropout(0.5), model)
model.train()
for epoch in range(3):
    for x, y in loader:
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()
    model.eval()
    print(criterion(model(inputs), labels).item())
```

Use instead:

```python
model = torch.nn.Sequential(torch.nn.Dropout(0.5), model)
for epoch in range(3):
    model.train()
    for x, y in loader:
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()
    model.eval()
    print(criterion(model(inputs), labels).item())
```

## When it stays silent

- Only a part of the model is put in evaluation mode, or all of it from some epoch on, or on a
  loop's last pass.
- The model was not seen to train in training mode before. A pretrained one may start without,
  and so may one that never gets a `train()` and has a part frozen.
- All its layers are in sight, and none acts by the mode. Or the project defines its own models,
  and has no such layer anywhere.
- A hook, a generator or a context manager calls `train()`, or the evaluation may end the loop.
- Code that cannot be read is given the model in between. An `eval()` there is not seen either.

## Fix

`train()` starts the next pass, or follows an evaluation that only runs now and then. It is safe if
the file calls the whole model's `train()`, no unread code gets the model after that, and every pass
evaluates, as later code then finds the model as before.
There is none if the file puts anything else in evaluation mode, which it might wake.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import Forward, May, ModeSwitch, may_happen, only
from accumlint.rule_api import (
    Fault,
    Grade,
    Parameters,
    Repair,
    Severity,
    Timeline,
    Unfixable,
    Workbench,
    flow,
    nodes,
    quoted,
    training_in,
)

CODE = "ACC801"


def check(timeline: Timeline) -> Iterator[Fault]:
    for switch in only(ModeSwitch, timeline.events):
        if switch.is_training is not False or not switch.at.passes:
            continue
        forwards, tick = _trained_forwards(timeline, switch.model), switch.at.tick
        after = next((forward for forward in forwards if forward.at.tick > tick), None)
        before = [f for f in forwards if after and f.at.site == after.at.site and f.at.tick < tick]
        if not (after and before and (loop := _shared_loop(switch, after))):
            continue
        began = _switches(timeline, switch.model, 0, before[0].at.tick)
        # Unread code that is given the model after its `train()` may freeze a part of it.
        is_stated = any(s.is_training and s.model.holds_any(switch.model) for s in began[-1:])
        began = [other for other in began if other.is_training is not None]
        is_held = not _may_be_set_back(timeline, switch, after)
        was_training = began[-1].is_training if began else _trains_as_built(timeline, switch)
        if is_held and was_training and switch.may_matter:
            yield Fault(
                severity=Severity.WARNING,
                message=f"after {quoted(switch)} training goes on in evaluation mode,"
                " with dropout off and batch norm frozen",
                event=switch,
                label="is never undone",
                help=f"call `{switch.spelling}.train()` before training goes on",
                related=((after.at.node, "then trains in evaluation mode"),),
                repairs=partial(_repairs, switch, after, loop, is_stated=is_stated),
                stands_alone=True,
            )


def _trains_as_built(timeline: Timeline, switch: ModeSwitch) -> bool:
    """Code that freezes a part, and never calls `train()`, may freeze all that has a mode."""
    frozen = (other for other in only(ModeSwitch, timeline.events) if other.is_training is False)
    parts = (other.model for other in frozen if switch.model.holds_any(other.model))
    return switch.was_built and all(part.holds_any(switch.model) for part in parts)


def _trained_forwards(timeline: Timeline, model: Parameters) -> list[Forward]:
    """The model's forward passes whose losses go into a step of its own weights."""
    found: set[Forward] = set()
    for window in training_in(timeline).windows:
        stepped = window.step.optimizer.parameters
        for loss in (backward.loss for backward in window.backwards):
            if stepped.overlaps(model) if stepped else len(loss.models.modules) == 1:
                found.update(f for f in loss.forwards if model.holds_any(f.model))
    return sorted(found, key=lambda forward: forward.at.tick)


def _shared_loop(switch: ModeSwitch, forward: Forward) -> nodes.Statement | None:
    """The innermost loop around both, unless each of its passes makes another model."""
    loops = [p.loop for p in switch.at.passes if forward.at.is_within(p.loop)]
    return loops[-1].statement if loops and switch.made < loops[-1].made else None


def _switches(timeline: Timeline, model: Parameters, start: int, end: int) -> list[ModeSwitch]:
    """Those in between that may be about the model: all but those of another optimizer's."""
    stepped = (optimizer.parameters for optimizer in training_in(timeline).optimizers)
    others = [parameters for parameters in stepped if not parameters.overlaps(model)]
    return [
        switch
        for switch in only(ModeSwitch, timeline.events)
        if start < switch.at.tick < end and not any(map(switch.model.overlaps, others))
        if switch.is_training is not False or switch.model.holds_any(model)
    ]


def _may_be_set_back(timeline: Timeline, switch: ModeSwitch, forward: Forward) -> bool:
    start, end = switch.at.tick, forward.at.tick
    between = [event for event in timeline.events if start < event.at.tick < end]
    others = _switches(timeline, switch.model, start, end)
    return any(s.is_training is not False for s in others) or may_happen(May.STEP, between)


def _repairs(
    switch: ModeSwitch,
    forward: Forward,
    loop: nodes.Statement,
    bench: Workbench,
    *,
    is_stated: bool,
) -> Iterator[Repair]:
    if any(_may_freeze(statement, switch) for statement in bench.effects.statements):
        raise Unfixable("that may also wake a part that is frozen on purpose")
    code, evaluation = f"{switch.spelling}.train()", switch.at.statement
    if isinstance(evaluation, nodes.If) and not evaluation.otherwise:
        last = evaluation.then[-1]
        is_jump = isinstance(last, nodes.JUMPS)
        edit = (bench.layout.insert_before if is_jump else bench.layout.insert_after)(last, [code])
    elif evaluation.function is loop.function:
        place = forward.at.path[forward.at.path.index(loop) + 1]
        edit = bench.layout.insert_before(place, [code])
    else:
        return
    # Only an evaluation on every pass leaves later code the model in the mode that it had.
    is_sure = evaluation.parent is loop and not isinstance(evaluation, nodes.If)
    is_sure &= not any(
        isinstance(s, nodes.JUMPS) and s.function is loop.function for s in nodes.walk([loop])
    )
    grade = Grade.SAFE if is_stated and is_sure else Grade.UNSAFE
    yield Repair(title=f"Insert `{code}`", grade=grade, edits=(edit,))


def _may_freeze(statement: nodes.Statement, switch: ModeSwitch) -> bool:
    """Whether it takes something else out of training mode, which may be a part of the model."""
    leaving = (
        call
        for call in flow.calls(statement)
        if call.last_name == "eval" or (call.last_name == "train" and len(flow.inputs(call)) == 1)
    )
    subjects = (getattr(c.callee, "owner", None) for c in leaving if c is not switch.at.node)
    model = switch.spelling.rpartition(".")[2]
    is_by_hand = any(target.last_name == "training" for target in statement.targets)
    return is_by_hand or any(s and not s.code.endswith(model) for s in subjects)
