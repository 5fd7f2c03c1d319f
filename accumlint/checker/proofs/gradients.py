"""A clear that a fix places must not take `.grad` from code that reads it later."""

import builtins
import sys
from collections.abc import Generator, Iterator

from accumlint.checker.analysis import Analysis
from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.program import flow, idioms, names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.finder import LIBRARIES
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Clear, May, Unknown, only
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import Certainty, training_in

# The statements that run, and then whether control may go on past them without a backward.
_Scan = Generator[Statement, None, bool]


def obstacles(change: Change) -> Iterator[Obstacle]:
    before, after = change.before.effects, change.after.effects
    taken = [s for s in (*change.moved, *change.removed) if _is_clear(before, s)]
    without_gradients = {s for clear in taken for s in _until_backward(before, clear)}
    readers = _handed_the_gradients(change.before)
    for clear in change.new_clears:
        for statement in _until_backward(after, clear):
            old = change.origins.get(statement, statement)
            if old in without_gradients or statement in change.added:
                continue
            reads = old in readers or _reads(change.after, statement)
            if reads is not False:
                reason = (
                    f"{change.line(statement)} {'reads' if reads else 'may read'} the gradients"
                )
                yield Obstacle(f"{reason} after the step", is_fatal=bool(reads))


def lost_clears(change: Change) -> Iterator[Obstacle]:
    """A replay with a single update cannot show that its optimizer's only clear is needed."""
    if any(_cleared(before) > _cleared(after) for before, after in change.replays):
        yield Obstacle("an optimizer would be left without a clear")


def changing_weights(change: Change) -> Iterator[Obstacle]:
    """A clear after the step misses the weights that only a later step will have."""
    effects = change.after.effects
    for clear in (s for s in change.new_clears if not effects.after(s) & Effect.BACKWARD):
        loops = [s for s in clear.ancestors() if isinstance(s, nodes.Loop)]
        inside = effects.flow.within(loops[-1:])
        grows = any("add_param_group" in nodes.mentioned_names(s) for s in inside)
        if grows or any(map(_chooses, _spellings_of_its_target(effects, clear))):
            reason = "weights that join the optimizer later would bring all their old gradients"
            yield Obstacle(reason, is_fatal=False)


def _spellings_of_its_target(effects: Effects, clear: Statement) -> list[nodes.Expression]:
    """As the clear has it, and as a loop assigns it."""
    owners = [c.callee.owner for c in flow.calls(clear) if isinstance(c.callee, nodes.Attribute)]
    given = (use for owner in owners for use in effects.flow.definitions(flow.Use(clear, owner)))
    return [*owners, *(e for s, e in given if isinstance(s, nodes.Assign) and s.innermost_loop)]


def _chooses(value: nodes.Expression) -> bool:
    is_by_key = isinstance(value, nodes.Subscript) and not isinstance(value.index, nodes.Literal)
    return is_by_key or isinstance(value, nodes.Conditional)


def _cleared(timeline: Timeline) -> int:
    training, clears = training_in(timeline), only(Clear, timeline.events)
    return sum(
        any(training.clears(clear, optimizer) is not Certainty.NO for clear in clears)
        for optimizer in training.optimizers
    )


def _reads(analysis: Analysis, statement: Statement) -> bool | None:
    """Whether the statement itself reads gradients. None if it hands a model to unread code."""
    effects = analysis.effects
    if effects.own(statement) & Effect.GRADIENT:
        return True
    verdicts = []
    for call in flow.calls(statement) if not effects.own(statement) & Effect.TRAINING else ():
        given = (value.last_name for value in flow.inputs(call) if flow.variable(value))
        if (
            not any(map(names.model, given))
            or effects.graph.defines(call)
            or _is_plain(effects, call)
        ):
            continue
        verdict = analysis.project.mentions_gradients(call)
        spelled = nodes.dotted_name(call.callee).split(".")
        verdicts.append(
            verdict if verdict is not None or not any(map(names.harmless, spelled)) else False
        )
    return True if True in verdicts else None if None in verdicts else False


def _is_plain(effects: Effects, call: nodes.Call) -> bool:
    """Whether it is a builtin, or a library's call, none of which reads `.grad` by itself."""
    root = nodes.dotted_name(call.callee).partition(".")[0]
    if any(test(idioms.receiver_name(call)) for test in (names.accelerator, names.fabric)):
        return True
    package = effects.imports.get(root, root).partition(".")[0]
    return package in LIBRARIES or package in sys.stdlib_module_names or hasattr(builtins, root)


def are_read_after(analysis: Analysis, step: Statement) -> bool:
    readers, effects = _handed_the_gradients(analysis), analysis.effects
    later = _until_backward(effects, step)
    return any(s in readers or _reads(analysis, s) is not False for s in later)


def _handed_the_gradients(analysis: Analysis) -> set[Statement]:
    unread = (event for timeline in analysis.timelines for event in only(Unknown, timeline.events))
    return {event.at.statement for event in unread if event.may & (May.READ | May.MEASURE)}


def _is_clear(effects: Effects, statement: Statement) -> bool:
    return not statement.blocks and bool(effects.of([statement]) & Effect.CLEAR)


def _until_backward(effects: Effects, start: Statement) -> Iterator[Statement]:
    """All that may run after a statement before the next backward, in callers and helpers too."""
    entered: set[Statement] = set()
    pending, left = [start], {start}

    def scan(block: list[Statement]) -> _Scan:
        for statement in block:
            if isinstance(statement, nodes.Def | nodes.ClassDef):
                continue
            if effects.own(statement) & Effect.BACKWARD:
                return False
            yield statement
            if flow.yields(statement) and statement.function:
                for consumer in effects.graph.callers(statement.function):
                    yield from resume(consumer)
            bodies = [f.body for f in effects.callees[statement] if f not in entered]
            entered.update(effects.callees[statement])
            for inner in (*bodies, *statement.blocks):
                yield from scan(inner)
            is_optional = isinstance(statement, nodes.If) and not all(
                effects.of(arm) & Effect.BACKWARD for arm in statement.blocks
            )
            if effects.of([statement]) & Effect.BACKWARD and not is_optional:
                return False
        return True

    def resume(caller: Statement) -> Iterator[Statement]:
        if caller not in left:
            left.add(caller)
            pending.append(caller)
            for block in caller.blocks:
                yield from scan(block)

    for statement in pending:  # grows on the way out of blocks and functions
        if not (yield from scan(statement.following())) or not (parent := statement.parent):
            continue
        if isinstance(parent, nodes.Def):
            for caller in effects.graph.callers(parent):
                yield from resume(caller)
            continue
        if isinstance(parent, nodes.Loop | nodes.Try):
            for block in parent.blocks[isinstance(parent, nodes.Try) :]:
                yield from scan(block)
        pending.append(parent)
