"""Statements that a fix does not mean to change still run, in their order and at their pace."""

from collections.abc import Iterator

from accumlint.checker.proofs import shifts
from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.edits.guards import counter_of
from accumlint.edits.relocation import tests_the_limit
from accumlint.program import flow, idioms, names, nodes
from accumlint.program.effects import Effect
from accumlint.program.flow import Flow, Use
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Event, May, Step, Unknown

_BOOKKEEPING = {"print", "append", "detach", "format", "len", "info", "time", "size"}


def obstacles(change: Change) -> Iterator[Obstacle]:
    yield from _displaced(change)
    yield from _other_callers(change)
    yield from _edited_decorators(change)
    for old, new in change.moves:
        kind = change.before.effects.of([old])
        if kind & Effect.STEP:
            yield from _passed_by_step(change, old, new)
            yield from _counters_left_behind(change, old)
        elif kind & (Effect.CLIP | Effect.SCHEDULE):
            yield from _passed_by_helper(change, old, new)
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
        is_part = is_part or any(map(change.follows_a_draw, change.moved.get(old, ())))
        is_part = is_part or any(tests_the_limit(old.parent, clip) for clip in change.moved)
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


def _edited_decorators(change: Change) -> Iterator[Obstacle]:
    old = {s.function for s in (*change.rewritten, *change.moved, *change.removed)}
    new = {s.function for s in change.placed}
    if old & change.before.effects.graph.decorators or new & change.after.effects.graph.decorators:
        yield Obstacle("that would change a decorator, which other functions may share")
    if any(isinstance(added, nodes.Def) and added.decorators for added in change.added):
        yield Obstacle("the new function would take another's decorator")


def _passed_by_step(change: Change, step: Statement, new: Statement) -> Iterator[Obstacle]:
    """What may touch the weights after the step must not come to run before it, or the reverse."""
    effects = change.after.effects
    guards = {guard.path[-1] for event in change.new_events(Step) for guard in event.at.guards}
    for passed in change.passed_by(step, new):
        prepares = effects.of([passed]) & Effect.GRADIENT and any(map(passed.is_inside, guards))
        is_update = prepares or effects.of([passed]) & Effect.TRAINING
        if is_update or passed in guards or new.is_inside(passed):
            continue
        if not _only_keeps_books(effects.flow, passed):
            yield Obstacle(f"{change.line(passed)} would come on the other side of the step")


def _only_keeps_books(values: Flow, statement: Statement) -> bool:
    """Whether it counts or prints, and reads nothing that may be the weights under another name."""
    if flow.yields(statement) or isinstance(statement, nodes.JUMPS):
        return False
    called = (call.last_name for call in flow.calls(statement))
    if not all(names.reporting(name) or name in _BOOKKEEPING for name in called):
        return False
    variables = (Use(statement, e) for e in statement.expressions if flow.variable(e))
    origins = {origin for use in variables for origin, _ in values.definitions(use)}
    aliases = (origin for origin in origins if not origin.innermost_loop)
    return not any(map(idioms.sees_the_update, (statement, *aliases)))


def _counters_left_behind(change: Change, step: Statement) -> Iterator[Obstacle]:
    """`updates += 1` after the step would go on counting micro-batches, and end the run early."""
    guards = (guard for event in change.new_events(Step) for guard in event.at.guards)
    pacing = {flow.variable(counter_of(guard)) for guard in guards}
    values = change.before.effects.flow
    for counter in (s for s in step.following() if s in change.kept and idioms.is_increment(s)):
        for key in flow.written(counter) - pacing:
            is_tested = any(use.statement.blocks for use in values.readers(key, counter))
            if is_tested and getattr(flow.addend(counter), "value", None) == 1:
                yield Obstacle(f"`{key}` on {change.line(counter)} may be meant to count updates")


def _passed_by_helper(change: Change, old: Statement, new: Statement) -> Iterator[Obstacle]:
    """A clip keeps its order with other users of `.grad`, and a scheduler with readers of the rate.

    A call that passes the backward or the step is meant to change that order.
    """
    effects, passed = change.after.effects, change.passed_by(old, new)
    simple = [statement for statement in passed if not statement.blocks]
    is_clip = change.before.effects.of([old]) & Effect.CLIP
    for reader in (s for s in passed if not is_clip and "last_epoch" in nodes.mentioned_names(s)):
        yield Obstacle(f"{change.line(reader)} takes its count from the scheduler")
    if effects.of(simple) & (Effect.BACKWARD | Effect.STEP):
        return
    unread = (e for e in change.old_events(Unknown) if e.may & (May.READ | May.MEASURE))
    using_gradients = {statement for event in unread for statement in event.at.path}
    for statement in (s for s in simple if not effects.of([s]) & Effect.TRAINING):
        reason = f"{change.line(statement)} would come on the other side of the call"
        if not is_clip:
            if idioms.shows_the_rate(statement):
                yield Obstacle(reason, is_fatal=False)
        elif (
            effects.of([statement]) & Effect.GRADIENT
            or change.origins[statement] in using_gradients
        ):
            averages = (e for e in change.old_events(Unknown) if e.may == May.AVERAGE)
            if not any(change.origins[statement] in event.at.path for event in averages):
                yield Obstacle(reason)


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
