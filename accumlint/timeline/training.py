"""A timeline cut into windows, and the facts about them that several rules need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from weakref import WeakKeyDictionary

from accumlint.program import names
from accumlint.program.nodes import If, Node
from accumlint.timeline import strays
from accumlint.timeline.events import (
    AnyEvent,
    AverageUpdate,
    Backward,
    Clear,
    Clip,
    Event,
    ScalerUpdate,
    SchedulerStep,
    Step,
    Unscale,
    only,
)
from accumlint.timeline.subjects import Optimizer, Parameters
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.windows import Update, Window, update_of


class Certainty(Enum):
    NO = auto()
    MAYBE = auto()
    YES = auto()


class Training:
    """A timeline's windows and updates."""

    def __init__(self, timeline: Timeline) -> None:
        self.events = timeline.events
        self.optimizers = list(dict.fromkeys(s.optimizer for s in only(Step, self.events)))
        self._backwards = only(Backward, self.events)
        self._takers = self._find_takers() if len(self.optimizers) > 1 else {}
        self._site_takers: dict[tuple[Node, ...], set[Optimizer]] = defaultdict(set)
        for backward, takers in self._takers.items():
            self._site_takers[backward.at.site] |= takers
        self.windows = list(self._cut())
        by_site: dict[tuple[object, ...], list[Window]] = defaultdict(list)
        for window in self.windows:
            by_site[window.step.optimizer, window.step.at.site].append(window)
        # A later fold repeats the first with a new optimizer, and is replayed in part only.
        first_steps: dict[tuple[Node, ...], Step] = {}
        self.updates = [
            update_of(windows, timeline.sizes)
            for windows in by_site.values()
            if (step := windows[0].step).optimizer.made_at
            <= first_steps.setdefault(step.at.site, step).at.tick
        ]

    def reaches(self, backward: Backward, optimizer: Optimizer) -> bool:
        """Whether the backward may leave gradients on the optimizer's parameters."""
        if 0 < backward.at.tick <= optimizer.made_at:
            return False  # it belongs to an earlier run, such as another fold
        models = backward.loss.models
        if not models.excludes(optimizer.parameters):
            return True
        # A model may be a part of another out of sight, unless it has an optimizer of its own.
        return len(self.optimizers) == 1 and not any(map(models.overlaps, self._cleared_by_others))

    def clears(self, clear: Clear, optimizer: Optimizer) -> Certainty:
        target = clear.target
        if target is optimizer or clear.is_total:
            return Certainty.YES
        if isinstance(target, Optimizer):
            is_rival = target in self.optimizers and not target.parameters.overlaps(
                optimizer.parameters
            )
            is_apart = is_rival or target.parameters.excludes(optimizer.parameters)
            return Certainty.NO if is_apart else Certainty.MAYBE
        if target.holds_all(optimizer.parameters) or self._is_the_one_model(target, optimizer):
            return Certainty.YES
        if optimizer.parameters.overlaps(target):
            return Certainty.MAYBE  # a part, which is cleared to freeze it
        is_anothers = any(target.overlaps(other.parameters) for other in self.optimizers)
        return Certainty.NO if is_anothers and optimizer.parameters else Certainty.MAYBE

    def lacks_clear(self, window: Window) -> bool:
        """Whether nothing in sight keeps the last update's gradients out of this one."""
        previous = window.previous
        if not (previous and previous.backwards and window.backwards):
            return False
        # A clear just before the last step has left nothing to repeat.
        since = previous.events[previous.events.index(previous.backwards[-1]) :]
        if window.step.is_picked and previous.step.at.loop is window.step.at.loop:
            # All the optimizers of a list may be cleared ahead of the loop over them.
            around = window.step.at.passes[:-1]
            since = tuple(e for e in self.events if around and around[-1] in e.at.passes) or since
        clears = [c for c in only(Clear, (*since, *window.events)) if not _is_incidental(c, window)]
        return all(self.clears(clear, window.step.optimizer) is Certainty.NO for clear in clears)

    def gradients_at(self, window: Window) -> list[Backward]:
        """The backwards whose gradients the window's step is given."""
        optimizer, given = window.step.optimizer, []
        for event in reversed(self.events[: self.events.index(window.step)]):
            if isinstance(event, Clear) and self.clears(event, optimizer) is Certainty.YES:
                break
            if isinstance(event, Backward) and self.reaches(event, optimizer):
                given.append(event)
                if event.overwrites:
                    break
        return given[::-1]

    def serves(self, event: Event, optimizer: Optimizer) -> bool:
        """Whether a clear, a clip, an `unscale_` or a scheduler is, or may be, this optimizer's."""
        match event:
            case Unscale(is_off=True) | ScalerUpdate(is_off=True) | AverageUpdate(is_equal=True):
                return False  # it need not keep pace with any optimizer
            case Clear():
                target = event.target
                is_part = isinstance(target, Parameters) and target.holds_any(optimizer.parameters)
                return is_part or self.clears(event, optimizer) is Certainty.YES
            case Clip(target=Parameters() as parameters):
                return not parameters.excludes(optimizer.parameters)
            case Clip(target=owner) | Unscale(optimizer=owner):
                return owner in (None, optimizer)
            case SchedulerStep():
                return event.scheduler.optimizer in (None, optimizer)
        return True

    def on_every_micro_batch(self, kind: type[AnyEvent], update: Update) -> list[AnyEvent]:
        """The calls of a kind that run on each micro-batch of an accumulating update."""
        needed = {micro_batch for window in update.windows for micro_batch in window.micro_batches}
        runs: dict[tuple[Node, ...], list[AnyEvent]] = defaultdict(list)
        for event in only(kind, self.events) if update.accumulates else ():
            if event.at.micro_batch in needed and self.serves(event, update.step.optimizer):
                runs[event.at.site].append(event)
        return [calls[-1] for calls in runs.values() if _covers(calls, needed, update)]

    def inside_window(self, kind: type[AnyEvent], update: Update) -> list[AnyEvent]:
        """The calls of a kind that run while each window's sum is still incomplete."""

        def early(window: Window) -> list[AnyEvent]:
            # Where another optimizer steps, a bare `scaler.update()` belongs to that one.
            stepped = {step.at.micro_batch for step in only(Step, window.filling)}
            return [
                event
                for event in only(kind, window.filling)
                if self.serves(event, update.step.optimizer)
                if event.at.micro_batch not in stepped or _names_its_subject(event)
            ]

        found = [early(window) for window in update.windows] if update.accumulates else [[]]
        sites = [{event.at.site for event in events} for events in found]
        return [event for event in found[-1] if all(event.at.site in each for each in sites)]

    def clipping_beside(self, event: Event, update: Update) -> list[Event]:
        """The early clips and `unscale_` calls of a micro-batch, which only move together."""
        early = {*self.inside_window(Clip, update), *self.inside_window(Unscale, update)}
        events = update.windows[-1].events
        return [e for e in events if e in early and e.at.micro_batch == event.at.micro_batch]

    def is_cleared_around(self, update: Update) -> bool:
        """Whether the loop around the step's own loop clears, and that one does not."""
        *outer, own = (current.loop.statement for current in update.step.at.passes)
        clears = [c for c in only(Clear, self.events) if self.serves(c, update.step.optimizer)]
        clearing = {statement for clear in clears for statement in clear.at.path}
        return bool(outer) and outer[-1] in clearing and own not in clearing

    @cached_property
    def _cleared_by_others(self) -> set[Parameters]:
        """The weights of the optimizers that clear, and never step."""
        return {
            clear.target.parameters
            for clear in only(Clear, self.events)
            if isinstance(clear.target, Optimizer) and clear.target not in self.optimizers
        }

    def _is_the_one_model(self, module: Parameters, optimizer: Optimizer) -> bool:
        """With the optimizer's constructor out of sight, the only model must be what it trains."""
        if len(self.optimizers) > 1 or optimizer.parameters or optimizer.algorithm:
            return False
        models = {key for backward in self._backwards for key in backward.loss.models.modules}
        return module.holds_all(Parameters(frozenset(models)))

    def _find_takers(self) -> dict[Backward, set[Optimizer]]:
        """The optimizers that step right after each backward, within its micro-batch."""
        takers: dict[Backward, set[Optimizer]] = {}
        waiting: list[Backward] = []
        has_stepped = False
        for event in self.events:
            if isinstance(event, Backward):
                is_over = has_stepped or (
                    waiting and waiting[0].at.micro_batch != event.at.micro_batch
                )
                waiting, has_stepped = [*([] if is_over else waiting), event], False
                takers[event] = set()
            elif isinstance(event, Step):
                has_stepped = True
                for backward in waiting:
                    takers[backward].add(event.optimizer)
        return takers

    def _is_for(self, backward: Backward, optimizer: Optimizer) -> bool:
        """In a GAN each backward reaches both networks, but is meant for only one of them."""
        takers = self._takers.get(backward) or self._site_takers.get(backward.at.site)
        return self.reaches(backward, optimizer) and (not takers or optimizer in takers)

    def _leftovers(self, last: Step, events: tuple[Event, ...]) -> list[Backward]:
        """The backwards that follow a step in its pass, and are cleared before the next pass's.

        They are for a saliency map, or for another network whose step is out of sight.
        """
        batch, optimizer = last.at.micro_batch, last.optimizer
        later = (b for b in only(Backward, events) if b.at.micro_batch > batch)
        first = next((backward for backward in later if self._is_for(backward, optimizer)), None)
        rest = events[: events.index(first)] if first else events
        ends = (
            rest.index(clear)
            for clear in only(Clear, rest)
            if clear.at.micro_batch == batch or (first and self.serves(clear, optimizer))
        )
        return only(Backward, rest[: max(ends, default=0)])

    def _cut(self) -> Iterator[Window]:
        last: dict[Optimizer, tuple[int, Window]] = {}
        for index, step in enumerate(self.events):
            if not isinstance(step, Step):
                continue
            start, previous = last.get(step.optimizer, (-1, None))
            events = self.events[start + 1 : index]
            # One function may train several models in turn, each with its own optimizer.
            turns = (
                s
                for s in only(Step, events)
                if s.at.site == step.at.site and s.at.micro_batch != step.at.micro_batch
            )
            since = max((s.at.micro_batch for s in turns), default=-1)
            idle = strays.last_window_sat_out(step, previous, events)
            own = (
                b
                for b in only(Backward, events)
                if b.at.micro_batch > since or b.at.loop is step.at.loop
                if b.at.micro_batch > idle
            )
            backwards = tuple(b for b in own if self._is_for(b, step.optimizer))
            backwards = tuple(b for b in backwards if not strays.is_redone(b, events))
            if previous and previous.step.at.micro_batch != step.at.micro_batch:
                leftovers = self._leftovers(previous.step, events)
                backwards = tuple(b for b in backwards if b not in leftovers)
            # What ran in another loop, to warm up or to probe, is not part of this one's window.
            loop = step.at.loop.statement if step.at.loop else None
            backwards = tuple(b for b in backwards if loop in b.at.path) or backwards
            backwards = strays.without_idle_runs(backwards, step, events)
            micro_batches = tuple(dict.fromkeys(b.at.micro_batch for b in backwards))
            if not self._backwards and step.at.guards:  # the backward is out of sight
                first = previous.step.at.micro_batch + 1 if previous else 0
                micro_batches = tuple(range(first, step.at.micro_batch + 1))
            window = Window(step, previous, events, backwards, micro_batches)
            last[step.optimizer] = index, window
            yield window


