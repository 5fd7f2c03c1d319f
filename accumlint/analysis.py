"""One file, replayed and judged: the faults that hold whatever its flags are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

from accumlint import catalogue
from accumlint.context import Context
from accumlint.events import Backward, Event, Unknown, only
from accumlint.faults import Fault
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.parsed import Program
from accumlint.program.project import Project
from accumlint.replay.courses import course_of
from accumlint.replay.entries import Variant
from accumlint.replay.exploration import Exploration, explore_file
from accumlint.source import Source
from accumlint.timeline import Timeline
from accumlint.windows import training_in

Key = tuple[str, nodes.Node]

# Each further try costs a replay for every flag, and hardly ever ends otherwise.
_MOST_REFUTATIONS = 3


class Analysis:
    """An `earlier` analysis of a nearly equal source lends its imports and unchanged parts."""

    def __init__(self, source: Source, context: Context, earlier: Analysis | None = None) -> None:
        self.context = context
        self.program: Program = Program(source, earlier.program if earlier else None)
        self.project: Project = (
            earlier.project if earlier else Project(self.program.body, context.path)
        )
        self.effects = Effects(self.program.body, self.project.modules, context.roles)
        # The default rules always run, because fixes are checked against them.
        self._rules = [r for r in catalogue.rules() if r.default or r.code in context.codes]
        self._judged: dict[Variant, dict[Key, Fault]] = {}
        self._refuting_flags: set[str] = set()

    @cached_property
    def explorations(self) -> list[Exploration]:
        with_short_tails = any(rule.needs_short_tails for rule in self._rules)
        return explore_file(self.effects, with_short_tails=with_short_tails)

    @cached_property
    def timelines(self) -> list[Timeline]:
        return [variant.timeline for found in self.explorations for variant in found.variants]

    @cached_property
    def faults(self) -> dict[Key, Fault]:
        """By rule code and the place of the finding."""
        confirmed: dict[Key, Fault] = {}
        for exploration in self.explorations:
            refutations: Counter[Key] = Counter()
            for variant in exploration.variants:
                for key, fault in self.judge(variant).items():
                    if key in confirmed or refutations[key] == _MOST_REFUTATIONS:
                        continue
                    if self.is_refuted(exploration, variant, key):
                        refutations[key] += 1
                    else:
                        confirmed[key] = fault
        return confirmed

    @cached_property
    def understood_loops(self) -> set[nodes.Statement]:
        """The loops that were seen to train, or that hold a fault."""
        trained = [
            backward
            for timeline in self.timelines
            for window in training_in(timeline).windows
            for backward in only(Backward, window.events)
        ]
        at_fault = [fault.event for fault in self.faults.values()]
        return {loop for event in (*trained, *at_fault) if (loop := self.loop_of(event))}

    def loop_of(self, event: Event) -> nodes.Statement | None:
        """The file's innermost loop around an event, or the function that an unseen loop calls."""
        for current in reversed(event.at.passes):
            if current.loop.statement not in self.effects.foreign:
                return current.loop.statement or event.at.path[0].function
        return None

    def unread_loops(self) -> Iterator[tuple[nodes.Statement, str]]:
        """The loops that call backward but were not understood, each with the reason."""
        backwards = [b for timeline in self.timelines for b in only(Backward, timeline.events)]
        ran = {statement for backward in backwards for statement in backward.at.path}
        for loop in dict.fromkeys(map(self.loop_of, backwards)):
            if loop and loop not in self.understood_loops:
                yield loop, "no optimizer step is in sight"
        exhausted = [found for found in self.explorations if found.ran_out_of_fuel]
        timelines = (variant.timeline for found in exhausted for variant in found.variants)
        in_part = (self.loop_of(b) for t in timelines for b in only(Backward, t.events))
        for loop in dict.fromkeys(in_part):
            if loop and loop in self.understood_loops:
                yield loop, "it is too large to replay under all its settings"
        reason = "it is too large to replay" if exhausted else "no replay reached its backward"
        calls = (s for s in self.effects.statements if self.effects.own(s) & Effect.BACKWARD)
        for loop in dict.fromkeys(map(_innermost_loop, calls)):
            if loop and loop not in ran:
                yield loop, reason

    def own_statement(self, event: Event) -> nodes.Statement | None:
        """The innermost statement of this file on the way to an event."""
        return next((s for s in reversed(event.at.path) if s not in self.effects.foreign), None)

    def judge(self, variant: Variant) -> dict[Key, Fault]:
        """The faults of one replay, which another may still refute."""
        if variant not in self._judged:
            found = [(rule, f) for rule in self._rules for f in rule.check(variant.timeline)]
            # A mere consequence of another fault is not reported.
            explained = {(code, _scene(fault)) for rule, fault in found for code in rule.explains}
            faults = self._judged[variant] = {}
            for rule, fault in found:
                place = self._place_of(fault.event)
                if place and (rule.code, _scene(fault)) not in explained:
                    faults.setdefault((rule.code, place), fault)
        return self._judged[variant]

    def is_refuted(self, exploration: Exploration, variant: Variant, key: Key) -> bool:
        """Two flags may be two names for one setting, so a fault must survive turning any one."""
        fault = self.judge(variant)[key]
        if fault.stands_alone:
            return False
        # What refuted a fault once mostly does so again, which saves a replay for each other flag.
        likely = [flag for flag in variant.deciding if flag in self._refuting_flags]
        others = (exploration.neighbours(variant, flags) for flags in (likely, variant.deciding))
        for other in chain.from_iterable(others):
            if other is None:
                return True
            is_absent = key not in self.judge(other) and not self._only_doubts(variant, other)
            if is_absent and _runs_alike(fault, variant.timeline, other.timeline):
                self._refuting_flags.update(dict(other.presets.items() - variant.flags.items()))
                return True
        return False

    def _only_doubts(self, variant: Variant, other: Variant) -> bool:
        """Whether the other replay only adds calls that nothing but a guess links to gradients."""

        def definite(timeline: Timeline) -> Timeline:
            guesses = only(Unknown, timeline.events)
            idle = {e for e in guesses if not self.effects.of([e.at.statement]) & Effect.EVENTS}
            return replace(timeline, events=tuple(e for e in timeline.events if e not in idle))

        return other.course != variant.course and (
            course_of(definite(other.timeline)) == course_of(definite(variant.timeline))
        )

    def _place_of(self, event: Event) -> nodes.Node | None:
        """A call in an imported file is reported where this file's loop leads to it."""
        if event.at.statement not in self.effects.foreign:
            return event.at.node
        is_own_loop = event.at.loop and event.at.loop.statement not in self.effects.foreign
        return self.own_statement(event) if is_own_loop else None


def _innermost_loop(statement: nodes.Statement) -> nodes.Statement | None:
    return next((s for s in statement.ancestors() if isinstance(s, nodes.Loop)), None)


def _scene(fault: Fault) -> nodes.Statement | None:
    """The loop in which a fault's update stands."""
    loop = (fault.step or fault.event).at.loop
    return loop.statement if loop else None


def _runs_alike(fault: Fault, timeline: Timeline, other: Timeline) -> bool:
    def accumulates(within: Timeline) -> set[bool]:
        site = fault.step.at.site if fault.step else None
        return {u.length > 1 for u in training_in(within).updates if u.step.at.site == site}

    is_like = (other.has_single_windows, other.has_short_tails) == (
        timeline.has_single_windows,
        timeline.has_short_tails,
    )
    runs = any(event.at.site == fault.event.at.site for event in other.events)
    return is_like and runs and accumulates(timeline) == accumulates(other)
