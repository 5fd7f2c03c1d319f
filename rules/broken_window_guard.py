"""The guard does not give one update for every N micro-batches.

## Why it matters

A slip in the guard leaves the loop running and the model untrained, or trained on other batches
than intended. `i + 1 % N` is never 0. A bare `(i + 1) % N`, or an inverted flag, updates on all but
every Nth micro-batch. A counter that is never raised or never reset keeps the guard open or shut. A
backward under the guard drops all micro-batches but the last. DeepSpeed counts calls of `step`, so
under a guard, or after an inner loop over the window, its window becomes N times N. Accelerate
counts entries to `accumulate()`, so a step may never meet the end of a window if it has a guard of
its own, or if two such blocks take turns.

## Example

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if i + 1 % accum == 0:
        optimizer.step()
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

- The guard paces something else: a critic ratio, a delayed policy update, logging or saving.
- Every Nth gradient is read in place of a step, as for pruning, or another call takes its place.
- The counter may be raised by code that the replay did not see.
- The inner loop before DeepSpeed's `step` goes over the parts of one micro-batch.

## Fix

Safe: the one change to the guard, the counter or the backward's place after which the replay shows
whole windows. There is none if no single change does that, nor for a `step` after an inner loop.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from accumlint.events import (
    Backward,
    EngineStep,
    Event,
    HeldStep,
    May,
    MissedStep,
    Step,
    may_happen,
    only,
)
from accumlint.rule_api import (
    Fault,
    Grade,
    Guard,
    Repair,
    Severity,
    Timeline,
    Update,
    Workbench,
    grid,
    guards,
    names,
    nodes,
    quoted,
    scaling,
    training_in,
)

CODE = "ACC105"
EXPLAINS = ("ACC103", "ACC104", "ACC202")
_COUNT = "raise the counter on every micro-batch, and test it once per window"
_WIDTH = 12
_ASKS_THE_ENGINE = ".is_gradient_accumulation_boundary("


def check(timeline: Timeline) -> Iterator[Fault]:
    if timeline.has_single_windows:
        return
    yield from _stalled(timeline)
    yield from _guarded_engine(timeline)
    yield from _engine_after_window(timeline)
    yield from _always_held(timeline)
    for update in training_in(timeline).updates:
        if update.is_inverted and update.guard:
            if _skips_on_purpose(timeline, update, update.guard):
                continue
            message = f"the guard updates on all but one in {update.times} micro-batches"
            yield _fault(timeline, update.step, update.guard, message, "invert the test")
        elif update.length == 1 and len(update.windows) > 2 and update.windows[0].backwards:
            for guard in update.step.at.guards:
                yield from _unpaced(timeline, update, guard)


def _skips_on_purpose(timeline: Timeline, update: Update, guard: Guard) -> bool:
    """Every Nth gradient may go to another use, such as pruning."""
    is_used = may_happen(May.READ, update.windows[-1].filling)
    return is_used and not scaling.is_meant_as_window(guard.period, timeline)


def _stalled(timeline: Timeline) -> Iterator[Fault]:
    """A guard that stays shut for two whole windows."""
    backwards = only(Backward, timeline.events)
    shut: dict[object, list[int]] = defaultdict(list)
    for event in timeline.events:
        if isinstance(event, Step):
            shut.clear()
        elif isinstance(event, MissedStep):
            period = event.guard.period
            passes = shut[event.guard.test, period.loop]
            passes += (p.index for p in event.at.passes if p.loop is period.loop)
            needed = 2 * (timeline.sizes.get(period.quantity) or 0)
            is_unbroken = len(passes) == needed > 0 and passes[-1] - passes[0] == needed - 1
            if is_unbroken and _is_certain(timeline, event.guard, backwards):
                message = "the guard stays shut, so the step under it does not run"
                yield _fault(timeline, event, event.guard, message, _COUNT)


def _guarded_engine(timeline: Timeline) -> Iterator[Fault]:
    """DeepSpeed counts the calls of `step`, so it must see every micro-batch."""
    calls = {call.at.micro_batch: call for call in only(EngineStep, timeline.events)}
    trained = {b.at.micro_batch for b in only(Backward, timeline.events) if b.divisor}
    misses = [
        m for m in only(MissedStep, timeline.events) if m.at.micro_batch in trained - set(calls)
    ]
    is_engines = bool(calls) or any(_ASKS_THE_ENGINE in miss.guard.test.code for miss in misses)
    if misses and is_engines:
        message = "the engine counts calls of `step`, so a guard makes its updates far too rare"
        yield _fault(timeline, misses[0], misses[0].guard, message, "step on every micro-batch")


def _engine_after_window(timeline: Timeline) -> Iterator[Fault]:
    """One call of DeepSpeed's `step` for a whole inner loop of N micro-batches."""
    calls = [index for index, event in enumerate(timeline.events) if isinstance(event, EngineStep)]
    for start, end in pairwise([0, *calls]):
        before, call = timeline.events[start:end], timeline.events[end]
        backwards = [backward for backward in only(Backward, before) if backward.divisor]
        loop = backwards[-1].at.loop if backwards else None
        if not loop or call.at.is_within(loop) or may_happen(May.STEP, before):
            continue
        passes = {b.at.passes[-1] for b in backwards if b.at.loop is loop}
        is_named = names.window_in(loop.length_code)
        # A loop that averages its own losses makes one micro-batch of them.
        is_averaged = loop.length and scaling.divides_by(backwards[-1], loop.length)
        if len(passes) > 1 and (
            loop.length == backwards[-1].divisor or (is_named and not is_averaged)
        ):
            columns = tuple(dict.fromkeys(b.at.micro_batch for b in backwards))
            yield Fault(
                severity=Severity.ERROR,
                message="the engine counts calls of `step`,"
                " so one call for each window makes its updates far too rare",
                event=call,
                label="runs once after the inner loop",
                help="step on every micro-batch, inside the inner loop",
                related=((backwards[-1].at.node, "runs on every micro-batch"),),
                evidence=grid(timeline, "micro-batch", [columns], [call, *backwards]),
                stands_alone=True,
            )
            return


