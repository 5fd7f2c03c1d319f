"""Statements that a fix does not mean to change still run, in their order and at their pace."""

from collections.abc import Iterator

from accumlint.checker.proofs import shifts
from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.program import flow, idioms, nodes
from accumlint.program.effects import Effect
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Event, Forward, May, Step, Unknown


def obstacles(change: Change) -> Iterator[Obstacle]:
    yield from _displaced(change)
    yield from _other_callers(change)
    for old, new in change.moves:
        if change.before.effects.of([old]) & Effect.STEP:
            yield from _overtaken(change, old, new)
    yield from shifts.obstacles(change)
    yield from _needless_edits(change)


def _displaced(change: Change) -> Iterator[Obstacle]:
    """Only what takes part in training may be moved or deleted."""
    effects = change.before.effects
    active = {statement for event in change.old_events(Event) for statement in event.at.path}
    for old in (*change.moved, *change.removed):
        is_inert = isinstance(old, nodes.Pass | nodes.Import) or isinstance(
            getattr(old, "value", None), nodes.Literal
        )
        is_part = old in active or effects.of([old]) & (Effect.EVENTS | Effect.STEER)
        if not (old.blocks or is_inert or is_part or "update" in nodes.mentioned_names(old)):
            yield Obstacle(f"{change.line(old)} would not run as before")


def _other_callers(change: Change) -> Iterator[Obstacle]:
    """A call that leaves a helper is lost to those of its callers that no replay has checked."""
    before = change.before
    ran = {s for found in before.explorations for variant in found.variants for s in variant.ran}
    leaving = [old for old, new in change.moves if not change.stays_in_function(old, new)]
    for helper in {old.function for old in (*leaving, *change.removed) if old.function}:
        if before.effects.of_call(helper) & Effect.BACKWARD:
            continue
        for caller in before.effects.graph.callers(helper):
            if caller not in ran and helper.name in nodes.mentioned_names(caller):
                yield Obstacle(f"{change.line(caller)} also calls `{helper.name}`")


def _overtaken(change: Change, step: Statement, new: Statement) -> Iterator[Obstacle]:
    """What looked at the weights after the step must not come to run before it, or the reverse."""
    effects = change.after.effects
    unread = (e for e in change.old_events(Unknown) if e.may & ~May.GLANCE)
    events = (*unread, *change.old_events(Forward))
    watching = {statement for event in events for statement in event.at.path}
    guards = {guard.path[-1] for event in change.new_events(Step) for guard in event.at.guards}
    for passed in change.passed_by(step, new):
        prepares = effects.of([passed]) & Effect.GRADIENT and any(map(passed.is_inside, guards))
        is_update = prepares or effects.of([passed]) & Effect.TRAINING
        if is_update or passed in guards or new.is_inside(passed):
            continue
        inner = effects.flow.within([passed])
        leaves = any(flow.yields(s) or isinstance(s, nodes.JUMPS) for s in nodes.walk([passed]))
        if leaves or change.origins[passed] in watching or any(map(idioms.sees_the_update, inner)):
            yield Obstacle(f"{change.line(passed)} would come on the other side of the step")


def _needless_edits(change: Change) -> Iterator[Obstacle]:
    """An edit that changes no statement only reformats."""
    old = [
        change.before.program.span(s) for s in (*change.rewritten, *change.moved, *change.removed)
    ]
    new = [change.after.program.span(s) for s in change.placed]
    shift = 0
    for edit in change.edits:
        start = edit.span.start + shift
        shift += len(edit.text) - (edit.span.end - edit.span.start)
        takes = any(s.start <= edit.span.end and edit.span.start <= s.end for s in old)
        brings = any(start <= s.start <= start + len(edit.text) for s in new)
        lines = (line.strip() for line in edit.text.splitlines())
        is_comment = all(line.startswith("#") for line in lines if line)
        if not (takes or brings or is_comment):
            row = change.before.program.source.place(edit.span.start).row
            yield Obstacle(f"line {row} has nothing to do with the fault")
