"""Loops, cut to the few passes that show their pattern."""

from collections.abc import Callable
from dataclasses import replace

from accumlint.program import names, nodes
from accumlint.program.effects import Effect
from accumlint.symbolic import streams
from accumlint.symbolic.conditions import test
from accumlint.symbolic.state import (
    LARGEST_REAL_WINDOW,
    NO_ACCUMULATION,
    SHORT_TAIL,
    WINDOW,
    WINDOWS_PER_EPOCH,
    Run,
)
from accumlint.symbolic.storage import assign
from accumlint.symbolic.values import Stream
from accumlint.timeline.event_context import LoopRun
from accumlint.timeline.events import Backward, Keep
from accumlint.timeline.quantity import OriginKind

_EPOCHS = 2


class BreakLoop(Exception):
    pass


class ContinueLoop(Exception):
    pass


def run_for(run: Run, statement: nodes.For) -> None:
    stream = streams.stream_of(run, run.evaluate(statement.iterable), statement.iterable)
    # Only micro-batches are worth holding back the all-reduce for.
    holds_back = _only_accumulates(run, statement) and run.effects.of([statement]) & Effect.SYNC
    if (holds_back or _names_its_batches(statement)) and stream.count is None:
        stream = replace(stream, is_data=True)
    length = stream.length.quantity if stream.length else None
    loop = LoopRun(statement, length, stream.length_code)
    is_steady = length and not any(o.born and o.kind is OriginKind.LENGTH for o in length.origins())
    if _only_accumulates(run, statement) and is_steady and not run.varies(stream.length or stream):
        run.plan.adopt(length)
    passes = _passes(run, statement, stream)
    stream = streams.start(run, stream, statement.iterable)

    def one_pass(index: int) -> None:
        assign(run, statement.target, streams.take(run, stream, index, loop))
        run.execute(statement.body)

    if repeat(run, loop, passes, one_pass, every_pass=stream.count is not None):
        run.execute(statement.otherwise)


def _names_its_batches(statement: nodes.For) -> bool:
    """As in `for i, batch in enumerate(samples):`."""
    target, iterable = statement.target, statement.iterable
    if (
        iterable.last_name == "enumerate"
        and isinstance(iterable, nodes.Call)
        and iterable.arguments
    ):
        target, iterable = getattr(target, "items", [target])[-1], iterable.arguments[0]
    is_plain = isinstance(target, nodes.Name) and isinstance(iterable, nodes.Name | nodes.Attribute)
    return is_plain and names.batches(target.last_name)


def run_while(run: Run, statement: nodes.While) -> None:
    loop, accumulates = LoopRun(statement), _only_accumulates(run, statement)
    passes = max(usual_passes(run, statement), LARGEST_REAL_WINDOW if accumulates else 0)

    def one_pass(index: int) -> None:
        truth = test(run, statement.test)
        if truth.value is False:
            raise BreakLoop
        if accumulates and truth.periods:
            run.plan.adopt(truth.periods[0].quantity)
            loop.length, loop.length_code = truth.periods[0].quantity, truth.periods[0].spelling
        run.execute(statement.body)

    repeat(run, loop, passes, one_pass)


def repeat(
    run: Run, loop: LoopRun, passes: int, body: Callable[[int], None], *, every_pass: bool = False
) -> bool:
    """Run the passes, or just one if the loop does not train. False if it ended with `break`."""
    effects = run.effects.of([loop.statement]) if loop.statement else Effect.BACKWARD
    repeats = every_pass or loop.statement in run.plan.long_loops
    repeats |= bool(effects & (Effect.BACKWARD | Effect.ITERATE))
    depth, guards, first_event = len(run.passes), len(run.guards), len(run.events)
    for index in range(passes):
        run.begin_pass(loop, index)
        try:
            body(index)
        except ContinueLoop:
            pass
        except BreakLoop:
            return False
        finally:
            del run.passes[depth:], run.guards[guards:]
        if not (repeats or any(isinstance(e, Backward | Keep) for e in run.events[first_event:])):
            break
    return True


def usual_passes(run: Run, statement: nodes.Statement | None) -> int:
    """Three windows in the first epoch, one in the second, and two passes of any other loop."""
    # A short tail shows in the epoch after it, so that is run in full too.
    around = run.passes[:-1] if run.flags.get(SHORT_TAIL) else run.passes
    is_later = any(current.index for current in around)
    if statement in run.plan.long_loops or _steps(run, statement):
        run.note_unrepeatable()
    if statement in run.plan.long_loops:
        return run.epoch_length // WINDOWS_PER_EPOCH if is_later else run.epoch_length
    is_nested = len(run.passes) > 1 and any(current.index for current in run.passes[:-1])
    return 1 if is_later and is_nested and _steps(run, statement) else _EPOCHS


def _steps(run: Run, statement: nodes.Statement | None) -> bool:
    return statement is not None and bool(run.effects.of([statement]) & Effect.STEP)


def _passes(run: Run, statement: nodes.Loop, stream: Stream) -> int:
    is_long = statement in run.plan.long_loops
    if stream.count is not None and not (is_long and stream.count > _EPOCHS):
        return stream.count
    size = run.size_of(stream.length.quantity if stream.length else None)
    if _only_accumulates(run, statement) and not is_long:
        if stream.length and run.effects.of([statement]) & Effect.SYNC and not size:
            size = int(stream.length.value or 0)  # the last pass must be seen to be the last
            size = size if size <= run.epoch_length else None
        return size or (1 if run.flags.get(NO_ACCUMULATION) else WINDOW)
    if size and is_long and len(run.passes) and run.effects.of([statement]) & Effect.BACKWARD:
        return size  # one window, as in `for k in range(n): ... if k == n - 1:`
    if size and not is_long and _only_fetches(run, statement):
        return size  # it collects one window's batches, and their number may close the window
    return usual_passes(run, statement)


def _only_fetches(run: Run, statement: nodes.Loop) -> bool:
    return run.effects.of([statement]) & (Effect.TRAINING | Effect.ITERATE) == Effect.ITERATE


def _only_accumulates(run: Run, statement: nodes.Loop) -> bool:
    return run.effects.of([statement]) & (Effect.BACKWARD | Effect.STEP) == Effect.BACKWARD
