"""A file's training loops, each with a verdict on every aspect. `check` and `show` share them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from accumlint.checker import other_loops
from accumlint.checker.judging import Key, is_in_unit_test
from accumlint.program import names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.replay.entries import Variant
from accumlint.replay.exploration import Exploration
from accumlint.rule_api.faults import Fault
from accumlint.timeline.events import Backward, Event, only
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in
from accumlint.timeline.verdicts import Aspect, AspectVerdict, State, verdicts_on
from accumlint.timeline.windows import Update

_ASPECTS = {
    **dict.fromkeys(("ACC101", "ACC102", "ACC107", "ACC701"), Aspect.CLEARING),
    "ACC1": Aspect.WINDOW,
    "ACC2": Aspect.SCALING,
    "ACC3": Aspect.CLIPPING,
    **dict.fromkeys(("ACC401", "ACC402", "ACC403"), Aspect.SCHEDULE),
    "ACC5": Aspect.LOADER,
}
_NEED_THE_WINDOW = (Aspect.SCALING, Aspect.CLIPPING, Aspect.SCHEDULE)
_RANKS = list(State)
_ROLES = "if a helper makes that call, name it under `roles` in the configuration"


@dataclass(eq=False)
class TrainingLoop:
    """`header` is the loop, or the file's function that a loop elsewhere calls."""

    header: nodes.Statement
    updates: dict[Variant, list[Update]] = field(default_factory=dict)
    verdicts: dict[Aspect, AspectVerdict] = field(default_factory=dict)
    faults: list[Key] = field(default_factory=list)

    def note(self, aspect: Aspect, verdict: AspectVerdict) -> None:
        known = self.verdicts.get(aspect)
        if not known or _RANKS.index(verdict.state) > _RANKS.index(known.state):
            self.verdicts[aspect] = verdict


@dataclass(frozen=True)
class Gap:
    """Something that was not judged. Without an aspect, it is the whole loop.

    Unless it `is_training`, gradients may be taken for another purpose.
    """

    header: nodes.Statement
    node: nodes.Node
    aspect: Aspect | None
    reason: str
    remedy: str = ""
    is_training: bool = True


