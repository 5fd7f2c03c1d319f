"""Whether an edited source trains as a fix promises, judged by replaying it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from accumlint.checker.analysis import Analysis
from accumlint.checker.judging import Key
from accumlint.replay.entries import Variant
from accumlint.replay.exploration import Exploration
from accumlint.rule_api.faults import Repair
from accumlint.text.source import Source
from accumlint.timeline.events import (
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
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in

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

    def is_no_worse_than(self, before: "Outcome", recounted: tuple[type[Event], ...]) -> bool:
        changed = (self.calls - before.calls) + (before.calls - self.calls)
        least_clips = (
            min(before.effective_clips, 1) if Clip in recounted else before.effective_clips
        )
        return (
            self.lost <= before.lost
            and self.foreign <= before.foreign
            and all(kind in recounted and self.calls[kind] for kind in changed)
            and self.effective_clips >= least_clips
            and self.clips_before_unscaling <= before.clips_before_unscaling
        )


def holds(before: Analysis, after: Analysis, key: Key, repair: Repair) -> bool:
    """The fault is gone, no other has come, and no update of any replay is the worse for it."""
    if loses_a_comment(before.program.source, after.program.source):
        return False
    kept = {statement.cst for statement in after.effects.statements}
    edited = {s for s in before.effects.statements if s.cst not in kept and not s.blocks}
    for exploration in before.explorations:
        variants = [
            v for v in exploration.variants if key in before.judge.faults_in(v) or edited & v.ran
        ]
        # The replay with the fault comes first and alone, as most bad fixes already fail there.
        variants = _distinct(sorted(variants, key=lambda v: key not in before.judge.faults_in(v)))
        for some in filter(None, (variants[:1], variants[1:])):
            again = exploration.rerun(after.effects, some)
            for variant in some:
                twin = again.under(variant.flags)
                if not (twin and _trains_as_promised(variant.timeline, twin.timeline, repair)):
                    return False
                allowed = Counter(
                    found[0] for found in before.judge.faults_in(variant) if found != key
                )
                if _excess_faults(after, again, twin, allowed) - set(repair.leads_to):
                    return False
    return True


def _distinct(variants: list[Variant]) -> list[Variant]:
    """Most flags change nothing that happens, and one replay then stands for all of them."""
    distinct: list[Variant] = []
    for variant in variants:
        if all(variant.signature != other.signature for other in distinct):
            distinct.append(variant)
    return distinct


def _excess_faults(
    analysis: Analysis, exploration: Exploration, variant: Variant, allowed: Counter[str]
) -> set[str]:
    """The codes of which a replay has more faults than allowed, besides refuted ones."""
    faults = analysis.judge.faults_in(variant)
    suspects = Counter(code for code, _ in faults) - allowed
    confirmed = (
        key[0]
        for key in faults
        if key[0] in suspects and not analysis.judge.is_refuted(exploration, variant, key)
    )
    return set(Counter(confirmed) - allowed)


def _trains_as_promised(before: Timeline, after: Timeline, repair: Repair) -> bool:
    is_no_worse = repair.reshapes or _is_no_worse(before, after, repair)
    return is_no_worse and (repair.goal is None or repair.goal(before, after))


def loses_a_comment(before: Source, after: Source) -> bool:
    old, new = (Counter(map(str.strip, _COMMENT.findall(s.text))) for s in (before, after))
    return bool(old - new)


def _is_no_worse(before: Timeline, after: Timeline, repair: Repair) -> bool:
    if _skeleton(before) != _skeleton(after):
        return False
    pairs = zip(_outcomes(before), _outcomes(after), strict=True)
    return all(new.is_no_worse_than(old, repair.recounts) for old, new in pairs)


def _skeleton(timeline: Timeline) -> list[type[Event]]:
    return [type(event) for event in timeline.events if isinstance(event, Fetch | Backward | Step)]


def _outcomes(timeline: Timeline) -> Iterator[Outcome]:
    training = training_in(timeline)
    number = {backward: index for index, backward in enumerate(only(Backward, timeline.events))}
    helpers = [event for event in timeline.events if isinstance(event, _ONCE_PER_UPDATE)]
    for window in training.windows:
        own = frozenset(number[backward] for backward in window.backwards)
        applied = frozenset(number[backward] for backward in training.gradients_at(window))
        stretch, events = window.stretch, window.events
        calls = {(type(e), e.at.site) for e in helpers if e.at.micro_batch in stretch}
        ready = events[events.index(window.backwards[-1]) :] if window.backwards else ()
        unscaled_at = max((i for i, e in enumerate(ready) if isinstance(e, Unscale)), default=0)
        yield Outcome(
            lost=own - applied,
            foreign=applied - own,
            calls=Counter(kind for kind, _ in calls),
            effective_clips=len(only(Clip, ready)),
            clips_before_unscaling=len(only(Clip, ready[:unscaled_at])),
        )
