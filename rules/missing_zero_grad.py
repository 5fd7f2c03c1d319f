"""Gradients that a step has applied are still there at the next backward.

## Why it matters

PyTorch adds each backward to `.grad`. Without clearing, every update repeats all earlier ones, and
the steps grow without bound. The usual causes are a clear that is missing, runs once an epoch, runs
in one branch only, names the wrong optimizer, or lacks its parentheses.

## Example

```python
for x, y in loader:
    loss = criterion(model(x), y)
    loss.backward()
    optimizer.step()
```

Use instead:

```python
for x, y in loader:
    loss = criterion(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
```

## When it stays silent

- Gradients are cleared by hand, as with `p.grad = None`.
- A caller, or a call that can reach the model or the optimizer and cannot be read, may clear them.
- The clearing is on a window guard and the step is not: there the step is misplaced.
- The loop clears on some passes, and how often it steps could not be worked out.
- One of several optimizers clears only from some epoch on, and its weights may be frozen till then.
- The optimizer holds plain tensors that no loss uses, or that another optimizer may hold too.
- The gradients are changed in place after the step, as for momentum or error feedback.
- Each pass corrects by hand a gradient that an earlier loop has worked out.
- The pass's first step is a trial: the weights are set back to a copy before the second.
- The step's loop is set to run once, as with `critic_steps = 1`, and the loop around it clears.

## Fix

Safe: a clear goes before the backward, or after the step if the loop accumulates. It is offered
only where each step then gets exactly its own window's gradients. It is unsafe if the step has a
condition that may either skip a batch or close a window, if an inner loop clears for backwards
of its own, or if the optimizer or its weights change as training goes on.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from accumlint.events import Clear, May, Step, UncalledClear, may_happen, only
from accumlint.rule_api import (
    Edits,
    Effect,
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Training,
    Unfixable,
    Update,
    Window,
    Workbench,
    evidence,
    flow,
    idioms,
    names,
    nodes,
    pacing,
    quoted,
    relocation,
    rewriting,
    training_in,
)

CODE = "ACC102"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        stale = [window for window in update.all_windows if _is_stale(training, window)]
        stale = [window for window in stale if not _is_a_pass_too_many(training, update, window)]
        if stale and not (_may_clear_in_time(timeline, update) or _is_recursive(training, update)):
            yield _fault(timeline, update, stale[-1])


def _is_stale(training: Training, window: Window) -> bool:
    if not training.lacks_clear(window) or may_happen(May.CLEAR, window.events):
        return False
    # What is done to the gradients after their step is done for the next one.
    by_hand = (e for e in window.lead_in if _changes_gradients(e.at.statement))
    return not (may_happen(May.SCALE, by_hand) or _follows_a_trial(window))


def _changes_gradients(statement: nodes.Statement) -> bool:
    """In place, as `p.grad.mul_(0.9)` and `p.grad *= 0.9` do."""
    is_in_place = any(call.last_name.endswith("_") for call in flow.calls(statement))
    is_stored = any("grad" in flow.variable(target).split(".") for target in statement.targets)
    return is_stored or (is_in_place and "grad" in nodes.mentioned_names(statement))


def _follows_a_trial(window: Window) -> bool:
    """Whether the pass's first step is taken back, so that its gradients are yet to be applied."""
    assert window.previous
    trial = window.previous.step.at
    if trial.passes != window.step.at.passes:
        return False
    earlier = flow.earlier_in_pass(trial.statement)
    copies = (s for s in earlier if nodes.mentioned_names(s) & {"clone", "deepcopy"})
    saved = {name for s in copies if idioms.sees_the_update(s) for name in flow.written(s)}
    later = flow.earlier_in_pass(window.step.at.statement)
    between = (s for s in later if s not in earlier and isinstance(s, nodes.Evaluate | nodes.For))
    return any(saved & flow.read(s) and idioms.sees_the_update(s) for s in between)


def _is_a_pass_too_many(training: Training, update: Update, window: Window) -> bool:
    """Whether it repeats a step whose loop is set to run once, within a loop that clears."""
    loop = window.step.at.loop
    is_once = loop is not None and loop.length is not None and loop.length.default == 1
    is_repeat = window.previous is not None and window.previous.step.at.loop is loop
    return is_once and is_repeat and training.is_cleared_around(update)


