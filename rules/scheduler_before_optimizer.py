"""The scheduler steps before the optimizer's first update.

## Why it matters

Since PyTorch 1.1 a scheduler sets its first rate when it is made. Stepping it first skips that
rate, and shifts the whole schedule by one.

## Example

```python
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 100)
for x, y in loader:
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    scheduler.step()
    optimizer.step()
```

Use instead:

```python
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 100)
for x, y in loader:
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
    scheduler.step()
```

## When it stays silent

- The scheduler steps on every micro-batch (see ACC401), or in the step's closure.
- The call passes an explicit position or fast-forwards a resumed run, or `last_epoch` is set.
- The call waits for a count, as after a warm-up of some epochs, or stands after a step that does.
- The scheduler's class is the project's own or a little-known library's, and so may set the first
  rate in `step()`. So may one whose result is kept, as PyTorch's return nothing.

## Fix

The call moves after the step, or, if it runs once an epoch, after the epoch's training and the logs
of its rate. That is safe if the scheduler is seen to come from PyTorch, Transformers or Diffusers,
and otherwise unsafe. So is an epoch's step of a `LambdaLR`, whose function may count from 1, and a
call that would come after a checkpoint of the scheduler, or before a record of each update's rate.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import May, SchedulerStep, Step, may_happen, only
from accumlint.rule_api import (
    Effect,
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Window,
    Workbench,
    evidence,
    flow,
    idioms,
    names,
    nodes,
    quoted,
    relocation,
    training_in,
)

CODE = "ACC402"
# A project's own optimizer goes over its groups in these, and shows no rate.
_OF_OPTIMIZERS = {"step", "zero_grad", "state_dict", "load_state_dict"}


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        first = update.all_windows[0]
        early = _early_calls(timeline, first) if first.backwards else []
        if not early or may_happen(May.STEP, first.events):
            continue
        per_micro_batch = {
            call.at.node for call in training.on_every_micro_batch(SchedulerStep, update)
        }
        has_rival = bool(only(Step, first.events))
        for call in early:
            # A loop that only steps the scheduler fast-forwards it.
            shares_loop = call.at.loop and first.step.at.is_within(call.at.loop)
            is_its = training.serves(call, first.step.optimizer) and (
                call.scheduler.optimizer or not has_rival
            )
            # It may follow the batches, as in a warm-up, or beside a generator that steps seldom.
            is_repeated = len({c.at.micro_batch for c in early if c.at.site == call.at.site}) > 1
            keeps_pace = call.at.node in per_micro_batch or _counts_micro_batches(call, timeline)
            keeps_pace |= is_repeated
            may_wait = timeline.may_wait(call, first.step) or _stands_after(call, first.step)
            if shares_loop and is_its and not (_may_set_first_rate(call) or keeps_pace or may_wait):
                yield Fault(
                    severity=Severity.WARNING,
                    message=f"{quoted(call)} runs before the first update,"
                    " so the first learning rate is skipped",
                    event=call,
                    label="runs before the optimizer's step",
                    help=f"step the scheduler after {quoted(first.step)}",
                    step=first.step,
                    related=((first.step.at.node, "the first update"),),
                    evidence=evidence(timeline, update, call),
                    repairs=partial(_repairs, call, first.step),
                )


def _stands_after(call: SchedulerStep, step: Step) -> bool:
    """Then the step sat out an epoch. L-BFGS, too, has read its rate before its closure runs."""
    later = {following for statement in step.at.path for following in statement.following()}
    return step.at.statement in call.at.path or not later.isdisjoint(call.at.path)


def _may_set_first_rate(call: SchedulerStep) -> bool:
    """PyTorch's schedulers return nothing, and their classes' names end in `LR`."""
    name = call.scheduler.algorithm
    is_foreign = name[:1].isupper() and not (call.scheduler.is_standard or name.endswith("LR"))
    return is_foreign or bool(call.at.statement.targets) or call.was_placed


def _counts_micro_batches(call: SchedulerStep, timeline: Timeline) -> bool:
    """With N = 1, only its length tells a schedule that is stepped on every micro-batch."""
    lengths = (number for number in call.scheduler.numbers if number.counts_data)
    return timeline.has_single_windows and any(
        not any(length.power_of(window) for window in timeline.sizes) for length in lengths
    )


def _early_calls(timeline: Timeline, window: Window) -> list[SchedulerStep]:
    """Before the first update any call is early, and later one that gets ahead of the steps."""
    if not window.previous:
        return only(SchedulerStep, window.events)
    past = timeline.events[: timeline.events.index(window.step)]
    steps = sum(step.optimizer is window.step.optimizer for step in only(Step, past))
    return [
        call
        for call in only(SchedulerStep, window.events)
        if any(statement in call.at.statement.following() for statement in window.step.at.path)
        if call.at.loop is window.step.at.loop
        if sum(other.scheduler is call.scheduler for other in only(SchedulerStep, past))
        == steps + 1
    ]


def _repairs(call: SchedulerStep, step: Step, bench: Workbench) -> Iterator[Repair]:
    title = f"Move {quoted(call)} after the optimizer's step"
    grade = Grade.SAFE if call.scheduler.is_standard else Grade.UNSAFE
    if call.at.loop is step.at.loop:
        kept = (s for s in step.at.statement.following() if "append" in nodes.mentioned_names(s))
        is_recorded = any(map(idioms.shows_the_rate, kept))
        doubt = "the rate that is recorded would be the next update's" if is_recorded else ""
        for edits in relocation.beside_the_step(bench, [call], after=True):
            yield Repair(title=title, grade=grade, edits=edits, doubt=doubt)
        return
    # Once an epoch: after the statement of the same block that trains.
    block = next(s for s in call.at.path if s not in step.at.path).siblings
    trainers = [statement for statement in block if bench.effects.of([statement]) & Effect.STEP]
    if not trainers:
        return
    # A log at the epoch's end must show the rate that the epoch had, and a checkpoint the next.
    later = trainers[-1].following()
    logs = [statement for statement in later if _shows_the_rate(bench, statement)]
    passed = bench.effects.flow.within(later[: later.index(logs[-1]) + 1]) if logs else []
    doubt = ""
    if any(map(_may_save_the_schedule, passed)):
        logs, doubt = [], "the log would show the next epoch's rate"
    if any(map(_saves_the_schedule, bench.effects.flow.within(trainers))):
        doubt = "a run that resumes from the epoch's own checkpoint would be a step behind"
    callers = [s for s in call.at.path if s.function is not call.at.statement.function]
    after_call = callers[-1].following() if callers and callers[-1].innermost_loop else []
    if any(_shows_the_rate(bench, statement) for statement in after_call):
        doubt = "the caller's log would show the next epoch's rate"
    if call.scheduler.algorithm == "LambdaLR":
        doubt = "the schedule's function may be written for a count that starts at 1"
    edits = relocation.move(bench, call, [*trainers, *logs][-1], after=True)
    yield Repair(
        title=title, grade=grade, edits=edits, goal=_steps_as_often, reshapes=True, doubt=doubt
    )


def _shows_the_rate(bench: Workbench, statement: nodes.Statement) -> bool:
    """By itself, in a helper of this file or another, or in a method of the project's."""
    within, finder = bench.effects.flow.within([statement]), bench.effects.project.finder
    calls = [call for each in within for call in flow.calls(each)]
    found = (finder.definition(nodes.dotted_name(call.callee), finder.own) for call in calls)
    helpers = [helper for helper in found if helper and helper.outline is not finder.own]
    called = {call.last_name for call in calls if idioms.receiver_name(call)}
    methods = (m for name in called - _OF_OPTIMIZERS for m in finder.sample_of_methods(name))
    helpers += (method for method in methods if "backward(" not in method.code)
    return any(map(idioms.shows_the_rate, within)) or any(
        word in helper.code for helper in helpers for word in ("param_groups", "get_last_lr")
    )


def _saves_the_schedule(statement: nodes.Statement) -> bool:
    states = (call for call in flow.calls(statement) if call.last_name == "state_dict")
    return any(names.scheduler(idioms.receiver_name(call)) for call in states)


def _may_save_the_schedule(statement: nodes.Statement) -> bool:
    """An optimizer's state has the rate too."""
    words = nodes.mentioned_names(statement)
    is_given = any(names.scheduler(word) or names.optimizer(word) for word in words)
    return is_given and any(names.costly(call.last_name) for call in flow.calls(statement))


def _steps_as_often(before: Timeline, after: Timeline) -> bool:
    return all(
        len(only(kind, before.events)) == len(only(kind, after.events))
        for kind in (SchedulerStep, Step)
    )
