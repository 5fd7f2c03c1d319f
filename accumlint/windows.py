"""A timeline cut into updates, and the facts about them that several rules need."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from weakref import WeakKeyDictionary

from accumlint import names
from accumlint.program.nodes import Node, last_name
from accumlint.quantity import Quantity
from accumlint.timeline import (
    Backward,
    Clear,
    Event,
    Fetch,
    Guard,
    LoopRun,
    May,
    Optimizer,
    Parameters,
    Step,
    Timeline,
    may_happen,
    only,
)


class Certainty(Enum):
    NO = auto()
    MAYBE = auto()
    YES = auto()


@dataclass(frozen=True, eq=False)
class Window:
    """The events from one step of an optimizer up to its next, and the backwards meant for it."""

    step: Step
    previous: Window | None
    events: tuple[Event, ...]
    backwards: tuple[Backward, ...]
    micro_batches: tuple[int, ...]

    @property
    def filling(self) -> tuple[Event, ...]:
        """The events from the first backward up to the last."""
        if not self.backwards:
            return ()
        index = self.events.index
        return self.events[index(self.backwards[0]) : index(self.backwards[-1])]


@dataclass(frozen=True, eq=False)
class Update:
    """One call of `step`, with its typical windows: without short tails and first windows.

    The window is paced by a `guard` or by an inner `loop`. `quantity` is N and `spelling` its
    source, where they are known.
    """

    windows: tuple[Window, ...]
    accumulates: bool = False
    guard: Guard | None = None
    loop: LoopRun | None = None
    quantity: Quantity | None = None
    spelling: str = ""

    @property
    def step(self) -> Step:
        return self.windows[0].step

    @property
    def length(self) -> int:
        return len(self.windows[0].micro_batches)


class Training:
    """A timeline's windows and updates."""

    def __init__(self, timeline: Timeline) -> None:
        self.events, self._sizes = timeline.events, timeline.sizes
        self.optimizers = list(dict.fromkeys(s.optimizer for s in only(Step, self.events)))
        self._backwards = only(Backward, self.events)
        self._takers = self._find_takers() if len(self.optimizers) > 1 else {}
        self._site_takers: dict[tuple[Node, ...], set[Optimizer]] = defaultdict(set)
        for backward, takers in self._takers.items():
            self._site_takers[backward.at.site] |= takers
        self.windows = list(self._cut())
        by_site: dict[tuple[object, ...], list[Window]] = defaultdict(list)
        for window in self.windows:
            by_site[window.step.optimizer, *window.step.at.site].append(window)
        self.updates = [self._update(windows) for windows in by_site.values()]

    def reaches(self, backward: Backward, optimizer: Optimizer) -> bool:
        """Whether the backward may leave gradients on the optimizer's parameters."""
        return len(self.optimizers) == 1 or not _are_disjoint(backward.models, optimizer.parameters)

    def clears(self, clear: Clear, optimizer: Optimizer) -> Certainty:
        target = clear.target
        if target is optimizer:
            return Certainty.YES
        if isinstance(target, Optimizer):
            is_rival = target in self.optimizers and not target.parameters.overlaps(
                optimizer.parameters
            )
            is_apart = is_rival or _are_disjoint(target.parameters, optimizer.parameters)
            return Certainty.NO if is_apart else Certainty.MAYBE
        if target.overlaps(optimizer.parameters) or self._is_the_one_model(target, optimizer):
            return Certainty.YES
        is_anothers = any(target.overlaps(other.parameters) for other in self.optimizers)
        return Certainty.NO if is_anothers and optimizer.parameters else Certainty.MAYBE

    def gradients_at(self, window: Window) -> list[Backward]:
        """The backwards whose gradients the window's step is given."""
        optimizer, given = window.step.optimizer, []
        for event in reversed(self.events[: self.events.index(window.step)]):
            if isinstance(event, Clear) and self.clears(event, optimizer) is Certainty.YES:
                break
            if isinstance(event, Backward) and self.reaches(event, optimizer):
                given.append(event)
        return given[::-1]

    def covers(self, target: Optimizer | Parameters | None, optimizer: Optimizer) -> bool:
        """Whether a clip's or a scheduler's subject may be this optimizer's."""
        if isinstance(target, Optimizer):
            return target is optimizer
        return target is None or not _are_disjoint(target, optimizer.parameters)

    def _is_the_one_model(self, module: Parameters, optimizer: Optimizer) -> bool:
        """With the optimizer's constructor out of sight, the only model must be what it trains."""
        if len(self.optimizers) > 1 or optimizer.parameters or optimizer.algorithm:
            return False
        models = {key for backward in self._backwards for key in backward.models.modules}
        return bool(models) and all(module.overlaps(Parameters(frozenset([m]))) for m in models)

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

    def _cut(self) -> Iterator[Window]:
        last: dict[Optimizer, tuple[int, Window]] = {}
        for index, step in enumerate(self.events):
            if not isinstance(step, Step):
                continue
            start, previous = last.get(step.optimizer, (-1, None))
            events = self.events[start + 1 : index]
            backwards = tuple(b for b in only(Backward, events) if self._is_for(b, step.optimizer))
            micro_batches = tuple(dict.fromkeys(b.at.micro_batch for b in backwards))
            if not self._backwards and step.at.guards:  # the backward is out of sight
                first = previous.step.at.micro_batch + 1 if previous else 0
                micro_batches = tuple(range(first, step.at.micro_batch + 1))
            window = Window(step, previous, events, backwards, micro_batches)
            last[step.optimizer] = index, window
            yield window

    def _update(self, windows: list[Window]) -> Update:
        lengths = Counter(len(window.micro_batches) for window in reversed(windows))
        length, count = lengths.most_common(1)[0]
        typical = tuple(window for window in windows if len(window.micro_batches) == length)
        is_regular = count > 1 or len(windows) == 1
        is_readable = not any(may_happen(May.STEP, window.filling) for window in typical)
        if length < 2 or not is_regular or (self._backwards and not is_readable):
            return Update(typical)
        window = typical[-1]
        if guard := _pacing_guard(typical):
            period = guard.period
            passes = len(_passes_of(period.loop, window)) or length
            is_n = period.quantity.counts_data or self._sizes.get(period.quantity) == passes
            spelling = period.length.code if period.length and is_n else ""
            accumulates = "len(" not in str(period.quantity) or _takes_new_data(window)
            return Update(typical, accumulates, guard, None, period.quantity, spelling)
        if loop := _inner_loop(window):
            counter = (
                last_name(loop.statement.targets[0])
                if loop.statement and loop.statement.targets
                else ""
            )
            is_named = any(map(names.window, [counter, *loop.length_code.split(".")]))
            accumulates = is_named or _takes_new_data(window)
            return Update(typical, accumulates, None, loop, loop.length, loop.length_code)
        is_unrolled = len({backward.at.passes for backward in window.backwards}) == 1
        if is_unrolled:
            return Update(typical, True, quantity=Quantity(length), spelling=str(length))
        return Update(typical, count > 1 and _takes_new_data(window))