def _is_recursive(training: Training, update: Update) -> bool:
    """Whether each pass corrects a gradient that another loop has worked out, as in SARAH."""
    first, loop = update.all_windows[0], update.step.at.loop
    is_given = loop is not None and not any(b.at.is_within(loop) for b in first.backwards)
    by_hand = (e for e in update.windows[-1].events if _changes_gradients(e.at.statement))
    return is_given and training.is_cleared_around(update) and may_happen(May.SCALE, by_hand)


def _may_clear_in_time(timeline: Timeline, update: Update) -> bool:
    """Whether the loop clears now and then, and the replay has only guessed how often it must."""
    training, step, loop = training_in(timeline), update.step, update.step.at.loop
    if not loop:
        return False
    clears = [c for c in only(Clear, timeline.events) if training.serves(c, step.optimizer)]
    in_this_run = any(clear.at.loop is loop for clear in clears)
    in_another_run = any(c.at.loop is not loop and loop.statement in c.at.path for c in clears)
    return (in_another_run and _may_be_frozen(training, update)) or (
        in_this_run and any(map(update.depends_on, timeline.unread_tests))
    )


def _may_be_frozen(training: Training, update: Update) -> bool:
    """One of several optimizers needs no clear in the epochs in which its weights are frozen."""
    forwards = (f for backward in update.windows[-1].backwards for f in backward.loss.forwards)
    return len(training.optimizers) > 1 and any(forward.may_be_frozen for forward in forwards)


def _fault(timeline: Timeline, update: Update, window: Window) -> Fault:
    assert window.previous
    backward, step = window.backwards[0], window.previous.step
    typos = only(UncalledClear, window.events)[:1]
    related = [(step.at.node, "nothing clears the gradients after this step")]
    related += [(typo.at.node, "this is never called") for typo in typos]
    return Fault(
        severity=Severity.ERROR,
        message=f"{quoted(backward)} adds to gradients that {quoted(step)} has already applied",
        event=backward,
        label="starts from the last update's gradients",
        help="clear the gradients once per update",
        step=step,
        related=tuple(related),
        evidence=evidence(timeline, update, backward, (window.previous, window)),
        repairs=partial(_repairs, timeline, update, window),
    )


def _repairs(
    timeline: Timeline, update: Update, window: Window, bench: Workbench
) -> Iterator[Repair]:
    assert window.previous
    if (remainder := update.unread_remainder) and not timeline.has_single_windows:
        raise Unfixable(f"`{remainder.code}` may make the loop accumulate")
    if _may_be_a_window(training_in(timeline), update) or _has_stalled_clear(update, bench):
        raise Unfixable("the loop may be meant to accumulate, with its step misplaced")
    goal = partial(_starts_clean, window)
    for typo in only(UncalledClear, window.events)[:1]:
        edits = rewriting.append(bench, typo.at.node, "()")
        yield Repair(title="Add the missing parentheses", grade=Grade.SAFE, edits=edits, goal=goal)
    first = window.backwards[0].at
    lines = relocation.clearing(bench, window.previous.step)
    opening = next((s for s in first.path if s not in window.step.at.path), first.statement)
    may_wait = _may_wait(window, bench)
    candidates: list[tuple[str, Edits]] = []
    subject = f"`{lines[0]}`" if len(lines) == 1 else "a clear"
    # Under a framework's gate, a clear before backward would run on the window's last micro-batch.
    is_gated = any(guard.condition for guard in window.step.at.guards)
    for statement in () if may_wait or is_gated else (opening, first.statement):
        with bench.attempt():
            edit = bench.layout.insert_before(statement, lines)
            candidates.append((f"Insert {subject} before the backward", (edit,)))
    inserted = relocation.insert_after_update(
        bench, timeline, window.previous, lines, only_with_it=may_wait
    )
    after = [(f"Insert {subject} after the step", edits) for edits in inserted]
    is_late = update.length > 1 or window.step.divisor
    at_the_start = pacing.clear_at_the_start(bench, update, lines, None) if update.guard else ()
    starts_late = len(window.step.at.guards) > len(first.guards)
    starts_late &= not (update.accumulates or is_gated)
    may_not_step = may_wait or starts_late or update.is_inverted
    doubt = _doubt(training_in(timeline), window, may_not_step=may_not_step)
    if _has_unseen_rival(window, bench):
        doubt = "another optimizer steps in the other arm, and may need a clear too"
    for title, edits in chain(after if is_late else (), candidates, after, at_the_start):
        yield Repair(title=title, grade=Grade.SAFE, edits=edits, goal=goal, doubt=doubt)


