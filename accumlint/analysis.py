"""One file, replayed and judged: the faults that hold whatever its flags are."""

from collections.abc import Iterator
from functools import cached_property

from accumlint import catalogue
from accumlint.faults import Fault
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.parsed import Program
from accumlint.replay.entries import Variant
from accumlint.replay.exploration import Exploration, explore_file
from accumlint.source import Source
from accumlint.timeline import Backward, Event, Timeline, only
from accumlint.windows import training_in

Faults = dict[tuple[str, nodes.Node], Fault]


class Analysis:
    def __init__(self, source: Source) -> None:
        self.program = Program(source)
        self.effects = Effects(self.program.body)
        self.explorations = explore_file(self.effects)
        self._judged: dict[Variant, Faults] = {}

    @cached_property
    def timelines(self) -> list[Timeline]:
        return [variant.timeline for found in self.explorations for variant in found.variants]

    @cached_property
    def faults(self) -> Faults:
        """By rule code and the call at fault."""
        confirmed: Faults = {}
        for exploration in self.explorations:
            for variant in exploration.variants:
                for key, fault in self._judge(variant).items():
                    if key not in confirmed and not self._is_refuted(exploration, variant, key):
                        confirmed[key] = fault
        return confirmed

    @cached_property
    def understood_loops(self) -> set[nodes.Statement]:
        """The loops that were seen to train, or to take batches one by one."""
        trained = [
            event
            for timeline in self.timelines
            for window in training_in(timeline).windows
            for event in window.backwards
            if not event.is_delegated
        ]
        at_fault = [fault.event for fault in self.faults.values()]
        return {loop for event in (*trained, *at_fault) if (loop := _loop_of(event))}

    def unread_loops(self) -> Iterator[tuple[nodes.Statement, str]]:
        """The loops that call backward but were not understood, each with the reason."""
        backwards = [b for timeline in self.timelines for b in only(Backward, timeline.events)]
        seen = {_loop_of(backward): backward for backward in backwards}
        ran = {statement for backward in backwards for statement in backward.at.path}
        for loop, backward in seen.items():
            if loop and loop not in self.understood_loops:
                delegated = "its backward is made by a framework that is not supported"
                yield loop, delegated if backward.is_delegated else "no optimizer step is in sight"
        is_exhausted = any(exploration.ran_out_of_fuel for exploration in self.explorations)
        for statement in self.effects.statements:
            if statement not in ran and self._is_innermost_training_loop(statement):
                yield (
                    statement,
                    "it is too large to replay" if is_exhausted else "no replay reached it",
                )

    def _is_innermost_training_loop(self, statement: nodes.Statement) -> bool:
        def trains(candidate: nodes.Statement) -> bool:
            is_loop = isinstance(candidate, nodes.Loop)
            return is_loop and bool(self.effects.of([candidate]) & Effect.BACKWARD)

        return trains(statement) and sum(map(trains, nodes.walk([statement]))) == 1

    def _judge(self, variant: Variant) -> Faults:
        if variant not in self._judged:
            faults = self._judged[variant] = {}
            for rule in catalogue.rules():
                for fault in rule.check(variant.timeline):
                    faults.setdefault((rule.code, fault.event.at.node), fault)
        return self._judged[variant]

    def _is_refuted(
        self, exploration: Exploration, variant: Variant, key: tuple[str, nodes.Node]
    ) -> bool:
        """Two flags may be two names for one setting, so a fault must survive turning any one."""
        fault = self._judge(variant)[key]
        return any(
            key not in self._judge(other) and _runs_alike(fault, variant.timeline, other.timeline)
            for other in exploration.neighbours(variant)
        )


def _runs_alike(fault: Fault, timeline: Timeline, other: Timeline) -> bool:
    def accumulates(within: Timeline) -> set[bool]:
        site = fault.step.at.site if fault.step else None
        return {u.length > 1 for u in training_in(within).updates if u.step.at.site == site}

    runs = any(event.at.site == fault.event.at.site for event in other.events)
    return runs and accumulates(timeline) == accumulates(other)


def _loop_of(event: Event) -> nodes.Statement | None:
    """The innermost loop around an event, or the function that an unseen loop calls."""
    if not event.at.passes:
        return None
    return event.at.passes[-1].loop.statement or event.at.path[0].function
