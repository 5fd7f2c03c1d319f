"""A moved statement keeps its own conditions, gains only the window's guard, and stays in its
`try` and `with`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.edits import anchors
from accumlint.program import flow, names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.nodes import Statement
from accumlint.timeline.event_context import Guard
from accumlint.timeline.events import (
    Backward,
    Clear,
    Event,
    MissedStep,
    ScalerUpdate,
    Step,
    Unscale,
    only,
)
from accumlint.timeline.timeline import Timeline

# These act on the forward and backward passes alone, so an update may leave them.
_ABOUT_THE_PASSES = {"no_sync", "no_backward_sync", "accumulate", "set_grad_enabled", "record"}


class Premise(NamedTuple):
    """One thing that is true, or false, wherever a statement runs."""

    code: str
    holds: bool


def obstacles(change: Change) -> Iterator[Obstacle]:
    for old, new in _ways(change):
        yield from _lost(change, old, new)
        yield from _gained(change, old, new)
        yield from _entered_blocks(change, old, new)
        yield from _skipped_epochs(change, old[-1], new[-1])
    yield from _skipped_clears(change)


def left_blocks(change: Change) -> Iterator[Obstacle]:
    for old, new in _ways(change):
        for block in (s for s in old[:-1] if set(change.counterparts(s)).isdisjoint(new)):
            if isinstance(block, nodes.Try):
                yield Obstacle(f"the call would leave the `try` on {change.line(block)}")
            elif isinstance(block, nodes.With) and not _may_be_left(block):
                yield Obstacle(f"the call would leave the `with` on {change.line(block)}")


def _ways(change: Change) -> Iterator[tuple[list[Statement], list[Statement]]]:
    """The way to each moved statement, before and after."""
    for old, new in change.moves:
        if change.stays_in_function(old, new):
            yield _way_to(old, ()), _way_to(new, ())
        else:
            yield _way_to(old, change.old_events(Event)), _way_to(new, change.new_events(Event))


def premises(way: Iterable[Statement]) -> list[tuple[Premise, nodes.Expression, nodes.If]]:
    """What the `if`s on the way to a statement say, with each `and` taken apart."""
    return [
        (premise, part, outer)
        for outer, inner in pairwise(way)
        if isinstance(outer, nodes.If) and inner.parent is outer
        for premise, part in _conjuncts(outer.test, inner in outer.then)
    ]


def local_premises(statement: Statement) -> set[Premise]:
    return {premise for premise, _, _ in premises(_way_to(statement, ()))}


def _conjuncts(test: nodes.Expression, holds: bool) -> Iterator[tuple[Premise, nodes.Expression]]:
    match test:
        case nodes.Unary(operator="not"):
            yield from _conjuncts(test.operand, not holds)
        case nodes.Logical() if (test.operator == "and") == holds:
            yield from _conjuncts(test.left, holds)
            yield from _conjuncts(test.right, holds)
        case nodes.Comparison():
            operator = nodes.NEGATED.get(test.operator, test.operator)
            code = f"{test.left.code} {operator} {test.right.code}"
            yield Premise(code, holds == (operator == test.operator)), test
        case _:
            yield (
                Premise(test.code[test.parentheses : len(test.code) - test.parentheses], holds),
                test,
            )


def _way_to(statement: Statement, events: Iterable[Event]) -> list[Statement]:
    """The statements that are running when it does. Its callers' are taken from the events."""
    way = [*reversed(list(statement.ancestors())), statement]
    for path in (event.at.path for event in events):
        if way[0] in path:
            return [*path[: path.index(way[0])], *way]
    return way


def _lost(change: Change, old: list[Statement], new: list[Statement]) -> Iterator[Obstacle]:
    kept = {premise for premise, _, _ in premises(new)}
    events = [event for event in change.old_events(Event) if old[-1] in event.at.path]
    guards = {guard for event in events for guard in event.at.guards}
    guards |= {missed.guard for missed in change.old_events(MissedStep)}  # it may never open
    for premise, part, holder in premises(old):
        if premise not in kept and not _is_periodic(change.before.effects, part, holder, guards):
            yield Obstacle(f"the call would lose its condition on {change.line(holder)}")


def _is_periodic(
    effects: Effects, part: nodes.Expression, holder: nodes.If, guards: set[Guard]
) -> bool:
    """Whether a part of a test is the period of one of the guards, and not a setting beside it."""
    own = [guard for guard in guards if guard.path[-1] is holder]
    if not own or not any(isinstance(e, nodes.Logical) for e in holder.expressions):
        return bool(own)
    behind = {
        use.expression for use in effects.flow.trace([flow.Use(holder, part)], lambda *_: True)
    }
    return any(guard.period.operation in behind or not guard.period.operation for guard in own)


