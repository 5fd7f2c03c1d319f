"""The micro-batches between two steps, and what paces them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul

from accumlint.program import flow, names
from accumlint.program.nodes import (
    JUMPS,
    Binary,
    If,
    Literal,
    assigned_names,
    mentioned_names,
    walk,
)
from accumlint.timeline.event_context import LAUNCHERS_LENGTH, Guard, LoopRun
from accumlint.timeline.events import Backward, Clear, Event, Fetch, May, Step, Unknown, only
from accumlint.timeline.quantity import OriginKind, Quantity

Sizes = Mapping[Quantity, int | None]


@dataclass(frozen=True, eq=False)
class Window:
    """The events from one step of an optimizer up to its next, and the backwards meant for it."""

    step: Step
    previous: Window | None
    events: tuple[Event, ...]
    backwards: tuple[Backward, ...]
    micro_batches: tuple[int, ...]

    @property
    def lead_in(self) -> tuple[Event, ...]:
        """The events before the first backward, and none if there is no backward."""
        return self.events[: self.events.index(self.backwards[0])] if self.backwards else ()

    @property
    def filling(self) -> tuple[Event, ...]:
        """The events from the first backward up to the last."""
        if not self.backwards:
            return ()
        index = self.events.index
        return self.events[index(self.backwards[0]) : index(self.backwards[-1])]

    @property
    def with_gradients(self) -> tuple[Event, ...]:
        """The events from the first backward's micro-batch on, and all if there is none."""
        first = self.micro_batches[0] if self.backwards else 0
        return tuple(event for event in self.events if event.at.micro_batch >= first)

    @property
    def stretch(self) -> range:
        """The micro-batches from the window's first to that of its step, trained on or not."""
        last = self.step.at.micro_batch
        return range(min(self.micro_batches, default=last), last + 1)

    @property
    def may_have_a_probe(self) -> bool:
        """Whether code reads the gradients between two backwards of one micro-batch."""
        last = self.step.at.micro_batch
        unread = only(Unknown, self.filling)
        has_two = sum(backward.at.micro_batch == last for backward in self.backwards) > 1
        return has_two and any(e.at.micro_batch == last and e.may & May.READ for e in unread)

    @property
    def first_serial(self) -> int:
        """That of the pass with the first backward. A value born before it is shared by all."""
        return min((p.serial for b in self.backwards for p in b.at.passes[-1:]), default=0)

    def passes_of(self, loop: LoopRun) -> set[int]:
        """The passes of a loop statement that contribute to the window."""
        passes = (current for backward in self.backwards for current in backward.at.passes)
        return {current.serial for current in passes if current.loop.statement is loop.statement}


