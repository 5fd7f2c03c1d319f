"""The things that happen in a training loop. None changes, but frozen classes are slow to build."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from functools import cache
from typing import NamedTuple, TypeVar

from accumlint.program import flow, names
from accumlint.program.nodes import Expression
from accumlint.program.summaries import Summary
from accumlint.timeline.event_context import Guard, Moment
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.subjects import Loader, Optimizer, Parameters, Scheduler
from accumlint.timeline.unread import UnreadCall


@dataclass(eq=False)
class Event:
    at: Moment


class Reduction(Enum):
    OUTPUT = auto()  # of a model or criterion: taken as a mean if it is backpropagated as it is
    MEAN = auto()
    TOKEN_MEAN = auto()  # a mean over a number of tokens that differs between micro-batches
    SUM = auto()
    PER_SAMPLE = auto()  # one value for each sample, which Gluon's backward sums
    OTHER = auto()  # not reduced, or reduced in a way that says nothing about the batch
    HIDDEN = auto()  # a loss that passed through something unreadable

    __hash__ = object.__hash__


MEANS = (Reduction.OUTPUT, Reduction.MEAN, Reduction.TOKEN_MEAN)


@dataclass(frozen=True)
class Term:
    """One addend of a loss, with the operations that gave it its factor.

    `source` is the call that made it from data, if the replay did not follow that.
    """

    reduction: Reduction
    factor: Quantity = field(default_factory=Quantity)
    scalings: tuple[Scaling, ...] = field(default=(), compare=False)
    source: UnreadCall | None = field(default=None, compare=False)


class GraphStart(NamedTuple):
    """A tensor that a graph starts from, or a `part` of one. Copies put their stamp first."""

    made: tuple[int, ...]
    part: str = ""


@dataclass
class Loss:
    """What is known of a tensor's graph.

    `settings` has the keys of objects that unreadable code saw while it made the tensor, `totals`
    the running totals that it comes from, and `sources` marks the tensors that it is made of.
    `scaler` spells the GradScaler that the loop itself has scaled it with.
    """

    terms: tuple[Term, ...]
    models: Parameters = field(default_factory=Parameters)
    settings: frozenset[str] = frozenset()
    forwards: frozenset[Forward] = frozenset()
    totals: frozenset[Keep] = frozenset()
    sources: frozenset[GraphStart] = frozenset()
    is_scaled: bool = False  # by a GradScaler
    is_finished: bool = False  # a criterion's result, or linear in something called a loss
    scaler: Expression | None = None


class May(Flag):
    READ = auto()
    MEASURE = auto()  # read for a norm or a log, which does not train on them
    SCALE = auto()
    AVERAGE = auto()  # divide by a count, which leaves a GradScaler's factor as it is
    CLEAR = auto()
    STEP = auto()
    GLANCE = auto()  # nothing in sight links the code to the gradients, but it could read them
    ANYTHING = GLANCE | READ | SCALE | CLEAR | STEP

    __hash__ = object.__hash__  # each combination exists once, and `Enum` hashes in Python


@dataclass(eq=False)
class NewIterator(Event):
    """It `repeats_order` if its sampler shuffles by an epoch that nothing in sight sets."""

    loader: Loader
    operand: Expression | None
    repeats_order: bool = False


@dataclass(eq=False)
class Fetch(Event):
    """New data. `iterators` is empty unless it comes from loaders.

    `is_last` marks a `for` that only takes one batch and breaks.
    """

    iterators: tuple[NewIterator, ...] = ()
    is_last: bool = False
    is_under_no_grad: bool = False


@dataclass(eq=False)
class LoaderChange(Event):
    loader: Loader


@dataclass(eq=False)
class CachedLoader(Event):
    """`itertools.cycle` of a loader, which `operand` spells, or of an iterator over one."""

    operand: Expression | None = None
    loader: Loader | None = None


class SyncSwitch(Enum):
    """How a model is told whether to all-reduce its gradients."""

    DDP = auto()  # `model.require_backward_grad_sync = ...`
    FSDP2 = auto()  # `model.set_requires_gradient_sync(...)`


@dataclass(eq=False)
class Forward(Event):
    """A call of a model that records a graph, unless `may_be_detached` by an unreadable context.

    `syncs` says whether its gradients will be all-reduced, and is None where that is not known.
    `switch` is the one that the model is sure to obey, if any. It `reuses_data` if all its inputs
    are from before the innermost loop. Before PyTorch 0.4 a volatile input recorded no graph, and
    `volatile_code` has what may make one.
    """

    model: Parameters
    spelling: Expression | None
    may_be_detached: bool
    syncs: bool | None
    switch: SyncSwitch | None = None
    may_be_frozen: bool = False
    reuses_data: bool = False
    volatile_code: UnreadCall | None = None

    @property
    def may_be_volatile(self) -> bool:
        return bool(self.volatile_code and self.volatile_code.candidates)


@dataclass(eq=False)
class ModeSwitch(Event):
    """`train()`, `eval()`, or a call that may be either. An empty `model` may be any.

    `made` is the model's stamp, or 0 if it was always there. One that `was_built` by a constructor
    starts in training mode. `project_code` has the files in which the model may be defined.
    """

    model: Parameters
    is_training: bool | None
    spelling: str = ""
    made: int = 0
    was_built: bool = False
    project_code: UnreadCall | None = None

    @property
    def may_matter(self) -> bool:
        """It does not if the project makes its own models, all of layers that ignore the mode."""
        files = self.project_code.candidates if self.project_code else []
        return any(f.may_act_by_mode for f in files) or not any(f.defines_a_model for f in files)


@dataclass(eq=False)
class Occasion(Event):
    """A test of whether it is time to save or to evaluate, by a `counter` that is at `count`."""

    count: float
    counter: Expression


@dataclass(eq=False)
class Scaling(Event):
    """A loss is multiplied by `factor`. `operand` spells the multiplier or divisor."""

    factor: Quantity
    operand: Expression | None
    sources: frozenset[GraphStart]


@dataclass(eq=False)
class Normalisation(Event):
    """A loss, or the gradients, are divided by a count that was taken on some micro-batches."""

    counted: range
    is_of_gradients: bool


@dataclass(eq=False)
class Keep(Event):
    """A loss joins a running total or a list, which already held that of `previous`."""

    loss: Loss
    operand: Expression | None
    previous: Keep | None


@dataclass(eq=False)
class Backward(Event):
    """`divisor` is the window length that a framework divides by.

    `numbers` spells the window lengths that are in reach of the call, for fixes. `overwrites` is
    Gluon's default of replacing the gradient. `syncs` is as for `Forward`.
    """

    spelling: Expression | None
    loss: Loss
    numbers: Mapping[Quantity, str] = field(default_factory=dict)
    divisor: Quantity | None = None
    overwrites: bool = False
    syncs: bool | None = None


@dataclass(eq=False)
class Derivative(Event):
    """A use of a graph that writes no gradients in sight, such as `torch.autograd.grad`."""

    loss: Loss


@dataclass(eq=False)
class Unscale(Event):
    """The call does nothing if its scaler `is_off`."""

    optimizer: Optimizer | None
    is_off: bool = False


@dataclass(eq=False)
class Clip(Event):
    """`spent` is the call that made its parameters' generator, if an earlier use has emptied it."""

    target: Optimizer | Parameters
    unscales: bool = False
    spent: Expression | None = None