def _gained(change: Change, old: list[Statement], new: list[Statement]) -> Iterator[Obstacle]:
    had = Counter(premise for premise, _, _ in premises(old))
    guards = {guard.path[-1] for event in change.new_events(Event) for guard in event.at.guards}
    for premise, _, holder in premises(new):
        had[premise] -= 1
        if had[premise] >= 0 or holder in guards or _is_in_every_arm(change, old[-1], holder):
            continue
        if holder in change.added or not _goes_with_its_arm(change, old[-1], new, holder):
            yield Obstacle(f"the call would come under another test, on {change.line(holder)}")


def _is_in_every_arm(change: Change, moved: Statement, holder: nodes.If) -> bool:
    copies = set(change.moved[moved])
    arms = [block for block in holder.blocks if not (block and isinstance(block[-1], nodes.Raise))]
    return all(copies.intersection(nodes.walk(block)) for block in arms)


def _goes_with_its_arm(
    change: Change, moved: Statement, way: list[Statement], holder: nodes.If
) -> bool:
    """Whether the call means nothing where the arm does not run.

    Without a backward there is nothing to clear or clip, and a scaler's calls raise without its
    step. A scheduler, by contrast, would lose steps.
    """
    effects, arm = change.after.effects, way[way.index(holder) + 1].siblings
    if change.before.effects.of([moved]) & Effect.SCHEDULE:
        return False
    scaler_calls = (*change.old_events(Unscale), *change.old_events(ScalerUpdate))
    if any(call.at.statement in change.moved for call in scaler_calls):
        return True
    others = [block for block in holder.blocks if block is not arm]
    return bool(effects.of(arm) & ~effects.of(others[0]) & Effect.BACKWARD)


def _entered_blocks(
    change: Change, old: list[Statement], new: list[Statement]
) -> Iterator[Obstacle]:
    is_clear = change.before.effects.of([old[-1]]) & Effect.CLEAR
    for block in (s for s in new[:-1] if change.origins.get(s) not in old):
        if isinstance(block, nodes.Loop) and not change.follows_a_draw(new[-1]):
            yield Obstacle(f"the call would be repeated by the loop on {change.line(block)}")
        elif is_clear and isinstance(block, nodes.Try) and _swallows(change.after.effects, block):
            yield Obstacle(f"a failure in the `try` on {change.line(block)} would skip the clear")


def _may_be_left(block: nodes.With) -> bool:
    managers = [manager.last_name for manager, _ in block.items]
    return all(
        name in _ABOUT_THE_PASSES or (names.plain_context(name) and name != "suppress")
        for name in managers
    )


def _swallows(effects: Effects, attempt: nodes.Try) -> bool:
    """Whether training may go on after a failure, with the gradients as they were."""
    return any(
        not (isinstance(handler[-1], nodes.Raise) or effects.of(handler) & Effect.CLEAR)
        for handler in attempt.handlers
    )


def _skipped_epochs(change: Change, old: Statement, new: Statement) -> Iterator[Obstacle]:
    """A scheduler that ran on every pass must not move below a way out that is no guard."""
    if not change.before.effects.of([old]) & Effect.SCHEDULE:
        return
    guards = {guard.path[-1] for step in change.new_events(Step) for guard in step.at.guards}
    for passed in change.passed_by(old, new):
        is_skip = isinstance(passed, nodes.Continue) and passed.innermost_loop is new.innermost_loop
        if is_skip and passed.parent not in guards:
            yield Obstacle(f"the `continue` on {change.line(passed)} would skip it", is_fatal=False)
        # A function that runs one epoch is called again, unlike one that holds the epochs' loop.
        is_exit = isinstance(passed, nodes.Return) and passed.function is new.function
        if is_exit and not new.innermost_loop and passed.parent not in guards:
            yield Obstacle(f"the `return` on {change.line(passed)} would skip it", is_fatal=False)


def _skipped_clears(change: Change) -> Iterator[Obstacle]:
    """A bad batch that is skipped after its backward relies on a clear before the next one."""
    placed, taken = set(change.new_clears), {*change.moved, *change.removed}
    skips: list[Statement] = []
    for before, after in change.replays:
        if any(taken.intersection(clear.at.path) for clear in only(Clear, before.events)):
            for backward, step in _after_a_backward(before, Step):
                skips += anchors.skips_between(change.before.effects, backward, step)
        for backward, clear in _after_a_backward(after, Clear):
            if placed.intersection(clear.at.path):
                skips += (guard.path[-1] for guard in clear.at.guards if guard.may_skip)
                skips += anchors.skips_between(change.after.effects, backward, clear)
    for skip in skips[:1]:
        yield Obstacle(f"a batch that {change.line(skip)} skips would keep its gradients")


def _after_a_backward(timeline: Timeline, kind: type[Event]) -> Iterator[tuple[Backward, Event]]:
    backward = None
    for event in timeline.events:
        if isinstance(event, Backward):
            backward = event
        elif (
            isinstance(event, kind) and backward and backward.at.micro_batch == event.at.micro_batch
        ):
            yield backward, event