_TRAININGS: WeakKeyDictionary[Timeline, Training] = WeakKeyDictionary()


def training_in(timeline: Timeline) -> Training:
    if timeline not in _TRAININGS:
        _TRAININGS[timeline] = Training(timeline)
    return _TRAININGS[timeline]


def uses_every_backward(_: Timeline, after: Timeline) -> bool:
    """A repair's goal: each step is given all the backwards that are meant for it."""
    training = training_in(after)
    return all(set(w.backwards) <= set(training.gradients_at(w)) for w in training.windows)


def _covers(calls: Sequence[Event], micro_batches: set[int], update: Update) -> bool:
    """A pass of the window's loop may hold several backwards, and counts as one micro-batch."""
    if update.loop and all(
        call.at.loop and call.at.loop.statement is update.loop.statement for call in calls
    ):
        passes = {serial for window in update.windows for serial in window.passes_of(update.loop)}
        return {call.at.passes[-1].serial for call in calls} == passes
    return {call.at.micro_batch for call in calls} == micro_batches


def _is_incidental(clear: Clear, window: Window) -> bool:
    """Whether it frees memory in a helper that saves or evaluates now and then."""
    aside = [statement for statement in clear.at.path if statement not in window.step.at.path]
    helpers = {s.function for s in aside} - {s.function for s in window.step.at.path}
    is_occasional = bool(aside) and isinstance(aside[0], If)
    return is_occasional and any(helper and names.harmless(helper.name) for helper in helpers)


def _names_its_subject(event: Event) -> bool:
    return bool(event.target if isinstance(event, Clip) else getattr(event, "optimizer", None))
