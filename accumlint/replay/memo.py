"""Statements that do the same on every pass, as a forward pass does, are interpreted once.

That run leaves a `Memo` of what it read, wrote and emitted. A later pass that finds alike values in
the same places gets copies of the results, and any other pass runs the statement in full. So the
timeline is the same without memos, but for two things: a name that an object is given later does
not change its role here, and logging within the statement is repeated and not skipped.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from accumlint.program.nodes import Return, Statement
from accumlint.replay.renewal import Copier, Renewal, Start, Uncopyable
from accumlint.symbolic.functions import Returned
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
from accumlint.timeline import events
from accumlint.timeline.events import Event

_OF_PASSES = {
    *(events.Forward, events.Scaling, events.Keep, events.Unknown, events.Derivative),
    events.ModeSwitch,
}
_REPEATABLE = _OF_PASSES | {
    *(events.Backward, events.Unscale, events.Clip, events.Step, events.ScalerUpdate),
    *(events.Clear, events.SchedulerStep, events.AverageUpdate),
}
# A counter starts as a literal, and logging is followed twice, so the third pass may be the first
# that is like the next.
_MOST_MISSES = 3
_DEEPEST_CONTAINER = 3
_CONTAINERS = (ListValue, DictValue)
_Place = tuple[Holder, str]


@dataclass
class Memo:
    """`reads` and `writes` have only what is outside the statement.

    It is void once one of the `watched` values has changed in place. `labels` has the names that
    its inputs had afterwards, and `result` is what it returns, if it is a `return`.
    """

    start: Start
    reads: list[Access]
    writes: list[Access]
    result: Value | None
    watched: list[Value]
    labels: list[tuple[Symbol, list[str]]]
    events: list[Event]
    passes: int
    known_tests: int
    framework_calls: int | None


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
        memo = self._known.get(site)
        if memo and (renewal := _repeated(self._run, memo)):
            self._misses[statement] = 0
            result = memo.result and renewal.value(memo.result)
        else:
            self._misses[statement] += 1
            if self._misses[statement] > _MOST_MISSES:
                self._varying.add(statement)
            result = self._record(statement, site)
        if result:
            raise Returned(result)

    def _record(self, statement: Statement, site: tuple[object, ...]) -> Value | None:
        run = self._run
        start, outer, oldest = Start.of(run), run.accesses, run.oldest_change
        before = run.micro_batch, len(run.events), run.serial, run.known_tests
        accesses = run.accesses = []
        run.oldest_change, result = start.made, None
        try:
            self._in_full(statement)
        except Returned as returned:
            if not isinstance(statement, Return):
                raise
            result = returned.value
        finally:
            is_contained = run.oldest_change >= start.made
            run.accesses, run.oldest_change = outer, min(oldest, run.oldest_change)
            if outer is not None:
                outer += accesses
        if is_contained and run.micro_batch == before[0] and site == _site(run):
            with suppress(Uncopyable):
                self._known[site] = _memo(run, start, accesses, result, *before[1:])
        return result


def _memo(
    run: Run,
    start: Start,
    accesses: list[Access],
    result: Value | None,
    first_event: int,
    serial: int,
    known_tests: int,
) -> Memo:
    emitted = run.events[first_event:]
    kinds = set(map(type, emitted))
    if not kinds <= _REPEATABLE:
        raise Uncopyable
    reads, writes = _outside(start, accesses)
    inputs = [value for _, _, value, _ in reads if value]
    copier = Copier(start, inputs)
    watched = [v for v in _with_contents(inputs) if v.born or isinstance(v, _CONTAINERS)]
    return Memo(
        start,
        reads,
        [(*place, value and copier.value(value), True) for place, value in writes.items()],
        result and copier.value(result),
        watched,
        [(value, value.names[:]) for value in watched if isinstance(value, Symbol)],
        emitted,
        run.serial - serial,
        run.known_tests - known_tests,
        None if kinds <= _OF_PASSES else len(run.framework_calls),
    )


def _site(run: Run) -> tuple[object, ...]:
    """The way to the running statement, and all of the replay's state that it may depend on."""
    syncing = run.sync_switch, run.is_distributed, *run.switches.values()
    depths = len(run.passes), len(run.guards)
    return *run.path, *run.modes, *syncing, *depths, run.has_gradient_hooks


def _outside(
    start: Start, accesses: list[Access]
) -> tuple[list[Access], dict[_Place, Value | None]]:
    """The first read and the last write of each place that was there before."""
    reads: dict[_Place, Access] = {}
    writes: dict[_Place, Value | None] = {}
    for access in accesses:
        holder, name, value, is_write = access
        if holder.made > start.made and start.is_own(holder):
            continue
        if is_write:
            writes[holder, name] = value
        elif (holder, name) not in writes:
            reads.setdefault((holder, name), access)
    return list(reads.values()), writes


def _with_contents(values: list[Value]) -> list[Value]:
    found = list(values)
    for _ in range(_DEEPEST_CONTAINER):
        containers = [value for value in values if isinstance(value, _CONTAINERS)]
        if not containers:
            break
        values = [inner for container in containers for inner in container.contents()]
        found += values
    return found


def _repeated(run: Run, memo: Memo) -> Renewal | None:
    """Do again what the statement did, if it would do that."""
    is_outdated = memo.framework_calls not in (None, len(run.framework_calls))
    if is_outdated or any(value.changed > memo.start.made for value in memo.watched):
        return None
    renewal, reads = Renewal(memo.start, run), []
    for holder, name, old, _ in memo.reads:
        holder = renewal.holder(holder)
        new = holder.find(name) if isinstance(holder, Class) else _places(holder).get(name)
        is_steady = old is new and not (old and (old.born or isinstance(old, _CONTAINERS)))
        if not (is_steady or renewal.pairs(old, new)):
            return None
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
    return renewal


def _places(holder: Frame | Symbol | Function) -> dict[str, Value]:
    return holder.variables if isinstance(holder, Frame) else holder.attributes