def _always_held(timeline: Timeline) -> Iterator[Fault]:
    """A step that the framework holds back every time that it is called."""
    stepped = training_in(timeline).optimizers
    held = [call for call in only(HeldStep, timeline.events) if call.optimizer not in stepped]
    for call in {call.at.site: call for call in held}.values():
        period, own = call.guard.period, call.at.guards
        calls = [other for other in held if other.at.site == call.at.site]
        size = timeline.sizes.get(period.quantity) or 0
        is_long = calls[-1].at.micro_batch - calls[0].at.micro_batch >= 2 * size > 0
        is_known = all(g.is_sole and g.period.exact for g in own)
        is_known &= all(g.period.quantity == period.quantity for g in own)
        blocks = {other.guard.test for other in only(HeldStep, timeline.events)}
        if is_long and is_known and (own or len(blocks) > 1):
            backwards = only(Backward, timeline.events)
            columns = tuple(dict.fromkeys(b.at.micro_batch for b in backwards))[:_WIDTH]
            yield Fault(
                severity=Severity.ERROR,
                message=f"{quoted(call)} is never called as the framework's window closes,"
                " so it updates at most as an epoch ends",
                event=call,
                label="is always held back",
                help="leave the pace to `accumulate()`, and drop the guard"
                if own
                else "enter one `accumulate()` for each batch, and give it all the models",
                related=((own[-1].test if own else call.guard.test, "counts on its own"),),
                evidence=grid(timeline, "micro-batch", [columns], [call, *backwards]),
                stands_alone=True,
            )


def _unpaced(timeline: Timeline, update: Update, guard: Guard) -> Iterator[Fault]:
    """A guarded step whose every update holds a single backward."""
    backwards = list(update.windows[0].backwards)
    backward = backwards[-1]
    if any(other.test is guard.test for other in backward.at.guards):
        forwards = [forward.at for forward in backward.loss.forwards]
        is_fresh = any(not made.guards for made in forwards) and all(
            made.passes[-1] in backward.at.passes for made in forwards
        )
        is_unguarded = backward.spelling and nodes.last_name(
            backward.spelling
        ) not in _assigned_under(guard)
        is_window = scaling.is_meant_as_window(guard.period, timeline)
        if is_fresh and is_unguarded and is_window and not backward.loss.totals:
            message = "backward runs under the guard, so only each window's last micro-batch counts"
            yield _fault(timeline, backward, guard, message, "call backward before the guard")
        return
    size = timeline.sizes.get(guard.period.quantity) or 0
    passes = [w.step.at.passes[-1] for w in update.windows if w.step.at.loop is guard.period.loop]
    # Open for longer than a window, or else it is the other arm of the guard.
    is_open = len(passes) > size > 1 and passes[-1].index - passes[-1 - size].index == size
    is_its_loop = backward.at.loop is guard.period.loop
    if is_open and is_its_loop and _is_certain(timeline, guard, backwards):
        message = "the guard stays open, so the optimizer updates on every micro-batch"
        yield _fault(timeline, update.step, guard, message, _COUNT)


def _assigned_under(guard: Guard) -> set[str]:
    return {name for s in nodes.walk([guard.path[-1]]) for name in nodes.assigned_names(s)}


def _is_certain(timeline: Timeline, guard: Guard, backwards: list[Backward]) -> bool:
    """Whether the replay knows all that moves the guard's counter."""
    period, counter = guard.period, guards.counter_of(guard)
    if not (counter and guard.is_sole and period.exact and backwards):
        return False
    name = nodes.last_name(counter)
    is_index = period.loop.statement and name in nodes.assigned_names(period.loop.statement)
    if not period.is_remainder and (is_index or not scaling.is_meant_as_window(period, timeline)):
        return False
    return timeline.counters.get(name, isinstance(counter, nodes.Name | nodes.Literal))


def _fault(timeline: Timeline, event: Event, guard: Guard, message: str, remedy: str) -> Fault:
    trained = [e for e in timeline.events if e.at.is_within(guard.period.loop)]
    columns = tuple(dict.fromkeys(e.at.micro_batch for e in trained))[:_WIDTH]
    calls = [event, *(e for e in trained if isinstance(e, Backward | Step))]
    return Fault(
        severity=Severity.ERROR,
        message=message,
        event=event,
        label="does not give one update per window",
        help=remedy,
        step=event if isinstance(event, Step) else None,
        related=() if event.at.node is guard.test else ((guard.test, "the window's guard"),),
        evidence=grid(timeline, "micro-batch", [columns], calls),
        repairs=partial(_repairs, timeline, event, guard),
        stands_alone=True,
        cause=guard.test,
    )


def _repairs(timeline: Timeline, event: Event, guard: Guard, bench: Workbench) -> Iterator[Repair]:
    for title, edits in guards.guard_fixes(bench, event, guard):
        yield Repair(
            title=title,
            grade=Grade.SAFE,
            edits=edits,
            goal=partial(guards.has_whole_windows, timeline),
            reshapes=True,
        )
