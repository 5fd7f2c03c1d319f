"""One file, replayed and judged: its faults, and which of its loops were understood."""

from __future__ import annotations

from functools import cached_property

from accumlint.checker import second_opinion
from accumlint.checker.judging import Judge, Key, is_in_unit_test
from accumlint.checker.loops import Loops
from accumlint.config import catalogue
from accumlint.config.context import Context
from accumlint.program.effects import Effects
from accumlint.program.finder import Finder
from accumlint.program.hosts import Entry, hosts_of
from accumlint.program.parsed import Program
from accumlint.program.project import Project
from accumlint.program.summaries import Summaries
from accumlint.replay.exploration import Exploration, explore_file
from accumlint.rule_api.faults import Fault
from accumlint.text.source import Source
from accumlint.timeline.timeline import Timeline


class Analysis:
    """An `earlier` analysis of a nearly equal source lends its imports and unchanged parts."""

    def __init__(self, source: Source, context: Context, earlier: Analysis | None = None) -> None:
        self.context = context
        self.program: Program = Program(source, earlier.program if earlier else None)
        body = self.program.body
        self.project: Project = (
            earlier.project
            if earlier
            else Project(body, Summaries(Finder(source.text, context.path)))
        )
        self.effects = Effects(body, self.project, context.roles)
        loaded = sum(map(len, self.project.bodies))
        self._hosts: list[Entry] = (
            [host.within(earlier.effects, self.effects) for host in earlier._hosts]
            if earlier
            else hosts_of(self.project, self.effects)
        )
        if sum(map(len, self.project.bodies)) > loaded:
            self.effects = Effects(body, self.project, context.roles)
        self._may_be_excused: bool = not earlier or bool(earlier.excused)
        # The default rules always run, because fixes are checked against them.
        self._rules = [r for r in catalogue.rules() if r.default or r.code in context.codes]
        self.judge = Judge(self._rules, self.effects)

    @cached_property
    def explorations(self) -> list[Exploration]:
        with_short_tails = any(rule.needs_short_tails for rule in self._rules)
        return explore_file(self.effects, self._hosts, with_short_tails=with_short_tails)

    @cached_property
    def timelines(self) -> list[Timeline]:
        return [variant.timeline for found in self.explorations for variant in found.variants]

    @cached_property
    def faults(self) -> dict[Key, Fault]:
        """By rule code and the place of the finding."""
        return {key: fault for key, fault in self._confirmed.items() if key not in self.excused}

    @cached_property
    def excused(self) -> dict[Key, Fault]:
        """The faults in unit tests, and those that are gone in replays from the file's callers."""
        if not (self._confirmed and self._may_be_excused):
            return {}
        arguments = self.program, self.context, self.effects, self._rules
        gone = second_opinion.excused(*arguments, self._confirmed)
        return {k: f for k, f in self._confirmed.items() if k in gone or is_in_unit_test(f)}

    @cached_property
    def _confirmed(self) -> dict[Key, Fault]:
        return self.judge.confirmed(self.explorations)

    def was_found_by_search(self, fault: Fault) -> bool:
        """Whether its loop was put together with one of the project's callers or classes."""
        start = fault.event.at.path[0]
        is_hosted = start in self.effects.foreign or any(
            h.function is start.function for h in self._hosts if h.subclass
        )
        return is_hosted or self.project.has_collaborators

    @cached_property
    def loops(self) -> Loops:
        return Loops(self.effects, self.explorations, self.faults, self.excused)
