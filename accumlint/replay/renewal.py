"""Copies of what a statement made in one pass, as it would have made them in a later one."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    Class,
    Condition,
    Constant,
    ContextManager,
    DictValue,
    Frame,
    Holder,
    Instance,
    ListValue,
    Number,
    Symbol,
    Value,
)
from accumlint.timeline.event_context import Iteration, LoopRun, Moment, stamp
from accumlint.timeline.events import (
    Backward,
    Derivative,
    Event,
    GraphStart,
    Keep,
    Loss,
    Scaling,
    Step,
    Term,
)
from accumlint.timeline.quantity import Quantity

_Copied = TypeVar("_Copied")
_TIMELESS = (Constant, Condition, ContextManager, Class)
_DEEPEST_PAIR = 4


class Uncopyable(Exception):
    """A result is a counter's value, a closure or an iterator, or has a role of its own."""


@dataclass(slots=True)
class Start:
    """The moment before a statement ran. `made` is its stamp, and `serials` are its passes'."""

    made: int
    serials: list[int]
    frame: Frame
    guards: int

    @classmethod
    def of(cls, run: Run) -> Start:
        return cls(stamp(), _serials(run), run.frame, len(run.guards))

    def is_own(self, thing: Holder | Value) -> bool:
        """Whether the statement made it. A setting lasts, even if it is first mentioned there."""
        if isinstance(thing, Symbol) and not (thing.born or thing.graph):
            return isinstance(thing, Instance) and thing.made > self.made
        return thing.made > self.made


class Copier:
    """Copies the results as they are, before later statements name or change them."""

    def __init__(self, start: Start, inputs: Iterable[Value]) -> None:
        self._start = start
        self._copies: dict[int, Any] = {id(value): value for value in inputs}

    def value(self, value: Value) -> Value:
        copy: Value | None = self._copies.get(id(value))
        if copy:
            return copy
        if isinstance(value, Symbol):
            return self.symbol(value)
        if isinstance(value, Number):
            return self._number(value)
        if isinstance(value, ListValue | DictValue):
            return self._container(value) if self._start.is_own(value) else value
        return self._other(value)

    def symbol(self, symbol: Symbol) -> Symbol:
        copy: Symbol | None = self._copies.get(id(symbol))
        if copy or not self._start.is_own(symbol):
            return copy or symbol
        if symbol.role:
            raise Uncopyable
        copy = self._copies[id(symbol)] = _copy(symbol)
        copy.names, copy.parent = symbol.names[:], self._copies.get(id(copy.parent), copy.parent)
        copy.attributes = {name: self.value(value) for name, value in symbol.attributes.items()}
        self._bring_up_to_date(copy)
        return copy

    def _bring_up_to_date(self, copy: Symbol) -> None:
        if copy.position and copy.position.loop:
            self._number(copy.position)

    def _number(self, number: Number) -> Number:
        if number.loop and number.loop.made < self._start.made:
            raise Uncopyable
        return number

    def _other(self, value: Value) -> Value:
        if not isinstance(value, _TIMELESS):
            raise Uncopyable
        return value

    def _container(self, container: ListValue | DictValue) -> Value:
        copy = self._copies[id(container)] = _copy(container)
        copy.made = stamp()
        if isinstance(copy, DictValue):
            copy.entries = {text: (k, self.value(v)) for text, (k, v) in copy.entries.items()}
        else:
            copy.items = list(map(self.value, copy.items))
        return copy


