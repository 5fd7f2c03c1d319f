"""Starting a replay: at the top of the module, or in a function whose caller is out of sight."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from accumlint.frameworks import huggingface, lightning
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.hosts import Entry
from accumlint.replay import callers
from accumlint.replay.checkpoint import Checkpoint, bears_on
from accumlint.replay.interpreter import Interpreter
from accumlint.replay.signature import signature_of
from accumlint.symbolic import functions, instances, loops
from accumlint.symbolic.state import SHORT_TAIL, Decision, Plan, Raised, Run
from accumlint.symbolic.values import NONE, Class, Constant, Frame, Function, Instance, Value
from accumlint.timeline.events import CachedLoader, ModeSwitch
from accumlint.timeline.timeline import Timeline

_EXITS = (Raised, functions.Returned, loops.BreakLoop, loops.ContinueLoop)


@dataclass(frozen=True, eq=False)
class Variant:
    """A replay: the flags it was given, those it ended with, and those that bear on an event."""

    timeline: Timeline
    presets: Mapping[str, bool]
    flags: Mapping[str, bool]
    deciding: Mapping[str, Decision]
    ran: set[nodes.Statement]
    calls_on_none: set[nodes.Statement]

    @cached_property
    def signature(self) -> list[object]:
        return signature_of(self.timeline)


class Replayer:
    """The replays of one entry point under one plan. From the third on, they share the set-up."""

    def __init__(self, effects: Effects, entry: Entry, plan: Plan) -> None:
        self._effects, self._entry, self._plan = effects, entry, plan
        self._checkpoint: Checkpoint | None = None
        self._is_first = True

    def replay(self, flags: Mapping[str, bool]) -> Variant:
        run: Run
        if self._checkpoint and self._checkpoint.restore(flags):
            run, rest = self._checkpoint.run, self._checkpoint.rest
        else:
            run = Interpreter(self._effects, self._plan, flags)
            rest = _prepared(run, self._entry)
            is_usual = flags.keys().isdisjoint(run.settled) and not bears_on(flags, run.settled)
            if is_usual and not (self._is_first or self._checkpoint):
                self._checkpoint = Checkpoint(run, rest)
        self._is_first = False
        with suppress(*_EXITS):
            rest()
        return _variant(run, flags)


def _prepared(run: Interpreter, entry: Entry) -> Callable[[], None]:
    """Runs the set-up, and returns what runs the rest."""
    body = run.begin_in(entry.module)
    run.module.variables["__name__"] = Constant("module" if entry.function else "__main__")
    with suppress(*_EXITS):
        if not entry.function:
            set_up = list(takewhile(lambda s: not _trains(run, s), body))
            run.execute(set_up)
            rest = body[len(set_up) :]
            return lambda: run.execute(rest)
        _set_up(run, body)
        subclass = entry.subclass and run.defined(*entry.subclass)
        run.module.variables["__name__"] = Constant("__main__")  # the function may test it too
        function, variables = _reach(run, entry.function, subclass)
        run.events[:] = [e for e in run.events if isinstance(e, CachedLoader | ModeSwitch)]
        return lambda: _call_from_outside(run, function, variables)
    return lambda: None


def _variant(run: Run, presets: Mapping[str, bool]) -> Variant:
    """It takes copies, as the run may be put back to a checkpoint."""
    effects = run.effects
    sizes = {window: run.size_of(window) for window in run.plan.sizes}
    counters = dict.fromkeys(effects.counters | run.framework_counters, True)
    unseen = (statement for statement in effects.increments if statement not in run.accounted)
    counters.update((nodes.last_name(statement.targets[0]), False) for statement in unseen)
    bounds = defaultdict(set, {loop: set(limits) for loop, limits in run.bounds.items()})
    has_tails = bool(presets.get(SHORT_TAIL))
    guesses = tuple(run.unread_tests), tuple(run.guessed_counts)
    timeline = Timeline(tuple(run.events), sizes, bounds, counters, has_tails, *guesses)
    on_none = {s for s, key in run.receivers if key == NONE.key or run.flags.get(key) is False}
    flags, decisions = dict(run.flags), dict(run.decisions)
    return Variant(timeline, presets, flags, decisions, set(run.accounted), on_none)


def _call_from_outside(run: Run, function: Function, variables: dict[str, Value]) -> None:
    if huggingface.is_given_token_count(function.definition):
        huggingface.host(run, function, variables)
    elif lightning.is_automatic_step(run.effects, function.definition):
        lightning.host(run, function, variables)
    elif callers.is_per_batch(run.effects, function.definition):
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
        if not _trains(run, statement):
            with suppress(Raised, functions.Returned):
                run.execute([statement])


def _trains(run: Run, statement: nodes.Statement) -> bool:
    return bool(run.effects.of([statement]) & (Effect.BACKWARD | Effect.STEP))
