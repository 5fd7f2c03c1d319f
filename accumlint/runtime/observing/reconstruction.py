"""From the records of a run to the `Timeline` that the rules read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from operator import mul

from accumlint.program import nodes
from accumlint.runtime.observing.pacing import GuardInference, RecordedCall, timed
from accumlint.runtime.observing.places import Places
from accumlint.runtime.observing.records import Addend, Kind, Record
from accumlint.runtime.observing.static_hints import StaticHints
from accumlint.timeline import events
from accumlint.timeline.events import Event, Loss, May, Reduction, Term
from accumlint.timeline.quantity import Origin, OriginKind, Quantity
from accumlint.timeline.subjects import Loader, Optimizer, Parameters, Scheduler
from accumlint.timeline.timeline import Timeline

LAYERS = (Kind.BATCH_NORM, Kind.DROPOUT)

_REDUCTIONS = {"mean": Reduction.MEAN, "sum": Reduction.SUM, "": Reduction.HIDDEN}
_ON_GRADIENTS = (Kind.BACKWARD, Kind.CLEAR, Kind.CLIP, Kind.CHANGE, Kind.SCHEDULER_STEP)
_EPOCH = Quantity.of(
    Origin("len(loader)", counts_data=True, counts_batches=True, kind=OriginKind.LENGTH)
)


class Reconstruction:
    """`records` has the record that each event of `timeline` was made from."""

    def __init__(self, records: Sequence[Record], places: Places, hints: StaticHints) -> None:
        self.records: dict[Event, Record] = {}
        self._hints = hints
        self._stepping = {r.optimizers[0] for r in records if r.kind is Kind.STEP}
        self._optimizers: dict[int, Optimizer] = {}
        self._schedulers: dict[int, Scheduler] = {}
        self._loaders: dict[int, Loader] = {}
        self._iterators: dict[int, events.NewIterator] = {}
        self._forwards: dict[int, events.Forward] = {}
        self._epochs = {r.length for r in records if r.kind is Kind.NEW_ITERATOR and r.length > 1}
        self._data, self._fetched = "", -1

        sites = ((record, places.site_of(record)) for record in records if self._matters(record))
        calls = timed([(record, site) for record, site in sites if site], hints)
        self._guards = GuardInference(calls, hints)
        for call in calls:
            if call.record.kind is Kind.STEP:
                self._optimizers.setdefault(call.record.optimizers[0], self._optimizer(call))
        for _, group in groupby(calls, lambda call: call.at.micro_batch):
            together = list(group)
            for call in together:
                self.records.update(dict.fromkeys(self._events(call), call.record))
            self._add_missed_steps(together)
        loops = {current.loop.statement for call in calls for current in call.at.passes}
        bounds = {loop: set(hints.bounds_of(loop)) if loop else set() for loop in loops}
        self.timeline = Timeline(tuple(self.records), self._guards.sizes, bounds, hints.counters)

    def _matters(self, record: Record) -> bool:
        """False for layer notes, and for calls that touch only weights that nothing steps."""
        is_aside = self._stepping and record.kind in _ON_GRADIENTS and not self._target(record)
        has_raised = record.kind is Kind.BACKWARD and not record.optimizers and record.forwards
        return record.kind not in LAYERS and bool(has_raised or not is_aside)

    def _target(self, record: Record) -> Parameters:
        """All the parameters of one optimizer count as one module."""
        keys = frozenset(str(serial) for serial in record.optimizers if serial in self._stepping)
        return Parameters(keys, keys)

    def _events(self, call: RecordedCall) -> Iterator[Event]:
        record, at, target = call.record, call.at, self._target(call.record)
        owner = self._optimizers.get(record.optimizers[0]) if record.optimizers else None
        match record.kind:
            case Kind.NEW_ITERATOR:
                yield from self._new_iterator(call)
            case Kind.FETCH:
                self._fetched = at.micro_batch
                made = self._iterators.get(record.serial)
                yield events.Fetch(at, (made,) if made else (), _takes_one_batch(at.statement))
            case Kind.FORWARD:
                yield from self._forward(call)
            case Kind.BACKWARD:
                yield self._backward(call)
            case Kind.UNSCALE:
                unscale = self._hints.replayed_event(events.Unscale, at.path)
                yield events.Unscale(at, owner, bool(unscale and unscale.is_off))
            case Kind.CLIP:
                replayed = self._hints.replayed_event(events.Clip, at.path)
                yield events.Clip(at, target, bool(replayed and replayed.unscales))
            case Kind.STEP if owner:
                step = self._hints.replayed_event(events.Step, at.path)
                rates = step.rates if step else frozenset()
                yield events.Step(at, owner, _receiver(at.node), rates=rates)
            case Kind.SCALER_UPDATE:
                update = self._hints.replayed_event(events.ScalerUpdate, at.path)
                yield events.ScalerUpdate(at, bool(update and update.is_off))
            case Kind.CLEAR:
                yield events.Clear(at, target)
            case Kind.SCHEDULER_STEP:
                scheduler = self._schedulers.setdefault(record.serial, self._scheduler(call, owner))
                yield events.SchedulerStep(at, scheduler)
            case Kind.AVERAGE_UPDATE:
                average = self._hints.replayed_event(events.AverageUpdate, at.path)
                yield events.AverageUpdate(at, bool(average and average.is_equal))
            case Kind.READ:
                yield events.Unknown(at, May.READ)
            case Kind.CHANGE:
                yield events.Unknown(at, May.READ | May.SCALE | May.CLEAR)

    def _optimizer(self, step: RecordedCall) -> Optimizer:
        return Optimizer(self._target(step.record), step.record.algorithm)

    def _scheduler(self, call: RecordedCall, owner: Optimizer | None) -> Scheduler:
        replayed = self._hints.replayed_event(events.SchedulerStep, call.at.path)
        if replayed and replayed.scheduler.numbers:
            return replace(replayed.scheduler, optimizer=owner, is_standard=True)
        length = call.record.length
        counts_batches = length and any(length % epoch == 0 for epoch in self._epochs)
        return Scheduler(owner, (_EPOCH,) if counts_batches else (), is_standard=True)

    def _new_iterator(self, call: RecordedCall) -> Iterator[Event]:
        # To start again costs nothing if there is one batch, or if the data is a stream.
        if call.record.length > 1:
            loader = self._loaders.setdefault(call.record.loader, Loader(call.record.is_unshuffled))
            made = self._iterators[call.record.serial] = events.NewIterator(call.at, loader, None)
            if self._hints.changes_loader(call.at.loop):
                yield events.LoaderChange(call.at, loader)
            yield made

    def _forward(self, call: RecordedCall) -> Iterator[Event]:
        at, record = call.at, call.record
        if self._fetched != at.micro_batch:  # data that does not come from a `DataLoader`
            if record.data != self._data and not self._hints.goes_over_terms(at.loop):
                yield events.Fetch(at)
            self._data, self._fetched = record.data, at.micro_batch
        if at.passes:
            forward = events.Forward(at, self._target(record), _receiver(at.node), False, None)
            yield self._forwards.setdefault(record.serial, forward)

    def _backward(self, call: RecordedCall) -> events.Backward:
        record, replayed = call.record, self._hints.replayed_event(events.Backward, call.at.path)
        addends, divisor = record.addends, None
        # The last division is the framework's, if the source shows that there is one.
        if (
            replayed
            and replayed.divisor
            and all(a.factors and 0 < a.factors[-1] < 1 for a in addends)
        ):
            size = 1 / addends[0].factors[-1]
            divisor = self._guards.quantity_of(size) or replayed.divisor
            addends = tuple(addend._replace(factors=addend.factors[:-1]) for addend in addends)
        forwards = frozenset(self._forwards[n] for n in record.forwards if n in self._forwards)
        terms = tuple(self._term(addend, call) for addend in addends)
        loss = Loss(terms, self._target(record), forwards=forwards, is_scaled=record.is_scaled)
        if len({forward.at.micro_batch for forward in forwards}) > 1:  # a total of their losses
            loss = replace(loss, totals=frozenset([events.Keep(call.at, loss, None, None)]))
        spelling = replayed.spelling if replayed else _receiver(call.at.node)
        return events.Backward(call.at, spelling, loss, divisor=divisor)

    def _term(self, addend: Addend, call: RecordedCall) -> Term:
        """The graph does not say on which line a factor was applied, so it stands at backward."""
        factors = list(self._quantities(addend.factors))
        scalings = tuple(events.Scaling(call.at, factor, None, frozenset()) for factor in factors)
        product = reduce(mul, factors, Quantity())
        return Term(_REDUCTIONS[addend.reduction], product, scalings)

    def _quantities(self, factors: Iterable[float]) -> Iterator[Quantity]:
        for factor in factors:
            if window := self._guards.quantity_of(1 / factor):
                yield Quantity() / window
            elif factor != 1:
                yield self._guards.quantity_of(factor) or Quantity(factor)

    def _add_missed_steps(self, calls: list[RecordedCall]) -> None:
        """Add a `MissedStep` to a micro-batch without a step, for each that the replay reported.

        A call that does not run leaves no record, so its guard has to come from the source.
        """
        backwards = [call for call in calls if call.record.kind is Kind.BACKWARD]
        if not backwards or any(call.record.kind is Kind.STEP for call in calls):
            return
        last = backwards[-1]
        for missed in self._hints.missed_steps:
            if guard := self._guards.in_this_run(missed.guard, last):
                at = replace(last.at, node=missed.at.node, path=missed.at.path)
                self.records[events.MissedStep(at, guard)] = last.record


def _receiver(node: nodes.Node) -> nodes.Expression | None:
    if not isinstance(node, nodes.Call):
        return None
    return node.callee.owner if isinstance(node.callee, nodes.Attribute) else node.callee


def _takes_one_batch(statement: nodes.Statement) -> bool:
    return isinstance(statement, nodes.For) and isinstance(statement.body[-1], nodes.Break)
