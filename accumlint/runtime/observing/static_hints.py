"""What the source says about the calls of a run: the name of N, and the unit of a schedule.

A run shows what happened but not what was meant. Where the replay has read the same call, the
run's event takes those from there. Whether and when it ran is never taken from the replay.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

from accumlint.checker.analysis import Analysis
from accumlint.program import nodes
from accumlint.runtime.observing.places import Places
from accumlint.timeline.event_context import LoopRun
from accumlint.timeline.events import (
    AnyEvent,
    Event,
    LoaderChange,
    MissedStep,
    only,
)
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.training import training_in


def window_spellings(analysis: Analysis) -> list[str]:
    """The expressions whose values the run should report."""
    return sorted(
        {
            guard.period.spelling
            for timeline in analysis.timelines
            for event in timeline.events
            for guard in ((event.guard,) if isinstance(event, MissedStep) else event.at.guards)
            if guard.period.quantity in timeline.sizes
        }
    )


class StaticHints:
    def __init__(self, analysis: Analysis, places: Places) -> None:
        self._places = places
        # The replays with N = 1 or a short tail come last, so that the usual one is found first.
        timelines = sorted(
            analysis.timelines, key=lambda t: t.has_single_windows or t.has_short_tails
        )
        self.windows = {quantity for timeline in timelines for quantity in timeline.sizes}
        self.counters = {name: seen for t in timelines for name, seen in t.counters.items()}
        self.missed_steps = [
            f.event for f in analysis.faults.values() if isinstance(f.event, MissedStep)
        ]
        self._bounds = [pair for timeline in timelines for pair in timeline.bounds.items()]
        self._loops: dict[str, LoopRun] = {}
        self._events: dict[object, dict[object, Event]] = defaultdict(dict)
        for event in (event for timeline in timelines for event in timeline.events):
            alike = self._events[self.key(type(event), event.at.path)]
            alike.setdefault((event.at.site, len(event.at.guards)), event)
            for loop in (current.loop for current in event.at.passes):
                if loop.statement:
                    self._loops.setdefault(loop.statement.code, loop)
        self._changing_loops = {
            change.at.loop.statement.code
            for timeline in timelines
            for change in only(LoaderChange, timeline.events)
            if change.at.loop and change.at.loop.statement
        }
        self._loops_over_terms = {
            update.loop.statement.code
            for timeline in timelines
            for update in training_in(timeline).updates
            if update.loop and update.loop.statement and not update.accumulates
        }

    def key(self, kind: type[Event], path: Sequence[nodes.Statement]) -> object:
        """Equal for a call in a run and in a replay, though each parses imported files anew."""
        return kind, self._places.own_statement(path), path[-1].code if path else ""

    def replayed_event(
        self, kind: type[AnyEvent], path: Sequence[nodes.Statement]
    ) -> AnyEvent | None:
        """The replayed event of the same call, reached in the most similar way."""

        def likeness(event: Event) -> tuple[int, int]:
            pairs = zip(reversed(path), reversed(event.at.path), strict=False)
            shared = takewhile(lambda pair: pair[0].code == pair[1].code, pairs)
            return len(list(shared)), len(event.at.guards)

        best = max(self._events[self.key(kind, path)].values(), key=likeness, default=None)
        return best if isinstance(best, kind) else None

    def loop_run(self, statement: nodes.Statement) -> LoopRun:
        replayed = self._loops.get(statement.code) if isinstance(statement, nodes.Loop) else None
        if not replayed:
            return LoopRun(statement)
        return LoopRun(statement, replayed.length, replayed.length_code)

    def bounds_of(self, statement: nodes.Statement) -> Iterator[Quantity]:
        for loop, bounds in self._bounds:
            if loop and loop.code == statement.code:
                yield from bounds

    def changes_loader(self, loop: LoopRun | None) -> bool:
        """Whether the loop gives a loader another sampler or dataset, which no hook shows."""
        return bool(loop and loop.statement and loop.statement.code in self._changing_loops)

    def goes_over_terms(self, loop: LoopRun | None) -> bool:
        """Whether the loop is over tasks, time steps or other parts of one batch."""
        return bool(loop and loop.statement and loop.statement.code in self._loops_over_terms)
