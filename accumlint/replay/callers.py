"""Standing in for the loop around a function that is called once for each batch."""

from dataclasses import replace

from accumlint.frameworks import ignite, lightning
from accumlint.program import names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.symbolic import functions, loops
from accumlint.symbolic.conditions import BUDGET
from accumlint.symbolic.state import WINDOW, Run
from accumlint.symbolic.values import Condition, Function, Instance, Number, Value
from accumlint.timeline.event_context import LoopRun, Period
from accumlint.timeline.events import May, Unknown

_NO_CALLER = "its caller may, and none was found in the project"


def is_per_batch(effects: Effects, function: nodes.Def) -> bool:
    """Whether it steps outside any loop, and has no training loop whose flush that could be."""
    both = Effect.BACKWARD | Effect.STEP
    # One that also starts whole runs, as a test of a trainer does, is no step of another.
    callees = (callee for s in nodes.walk(function.body) for callee in effects.callees[s])
    loops_in_sight = (s for s in nodes.walk([function, *callees]) if isinstance(s, nodes.Loop))
    has_a_loop = any(effects.of([loop]) & both == both for loop in loops_in_sight)
    return bool(effects.of_call(function) & Effect.OPEN_STEP) and not has_a_loop


def call_for_each_batch(run: Run, function: Function, variables: dict[str, Value]) -> None:
    entry, caller = function.definition, LoopRun(None)
    owner = next(iter(variables.values()), None)
    is_lightning = lightning.is_step(run, owner, entry.name)
    raised_outside = _raised_by_other_methods(run.effects, entry)

    def one_call(index: int) -> None:
        count = Number(index, loop=caller, exact=is_lightning, since=run.now)
        arguments = {name: _argument(run, name, v, count) for name, v in variables.items()}
        for value in variables.values():
            ignite.begin_iteration(value, count)
        if isinstance(owner, Instance):
            owner.attributes.update(dict.fromkeys(raised_outside, replace(count, exact=False)))
            if is_lightning:
                lightning.begin_step(run, owner, caller)
        functions.enter(run, function, arguments)
        if not is_lightning:
            run.emit(Unknown(replace(run.here(entry), path=(entry,)), May.CLEAR, reason=_NO_CALLER))

    loops.repeat(run, caller, loops.usual_passes(run, None), one_call)


def _argument(run: Run, name: str, unknown: Value, count: Number) -> Value:
    if names.closing(name) and count.loop and count.value is not None:
        period = Period(BUDGET, "", count.loop, is_remainder=False, exact=False)
        return Condition(
            (count.value + 1) % (run.size_of(BUDGET) or WINDOW) == 0, periods=(period,)
        )
    return count if names.position(name) else unknown


def _raised_by_other_methods(effects: Effects, entry: nodes.Def) -> set[str]:
    """Counters like `self.step`, raised only by a method that nothing in the file calls."""
    called = {callee for callees in effects.callees.values() for callee in callees} | {entry}
    inside = {s.targets[0].last_name for s in effects.increments if s.function in called}
    counters = {
        statement.targets[0].last_name
        for statement in effects.increments
        if statement.function and statement.function.parent is entry.parent
    }
    return set(filter(names.position, counters - inside))
