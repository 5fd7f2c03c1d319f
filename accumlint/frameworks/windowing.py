"""What the frameworks that count micro-batches themselves have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from accumlint.frameworks import pytorch
from accumlint.symbolic import loops, storage
from accumlint.symbolic.numbers import as_number
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Number, Value
from accumlint.timeline.event_context import Guard, LoopRun, Period
from accumlint.timeline.events import Clear, Fetch, SchedulerStep, Step
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.subjects import Optimizer, Scheduler


@dataclass
class Counter:
    """A framework's count of micro-batches, in windows of `length`."""

    length: Number
    spelling: str = ""
    count: int = 0

    @property
    def quantity(self) -> Quantity | None:
        """N, or None if the source fixes it at 1."""
        return None if self.length.quantity == Quantity(1) else self.length.quantity

    def period(self, run: Run) -> Period | None:
        if not (self.quantity and run.loop):
            return None
        run.plan.adopt(self.quantity, run.loop)
        return Period(self.quantity, self.spelling, run.loop, is_remainder=True, exact=False)

    def closes(self, run: Run, ahead: int = 0) -> bool:
        return (self.count + ahead) % (run.size_of(self.quantity) or 1) == 0


def counter_of(run: Run, length: Value | None, spelling: str = "") -> Counter:
    return Counter(as_number(run, length or Number.literal(1)), spelling)


def configured(run: Run, name: str, length: Value) -> Value:
    """N as a setting of that name, unless the call itself fixes it at 1."""
    return length if length == Number.literal(1) else storage.labelled(run, name, length)


def guard_here(run: Run, period: Period | None, condition: str = "") -> Guard | None:
    """The guard that the call being made keeps within itself."""
    return Guard(period, run.here().node, tuple(run.path), condition) if period else None


@contextmanager
def guarded(run: Run, guard: Guard | None) -> Iterator[None]:
    """Events within stand under a framework's guard."""
    depth = len(run.guards)
    run.guards += filter(None, [guard])
    try:
        yield
    finally:
        del run.guards[depth:]


def host(
    run: Run,
    counter: Counter,
    loss_of_batch: Callable[[Number], Value],
    *,
    batches: Quantity | None = None,
    scheduler: Scheduler | None = None,
    divides: bool = True,
) -> None:
    """Stand in for a trainer's own loop, which divides by N, steps and clears."""
    loop, optimizer = LoopRun(run.statement, batches), Optimizer()
    optimizer = scheduler.optimizer if scheduler and scheduler.optimizer else optimizer

    def one_batch(index: int) -> None:
        period = counter.period(run)
        run.emit(Fetch(run.here()))
        loss = loss_of_batch(Number(index, loop=loop, since=run.now))
        pytorch.backward(run, loss, None, divisor=counter.quantity if divides else None)
        counter.count += 1
        if counter.closes(run):
            with guarded(run, guard_here(run, period)):
                run.emit(Step(run.here(), optimizer, None))
                run.emit(Clear(run.here(), optimizer))
                if scheduler:
                    run.emit(SchedulerStep(run.here(), scheduler))

    loops.repeat(run, loop, run.epoch_length, one_batch, every_pass=True)
