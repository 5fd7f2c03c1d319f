"""One file, replayed and judged: its faults, and which of its loops were understood."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from accumlint.checker.judging import Judge, Key
from accumlint.config import catalogue
from accumlint.config.context import Context
from accumlint.program import nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.parsed import Program
from accumlint.program.project import Project
from accumlint.program.settings_files import SettingsFiles
from accumlint.replay.exploration import Exploration, explore_file
from accumlint.rule_api.faults import Fault
from accumlint.text.source import Source
from accumlint.timeline.events import Backward, Event, only
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in


class Analysis:
    """An `earlier` analysis of a nearly equal source lends its imports and unchanged parts."""

    def __init__(self, source: Source, context: Context, earlier: Analysis | None = None) -> None:
        self.context = context
        self.program: Program = Program(source, earlier.program if earlier else None)
        self.project: Project = (
            earlier.project if earlier else Project(self.program.body, context.path)
        )
        files = SettingsFiles(context.path, self.project.consulted)
        self.effects = Effects(self.program.body, self.project.modules, context.roles, files)
        # The default rules always run, because fixes are checked against them.
        self._rules = [r for r in catalogue.rules() if r.default or r.code in context.codes]
        self.judge = Judge(self._rules, self.effects)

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
        return self.judge.confirmed(self.explorations)

    @cached_property
    def understood_loops(self) -> set[nodes.Statement]:
        """The loops that were seen to train, or that hold a fault."""
        trained = [
            backward
            for timeline in self.timelines
            for window in training_in(timeline).windows
            for backward in only(Backward, window.events)
        ]
        loops = {loop for backward in trained if (loop := self.loop_of(backward))}
        # A fault may stand in a small loop, as over the parameters, within one that trains.
        at_fault = (f.event for f in self.faults.values() if loops.isdisjoint(f.event.at.path))
        return loops | {loop for event in at_fault if (loop := self.loop_of(event))}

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
        for loop in dict.fromkeys(call.innermost_loop for call in calls):
            if loop and loop not in ran:
                yield loop, reason