_TRAININGS: WeakKeyDictionary[Timeline, Training] = WeakKeyDictionary()


def training_in(timeline: Timeline) -> Training:
    if timeline not in _TRAININGS:
        _TRAININGS[timeline] = Training(timeline)
    return _TRAININGS[timeline]


def _are_disjoint(first: Parameters, second: Parameters) -> bool:
    return bool(first and second) and not first.overlaps(second)


def _passes_of(loop: LoopRun, window: Window) -> set[int]:
    """The passes of a loop statement that contribute to a window."""
    passes = (current for backward in window.backwards for current in backward.at.passes)
    return {current.serial for current in passes if current.loop.statement is loop.statement}


def _pacing_guard(windows: tuple[Window, ...]) -> Guard | None:
    guards = [
        guard
        for window in windows
        for guard in window.step.at.guards
        if not window.backwards or len(_passes_of(guard.period.loop, window)) > 1
    ]
    return max(guards, key=lambda guard: guard.period.is_remainder, default=None)


def _inner_loop(window: Window) -> LoopRun | None:
    for backward in window.backwards:
        for current in backward.at.passes:
            encloses_step = any(p.loop is current.loop for p in window.step.at.passes)
            if not encloses_step and len(_passes_of(current.loop, window)) > 1:
                return current.loop
    return None


def _takes_new_data(window: Window) -> bool:
    """Micro-batches bring new data. The terms of one batch's loss do not."""
    fetched = {fetch.at.micro_batch for fetch in only(Fetch, window.events)}
    return fetched.issuperset(window.micro_batches[1:])