@dataclass(frozen=True, eq=False)
class Update:
    """One call of `step`, with its typical windows: without short tails and first windows.

    The window is paced by a `guard` or by an inner `loop`. `quantity` is N and `spelling` its
    source, where they are known. A guard `is_inverted` if it steps on all but every Nth.
    """

    windows: tuple[Window, ...]
    all_windows: tuple[Window, ...]
    accumulates: bool = False
    guard: Guard | None = None
    loop: LoopRun | None = None
    quantity: Quantity | None = None
    spelling: str = ""
    is_inverted: bool = False

    @property
    def times(self) -> str:
        """N, for a message."""
        is_code = self.spelling and not self.spelling.isdigit()
        return f"`{self.spelling}`" if is_code else self.spelling or "N"

    @property
    def step(self) -> Step:
        return self.windows[0].step

    @property
    def passes(self) -> Quantity | None:
        """How often the loops around the step run in all, if each one's length is known."""
        lengths = [current.loop.length for current in self.step.at.passes]
        known = [length for length in lengths if length]
        return reduce(mul, known) if known and len(known) == len(lengths) else None

    @property
    def sizes(self) -> set[Quantity]:
        """N, and where that has no name, the numbers that the loss is divided by."""
        terms = (term for backward in self.windows[-1].backwards for term in backward.loss.terms)
        factors = (s.factor for term in terms for s in term.scalings if not self.spelling)
        divisors = {Quantity() / f for f in factors if all(power < 0 for _, power in f.powers)}
        return {size for size in (self.quantity, *divisors) if size and size != Quantity(1)}

    @property
    def length(self) -> int:
        return len(self.windows[0].micro_batches)

    @property
    def launchers_guard(self) -> Guard | None:
        """A framework's guard whose N is left to the launcher, if nothing else paces the step.

        Its period is spelled as a setting for N that the framework is never given, if there is one.
        """
        own = [g for g in self.step.at.guards if g.period.quantity == LAUNCHERS_LENGTH]
        is_alone = len(own) == len(self.step.at.guards) and self.length == 1
        return own[0] if own and is_alone else None

    @property
    def unread_remainder(self) -> Binary | None:
        """A `%` between the backward and the step that no window came of: `do[i % n == 0]()`."""
        backwards = self.windows[-1].backwards
        if self.length != 1 or not backwards:
            return None
        way = [s for s in self.step.at.path if s not in backwards[-1].at.path]
        tests = [s for s in self.step.at.path if isinstance(s, If) and not self.step.at.guards]
        flags = (
            s for t in tests for s in flow.earlier_in_pass(t) if t.test.code in flow.written(s)
        )
        parts = (part for statement in (*way, *flags) for part in statement.expressions)
        remainders = (part for part in parts if type(part) is Binary and part.operator == "%")
        return next(
            (r for r in remainders if type(r.left) is not Literal and r.right.code != "1"), None
        )

    def depends_on(self, test: If) -> bool:
        """Whether the step stands under the test, or after its early exit."""
        path = self.step.at.path
        is_exit = isinstance(test.then[-1], JUMPS)
        return test in path or (is_exit and any(later in path for later in test.following()))


def update_of(windows: list[Window], sizes: Sizes) -> Update:
    """The windows of one call of `step`, with what paces them."""
    lengths = Counter(len(window.micro_batches) for window in windows)
    stand_ins = sizes.values()
    length = max(
        lengths, key=lambda n: (n in stand_ins and lengths[n] > 1, lengths[n], n in stand_ins, n)
    )
    count, is_n = lengths[length], length in stand_ins
    is_inverted = _is_inverted(windows, lengths, sizes)
    length = 2 if is_inverted else length
    typical = tuple(window for window in windows if len(window.micro_batches) == length)
    update = Update(typical, tuple(windows), is_inverted=is_inverted)
    is_regular = count > 1 or len(windows) == 1 or is_n
    # An unread call in the window may step, unless the step in sight is already under a guard.
    unknowns = (event for window in typical for event in only(Unknown, window.filling))
    steps = (event for event in unknowns if not event.is_guess and event.may_do(May.STEP))
    is_unreadable = not _pacing_guard(typical) and any(steps)
    return _paced(update, sizes) if length > 1 and is_regular and not is_unreadable else update


def _is_inverted(windows: list[Window], lengths: Counter[int], sizes: Sizes) -> bool:
    """Whether a remainder keeps the step from running on every Nth micro-batch only."""
    pairs = tuple(window for window in windows if len(window.micro_batches) == 2)
    guard = _pacing_guard(pairs) if len(pairs) > 1 and set(lengths) == {1, 2} else None
    if not (guard and guard.is_sole and guard.period.is_remainder):
        return False
    if _has_other_work(guard, pairs[-1].step) and not _is_divided(pairs[-1], guard):
        return False  # every Nth update is of another kind
    size = sizes.get(guard.period.quantity) or 0
    return size > 2 and abs(lengths[1] - lengths[2] * (size - 2)) <= 2 * size and lengths[1] > 2


def _has_other_work(guard: Guard, step: Step) -> bool:
    """Whether the arm that does not step calls something, other than to log or for gradients."""
    arms = (block for block in guard.path[-1].blocks if set(block).isdisjoint(step.at.path))
    statements = list(walk(next(arms, [])))
    called = (call.last_name for statement in statements for call in flow.calls(statement))
    is_working = any(not (names.harmless(name) or names.reporting(name)) for name in called)
    words = {word for statement in statements for word in mentioned_names(statement)}
    return is_working and words.isdisjoint(("backward", "zero_grad", "grad"))


