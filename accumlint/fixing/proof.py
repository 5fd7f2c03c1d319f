"""Whether an edited source trains as a fix promises, judged by replaying it."""

import re
from collections import Counter
from dataclasses import dataclass

from accumlint.analysis import Analysis
from accumlint.events import (
    AverageUpdate,
    Backward,
    Clip,
    Event,
    Fetch,
    ScalerUpdate,
    SchedulerStep,
    Step,
    Unscale,
    only,
)
from accumlint.faults import Repair
from accumlint.replay.exploration import Exploration
from accumlint.timeline import Timeline
from accumlint.windows import Window, training_in

_ONCE_PER_UPDATE = (Clip, Unscale, ScalerUpdate, SchedulerStep, AverageUpdate)
_COMMENT = re.compile(r"#[^\r\n]*")


@dataclass(frozen=True)
class Outcome:
    """What one step is given. Backwards are known by their number within the timeline."""

    lost: frozenset[int]
    foreign: frozenset[int]
    calls: Counter[type[Event]]
    effective_clips: int
    clips_before_unscaling: int

    def is_no_worse_than(self, before: "Outcome", adds: tuple[type[Event], ...]) -> bool:
        return (
            self.lost <= before.lost
            and self.foreign <= before.foreign
            and all(kind in adds for kind in self.calls - before.calls)
            and not before.calls - self.calls
            and self.effective_clips >= before.effective_clips
            and self.clips_before_unscaling <= before.clips_before_unscaling
        )


def holds(before: Analysis, after: Analysis, code: str, repair: Repair) -> bool:
    """The fault is gone, no other has come, and no update of any replay is the worse for it."""
    old, new = (Counter(found for found, _ in analysis.faults) for analysis in (before, after))
    brought_in = set(new - old) - set(repair.leads_to)
    if new[code] >= old[code] or brought_in:
        return False
    if _comments(before) - _comments(after):
        return False
    # A function that was replayed for its fault alone may no longer be replayed at all.
    counterparts = {_ordinal(after, exploration): exploration for exploration in after.explorations}
    for original in before.explorations:
        edited = counterparts.get(_ordinal(before, original))
        if not edited:
            if any(training_in(variant.timeline).windows for variant in original.variants):
                return False
            continue
        for variant in original.variants:
            twin = edited.under(variant.flags)
            if not (
                twin and (repair.reshapes or _is_no_worse(variant.timeline, twin.timeline, repair))
            ):
                return False
            if repair.goal and not repair.goal(variant.timeline, twin.timeline):
                return False
    return True


def _ordinal(analysis: Analysis, exploration: Exploration) -> int:
    return analysis.effects.functions.index(exploration.entry) if exploration.entry else -1


def _comments(analysis: Analysis) -> Counter[str]:
    return Counter(text.strip() for text in _COMMENT.findall(analysis.program.source.text))


def _is_no_worse(before: Timeline, after: Timeline, repair: Repair) -> bool:
    if _skeleton(before) != _skeleton(after):
        return False
    pairs = zip(training_in(before).windows, training_in(after).windows, strict=True)
    return all(
        _outcome(after, new).is_no_worse_than(_outcome(before, old), repair.adds)
        for old, new in pairs
    )


def _skeleton(timeline: Timeline) -> list[type[Event]]:
    return [type(event) for event in timeline.events if isinstance(event, Fetch | Backward | Step)]


def _outcome(timeline: Timeline, window: Window) -> Outcome:
    training = training_in(timeline)
    number = {backward: index for index, backward in enumerate(only(Backward, timeline.events))}
    own = frozenset(number[backward] for backward in window.backwards)
    applied = frozenset(number[backward] for backward in training.gradients_at(window))
    stretch = window.stretch
    calls = {
        (type(event), event.at.site)
        for event in timeline.events
        if isinstance(event, _ONCE_PER_UPDATE) and event.at.micro_batch in stretch
    }
    ready = window.events[window.events.index(window.backwards[-1]) :] if window.backwards else ()
    unscaled_at = max((i for i, e in enumerate(ready) if isinstance(e, Unscale)), default=0)
    return Outcome(
        lost=own - applied,
        foreign=applied - own,
        calls=Counter(kind for kind, _ in calls),
        effective_clips=len(only(Clip, ready)),
        clips_before_unscaling=len(only(Clip, ready[:unscaled_at])),
    )
