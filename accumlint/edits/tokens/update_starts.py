"""In a loop that accumulates: where each update first looks at the gradients."""

from collections.abc import Iterator

from accumlint.edits import anchors
from accumlint.edits.layout import Unfixable
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.nodes import Statement

_USES_GRADIENTS = Effect.CLIP | Effect.UNSCALE | Effect.GRADIENT | Effect.STEP


def starts_of_updates(
    effects: Effects, loop: nodes.Loop, guards: set[Statement]
) -> list[Statement]:
    """`guards` are the tests that open at a window's end. Raises `Unfixable`.

    The text is searched and not the replays, which may not reach the flush of a short window.
    """
    onward = list(_from_the_loop_on(effects, loop))
    steps = [s for s in onward if not s.blocks and effects.of([s]) & Effect.STEP]
    if not steps:
        raise Unfixable("the update is in another function")
    found = (_first_user(effects, _whole_update(effects, step, guards)) for step in steps)
    starts = anchors.one_per_block(found, last=False)
    starts = [s for s in starts if s not in from_these_on([t for t in starts if t is not s])]
    covered = from_these_on(starts)
    for statement in (s for s in onward if s.is_inside(loop) and s not in covered):
        if not statement.blocks and effects.of([statement]) & _USES_GRADIENTS:
            raise Unfixable("the gradients are also used outside the update")
    return starts


def from_these_on(starts: list[Statement]) -> set[Statement]:
    """Each statement and the rest of its block, at any depth."""
    return {s for start in starts for s in nodes.walk([start, *start.following()])}


def _from_the_loop_on(effects: Effects, loop: nodes.Loop) -> Iterator[Statement]:
    """The loop and what follows it in its function, as far as the next code that trains."""
    yield from nodes.walk([loop])
    for outer in (loop, *loop.ancestors()):
        if isinstance(outer, nodes.Def):
            return
        for later in outer.following():
            if isinstance(later, nodes.Def | nodes.ClassDef):
                continue
            if effects.of([later]) & Effect.BACKWARD:
                return
            yield from nodes.walk([later])


def _whole_update(effects: Effects, step: Statement, guards: set[Statement]) -> Statement:
    """The statement right under the step's guard, or else the outermost that always steps."""
    way = [step]
    for outer in step.ancestors():
        if effects.of([outer]) & Effect.BACKWARD or isinstance(outer, nodes.Def):
            break
        if outer in guards:
            return way[-1]
        way.append(outer)
    for outer in way[1:]:
        arms = outer.blocks if isinstance(outer, nodes.If) else []
        if not all(effects.of(arm) & Effect.STEP for arm in arms):
            break
        step = outer
    return step


def _first_user(effects: Effects, update: Statement) -> Statement:
    first = update
    for earlier in reversed(update.siblings[: update.siblings.index(update)]):
        may_leave = any(isinstance(s, nodes.Continue | nodes.Return) for s in nodes.walk([earlier]))
        if may_leave or effects.of([earlier]) & Effect.BACKWARD:
            break
        if effects.of([earlier]) & _USES_GRADIENTS:
            first = earlier
    return first