class Loops:
    def __init__(
        self,
        effects: Effects,
        explorations: list[Exploration],
        faults: Mapping[Key, Fault],
        excused: Mapping[Key, Fault],
    ) -> None:
        self._effects, self._explorations = effects, explorations
        self.understood: dict[nodes.Statement, TrainingLoop] = {}
        for exploration in explorations:
            for variant in exploration.variants:
                self._add(exploration, variant)
        for key, fault in faults.items():
            self._add_fault(key, fault)
        for (code, _), fault in excused.items():
            loop = self.understood.get(
                self.header_of(fault.step or fault.event) or fault.event.at.statement
            )
            if loop and (aspect := aspect_of(code)):
                reason = f"alone it would get {code}, but not with what its callers give it"
                if is_in_unit_test(fault):
                    reason = f"it would get {code}, but a unit test may mean that"
                loop.note(aspect, AspectVerdict(State.NOT_JUDGED, reason, fault.event.at.site))
        self.understood = {h: loop for h, loop in self.understood.items() if _trains(loop)}
        self.unread = list({gap.header: gap for gap in self._unread()}.values())
        self.partial = [gap for loop in self.understood.values() for gap in self._gaps(loop)]
        for loop in self.understood.values():
            _spread_doubt(loop)

    def header_of(self, event: Event) -> nodes.Statement | None:
        """The file's innermost loop around an event, or its function that another loop calls."""
        foreign = self._effects.foreign
        for current in reversed(event.at.passes):
            if current.loop.statement and current.loop.statement not in foreign:
                return current.loop.statement
        own = (s.function for s in event.at.path if s not in foreign and event.at.passes)
        return next(filter(None, own), None)

    def own_node(self, verdict: AspectVerdict) -> nodes.Node | None:
        """The innermost part of the checked file on the way to a verdict's subject."""
        foreign, found = self._effects.foreign, None
        is_own = False
        for node in verdict.path:
            is_own = node not in foreign if isinstance(node, nodes.Statement) else is_own
            found = node if is_own else found
        return found

    def _add(self, exploration: Exploration, variant: Variant) -> None:
        found: dict[nodes.Statement, list[Update]] = defaultdict(list)
        for update in training_in(variant.timeline).updates:
            # A step after a loop, which flushes its last window, counts as that loop's.
            backwards = update.windows[-1].backwards
            inner = self.header_of(backwards[-1]) if backwards else None
            header = inner if inner in found else self.header_of(update.step) or inner
            if header:
                found[header].append(update)
        for header, updates in found.items():
            loop = self.understood.setdefault(header, TrainingLoop(header))
            updates = [u for u in updates if u.windows[-1].backwards or u.accumulates]
            if updates:
                loop.updates[variant] = updates
            paced = [update for update in updates if update.accumulates]
            is_aside = variant.timeline.has_single_windows or variant.timeline.has_short_tails
            for update in () if is_aside and loop.verdicts else paced or updates:
                for aspect, verdict in verdicts_on(variant.timeline, update).items():
                    loop.note(aspect, verdict)
            if exploration.ran_out_of_fuel or exploration.has_untried_flags:
                reason = "it is too large to replay under all its settings"
                loop.note(Aspect.WINDOW, AspectVerdict(State.NOT_JUDGED, reason, (header,)))

    def _add_fault(self, key: Key, fault: Fault) -> None:
        # A fault may stand in a small loop, as over the parameters, within one that trains.
        event = fault.step or fault.event
        around = [*event.at.path, *(statement.function for statement in event.at.path)]
        header = self.header_of(event)
        if header not in self.understood:
            header = next((s for s in reversed(around) if s in self.understood), header)
        if header:
            loop = self.understood.setdefault(header, TrainingLoop(header))
            loop.faults.append(key)
            if aspect := aspect_of(key[0]):
                loop.note(aspect, AspectVerdict(State.FAULTY, fault.message))

    def _gaps(self, loop: TrainingLoop) -> Iterator[Gap]:
        for aspect, verdict in loop.verdicts.items():
            if verdict.state is State.NOT_JUDGED:
                node = self.own_node(verdict) or loop.header
                yield Gap(loop.header, node, aspect, verdict.text, verdict.remedy)

    def _unread(self) -> Iterator[Gap]:
        """The loops, and the training calls in none, that were not understood."""
        effects = self._effects
        timelines = [v.timeline for found in self._explorations for v in found.variants]
        backwards = [b for timeline in timelines for b in only(Backward, timeline.events)]
        windows = (window for t in timelines for window in training_in(t).windows)
        # Beside a window's own backwards, others only warm up or measure.
        trained = {
            s for w in windows if w.backwards for b in only(Backward, w.events) for s in b.at.path
        }
        trained |= {statement.function for statement in trained if statement.function}
        ran = {statement for backward in backwards for statement in backward.at.path}
        has_optimizer = any(map(names.optimizer, effects.uses))
        is_exhausted = any(found.ran_out_of_fuel for found in self._explorations)
        looped = {b.at.statement: header for b in backwards if (header := self.header_of(b))}
        for call in (s for s in effects.statements if effects.own(s) & Effect.BACKWARD):
            header = (
                looped.get(call)
                or call.innermost_loop
                or (call.function if has_optimizer else None)
            )
            if not header or header in trained or header in self.understood:
                continue
            if header in ran or call in ran:
                yield Gap(
                    header, header, None, "no optimizer step is in sight", _ROLES, has_optimizer
                )
            else:
                reason = (
                    "it is too large to replay"
                    if is_exhausted
                    else "no replay reached its backward"
                )
                yield Gap(header, header, None, reason)
        for header in self._stepping_alone(timelines):
            yield Gap(header, header, None, "no backward is in sight", _ROLES)
        for header, library in other_loops.in_other_libraries(effects):
            yield Gap(header, header, None, f"{library} code is not checked")

    def _stepping_alone(self, timelines: list[Timeline]) -> Iterator[nodes.Statement]:
        """The loops whose steps no replay has seen a backward for."""
        windows = [window for timeline in timelines for window in training_in(timeline).windows]
        fed = {w.step.at.statement for w in windows if only(Backward, w.events)}
        for step in (w.step for w in windows if w.step.at.statement not in fed):
            header = self.header_of(step)
            if isinstance(header, nodes.Loop) and header not in self.understood:
                yield header


def aspect_of(code: str) -> Aspect | None:
    return _ASPECTS.get(code) or _ASPECTS.get(code[:4])


def _trains(loop: TrainingLoop) -> bool:
    return bool(loop.updates or loop.faults)


def _spread_doubt(loop: TrainingLoop) -> None:
    """What keeps pace with an unknown window is not judged either."""
    window = loop.verdicts.get(Aspect.WINDOW)
    for aspect in _NEED_THE_WINDOW if window and window.state is State.NOT_JUDGED else ():
        known = loop.verdicts.get(aspect)
        if aspect is Aspect.SCALING or not known or known.state is State.SOUND:
            loop.note(aspect, AspectVerdict(State.NOT_JUDGED, "that depends on the window"))
