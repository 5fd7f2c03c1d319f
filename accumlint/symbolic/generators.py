"""A training loop that is a generator. Its consumer's code runs at each `yield`."""

from collections.abc import Callable
from contextlib import suppress

from accumlint.program import nodes
from accumlint.program.effects import Effect
from accumlint.symbolic import functions, loops, storage
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import NONE, Function, Invocation, ListValue, Value
from accumlint.timeline.events import May


class _Consumers(dict[nodes.Def, Callable[[], None]]):
    """What happens at a `yield` of each generator that is running."""


def trains(run: Run, function: Function) -> bool:
    definition = function.definition
    if not definition.is_generator or definition in run.effects.foreign:
        return False
    own_loops = [s for s in nodes.walk(definition.body) if isinstance(s, nodes.Loop)]
    is_running = definition in run.state(_Consumers)
    return bool(run.effects.of(own_loops) & Effect.BACKWARD) and not is_running


def run_through(run: Run, function: Function, call: Invocation) -> Value:
    """Replay the whole generator where it is called. Nothing is then left to iterate over."""
    consumers = run.state(_Consumers)
    consumers[function.definition] = _consumer(run)
    try:
        functions.follow(run, function, call)
    finally:
        del consumers[function.definition]
    return ListValue([])


def pause(run: Run) -> None:
    function = run.statement.function
    if function and (consume := run.state(_Consumers).get(function)):
        consume()
    elif run.passes:
        run.emit_unknown(May.CLEAR)


def _consumer(run: Run) -> Callable[[], None]:
    statement, frame = run.statement, run.frame
    if not isinstance(statement, nodes.For):
        is_drained = len(run.calls) > 1 and run.calls[-2].last_name in ("list", "tuple", "sum")
        return lambda: run.emit_unknown(May(0) if is_drained else May.CLEAR)

    def one_pass() -> None:
        paused = run.frame, run.calls
        run.frame, run.calls = frame, []
        try:
            storage.assign(run, statement.target, run.unknown())
            with suppress(loops.ContinueLoop):
                run.execute(statement.body)
        except loops.BreakLoop:
            raise functions.Returned(NONE) from None
        finally:
            run.frame, run.calls = paused

    return one_pass
