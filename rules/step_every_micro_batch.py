"""The loop is written to accumulate, yet the optimizer steps on every micro-batch.

## Why it matters

If the clearing waits for the window but the step does not, the first micro-batch is applied N
times, the second N - 1 times, and so on. If a framework was given N and divides by it, each
micro-batch makes its own update at 1/N of the strength. If the script has a setting for N and never
gives it to its `Accelerator`, that is a warning, as the launcher may supply another.

## Example

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    optimizer.step()
    if (i + 1) % accum == 0:
        optimizer.zero_grad()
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

- DeepSpeed engines, and prepared optimizers under Accelerate's `accumulate()`, which wait by
  themselves.
- A periodic clear stands beside one that runs on every batch, or with a reader of the gradients, as
  for pruning.

## Fix

Safe: the step goes under the guard, or after the inner loop, with the clipping, scaler and
scheduler calls around it. If that would take it past code that looks at the weights, it gets
the guard's test where it stands. There is none for a missing `accumulate()`.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

from accumlint.events import Clear, Clip, May, Step, Unknown, may_happen, only
from accumlint.rule_api import (
    Effect,
    Fault,
    Grade,
    Guard,
    Quantity,
    Repair,
    Severity,
    Timeline,
    Training,
    Unfixable,
    Update,
    Workbench,
    evidence,
    guards,
    is_window_loop,
    names,
    nodes,
    pacing,
    quoted,
    relocation,
    rewriting,
    scaling,
    training_in,
    uses_every_backward,
)

CODE = "ACC103"
EXPLAINS = ("ACC102",)


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        backwards = update.windows[-1].backwards
        if (guard := update.launchers_guard) and guard.period.spelling:
            yield _fault_of_unused_setting(update, guard)
        is_unpaced = update.length == 1 and backwards and not update.step.at.guards
        if not is_unpaced or timeline.has_single_windows or len(update.windows) < 2:
            continue
        paced = _paced_call(timeline, update)
        if not paced and _steps_in_inner_loop(training, update):
            yield _fault_in_inner_loop(timeline, update)
        elif paced or (
            backwards[-1].divisor and not may_happen(May.SCALE, update.windows[-1].events)
        ):
            yield _fault(timeline, update, paced)


def _fault_of_unused_setting(update: Update, guard: Guard) -> Fault:
    setting = guard.period.spelling
    return Fault(
        severity=Severity.WARNING,
        message=f"the `Accelerator` never gets `{setting}`,"
        f" so {quoted(update.step)} updates on every micro-batch",
        event=update.step,
        label="runs on every micro-batch, unless the launcher sets N",
        help=f"pass `gradient_accumulation_steps={setting}` to the `Accelerator`",
        step=update.step,
        related=((guard.test, "the loop is written to accumulate"),),
        cause=guard.test,
    )


def _paced_call(timeline: Timeline, update: Update) -> Clear | Clip | None:
    """A clear or a clip that waits for a window, in the loop whose step does not."""
    step, training = update.step, training_in(timeline)
    calls = [
        event
        for event in training.events
        if isinstance(event, Clear | Clip) and training.serves(event, step.optimizer)
        if step.at.loop and event.at.is_within(step.at.loop)
    ]
    steps = (other for other in only(Step, training.events) if other.optimizer is step.optimizer)
    taken = {guard.test for other in steps for guard in other.at.guards}  # by another update
    for call in calls:
        guard = call.at.guards[-1] if call.at.guards else None
        alike = [other for other in calls if type(other) is type(call)]
        # Both arms of a test may have one.
        served = {other.at.micro_batch for other in alike}
        is_everywhere = all(w.step.at.micro_batch in served for w in update.windows)
        is_only_one = all(other.at.guards for other in alike) and not is_everywhere
        if guard and guard.test not in taken and is_only_one and guard.period.loop is step.at.loop:
            is_for_logging = names.harmless(guard.period.spelling.rpartition(".")[2])
            is_window = scaling.is_meant_as_window(guard.period, timeline)
            under = (e for e in only(Unknown, training.events) if guard.path[-1] in e.at.path)
            is_for_a_reader = may_happen(May.READ, (e for e in under if not e.is_guess))
            if is_window or (isinstance(call, Clear) and not (is_for_logging or is_for_a_reader)):
                return call
    return None


def _steps_in_inner_loop(training: Training, update: Update) -> bool:
    """Two of three must say that the step's loop is a window: its names, the loss, the clearing."""
    loop, backward = update.step.at.loop, next(iter(update.windows[0].backwards), None)
    if not (loop and loop.length and backward and backward.at.is_within(loop)):
        return False
    if len(update.step.at.passes) < 2 or loop.length.counts_data or loop.length == Quantity(1):
        return False
    is_divided = scaling.divides_by(backward, loop.length)
    return is_window_loop(loop) + is_divided + training.is_cleared_around(update) >= 2


