"""Choosing what to replay: the entry points of a file, and the flags worth turning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from accumlint.events import Backward, CachedLoader, NewIterator, Step
from accumlint.frameworks import huggingface
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.replay.entries import Variant, replay
from accumlint.replay.state import SHORT_TAIL, OutOfFuel, Plan, Replan

_MOST_PLANS = 24
_MOST_VARIANTS = 80


@dataclass(eq=False)
class Exploration:
    """The replays of one entry point: a first one, and one more for each deciding flag."""

    effects: Effects
    entry: nodes.Def | None
    with_short_tails: bool
    variants: list[Variant] = field(default_factory=list)
    ran_out_of_fuel: bool = False
    _plan: Plan = field(default_factory=Plan)
    _replayed: dict[frozenset[tuple[str, bool]], Variant | None] = field(default_factory=dict)

    def explore(self) -> None:
        for attempt in range(_MOST_PLANS + 1):
            self._plan.is_final = attempt == _MOST_PLANS
            self._replayed.clear()
            try:
                self.variants = self._turn_each_flag()
                break
            except Replan:
                continue
        self._plan.is_final = True

    def under(self, flags: Mapping[str, bool]) -> Variant | None:
        """The replay with these flags, or None if it runs out of fuel."""
        key = frozenset(flags.items())
        if key not in self._replayed:
            try:
                self._replayed[key] = replay(self.effects, self.entry, self._plan, flags)
            except OutOfFuel:
                self._replayed[key], self.ran_out_of_fuel = None, True
        return self._replayed[key]

    def neighbours(self, variant: Variant) -> Iterator[Variant | None]:
        """The replays that differ from this one in one deciding flag."""
        return (self._turned(variant, flag) for flag in variant.deciding)

    def _turn_each_flag(self) -> list[Variant]:
        first = self.under({})
        variants = [first] if first else []
        turned: set[str] = set()
        for variant in variants:  # grows as an arm reveals flags of its own
            for flag in (*variant.deciding, *([SHORT_TAIL] if self.with_short_tails else [])):
                if flag not in turned and len(turned) < _MOST_VARIANTS and not self.ran_out_of_fuel:
                    turned.add(flag)
                    variants += filter(None, [self._turned(variant, flag)])
        return variants

    def _turned(self, variant: Variant, flag: str) -> Variant | None:
        return self.under({**variant.presets, flag: not variant.flags.get(flag, False)})


def explore_file(effects: Effects, *, with_short_tails: bool) -> list[Exploration]:
    """Replay from the top of the module, then from each function that this has not reached."""
    called = {callee for callees in effects.callees.values() for callee in callees}
    entries: list[nodes.Def | None] = [None, *sorted(effects.functions, key=called.__contains__)]
    reached: set[nodes.Def | None] = set()
    explorations = []
    for entry in entries:
        if entry in reached or not _is_worth_replaying(effects, entry):
            continue
        exploration = Exploration(effects, entry, with_short_tails)
        exploration.explore()
        explorations.append(exploration)
        for variant in exploration.variants:
            reached.update(_reached(effects, variant))
    return explorations


def _reached(effects: Effects, variant: Variant) -> Iterator[nodes.Def | None]:
    """The functions that have shown what they do. One that can step must have stepped."""
    events = variant.timeline.events
    for kind, path in {(type(event), event.at.path) for event in events}:
        for function in (statement.function for statement in path):
            only_helps = function and not effects.of_call(function) & Effect.STEP
            if kind in (Step, NewIterator, CachedLoader) or (kind is Backward and only_helps):
                yield function


def _is_worth_replaying(effects: Effects, entry: nodes.Def | None) -> bool:
    body = entry.body if entry else effects.body
    if entry and huggingface.ignores_token_count(entry):
        return True
    if effects.of(body) & (Effect.STEP | Effect.BACKWARD | Effect.CYCLE):
        return True
    return any(
        isinstance(statement, nodes.Loop)
        and statement.function is entry
        and effects.of([statement]) & Effect.ITERATE
        for statement in nodes.walk(body)
    )
