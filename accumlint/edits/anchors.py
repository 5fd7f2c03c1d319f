"""Finding the statements beside which something belongs in order to run once per update."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.nodes import Statement
from accumlint.timeline.events import (
    Backward,
    Event,
    ScalerUpdate,
    SchedulerStep,
    Step,
    Unknown,
    Unscale,
)
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in
from accumlint.timeline.windows import Window


def served_windows(
    timelines: Iterable[Timeline], event: Event
) -> Iterator[tuple[Timeline, Window]]:
    """In every replay, the windows in which the event's call runs for their optimizer."""
    for timeline in timelines:
        training = training_in(timeline)
        same = (e for e in timeline.events if e.at.node is event.at.node and type(e) is type(event))
        runs = {call.at.micro_batch: call for call in same}
        for window in training.windows:
            calls = (runs[micro_batch] for micro_batch in window.stretch if micro_batch in runs)
            if any(training.serves(call, window.step.optimizer) for call in calls):
                yield timeline, window


def anchor_of(
    effects: Effects, window: Window, avoided: Iterable[Statement], depth: int
) -> Statement:
    """The statement that stands for the update.

    At depth 0 it is the outermost that lies under the guard, at depth 1 the outermost that steps
    whichever way it goes, and at depth 2 the step itself.
    """
    step = window.step.at
    shared = {*avoided, *(s for backward in window.backwards for s in backward.at.path)}
    shared.update(statement for guard in step.guards for statement in guard.path)
    candidates = [statement for statement in step.path[:-1] if statement not in shared]
    for index in reversed(range(len(candidates) if depth == 1 else 0)):
        blocks = candidates[index].blocks if isinstance(candidates[index], nodes.If) else []
        if not all(_may_step(effects, block) for block in blocks):
            del candidates[: index + 1]
            break
    return candidates[0] if candidates and depth < 2 else step.statement


def _may_step(effects: Effects, block: list[Statement]) -> bool:
    """Also through a call that cannot be read, such as `xm.optimizer_step(optimizer)`."""
    called = (e for s in nodes.walk(block) for e in s.expressions if isinstance(e, nodes.Call))
    is_named = any("step" in call.last_name.split("_") for call in called)
    return is_named or bool(effects.of(block) & (Effect.STEP | Effect.HANDOFF))


def start_of_update(effects: Effects, anchor: Statement, moved: Event) -> Statement:
    """`unscale_` belongs before the clipping that already stands in the update."""
    earlier = anchor.siblings[: anchor.siblings.index(anchor)]
    for statement in reversed(earlier if isinstance(moved, Unscale) else ()):
        if effects.of([statement]) & Effect.BACKWARD:
            break
        if effects.of([statement]) & (Effect.CLIP | Effect.GRADIENT):
            anchor = statement
    return anchor


def end_of_update(timeline: Timeline, window: Window, anchor: Statement, moved: Event) -> Statement:
    """The last statement in the anchor's block that still belongs to the update."""
    kinds: tuple[type[Event], ...] = (Step, ScalerUpdate)
    if not isinstance(moved, SchedulerStep | ScalerUpdate):
        kinds += (SchedulerStep, Unknown)
    later = list(takewhile(_cannot_leave, anchor.following()))
    for event in timeline.events[timeline.events.index(window.step) + 1 :]:
        if isinstance(event, Backward) or event.at.micro_batch != window.step.at.micro_batch:
            break
        if isinstance(event, kinds) and event.at.node is not moved.at.node:
            anchor = next((s for s in event.at.path if s in later), anchor)
    return anchor


def _cannot_leave(statement: Statement) -> bool:
    return not any(isinstance(inner, nodes.JUMPS) for inner in nodes.walk([statement]))


def skips_between(effects: Effects, backward: Backward, later: Event) -> Iterator[Statement]:
    """The tests that may end a pass after its backward, and leave its gradients as they are."""
    paced = {guard.path[-1] for guard in later.at.guards}
    for statement in effects.flow.between(backward.at.statement, later.at.statement):
        if isinstance(statement, nodes.If) and statement not in paced:
            skips = isinstance(statement.then[-1], nodes.Continue)
            if skips and not effects.of(statement.then) & Effect.CLEAR:
                yield statement


def one_per_block(anchors: Iterable[Statement], *, last: bool) -> list[Statement]:
    """Two optimizers that step side by side share one clip, or one clear."""
    chosen: dict[int, Statement] = {}
    for anchor in sorted(anchors, key=lambda s: s.siblings.index(s), reverse=not last):
        chosen[id(anchor.siblings)] = anchor
    return list(chosen.values())
