"""Whether an edited source trains as a fix promises, judged by replaying it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from accumlint.checker.analysis import Analysis
from accumlint.checker.judging import Key
from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.replay.entries import Variant
from accumlint.replay.exploration import Exploration
from accumlint.rule_api.faults import Repair
from accumlint.symbolic.state import EVERY_WINDOW_SINGLE, NO_ACCUMULATION
from accumlint.text.source import Source
from accumlint.timeline.events import (
    AverageUpdate,
    Backward,
    Clear,
    Clip,
    Event,
    Fetch,
    MissedStep,
    ScalerUpdate,
    SchedulerStep,
    Step,
    Unscale,
    only,
)
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in

_ONCE_PER_UPDATE = (Clip, Unscale, ScalerUpdate, SchedulerStep, AverageUpdate)
_ABOUT_A_WINDOW = (Backward, Clear, Step, MissedStep, *_ONCE_PER_UPDATE)
_COMMENT = re.compile(r"#[^\r\n]*")


@dataclass(frozen=True)
class StepInput:
    """What one step is given. Backwards are known by their number within the timeline."""

    lost: frozenset[int]
    foreign: frozenset[int]
    calls: Counter[type[Event]]
    effective_clips: int
    clips_before_unscaling: int
    repeated_clips: int

    def is_no_worse_than(self, before: "StepInput", recounted: tuple[type[Event], ...]) -> bool:
        changed = (self.calls - before.calls) + (before.calls - self.calls)
        least_clips = (
            min(before.effective_clips, 1) if Clip in recounted else before.effective_clips
        )
        return (
            self.lost <= before.lost
            and self.foreign <= before.foreign
            and all(kind in recounted and self.calls[kind] for kind in changed)
            and self.effective_clips >= least_clips
            and self.repeated_clips <= before.repeated_clips
            and self.clips_before_unscaling <= before.clips_before_unscaling
        )


def is_mended(change: Change, key: Key, repair: Repair) -> bool:
    """The fault is gone, no other has come, and no update of any replay is the worse for it."""
    before, after = change.before, change.after
    kept = {statement.cst for statement in after.effects.statements}
    edited = {s for s in before.effects.statements if s.cst not in kept and not s.blocks}
    for exploration in before.explorations:
        variants = [
            v for v in exploration.variants if key in before.judge.faults_in(v) or edited & v.ran
        ]
        # The replay with the fault comes first and alone, as most bad fixes already fail there.
        variants = _distinct(sorted(variants, key=lambda v: key not in before.judge.faults_in(v)))
        for some in filter(None, (variants[:1], variants[1:])):
            again = exploration.rerun(after.effects, [variant.flags for variant in some])
            for variant in some:
                twin = again.under(variant.flags)
                if not (twin and _trains_as_promised(variant.timeline, twin.timeline, repair)):
                    return False
                if twin.calls_on_none.intersection(change.added):
                    return False
                allowed = Counter(
                    found[0] for found in before.judge.faults_in(variant) if found != key
                )
                if _excess_faults(after, again, twin, allowed) - set(repair.leads_to):
                    return False
                change.replays.append((variant.timeline, twin.timeline))
    return True


def obstacles_without_accumulation(change: Change, key: Key) -> Iterator[Obstacle]:
    """Where the loop is right with windows of one micro-batch, it must train just as before."""
    before = change.before
    pairs = ((found, variant) for found in before.explorations for variant in found.variants)
    exploration, variant = next(pair for pair in pairs if key in before.judge.faults_in(pair[1]))
    if not variant.timeline.sizes or not isinstance(before.faults[key].event, _ABOUT_A_WINDOW):
        return
    single = [{**variant.flags, NO_ACCUMULATION: True, EVERY_WINDOW_SINGLE: True}]
    old = exploration.aside(single[0])
    if not old or not _steps_on_each_batch(old.timeline):
        return
    if isinstance(before.faults[key].event, SchedulerStep) and _skips_first_rate(old.timeline):
        return
    if any(node is key[1] or code == key[0] for code, node in before.judge.faults_in(old)):
        return
    new = exploration.rerun(change.after.effects, single).under(single[0])
    if not new or _updates(old.timeline) != _updates(new.timeline):
        yield Obstacle("that would change training even without accumulation")


def _steps_on_each_batch(timeline: Timeline) -> bool:
    windows = training_in(timeline).windows
    trained = {backward.at.micro_batch for backward in only(Backward, timeline.events)}
    return {w.step.at.micro_batch for w in windows} == trained and all(
        len(window.micro_batches) == 1 for window in windows
    )


def _skips_first_rate(timeline: Timeline) -> bool:
    first = training_in(timeline).windows[:1]
    return any(call.scheduler.is_standard for w in first for call in only(SchedulerStep, w.events))


def _updates(timeline: Timeline) -> list[object]:
    """For each step: its gradients, whether they are clipped, and how far the schedule is."""
    updates: list[object] = []
    for window, outcome in zip(training_in(timeline).windows, _outcomes(timeline), strict=True):
        earlier = timeline.events[: timeline.events.index(window.step)]
        counts = [len(only(kind, earlier)) for kind in (Backward, SchedulerStep)]
        updates.append((outcome.lost, outcome.foreign, bool(outcome.effective_clips), counts))
    return updates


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
    if _starved_calls(after) > _starved_calls(before):
        return False
    is_no_worse = repair.reshapes or _is_no_worse(before, after, repair)
    return is_no_worse and (repair.goal is None or repair.goal(before, after))


def loses_a_comment(before: Source, after: Source) -> bool:
    old, new = (Counter(map(str.strip, _COMMENT.findall(s.text))) for s in (before, after))
    return bool(old - new)


def _is_no_worse(before: Timeline, after: Timeline, repair: Repair) -> bool:
    if _skeleton(before) != _skeleton(after):
        return False
    # A replay with one update would not miss the loop's only clear.
    if _clears_in_a_loop(before) and not _clears_in_a_loop(after):
        return False
    pairs = zip(_outcomes(before), _outcomes(after), strict=True)
    return all(new.is_no_worse_than(old, repair.recounts) for old, new in pairs)


def _clears_in_a_loop(timeline: Timeline) -> bool:
    return any(clear.at.passes for clear in only(Clear, timeline.events))


def _starved_calls(timeline: Timeline) -> int:
    """How many calls that clip or unscale come after a clear. Without gradients, they may raise."""
    training, starved = training_in(timeline), set()
    clears: list[Clear] = []
    for event in timeline.events:
        if isinstance(event, Backward | Clear):
            clears = [*clears, event] if isinstance(event, Clear) else []
        elif isinstance(event, Unscale | Clip):
            owners = [o for o in training.optimizers if training.serves(event, o)]
            if any(training.serves(clear, owner) for clear in clears for owner in owners):
                starved.add(event.at.site)
    return len(starved)


def _skeleton(timeline: Timeline) -> list[type[Event]]:
    return [type(event) for event in timeline.events if isinstance(event, Fetch | Backward | Step)]


def _outcomes(timeline: Timeline) -> Iterator[StepInput]:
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
        clips = {clip.at.node for clip in only(Clip, ready)}
        yield StepInput(
            lost=own - applied,
            foreign=applied - own,
            calls=Counter(kind for kind, _ in calls),
            effective_clips=len(only(Clip, ready)),
            repeated_clips=len(clips) - len({clip.code for clip in clips}),
            clips_before_unscaling=len(only(Clip, ready[:unscaled_at])),
        )
