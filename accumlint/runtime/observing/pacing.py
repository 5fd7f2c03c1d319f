"""The micro-batches of a run, and the guards that set the pace of its calls."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from accumlint.program import nodes
from accumlint.runtime.observing.places import Site
from accumlint.runtime.observing.records import Kind, LoopPass, Record
from accumlint.runtime.observing.static_hints import StaticHints
from accumlint.timeline import events
from accumlint.timeline.event_context import Guard, Iteration, LoopRun, Moment, Period
from accumlint.timeline.quantity import Quantity

# Steps come first, so that an N which several settings hold is known by the step's name for it.
_PACED = (Kind.STEP, Kind.CLEAR, Kind.CLIP, Kind.BACKWARD, Kind.NEW_ITERATOR, Kind.FORWARD)


@dataclass
class RecordedCall:
    record: Record
    at: Moment


def timed(located: Sequence[tuple[Record, Site]], hints: StaticHints) -> list[RecordedCall]:
    """Give each record its passes and its micro-batch, as the replay would count them."""
    backwards = [site for record, site in located if record.kind is Kind.BACKWARD]
    training = {loop for site in backwards for loop, _ in site.loop_passes}
    innermost = {site.loop_passes[-1][0] for site in backwards if site.loop_passes}
    runs = _loop_runs(located, hints)
    passes: dict[tuple[int, int], Iteration] = {}
    calls: list[RecordedCall] = []
    micro_batch, done, has_trained = 0, 0, False
    entered: set[nodes.Statement] = set()
    for record, site in located:
        loop_passes = [
            (s, each) for s, each in site.loop_passes if s in training or isinstance(s, nodes.Loop)
        ]
        begun = {
            loop for loop, each in loop_passes if (each.run, each.number) not in passes
        } & training
        is_written_out = (
            record.kind is Kind.FETCH
            and 0 < done < len(backwards)
            and backwards[done].loop_passes == backwards[done - 1].loop_passes
        )
        if begun & innermost & entered or (has_trained and (begun or is_written_out)):
            micro_batch, has_trained, entered = micro_batch + 1, False, set()
        entered |= begun
        for _, each in loop_passes:
            serial = len(passes) + 1
            passes.setdefault(
                (each.run, each.number), Iteration(runs[each.run], each.number, serial)
            )
        current = tuple(passes[each.run, each.number] for _, each in loop_passes)
        calls.append(RecordedCall(record, Moment(site.node, site.path, micro_batch, current, ())))
        done += record.kind is Kind.BACKWARD
        has_trained |= record.kind is Kind.BACKWARD
    return calls


def _loop_runs(located: Sequence[tuple[Record, Site]], hints: StaticHints) -> dict[int, LoopRun]:
    """A loop within a window is as long as it was seen to be, if the source gives no length."""

    def passes_of(kind: Kind) -> set[LoopPass]:
        return {
            each for record, site in located if record.kind is kind for _, each in site.loop_passes
        }

    loops = {each.run: loop for _, site in located for loop, each in site.loop_passes}
    runs = {number: hints.loop_run(loop) for number, loop in loops.items()}
    stepping = {each.run for each in passes_of(Kind.STEP)}
    for number, size in Counter(each.run for each in passes_of(Kind.BACKWARD)).items():
        if number not in stepping and not runs[number].length:
            runs[number] = LoopRun(loops[number], Quantity(size), str(size))
    return runs


class GuardInference:
    """Gives the calls their guards. `sizes` has the real value of each window length."""

    def __init__(self, calls: Sequence[RecordedCall], hints: StaticHints) -> None:
        self.sizes: dict[Quantity, int | None] = {}
        self._hints = hints
        trained = {p for call in calls if call.record.kind is Kind.BACKWARD for p in call.at.passes}
        self._loops = Counter(current.loop for current in trained)
        # Skipped batches make the windows uneven, through no fault of the guard.
        self._skips_no_batch = all(current.index < self._loops[current.loop] for current in trained)
        self._size_inner_loops(calls)
        for kind in _PACED:
            series: dict[object, list[RecordedCall]] = defaultdict(list)
            for call in calls:
                if call.record.kind is kind:
                    series[call.at.site, call.record.optimizers].append(call)
            for alike in series.values():
                self._guard(getattr(events, kind.value), alike)

    def quantity_of(self, size: float) -> Quantity | None:
        """The window length that has this value, up to the rounding of a float32 factor."""
        sized = ((quantity, n) for quantity, n in self.sizes.items() if n and n > 1)
        return next((quantity for quantity, n in sized if abs(size / n - 1) < 1e-6), None)

    def in_this_run(
        self, guard: Guard, call: RecordedCall, seen: int | None = None
    ) -> Guard | None:
        """A guard of the replay, on the call's own loop and with its real period."""
        period = guard.period
        loops = [current.loop for current in call.at.passes if current.loop in self._loops]
        if wanted := period.loop.statement:
            loops = [
                each for each in loops if each.statement and each.statement.code == wanted.code
            ]
        if not loops:
            return None
        if period.quantity in self._hints.windows and not self.sizes.get(period.quantity):
            self.sizes[period.quantity] = _value_of(guard, call.record) or seen
        exact = period.exact and self._skips_no_batch
        return replace(guard, period=replace(period, loop=loops[-1], exact=exact))

    def _guard(self, kind: type[events.Event], calls: list[RecordedCall]) -> None:
        replayed = self._hints.replayed_event(kind, calls[0].at.path)
        period = self._period_of(calls)
        for call in calls:
            read = (
                self.in_this_run(g, call, period) for g in (replayed.at.guards if replayed else ())
            )
            guards = tuple(filter(None, read))
            if not guards and period and kind is not events.Forward:
                guards = tuple(self._seen_guard(call, period, calls))
            call.at = replace(call.at, guards=guards)

    def _pass_of(self, call: RecordedCall) -> Iteration | None:
        return next((p for p in reversed(call.at.passes) if p.loop in self._loops), None)

    def _loop_of(self, call: RecordedCall) -> LoopRun | None:
        return current.loop if (current := self._pass_of(call)) else None

    def _period_of(self, calls: list[RecordedCall]) -> int | None:
        """N, if the call is seen to run on every Nth pass of its loop."""
        passes = dict.fromkeys(filter(None, map(self._pass_of, calls)))
        gaps = [b.index - a.index for a, b in pairwise(passes) if a.loop is b.loop]
        return gaps[0] if len(gaps) > 1 and len(set(gaps)) == 1 and gaps[0] > 1 else None

    def _seen_guard(
        self, call: RecordedCall, size: int, calls: list[RecordedCall]
    ) -> Iterator[Guard]:
        if loop := self._loop_of(call):
            quantity = self.quantity_of(size) or Quantity(size)
            self.sizes[quantity] = size
            # In a very short epoch, short last windows are as common as whole ones.
            exact = self._skips_no_batch and len({self._loop_of(c) for c in calls[:3]}) == 1
            period = Period(quantity, str(size), loop, is_remainder=True, exact=exact)
            tests = (s.test for s in reversed(call.at.path) if isinstance(s, nodes.If))
            yield Guard(period, next(tests, call.at.node), call.at.path)

    def _size_inner_loops(self, calls: Sequence[RecordedCall]) -> None:
        stepping = {p.loop for c in calls if c.record.kind is Kind.STEP for p in c.at.passes}
        for loop, size in self._loops.most_common():
            if loop not in stepping and loop.length in self._hints.windows and loop.length:
                self.sizes.setdefault(loop.length, size)


def _value_of(guard: Guard, record: Record) -> int | None:
    period, function = guard.period, guard.path[-1].function
    if period.quantity.is_literal:
        return int(period.quantity.coefficient)
    name = function.name if function else "<module>"
    values = (f.numbers.get(period.spelling) for f in reversed(record.stack) if f.function == name)
    return next(filter(None, values), None)