def _doubt(training: Training, window: Window, *, may_not_step: bool) -> str:
    """Why it is not clear which of a pass's backwards the update is meant to use."""
    if window.may_have_a_probe:
        return "a backward whose gradients are read, as for an attack, may not be meant to count"
    if may_not_step:
        return "the backward of a pass that does not step would count in the next update"
    depth, loop = len(window.step.at.passes), window.step.at.loop
    stepping = {other.step.at.loop for other in training.windows}
    inner = (c.at for c in only(Clear, training.events) if len(c.at.passes) > depth)
    if loop and any(loop.statement in at.path and at.loop not in stepping for at in inner):
        return "an inner loop clears for backwards of its own, and the last of those would count"
    owned, own = window.step.optimizer.parameters, window.backwards[0]
    for other in training.windows:
        theirs = other.step.optimizer.parameters
        is_listed = other.step.at.node is window.step.at.node
        if is_listed and theirs != owned and theirs.overlaps(owned):
            return "the next optimizer that steps here shares some of these weights"
        earlier = (b for b in other.backwards if b.at.passes == own.at.passes)
        shared = (b for b in earlier if b.at.tick < own.at.tick and b.loss.models.overlaps(owned))
        # A GAN's second loss goes through the other network, and that of a second head does not.
        if theirs and not theirs.overlaps(own.loss.models) and any(shared):
            return "an earlier loss reaches these weights too, and may be meant to train them"
    return ""


def _has_unseen_rival(window: Window, bench: Workbench) -> bool:
    """Whether a test that is left to the epoch chooses between two optimizers' steps."""
    step, backward = window.step, window.backwards[-1]
    seen = {s for t in bench.timelines for other in only(Step, t.events) for s in other.at.path}
    around = [s for s in step.at.path if s not in backward.at.path]
    unseen = (s for s in nodes.walk(around) if s not in seen and not s.blocks)
    own = nodes.last_name(step.spelling)
    return any(
        bench.effects.of([s]) & Effect.STEP and own not in nodes.mentioned_names(s) for s in unseen
    )


def _may_be_a_window(training: Training, update: Update) -> bool:
    """If the step's loop is no epoch and is cleared around, the step may be what is misplaced."""
    passes = update.step.at.passes
    if len(passes) < 2 or update.length > 1 or not training.is_cleared_around(update):
        return False
    own, outer = passes[-1].loop, passes[-2].loop.statement
    is_epoch = own.length and own.length.counts_data
    return not (is_epoch or (outer and any(map(names.epoch, nodes.assigned_names(outer)))))


def _has_stalled_clear(update: Update, bench: Workbench) -> bool:
    """A clear under a guard that never opens says that the loop was meant to accumulate."""
    path, loop = update.step.at.path, update.step.at.loop
    inside = path[path.index(loop.statement) + 1 :] if loop and loop.statement in path else path
    seen = {s for t in bench.timelines for clear in only(Clear, t.events) for s in clear.at.path}
    guards = (s for near in inside for s in near.siblings if isinstance(s, nodes.If))
    return any(
        guard not in seen and not isinstance(guard.then[-1], nodes.JUMPS)
        for guard in guards
        if bench.effects.of([guard]) & Effect.CLEAR and not _skips_for_nan(guard)
    )


def _skips_for_nan(guard: nodes.If) -> bool:
    tests = (s for s in nodes.walk([guard]) if isinstance(s, nodes.If))
    return any(names.finiteness(name) for test in tests for name in nodes.mentioned_names(test))


def _may_wait(window: Window, bench: Workbench) -> bool:
    """Whether a condition that the replay cannot read may be a window's guard."""
    backward, step = window.backwards[-1].at, window.step.at
    paced = {guard.path[-1] for guard in step.guards}
    around = [s for s in step.path if isinstance(s, nodes.If) and s not in backward.path]
    conditions = [s for s in around if not all(bench.effects.of(b) & Effect.STEP for b in s.blocks)]
    conditions += relocation.exits_between(bench, backward.statement, step.statement)
    return any(
        not any(map(names.finiteness, nodes.mentioned_names(condition)))
        for condition in conditions
        if condition not in paced
    )


def _starts_clean(window: Window, before: Timeline, after: Timeline) -> bool:
    """In a GAN the other network's backward must not reach this step either."""
    training = training_in(after)
    return all(
        set(training.gradients_at(new)) <= set(new.backwards)
        for old, new in zip(training_in(before).windows, training.windows, strict=True)
        if old is window
    )