def _is_divided(window: Window, guard: Guard) -> bool:
    terms = (term for backward in window.backwards for term in backward.loss.terms)
    return any(term.factor.power_of(guard.period.quantity) < 0 for term in terms)


def _paced(update: Update, sizes: Sizes) -> Update:
    window = update.windows[-1]
    if guard := _pacing_guard(update.windows):
        if _is_a_ratio(window, guard):
            return update
        period = guard.period
        passes = len(window.passes_of(period.loop)) or update.length
        is_n = period.quantity.counts_data or sizes.get(period.quantity) == passes
        return replace(
            update,
            accumulates=not period.quantity.has(OriginKind.LENGTH) or _takes_new_data(window),
            guard=guard,
            quantity=period.quantity,
            spelling=period.spelling if is_n or update.is_inverted else "",
        )
    # With no guard, a stretch in which another optimizer steps is an inner training, as in MAML.
    if only(Step, window.filling):
        return update
    if loop := _inner_loop(window):
        accumulates = (
            is_window_loop(loop) or _feeds_each_pass(window, loop) or _is_averaged(window, loop)
        )
        length, code = loop.length, loop.length_code
        return replace(update, accumulates=accumulates, loop=loop, quantity=length, spelling=code)
    if len({backward.at.passes for backward in window.backwards}) == 1:  # written out in full
        length, code = Quantity(update.length), str(update.length)
        return replace(update, accumulates=True, quantity=length, spelling=code)
    return replace(update, accumulates=len(update.windows) > 1 and _takes_new_data(window))


def _is_a_ratio(window: Window, guard: Guard) -> bool:
    """As where a generator has a gradient for each batch, and steps on one in `n_critic`."""
    own = window.step.optimizer
    is_meant = names.window_in(guard.period.spelling) or _is_divided(window, guard)
    is_cleared = any(clear.target is own for clear in only(Clear, window.filling))
    return is_cleared and not is_meant and bool(only(Step, window.filling))


def is_window_loop(loop: LoopRun) -> bool:
    """Whether the names in a loop's header say that it goes over micro-batches."""
    counters = assigned_names(loop.statement) if loop.statement else ()
    return any(map(names.window_in, [*counters, loop.length_code]))


def _pacing_guard(windows: tuple[Window, ...]) -> Guard | None:
    guards = [
        guard
        for window in windows
        for guard in window.step.at.guards
        if not window.backwards or len(window.passes_of(guard.period.loop)) > 1
    ]
    return max(guards, key=lambda guard: guard.period.is_remainder, default=None)


def _inner_loop(window: Window) -> LoopRun | None:
    for backward in window.backwards:
        for current in backward.at.passes:
            encloses_step = any(p.loop is current.loop for p in window.step.at.passes)
            if not encloses_step and len(window.passes_of(current.loop)) > 1:
                return current.loop
    return None


def _feeds_each_pass(window: Window, loop: LoopRun) -> bool:
    """A pass may hold several backwards, as in truncated backpropagation through time."""
    fetched = {
        current.serial for fetch in only(Fetch, window.events) for current in fetch.at.passes
    }
    return _takes_new_data(window) or fetched.issuperset(window.passes_of(loop))


def _is_averaged(window: Window, loop: LoopRun) -> bool:
    """Whether the losses are divided by the length of a list that the loop goes over."""
    terms = (term for backward in window.backwards for term in backward.loss.terms)
    length = loop.length
    is_list = length is not None and length.has(OriginKind.LENGTH)
    return length is not None and is_list and any(t.factor.power_of(length) < 0 for t in terms)


def _takes_new_data(window: Window) -> bool:
    """Micro-batches bring new data. The terms of one batch's loss do not."""
    fetched = {fetch.at.micro_batch for fetch in only(Fetch, window.events)}
    return fetched.issuperset(window.micro_batches[1:])