class Renewal(Copier):
    """First the old inputs are paired with the present ones, which then stand in for them."""

    def __init__(self, start: Start, run: Run) -> None:
        self._start, self._run, self._serials = start, run, _serials(run)
        self._copies = {id(start.frame): run.frame}
        self._made = stamp()
        self._sources: dict[tuple[int, ...], tuple[int, ...]] = {}

    def holder(self, holder: Holder) -> Holder:
        copy: Holder = self._copies.get(id(holder), holder)
        return copy

    def pairs(self, old: Value | None, new: Value | None, depth: int = _DEEPEST_PAIR) -> bool:
        """Whether the statement cannot tell the two apart."""
        if old is None or new is None or type(old) is not type(new) or not depth:
            return old is new
        if bisect(self._start.serials, old.born) != bisect(self._serials, new.born):
            return False
        if self._copies.setdefault(id(old), new) is not new:
            return old == new and isinstance(old, Number | Constant)
        if isinstance(old, Symbol) and isinstance(new, Symbol):
            return old is new or self._pairs_symbols(old, new)
        if isinstance(old, Number) and isinstance(new, Number):
            # Looking at a counter's value spoils a memo, so there that does not matter.
            is_equal = new.loop is not None if old.loop else old.value == new.value and not new.loop
            return is_equal and old.quantity == new.quantity
        if isinstance(old, ListValue | DictValue) and isinstance(new, ListValue | DictValue):
            return _outline(old) == _outline(new) and all(
                self.pairs(*pair, depth - 1)
                for pair in zip(old.contents(), new.contents(), strict=True)
            )
        return bool(old == new)

    def emit(self, events: list[Event], passes: int) -> None:
        """`passes` is how many the loops within the statement have run."""
        self._run.serial += passes
        for event in events:
            copy = _copy(event)
            copy.at = self._moment(event.at)
            if isinstance(copy, Scaling):
                copy.factor, copy.sources = self._quantity(copy.factor), self._marks(copy.sources)
            elif isinstance(copy, Backward | Keep | Derivative):
                copy.loss = self._graph(copy.loss)
            elif isinstance(copy, Step):
                copy.rates = self._run.rates
            if isinstance(copy, Keep):
                copy.previous = self._copies.get(id(copy.previous), copy.previous)
            self._copies[id(event)] = copy
            self._run.emit(copy)

    def _pairs_symbols(self, old: Symbol, new: Symbol) -> bool:
        is_remade = old.born or isinstance(old, Instance)
        if not is_remade or old.key != new.key or bool(old.position) != bool(new.position):
            return False
        if old.role or new.role or not (old.graph and new.graph):
            return not (old.role or new.role or old.graph or new.graph)
        first, second = old.graph, new.graph
        if _outline_of_graph(first) != _outline_of_graph(second):
            return False
        self._copies[id(first)] = second
        self._copies.update(zip(map(id, _events_in(first)), _events_in(second), strict=True))
        sources = zip(sorted(first.sources), sorted(second.sources), strict=True)
        return all(self._sources.setdefault(a.made, b.made) == b.made for a, b in sources)

    def _bring_up_to_date(self, copy: Symbol) -> None:
        copy.made, copy.born = stamp(), self._serial(copy.born)
        copy.made_at = copy.made_at and self._run.tick
        copy.graph = copy.graph and self._graph(copy.graph)
        copy.position = copy.position and self._number(copy.position)

    def _number(self, number: Number) -> Number:
        if not number.since:
            return number
        copy = _copy(number)
        copy.since, copy.loop = self._serial(number.since), number.loop and self._loop(number.loop)
        copy.quantity = number.quantity and self._quantity(number.quantity)
        copy.counted = number.counted and range(self._run.micro_batch, self._run.micro_batch + 1)
        return copy

    def _other(self, value: Value) -> Value:
        return value

    def _serial(self, serial: int) -> int:
        """It keeps its distance from the start of the innermost pass that it belongs to."""
        depth = bisect(self._start.serials, serial)
        if not depth:
            return serial
        limit = self._serials[depth] - 1 if depth < len(self._serials) else self._run.serial
        return min(serial - self._start.serials[depth - 1] + self._serials[depth - 1], limit)

    def _quantity(self, quantity: Quantity) -> Quantity:
        if not any(origin.born or origin.parts for origin, _ in quantity.powers):
            return quantity
        powers = []
        for origin, power in quantity.powers:
            parts, operands = (
                tuple(map(self._quantity, each)) for each in (origin.parts, origin.operands)
            )
            born = self._serial(origin.born)
            powers.append((replace(origin, born=born, parts=parts, operands=operands), power))
        return Quantity(quantity.coefficient, tuple(powers))

    def _graph(self, graph: Loss) -> Loss:
        copy: Loss | None = self._copies.get(id(graph))
        if not copy:
            copy = self._copies[id(graph)] = _copy(graph)
            copy.terms = tuple(map(self._term, graph.terms))
            copy.forwards = frozenset(self._events(graph.forwards))
            copy.totals = frozenset(self._events(graph.totals))
            copy.sources = self._marks(graph.sources)
        return copy

    def _term(self, term: Term) -> Term:
        if not term.scalings:
            return term
        scalings = tuple(self._events(term.scalings))
        return Term(term.reduction, self._quantity(term.factor), scalings, term.source)

    def _events(self, events: Iterable[_Copied]) -> list[_Copied]:
        return [self._copies.get(id(event), event) for event in events]

    def _marks(self, sources: frozenset[GraphStart]) -> frozenset[GraphStart]:
        return frozenset([GraphStart(self._mark(made), part) for made, part in sources])

    def _mark(self, made: tuple[int, ...]) -> tuple[int, ...]:
        is_own = made[0] > self._start.made
        return (self._made, *made) if is_own else self._sources.get(made, made)

    def _moment(self, old: Moment) -> Moment:
        now = self._run.here(old.node)
        now.path = old.path
        now.passes += tuple(map(self._iteration, old.passes[len(self._serials) :]))
        now.guards += old.guards[self._start.guards :]
        return now

    def _iteration(self, old: Iteration) -> Iteration:
        fresh = Iteration(self._loop(old.loop), old.index, self._serial(old.serial))
        copy: Iteration = self._copies.setdefault(id(old), fresh)
        return copy

    def _loop(self, old: LoopRun) -> LoopRun:
        fresh = LoopRun(old.statement, old.length, old.length_code)
        copy: LoopRun = self._copies.setdefault(id(old), fresh)
        return copy


def _serials(run: Run) -> list[int]:
    return [current.serial for current in run.passes]


def _copy(original: _Copied) -> _Copied:
    """Several times faster than `copy.copy` or `dataclasses.replace`."""
    copy = object.__new__(type(original))
    copy.__dict__ = original.__dict__.copy()
    return copy


def _outline(container: ListValue | DictValue) -> tuple[object, ...]:
    if isinstance(container, DictValue):
        return container.complete, container.removed, *container.entries
    return container.complete, len(container.items), container.grown_in, container.fetched_in


def _outline_of_graph(graph: Loss) -> tuple[object, ...]:
    counts = len(graph.forwards), len(graph.totals), len(graph.sources)
    scalings = [len(term.scalings) for term in graph.terms]
    kinds = graph.is_scaled, graph.is_finished, {forward.syncs for forward in graph.forwards}
    return graph.terms, graph.models, graph.settings, counts, scalings, kinds


def _events_in(graph: Loss) -> Sequence[Event]:
    scalings = [scaling for term in graph.terms for scaling in term.scalings]
    made: list[Event] = [*graph.forwards, *graph.totals]
    return sorted(made, key=lambda event: event.at.tick) + scalings
