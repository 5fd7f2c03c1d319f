"""Starting a replay: at the top of the module, or in a function whose caller is out of sight."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from accumlint.frameworks import huggingface
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.hosts import Entry
from accumlint.replay import callers
from accumlint.replay.interpreter import Interpreter
from accumlint.replay.signature import signature_of
from accumlint.symbolic import functions, instances, loops
from accumlint.symbolic.state import SHORT_TAIL, Decision, Plan, Raised, Run
from accumlint.symbolic.values import Class, Constant, Frame, Function, Instance, Value
from accumlint.timeline.events import CachedLoader, only
from accumlint.timeline.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Variant:
    """A replay: the flags it was given, those it ended with, and those that bear on an event."""

    timeline: Timeline
    presets: Mapping[str, bool]
    flags: Mapping[str, bool]
    deciding: Mapping[str, Decision]
    ran: set[nodes.Statement]

    @cached_property
    def signature(self) -> list[object]:
        return signature_of(self.timeline)


def replay(effects: Effects, entry: Entry, plan: Plan, flags: Mapping[str, bool]) -> Variant:
    run = Interpreter(effects, plan, flags)
    body = run.begin_in(entry.module)
    run.module.variables["__name__"] = Constant("module" if entry.function else "__main__")
    with suppress(Raised, functions.Returned, loops.BreakLoop, loops.ContinueLoop):
        if entry.function:
            _set_up(run, body)
            _call_from_outside(run, entry.function, entry.subclass and run.defined(*entry.subclass))
        else:
            run.execute(body)
    sizes = {window: run.size_of(window) for window in plan.sizes}
    counters = dict.fromkeys(effects.counters | run.framework_counters, True)
    unseen = (statement for statement in effects.increments if statement not in run.accounted)
    counters.update((nodes.last_name(statement.targets[0]), False) for statement in unseen)
    has_tails = bool(flags.get(SHORT_TAIL))
    guesses = tuple(run.unread_tests)
    timeline = Timeline(tuple(run.events), sizes, run.bounds, counters, has_tails, guesses)
    return Variant(timeline, flags, run.flags, run.decisions, run.accounted)


def _call_from_outside(run: Run, entry: nodes.Def, subclass: Value | None) -> None:
    run.module.variables["__name__"] = Constant("__main__")  # the function may test it too
    function, variables = _reach(run, entry, subclass)
    run.events[:] = only(CachedLoader, run.events)
    if huggingface.is_given_token_count(entry):
        huggingface.host(run, function, variables)
    elif callers.is_per_batch(run.effects, entry):
        callers.call_for_each_batch(run, function, variables)
    else:
        functions.enter(run, function, variables)


def _reach(
    run: Run, definition: nodes.Def, subclass: Value | None = None
) -> tuple[Function, dict[str, Value]]:
    """Set up the scopes around a function, and make arguments for it."""
    if outer := definition.function:
        function, variables = _reach(run, outer)
        run.frame = Frame(variables, function.frame, function)
        _set_up(run, outer.body)
    variables = functions.unknown_arguments(definition)
    owner = definition.parent
    if not isinstance(owner, nodes.ClassDef):
        return Function(definition, run.frame), variables
    _set_up(run, [owner])
    defined = run.frame.variables.get(owner.name)
    if not isinstance(defined, Class):
        return Function(definition, run.frame), variables
    if definition.parameters and "staticmethod" not in definition.decorators:
        instance = Instance("self", subclass if isinstance(subclass, Class) else defined)
        variables[definition.parameters[0].name] = instances.made_ready(run, instance, definition)
    return Function(definition, run.frame, defined), variables


def _set_up(run: Run, block: list[nodes.Statement]) -> None:
    """Run the statements that do not train, for the definitions and settings that they make."""
    for statement in block:
        if not run.effects.of([statement]) & (Effect.BACKWARD | Effect.STEP):
            with suppress(Raised, functions.Returned):
                run.execute([statement])
