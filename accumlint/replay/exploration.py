"""Choosing what to replay: the entry points of a file, and the flags worth turning."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from accumlint.frameworks import huggingface, lightning
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.hosts import Entry
from accumlint.replay.entries import Replayer, Variant
from accumlint.symbolic.state import SHORT_TAIL, Decision, OutOfFuel, Plan, Replan
from accumlint.timeline.events import Backward, CachedLoader, NewIterator, Step

_MOST_PLANS = 24
_MOST_VARIANTS = 80
_MOST_WITHOUT_BACKWARD = 8
_FUEL_FOR_A_HOST = 60_000


@dataclass(eq=False)
class Exploration:
    """The replays of one entry point: a first one, and one more for each deciding flag."""

    effects: Effects
    entry: Entry
    with_short_tails: bool
    variants: list[Variant] = field(default_factory=list)
    ran_out_of_fuel: bool = False
    has_untried_flags: bool = False
    _plan: Plan = field(default_factory=Plan)
    _replayed: dict[frozenset[tuple[str, bool]], Variant | None] = field(default_factory=dict)
    _asides: dict[frozenset[tuple[str, bool]], Variant | None] = field(default_factory=dict)
    _replayer: Replayer = field(init=False)

    def explore(self) -> None:
        self._settle(self._turn_each_flag)

    def rerun(self, effects: Effects, settings: Sequence[Mapping[str, bool]]) -> Exploration:
        """The same entry point in an edited source, replayed with each of these sets of flags."""
        entry = self.entry.within(self.effects, effects)
        # Most edits keep the plan, which saves the replays that would find it again.
        loops = {_description(loop) for loop in self._plan.long_loops}
        statements = (None, *effects.statements, *effects.foreign)
        candidates = (s for s in statements if not s or isinstance(s, nodes.Loop))
        plan = Plan(dict(self._plan.sizes), {s for s in candidates if _description(s) in loops})
        plan.unread_calls = self._plan.unread_calls
        again = Exploration(effects, entry, self.with_short_tails, _plan=plan)
        again._settle(lambda: [again.under(flags) for flags in settings])
        return again

    def aside(self, flags: Mapping[str, bool]) -> Variant | None:
        """A replay that may find windows of its own, and leaves the plan as it is."""
        key = frozenset(flags.items())
        if key not in self._asides:
            self._asides[key] = self.rerun(self.effects, [flags]).under(flags)
        return self._asides[key]

    def under(self, flags: Mapping[str, bool]) -> Variant | None:
        """The replay with these flags, or None if it runs out of fuel."""
        key = frozenset(flags.items())
        if key not in self._replayed:
            try:
                self._replayed[key] = self._replayer.replay(flags)
            except OutOfFuel:
                self._replayed[key], self.ran_out_of_fuel = None, True
        return self._replayed[key]

    def neighbours(self, variant: Variant, flags: Collection[str]) -> Iterator[Variant | None]:
        """The replays in which turning one of these flags may make a difference."""
        guarding, steering = _by_kind(variant, flags)
        yield from (self._turned(variant, [flag]) for flag in guarding)
        yield from self._search(variant, steering)

    def _search(self, variant: Variant, flags: list[str]) -> Iterator[Variant | None]:
        """Bisect for the flags that change the signature. Most, like `--log-every`, do not."""
        if len(flags) <= 2:
            yield from (self._turned(variant, [flag]) for flag in flags)
        elif (together := self._turned(variant, flags)) and together.signature == variant.signature:
            yield together
            unreached = [flag for flag in flags if flag not in together.deciding]
            yield from self._search(variant, unreached if unreached != flags else [])
        else:
            yield from self._search(variant, flags[: len(flags) // 2])
            yield from self._search(variant, flags[len(flags) // 2 :])

    def _turned(self, variant: Variant, flags: list[str]) -> Variant | None:
        turned = {flag: not variant.flags.get(flag, False) for flag in flags}
        return self.under({**variant.presets, **turned})

    def _settle(self, replay_all: Callable[[], Iterable[Variant | None]]) -> None:
        """Replay again until no new window turns up."""
        for attempt in range(_MOST_PLANS + 1):
            self._plan.is_final = attempt == _MOST_PLANS
            self._replayed.clear()
            self._replayer = Replayer(self.effects, self.entry, self._plan)
            with suppress(Replan):
                self.variants = [variant for variant in replay_all() if variant]
                break
        self._plan.is_final = True

    def _turn_each_flag(self) -> list[Variant]:
        first = self.under({})
        variants = [first] if first else []
        turned: set[object] = set()
        for variant in variants:  # grows as an arm reveals flags of its own
            tests = {flag: _test_of(flag, decision) for flag, decision in variant.deciding.items()}
            fresh = [flag for flag, test in tests.items() if turned.isdisjoint((flag, test))]
            guarding, steering = _by_kind(variant, fresh)
            if variant is first and self.with_short_tails and SHORT_TAIL not in guarding:
                guarding.append(SHORT_TAIL)
            turned.update(guarding, (tests.get(flag) for flag in guarding))
            # Flags that only choose a value, as in `w = 2 if args.heavy else 1`, share one replay.
            groups = [*([flag] for flag in guarding), steering if variant is first else []]
            for group in filter(None, groups):
                if len(variants) == _MOST_WITHOUT_BACKWARD and not any(map(_trains, variants)):
                    return variants  # its loop is reported as not understood
                neighbour = self._turned(variant, group)
                if not neighbour or len(variants) == _MOST_VARIANTS:
                    self.has_untried_flags = bool(neighbour)
                    return variants
                variants.append(neighbour)
        return variants


def _trains(variant: Variant) -> bool:
    return any(isinstance(event, Backward) for event in variant.timeline.events)


def _by_kind(variant: Variant, flags: Collection[str]) -> tuple[list[str], list[str]]:
    """The flags that guard an event, and the steering ones, which only choose a value."""
    guarding = [flag for flag in flags if variant.deciding[flag].guards_event]
    return guarding, [flag for flag in flags if flag not in guarding]


def _test_of(flag: str, decision: Decision) -> object:
    """Identifies the test behind a flag, whose own name may differ between replays.

    After `cfg = a if big else b`, the test `if cfg.fp16:` is the flag `a.fp16` or `b.fp16`.
    """
    return decision.statement, tuple(re.findall(r"\w+", flag)[-1:])


def _description(loop: nodes.Statement | None) -> tuple[object, ...]:
    """What a loop is known by in another version of its file."""
    if loop is None:
        return ()
    function = loop.function
    names = frozenset(nodes.mentioned_names(loop))
    return function and function.name, names, sum(1 for _ in loop.ancestors())


def explore_host(effects: Effects, entry: Entry, *, with_short_tails: bool = False) -> Exploration:
    """If a host is too large, the file's own functions are still replayed without it."""
    exploration = Exploration(effects, entry, with_short_tails, _plan=Plan(fuel=_FUEL_FOR_A_HOST))
    exploration.explore()
    return exploration


