"""Running the rules on replays, and keeping the faults that hold whatever the flags are."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from itertools import chain

from accumlint.config import catalogue
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.replay.entries import Variant
from accumlint.replay.exploration import Exploration
from accumlint.rule_api.faults import Fault
from accumlint.text.findings import Severity
from accumlint.timeline.events import Backward, Clear, Event, Unknown, only
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in

Key = tuple[str, nodes.Node]


# A fault that was refuted in this many variants is dropped: each try costs a replay per flag.
_MOST_REFUTATIONS = 3


class Judge:
    def __init__(self, rules: list[catalogue.Rule], effects: Effects) -> None:
        self._rules, self._effects = rules, effects
        self._judged: dict[Variant, dict[Key, Fault]] = {}
        self._refuting_flags: set[str] = set()

    def confirmed(self, explorations: list[Exploration]) -> dict[Key, Fault]:
        confirmed: dict[Key, Fault] = {}
        for exploration in explorations:
            refutations: Counter[Key] = Counter()
            for variant in exploration.variants:
                for key, fault in self.faults_in(variant).items():
                    if key in confirmed or refutations[key] == _MOST_REFUTATIONS:
                        continue
                    if self.is_refuted(exploration, variant, key):
                        refutations[key] += 1
                    else:
                        confirmed[key] = fault
        return confirmed

    def faults_in(self, variant: Variant) -> dict[Key, Fault]:
        """The faults of one replay, which another may still refute."""
        if variant not in self._judged:
            found = [(rule, f) for rule in self._rules for f in rule.check(variant.timeline)]
            # A mere consequence of another fault is not reported.
            explained = {(code, _scene(fault)) for rule, fault in found for code in rule.explains}
            faults = self._judged[variant] = {}
            for rule, fault in found:
                place = self._place_of(fault)
                if place and (rule.code, _scene(fault)) not in explained:
                    faults.setdefault((rule.code, place), fault)
        return self._judged[variant]

    def has(self, variant: Variant, code: str, statements: set[nodes.Statement]) -> bool:
        """Whether a rule found a fault at one of these statements, refuted or not."""
        faults = self.faults_in(variant).items()
        return any(key[0] == code and f.event.at.statement in statements for key, f in faults)

    def is_refuted(self, exploration: Exploration, variant: Variant, key: Key) -> bool:
        """Whether turning any one flag makes the fault go away.

        Two flags may be one setting: with `if args.fp16: scale` and `if use_amp: unscale`, the
        replay in which only the first is true never happens.
        """
        fault = self.faults_in(variant)[key]
        if fault.stands_alone:
            return False
        # Flags that refuted another fault are tried first, which often saves all other replays.
        likely = [flag for flag in variant.deciding if flag in self._refuting_flags]
        others = (exploration.neighbours(variant, flags) for flags in (likely, variant.deciding))
        for other in chain.from_iterable(others):
            if other is None:
                return True
            is_absent = key not in self.faults_in(other)
            is_absent = is_absent and not self._only_doubts(key, fault, other)
            if is_absent and _runs_alike(fault, variant.timeline, other.timeline):
                self._refuting_flags.update(dict(other.presets.items() - variant.flags.items()))
                return True
        return False

    def _only_doubts(self, key: Key, fault: Fault, other: Variant) -> bool:
        """Whether the other replay hides the fault only by unread calls, as `show(net)` may.

        Calls that bear on gradients may supply what is missing, but they do not excuse a clear
        that no flag governs.
        """
        is_misplaced = isinstance(fault.event, Clear) and _is_unconditional(fault)
        idle = {
            event
            for event in only(Unknown, other.timeline.events)
            if is_misplaced or not self._effects.of([event.at.statement]) & Effect.EVENTS
        }
        definite = replace(
            other.timeline, events=tuple(e for e in other.timeline.events if e not in idle)
        )
        faults = (
            f for rule in self._rules if idle and rule.code == key[0] for f in rule.check(definite)
        )
        return any(self._place_of(found) is key[1] for found in faults)

    def _place_of(self, fault: Fault) -> nodes.Node | None:
        """A call in an imported file is reported where this file's loop leads to it."""
        event, foreign = fault.event, self._effects.foreign
        if event.at.statement not in foreign:
            return event.at.node
        if not event.at.loop:
            return None
        own, loops = (
            own_statement(self._effects, event),
            {p.loop.statement for p in event.at.passes},
        )
        if own and (
            None in loops or loops.intersection(event.at.path[: event.at.path.index(own) + 1])
        ):
            return None if _is_whole_elsewhere(fault, own) else own
        # What a loop elsewhere lacks may be missing beside this file's step.
        step = (
            fault.step if isinstance(event, Backward) and fault.severity is Severity.ERROR else None
        )
        return step.at.node if step and step.at.statement not in foreign else None


def own_statement(effects: Effects, event: Event) -> nodes.Statement | None:
    """The innermost statement of the checked file on the way to an event."""
    return next((s for s in reversed(event.at.path) if s not in effects.foreign), None)


def is_in_unit_test(fault: Fault) -> bool:
    """A test may have the fault on purpose, as to overfit one batch, and its asserts judge it."""
    at = fault.event.at
    homes = (s.function for s in (at.statement, at.loop and at.loop.statement) if s)
    return any(f and f.name.startswith("test_") and re.search(r"\bassert", f.code) for f in homes)


def _is_whole_elsewhere(fault: Fault, own: nodes.Statement) -> bool:
    """Whether this file only starts the loop that the fault's update stands in."""
    at = (fault.step or fault.event).at
    inside = at.path[at.path.index(own) + 1 :] if own in at.path else ()
    return fault.step is not None and at.loop is not None and at.loop.statement in inside


def _is_unconditional(fault: Fault) -> bool:
    shared = fault.step.at.path if fault.step else ()
    return not any(isinstance(s, nodes.If) and s not in shared for s in fault.event.at.path)


def _scene(fault: Fault) -> nodes.Statement | None:
    """The loop in which a fault's update stands."""
    loop = (fault.step or fault.event).at.loop
    return loop.statement if loop else None


def _runs_alike(fault: Fault, timeline: Timeline, other: Timeline) -> bool:
    def accumulates(within: Timeline) -> set[tuple[bool, bool]]:
        site = fault.step.at.site if fault.step else None
        updates = (u for u in training_in(within).updates if u.step.at.site == site)
        return {(update.length > 1, bool(update.windows[-1].backwards)) for update in updates}

    is_like = (other.has_single_windows, other.has_short_tails) == (
        timeline.has_single_windows,
        timeline.has_short_tails,
    )
    runs = any(event.at.site == fault.event.at.site for event in other.events)
    return is_like and runs and accumulates(timeline) == accumulates(other)
