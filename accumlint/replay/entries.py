"""Starting a replay: at the top of the module, or in a function whose caller is out of sight."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from accumlint.frameworks import huggingface
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.replay import callers
from accumlint.replay.interpreter import Interpreter
from accumlint.replay.signature import signature_of
from accumlint.symbolic import functions, loops
from accumlint.symbolic.state import SHORT_TAIL, Decision, Plan, Raised, Run
from accumlint.symbolic.values import NONE, Class, Constant, Frame, Function, Instance, Value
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


def replay(
    effects: Effects, entry: nodes.Def | None, plan: Plan, flags: Mapping[str, bool]
) -> Variant:
    run = Interpreter(effects, plan, flags)
    run.module.variables["__name__"] = Constant("__main__" if entry is None else "module")
    with suppress(Raised, functions.Returned, loops.BreakLoop, loops.ContinueLoop):
        if entry is None:
            run.execute(effects.body)
        else:
            _call_from_outside(run, entry)
    sizes = {window: run.size_of(window) for window in plan.sizes}
    counters = dict.fromkeys(effects.counters | run.framework_counters, True)
    unseen = (statement for statement in effects.increments if statement not in run.accounted)
    counters.update((nodes.last_name(statement.targets[0]), False) for statement in unseen)
    has_tails = bool(flags.get(SHORT_TAIL))
    timeline = Timeline(tuple(run.events), sizes, run.bounds, counters, has_tails)
    return Variant(timeline, flags, run.flags, run.decisions, run.accounted)


def _call_from_outside(run: Run, entry: nodes.Def) -> None:
    _set_up(run, run.effects.body)
    run.module.variables["__name__"] = Constant("__main__")  # the function may test it too
    function, variables = _reach(run, entry)
    run.events[:] = only(CachedLoader, run.events)
    if huggingface.is_given_token_count(entry):
        huggingface.host(run, function, variables)
    elif callers.is_per_batch(run.effects, entry):
        callers.call_for_each_batch(run, function, variables)
    else:
        functions.enter(run, function, variables)


def _reach(run: Run, definition: nodes.Def) -> tuple[Function, dict[str, Value]]:
    """Set up the scopes around a function, and make arguments for it."""
    if outer := definition.function:
        function, variables = _reach(run, outer)
        run.frame = Frame(variables, function.frame, function)
        _set_up(run, outer.body)
    variables = _unknown_arguments(definition)
    owner = definition.parent
    if not isinstance(owner, nodes.ClassDef):
        return Function(definition, run.frame), variables
    _set_up(run, [owner])
    defined = run.frame.variables.get(owner.name)
    if not isinstance(defined, Class):
        return Function(definition, run.frame), variables
    if definition.parameters and "staticmethod" not in definition.decorators:
        variables[definition.parameters[0].name] = _ready_instance(run, defined, definition)
    return Function(definition, run.frame, defined), variables


def _ready_instance(run: Run, of: Class, entry: nodes.Def) -> Instance:
    """An instance after `__init__` and the methods that fill in what it leaves unset."""
    instance = Instance("self", of)
    initialiser = of.find("__init__")
    methods = [m for c in of.ancestry() if isinstance(c, Class) for m in c.members.values()]
    for method in (initialiser, *methods):
        if not isinstance(method, Function) or method.definition is entry:
            continue
        definition = method.definition
        unset = {
            name for name in _fields(definition) if instance.attributes.get(name, NONE) == NONE
        }
        is_set_up = unset and not run.effects.of_call(definition) & (Effect.BACKWARD | Effect.STEP)
        if definition.parameters and (
            is_set_up or (method is initialiser and not instance.attributes)
        ):
            kept = {name: value for name, value in instance.attributes.items() if value != NONE}
            variables = {**_unknown_arguments(definition), definition.parameters[0].name: instance}
            with suppress(Raised):
                functions.enter(run, method, variables)
            instance.attributes.update(kept)
    # What is still None is set from outside, or the code that uses it would be dead.
    instance.attributes = {k: value for k, value in instance.attributes.items() if value != NONE}
    return instance


def _fields(method: nodes.Def) -> set[str]:
    """The attributes that a method sets to the result of a call."""
    return {
        target.name
        for statement in nodes.walk(method.body)
        if isinstance(statement, nodes.Assign) and isinstance(statement.value, nodes.Call)
        for target in statement.targets
        if isinstance(target, nodes.Attribute)
    }


def _unknown_arguments(definition: nodes.Def) -> dict[str, Value]:
    return {p.name: functions.unknown_argument(definition, p) for p in definition.parameters}


def _set_up(run: Run, block: list[nodes.Statement]) -> None:
    """Run the statements that do not train, for the definitions and settings that they make."""
    for statement in block:
        if not run.effects.of([statement]) & (Effect.BACKWARD | Effect.STEP):
            with suppress(Raised, functions.Returned):
                run.execute([statement])