def explore_file(
    effects: Effects, hosts: list[Entry], *, with_short_tails: bool
) -> list[Exploration]:
    """Replay from the module's top and its hosts, then from each function not yet reached."""
    called = {callee for callees in effects.callees.values() for callee in callees}
    functions = sorted(effects.functions, key=called.__contains__)
    reached: set[nodes.Def | None] = set()
    explorations = []
    for entry in (Entry(), *hosts, *map(Entry, functions)):
        is_done = entry.function is not None and entry.function in reached
        if is_done or not (entry in hosts or _is_worth_replaying(effects, entry.function)):
            continue
        if entry.module is None:
            exploration = Exploration(effects, entry, with_short_tails)
            exploration.explore()
        else:
            exploration = explore_host(effects, entry, with_short_tails=with_short_tails)
        explorations.append(exploration)
        for variant in exploration.variants:
            reached.update(_reached(effects, variant))
    return explorations


def _reached(effects: Effects, variant: Variant) -> Iterator[nodes.Def | None]:
    """The functions that have shown what they do. One that can step must have stepped."""
    events = variant.timeline.events
    for kind, path in {(type(event), event.at.path) for event in events}:
        for function in (statement.function for statement in path):
            may = effects.of_call(function) if function else 0
            needed = (Step,) if may & Effect.STEP else (Backward,) if may & Effect.BACKWARD else ()
            if kind in (needed or (NewIterator, CachedLoader, Backward, Step)):
                yield function


def _is_worth_replaying(effects: Effects, entry: nodes.Def | None) -> bool:
    body = entry.body if entry else effects.body
    if entry and (
        huggingface.is_given_token_count(entry) or lightning.reads_its_window(effects, entry)
    ):
        return True
    if effects.of(body) & (Effect.STEP | Effect.BACKWARD | Effect.CYCLE):
        return True
    return any(
        isinstance(statement, nodes.Loop)
        and statement.function is entry
        and effects.of([statement]) & Effect.ITERATE
        for statement in nodes.walk(body)
    )