@dataclass(eq=False)
class Step(Event):
    """`spelling` is the optimizer's and `scaler` the GradScaler's that steps it.

    Gluon's step divides the gradients by `divisor`. `rates` has the learning rates in sight.
    Each pass takes one that `is_picked` from a list or a dict, so the next may step another.
    """

    optimizer: Optimizer
    spelling: Expression | None
    scaler: Expression | None = None
    divisor: StepDivisor | None = None
    rates: frozenset[Quantity] = frozenset()
    is_picked: bool = False

    def divides_rate(self, windows: Iterable[Quantity]) -> bool:
        """As with `SGD(parameters, lr=args.lr / args.accum)`, or Darknet's rate per sample."""
        divisors = (origin for rate in self.rates for origin, power in rate.powers if power < 0)
        return any(rate.power_of(window) < 0 for window in windows for rate in self.rates) or any(
            names.batch_size(flow.last_part(origin.key)) for origin in divisors
        )


@dataclass(frozen=True)
class StepDivisor:
    quantity: Quantity | None
    spelling: Expression | None
    is_one_batch: bool


@dataclass(eq=False)
class MissedStep(Event):
    """A window's guard has kept a step from running."""

    guard: Guard


@dataclass(eq=False)
class HeldStep(Event):
    """A call of `step` that does nothing, because a framework's window is still open."""

    optimizer: Optimizer
    guard: Guard


@dataclass(eq=False)
class EngineStep(Event):
    """A call of `step` on an engine that counts those calls, and updates on every Nth."""


@dataclass(eq=False)
class ScalerUpdate(Event):
    is_off: bool = False


@dataclass(eq=False)
class Clear(Event):
    """A clear that `is_total` reaches every optimizer's gradients, whatever its target."""

    target: Optimizer | Parameters
    is_total: bool = False


class UncalledClear(Event):
    """`zero_grad` without its parentheses."""


@dataclass(eq=False)
class SchedulerStep(Event):
    """The position of one that `was_placed` has been set by hand, through `last_epoch`."""

    scheduler: Scheduler
    was_placed: bool = False


@dataclass(eq=False)
class AverageUpdate(Event):
    """An average of the weights is updated. One that `is_equal` has no decay."""

    is_equal: bool = False


@dataclass(eq=False)
class Unknown(Event):
    """Code that may touch gradients in ways that the replay does not follow.

    It `is_guess` if the code can only reach them, and nothing shows that it does. `reason` says
    what is out of sight, where that is not simply the call's body.
    """

    may: May
    is_guess: bool = False
    reason: str = ""
    source: UnreadCall | None = None

    def may_do(self, action: May) -> bool:
        """As `may`, less what the project's source for the call rules out."""
        asked = _common(self.may, action)
        return bool(asked) and (not self.source or self.source.may(_is_allowed_by, asked))


# Rules ask about each call on each micro-batch, and `Flag` is slow.
_common = cache(May.__and__)
_EVIDENCE = {
    May.CLEAR: "clears",
    May.STEP: "steps",
    May.SCALE | May.AVERAGE: "scales",
    May.READ | May.MEASURE | May.GLANCE: "reads_gradients",
}


@cache
def _evidence_for(asked: May) -> list[str]:
    return [evidence for actions, evidence in _EVIDENCE.items() if actions & asked]


def _is_allowed_by(summary: Summary, asked: May) -> bool:
    return summary.calls_anything or any(
        getattr(summary, evidence) for evidence in _evidence_for(asked)
    )


AnyEvent = TypeVar("AnyEvent", bound=Event)


def only(kind: type[AnyEvent], events: Iterable[Event]) -> list[AnyEvent]:
    return [event for event in events if isinstance(event, kind)]


def may_happen(action: May, events: Iterable[Event]) -> bool:
    return any(event.may_do(action) for event in only(Unknown, events))
