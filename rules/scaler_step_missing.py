"""A GradScaler scales the loss, but is left out of the step or misses its `update`.

## Why it matters

A plain step applies gradients that are some 65,536 times too large, and applies them even after an
overflow. Without `update` the scale never adapts, and the next `unscale_` or `step` raises.

## Example

```python
for x, y in loader:
    optimizer.zero_grad()
    scaler.scale(criterion(model(x), y)).backward()
    optimizer.step()
```

Use instead:

```python
for x, y in loader:
    optimizer.zero_grad()
    scaler.scale(criterion(model(x), y)).backward()
    scaler.step(optimizer)
    scaler.update()
```

## When it stays silent

- The scaler is switched off, or the gradients are unscaled by hand or by code that cannot be read.
- Another arm steps the same optimizer through the scaler.
- A framework owns the scaler, or a setting decides whether the loss is scaled.

## Fix

Safe: the step goes through the scaler, and `update` is added where it is missing. Beside
another optimizer that is unsafe, as the scaler raises on a step without gradients.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import (
    Backward,
    Clip,
    Event,
    May,
    ScalerUpdate,
    Step,
    Unscale,
    may_happen,
    only,
)
from accumlint.rule_api import (
    Edits,
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Unfixable,
    Window,
    Workbench,
    flow,
    names,
    nodes,
    quoted,
    rewriting,
    training_in,
)

CODE = "ACC305"


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates:
        window, step = update.windows[-1], update.step
        loss = window.backwards[-1].loss if window.backwards else None
        if not (loss and loss.is_scaled and loss.scaler and step.spelling):
            continue
        fault = partial(Fault, Severity.ERROR, step=step)
        scaler = loss.scaler.code if flow.variable(loss.scaler) else "scaler"
        if _is_left_scaled(window):
            yield fault(
                message=f"{quoted(step)} applies gradients that are still scaled",
                event=step,
                label="bypasses the scaler",
                help=f"call `{scaler}.step({step.spelling.code})`, and then `{scaler}.update()`",
                related=((window.backwards[-1].at.node, "the loss is scaled here"),),
                repairs=partial(_step_through, timeline, step, scaler),
            )
        elif step.scaler and _is_never_updated(timeline, window):
            yield fault(
                message=f"no `update` follows {quoted(step)}, so the next step raises",
                event=step,
                label="is never followed by `update`",
                help=f"call `{scaler}.update()` after the step",
                repairs=partial(_update_after, timeline, step, scaler),
                cause=window.backwards[-1].at.node,
            )
        elif step.scaler and (found := _skipped_update(timeline, window)):
            yield fault(
                message=f"a batch that is skipped after {quoted(found[0])} misses the scaler's"
                " `update`, so the next one raises",
                event=found[0],
                label="must be followed by `update` on every path",
                help=f"call `{scaler}.update()` for a skipped batch too",
                related=((found[1].test, "may skip it"),),
                repairs=partial(_update_on_a_skip, found[1], scaler),
            )


def _is_left_scaled(window: Window) -> bool:
    step, events = window.step, window.with_gradients
    if step.scaler or only(Unscale, events) or may_happen(May.SCALE | May.AVERAGE, events):
        return False
    if any(call.last_name == "get_scale" for call in _calls_around(step)):
        return False  # the factor may be allowed for elsewhere, as in the learning rate
    stepped = (c.arguments[:1] for c in _calls_around(step) if c.last_name in ("step", "unscale_"))
    return not any(
        step.spelling and a.code == step.spelling.code for given in stepped for a in given
    )


def _is_never_updated(timeline: Timeline, window: Window) -> bool:
    step = window.step
    is_looped = window.previous and step.at.loop and step.at.loop.statement
    if only(ScalerUpdate, timeline.events) or not (is_looped and step.scaler):
        return False
    given = (value for call in _calls_around(step) for value in (*flow.inputs(call), call.callee))
    is_shared = any(
        v.code.endswith((step.scaler.code, f"{step.scaler.code}.update")) for v in given
    )
    is_unread = may_happen(May.STEP, window.events) or "." in step.scaler.code
    has_consumer = any(s.function and s.function.is_generator for s in step.at.path)
    return not (is_shared or is_unread or has_consumer)


def _calls_around(step: Step) -> Iterator[nodes.Call]:
    """Those of the files that the way to the step leads through."""
    files = dict.fromkeys(top for s in step.at.path for top in s.outermost.siblings)
    return (call for statement in nodes.walk(list(files)) for call in flow.calls(statement))


def _skipped_update(timeline: Timeline, window: Window) -> tuple[Event, nodes.If] | None:
    """The call that needs an `update`, and a test of the gradients that may skip that."""
    events = [e for e in timeline.events if e.at.micro_batch == window.step.at.micro_batch]
    first = next((e for e in events if isinstance(e, Unscale) or e is window.step), None)
    update = next(iter(only(ScalerUpdate, events)), None)
    if not (first and update and update.at.tick > first.at.tick):
        return None
    own = next((s for s in first.at.path if s not in update.at.path), first.at.statement)
    norms = {
        name for clip in only(Clip, events) for name in nodes.assigned_names(clip.at.statement)
    }
    for test in nodes.walk(own.following()):
        if test is update.at.statement:
            break
        if isinstance(test, nodes.If) and _skips(test, update) and _is_on_gradients(test, norms):
            return first, test
    return None


def _is_on_gradients(test: nodes.If, norms: set[str]) -> bool:
    """A setting beside the test may be the one that switches the scaler off."""
    asked = ({part.last_name for part in flow.parts(each)} for each in flow.conjuncts(test.test))
    return all(norms & each or any(map(names.finiteness, each)) for each in asked)


def _skips(test: nodes.If, update: ScalerUpdate) -> bool:
    holds_it = test in update.at.path
    arm = _skipping_arm(test)
    if not (holds_it or isinstance(test.then[-1], nodes.Continue)):
        return False
    is_final = bool(arm) and isinstance(arm[-1], nodes.Break | nodes.Raise | nodes.Return)
    rest = nodes.walk([*arm, *(test.following() if holds_it else ())])
    return not is_final and test.parent in update.at.path and not any(map(_may_update, rest))


def _may_update(statement: nodes.Statement) -> bool:
    """Whether it names the scaler, or calls a helper that may."""
    called = (flow.variable(call.callee).removeprefix("self.") for call in flow.calls(statement))
    helpers = filter(str.isidentifier, called)
    is_named = any(map(names.scaler, nodes.mentioned_names(statement)))
    return is_named or not all(map(names.recording, helpers))


def _skipping_arm(test: nodes.If) -> list[nodes.Statement]:
    updates = any("update" in nodes.mentioned_names(s) for s in nodes.walk(test.then))
    return (
        test.otherwise if updates and not isinstance(test.then[-1], nodes.Continue) else test.then
    )


def _step_through(
    timeline: Timeline, step: Step, scaler: str, bench: Workbench
) -> Iterator[Repair]:
    call = step.at.node
    if not (isinstance(call, nodes.Call) and step.spelling) or flow.inputs(call):
        raise Unfixable("a scaler does not take a closure")
    tests = (s for b in only(Backward, timeline.events) for s in b.at.path if type(s) is nodes.If)
    if any(test not in step.at.path and not test.otherwise for test in tests):
        raise Unfixable("the scaler's step raises after a batch without a backward")
    edits = rewriting.replace(bench, call, f"{scaler}.step({step.spelling.code})")
    if not only(ScalerUpdate, timeline.events):
        edits += _insert_update(timeline, step, scaler, bench)
    is_alone = len(training_in(timeline).optimizers) == 1
    doubt = "" if is_alone else "the scaler's step raises while this optimizer has no gradients"
    yield _repair(f"Step through `{scaler}`", edits, doubt)


def _update_after(
    timeline: Timeline, step: Step, scaler: str, bench: Workbench
) -> Iterator[Repair]:
    yield _repair(f"Insert `{scaler}.update()`", _insert_update(timeline, step, scaler, bench))


def _insert_update(timeline: Timeline, step: Step, scaler: str, bench: Workbench) -> Edits:
    if len(training_in(timeline).optimizers) > 1:
        raise Unfixable("one `update` must follow the steps of all the optimizers")
    return (bench.layout.insert_after(step.at.statement, [f"{scaler}.update()"]),)


def _update_on_a_skip(test: nodes.If, scaler: str, bench: Workbench) -> Iterator[Repair]:
    code, layout = f"{scaler}.update()", bench.layout
    if arm := _skipping_arm(test):
        edit = layout.insert_before(arm[0], [code])
    else:
        edit = layout.insert_after(test, ["else:", layout.indent_step(test.then[0]) + code])
    yield _repair(f"Call `{code}` for a skipped batch too", (edit,))


def _repair(title: str, edits: Edits, doubt: str = "") -> Repair:
    return Repair(
        title=title,
        grade=Grade.SAFE,
        edits=edits,
        goal=_keeps_the_protocol,
        recounts=(ScalerUpdate,),
        doubt=doubt,
    )


def _keeps_the_protocol(_: Timeline, after: Timeline) -> bool:
    """Each of the scaler's steps has a scaled backward before it, and an `update` after it."""
    last = {update.at.micro_batch: update.at.tick for update in only(ScalerUpdate, after.events)}
    return all(
        window.step.at.tick < last.get(window.step.at.micro_batch, 0)
        and all(backward.loss.scaler for backward in window.backwards)
        for window in training_in(after).windows
        if window.step.scaler
    )
