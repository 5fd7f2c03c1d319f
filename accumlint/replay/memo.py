"""Statements that do the same on every pass, as a forward pass does, are interpreted once.

That run leaves a `Memo` of what it read, wrote and emitted. A later pass that finds alike values in
the same places gets copies of the results, and any other pass runs the statement in full. So the
timeline is the same with or without memos.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from accumlint.program.nodes import Statement
from accumlint.replay.renewal import Copier, Renewal, Start, Uncopyable
from accumlint.symbolic.state import Access, Run
from accumlint.symbolic.values import (
    Class,
    DictValue,
    Frame,
    Function,
    Holder,
    ListValue,
    Symbol,
    Value,
)
from accumlint.timeline.events import Derivative, Event, Forward, Keep, Scaling, Unknown

_REPEATABLE = {Forward, Scaling, Keep, Unknown, Derivative}
# A counter starts as a literal, and logging is followed twice, so the third pass may be the first
# that is like the next.
_MOST_MISSES = 3
_DEEPEST_CONTAINER = 3


@dataclass
class Memo:
    """`reads` and `writes` have only what is outside the statement.

    It is void once one of the `watched` values has changed in place. `labels` has the names that
    its inputs had afterwards.
    """

    start: Start
    reads: list[Access]
    writes: list[Access]
    watched: list[Value]
    labels: list[tuple[Symbol, list[str]]]
    events: list[Event]
    passes: int
    known_tests: int


class Memos:
    """Those of one replay. A statement that keeps missing is no longer recorded."""

    def __init__(self, run: Run, in_full: Callable[[Statement], None]) -> None:
        self._run, self._in_full = run, in_full
        self._known: dict[tuple[object, ...], Memo] = {}
        self._misses: Counter[Statement] = Counter()
        self._varying = set(run.effects.varying)

    def execute(self, statement: Statement) -> None:
        if statement in self._varying:
            self._in_full(statement)
            return
        site = _site(self._run)
        if (memo := self._known.get(site)) and _repeated(self._run, memo):
            self._misses[statement] = 0
            return
        self._misses[statement] += 1
        if self._misses[statement] > _MOST_MISSES:
            self._varying.add(statement)
        self._record(statement, site)

    def _record(self, statement: Statement, site: tuple[object, ...]) -> None:
        run = self._run
        start, outer, oldest = Start.of(run), run.accesses, run.oldest_change
        first_event, serial, known_tests = len(run.events), run.serial, run.known_tests
        accesses = run.accesses = []
        run.oldest_change = start.made
        try:
            self._in_full(statement)
        finally:
            is_contained = run.oldest_change >= start.made
            run.accesses, run.oldest_change = outer, min(oldest, run.oldest_change)
            if outer is not None:
                outer += accesses
        events = run.events[first_event:]
        if not (is_contained and _REPEATABLE.issuperset(map(type, events)) and site == _site(run)):
            return
        try:
            reads, writes = _outside(start, accesses)
        except Uncopyable:
            return
        inputs = _with_contents([value for _, _, value, _ in reads if value])
        watched = [v for v in inputs if isinstance(v, ListValue | DictValue) or v.born]
        labels = [(v, v.names[:]) for v in watched if isinstance(v, Symbol) and start.is_new(v)]
        counts = run.serial - serial, run.known_tests - known_tests
        self._known[site] = Memo(start, reads, writes, watched, labels, events, *counts)


def _site(run: Run) -> tuple[object, ...]:
    """The way to the running statement, and all of the replay's state that it may depend on."""
    syncing = run.sync_switch, run.is_distributed, *run.switches.values()
    depths = len(run.passes), len(run.guards)
    return *run.path, *run.modes, *syncing, *depths, run.has_gradient_hooks


def _outside(start: Start, accesses: list[Access]) -> tuple[list[Access], list[Access]]:
    """The first read of each place that was there before, and a copy of its last write."""
    reads: dict[tuple[Holder, str], Access] = {}
    writes: dict[tuple[Holder, str], Value | None] = {}
    for access in accesses:
        holder, name, value, is_write = access
        if holder.made > start.made and start.is_own(holder):
            continue
        if is_write:
            writes[holder, name] = value
        elif (holder, name) not in writes:
            reads.setdefault((holder, name), access)
    copier = Copier(start, (value for _, _, value, _ in reads.values()))
    copies = [(*place, value and copier.value(value), True) for place, value in writes.items()]
    return list(reads.values()), copies


def _with_contents(values: list[Value]) -> list[Value]:
    found = list(values)
    for _ in range(_DEEPEST_CONTAINER):
        values = [inner for value in values for inner in value.contents()]
        found += values
    return found


def _repeated(run: Run, memo: Memo) -> bool:
    """Do again what the statement did, if it would do that."""
    if any(value.changed > memo.start.made for value in memo.watched):
        return False
    renewal, reads = Renewal(memo.start, run), []
    for holder, name, old, _ in memo.reads:
        holder = renewal.holder(holder)
        new = holder.find(name) if isinstance(holder, Class) else _places(holder).get(name)
        if not renewal.pairs(old, new):
            return False
        reads.append((holder, name, new, False))
    renewal.emit(memo.events, memo.passes)
    writes = [
        (renewal.holder(holder), name, value and renewal.value(value), True)
        for holder, name, value, _ in memo.writes
    ]
    for holder, name, value, _ in writes:
        assert value and not isinstance(holder, Class)
        _places(holder)[name] = value
    for symbol, names in memo.labels:
        known = renewal.symbol(symbol).names
        known += [name for name in names if name not in known]
    run.known_tests += memo.known_tests
    if run.accesses is not None:
        run.accesses += reads + writes
    return True


def _places(holder: Frame | Symbol | Function) -> dict[str, Value]:
    return holder.variables if isinstance(holder, Frame) else holder.attributes