def _fault_in_inner_loop(timeline: Timeline, update: Update) -> Fault:
    loop = update.step.at.passes[-1].loop.statement
    return replace(
        _fault(timeline, update, None),
        help="step once, after the loop over the micro-batches",
        related=((loop, "the loop is written to accumulate"),) if loop else (),
        repairs=partial(_move_out, update),
    )


def _move_out(update: Update, bench: Workbench) -> Iterator[Repair]:
    path, loop = update.step.at.path, update.step.at.passes[-1].loop.statement
    if loop in path[:-1] and loop:
        parts = _parts_of_update(bench, path[path.index(loop) + 1], loop)
        edits = relocation.move_statements(bench, parts, loop, after=True)
        yield Repair(
            title=f"Move {quoted(update.step)} after the inner loop",
            grade=Grade.SAFE,
            edits=edits,
            goal=uses_every_backward,
            reshapes=True,
        )


def _fault(timeline: Timeline, update: Update, paced: Clear | Clip | None) -> Fault:
    backward = update.windows[-1].backwards[-1]
    if paced:
        related = paced.at.guards[-1].test, "the loop is written to accumulate"
        remedy = f"step only when the window closes, like {quoted(paced)}"
    else:
        related = backward.at.node, "the framework divides by its number of micro-batches"
        remedy = "put the loop's body under `with accelerator.accumulate(model):`"
        if any("accumulate" in nodes.mentioned_names(s) for s in update.step.at.path):
            remedy = "step the optimizer that `prepare` returns"
    return Fault(
        severity=Severity.ERROR,
        message=f"{quoted(update.step)} updates on every micro-batch,"
        " so the loop does not accumulate",
        event=update.step,
        label="runs on every micro-batch",
        help=remedy,
        step=update.step,
        related=(related,),
        evidence=evidence(timeline, update, update.step),
        repairs=partial(_repairs, timeline, update, paced.at.guards[-1]) if paced else None,
    )


def _repairs(
    timeline: Timeline, update: Update, guard: Guard, bench: Workbench
) -> Iterator[Repair]:
    holder, test = guard.path[-1], guard.test
    anchor = next((s for s in update.step.at.path if s in holder.siblings), None)
    if not (anchor and isinstance(holder, nodes.If) and isinstance(test, nodes.Expression)):
        return
    parts = _parts_of_update(bench, anchor, holder)
    paced = {s for event in timeline.events if event.at.guards for s in event.at.path}
    if paced.intersection(parts):
        raise Unfixable("a call beside the step keeps a pace of its own")
    goal = partial(guards.has_whole_windows, timeline)
    repair = partial(Repair, grade=Grade.SAFE, goal=goal, reshapes=True)
    preparing, is_above = _preparing(bench, holder), holder in parts[-1].following()
    with bench.attempt():
        place = preparing or holder.then[0 if is_above else -1]
        edits = relocation.move_statements(
            bench, parts, place, after=bool(preparing) or not is_above
        )
        yield repair(title=f"Move {quoted(update.step)} under the window's guard", edits=edits)
    tests, operation = [test.code], guard.period.operation
    if operation and guard.period.is_remainder and not preparing:  # the guard may open each window
        tests.append(f"{rewriting.shifted(operation.left, 1)} % {operation.right.code} == 0")
    for code in tests if not (preparing and is_above) else ():
        if code != test.code:
            pacing.require_plain_windows(bench, guard)
        edits = relocation.wrap(bench, parts, f"if {code}:")
        yield repair(title=f"Put {quoted(update.step)} under `if {code}:`", edits=edits)


def _preparing(bench: Workbench, guard: nodes.If) -> nodes.Statement | None:
    """The last statement under the guard that averages or clips the gradients for a step."""
    found = None
    for statement in guard.then:
        effects = bench.effects.of([statement])
        if effects & Effect.CLEAR and effects & Effect.GRADIENT:
            raise Unfixable("the step belongs in the middle of a helper")
        if effects & Effect.CLEAR:
            break
        if effects & (Effect.GRADIENT | Effect.CLIP | Effect.UNSCALE):
            found = statement
    return found


def _parts_of_update(
    bench: Workbench, step: nodes.Statement, guard: nodes.Statement
) -> list[nodes.Statement]:
    """The step, with the clipping, scaler, scheduler and clearing calls right around it."""

    def belongs(statement: nodes.Statement) -> bool:
        effects = bench.effects.of([statement]) & Effect.TRAINING
        updates_scaler = "update" in (mentioned := nodes.mentioned_names(statement)) and any(
            map(names.scaler, mentioned)
        )
        is_part = updates_scaler or (bool(effects) and not effects & Effect.BACKWARD)
        return is_part and statement is not guard

    runs = (list(run) for is_part, run in groupby(step.siblings, belongs) if is_part)
    parts = next((run for run in runs if step in run), None)
    if not parts:
        raise Unfixable
    return parts
