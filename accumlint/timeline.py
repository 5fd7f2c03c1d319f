"""What ran on which micro-batch: the plain data that the replay produces and the rules read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import TypeVar

from accumlint.program.nodes import Expression, Node, Statement
from accumlint.quantity import Quantity


@dataclass(frozen=True, eq=False)
class LoopRun:
    """One execution of a loop. `statement` is None for the unseen caller of a function."""

    statement: Statement | None
    length: Quantity | None = None
    length_code: str = ""


@dataclass(frozen=True, eq=False)
class Pass:
    """One iteration of a loop. Serials rise through the whole replay."""

    loop: LoopRun
    index: int
    serial: int


@dataclass(frozen=True)
class Period:
    """A test of a counter against a number: `i % n` (a remainder) or `count >= n`.

    `length` is the expression that spells `quantity`, where there is one. `exact` is false if the
    counter's start is unknown.
    """

    quantity: Quantity
    length: Expression | None
    loop: LoopRun
    is_remainder: bool
    exact: bool


@dataclass(frozen=True)
class Guard:
    """A periodic test that control has passed."""

    period: Period
    test: Expression
    path: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Moment:
    """Where and when an event happened. `path` has the running statements, outermost first."""

    node: Node
    path: tuple[Statement, ...]
    micro_batch: int
    passes: tuple[Pass, ...]
    guards: tuple[Guard, ...]

    @property
    def statement(self) -> Statement:
        return self.path[-1]

    @property
    def site(self) -> tuple[Node, ...]:
        """Equal for the same call reached by the same way."""
        return (*self.path, self.node)


@dataclass(frozen=True)
class Parameters:
    """The parameters of some modules, by key. `members` adds the modules that those contain."""

    modules: frozenset[str] = frozenset()
    members: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.modules)

    def overlaps(self, other: Parameters) -> bool:
        return self._holds_any(other) or other._holds_any(self)

    def _holds_any(self, other: Parameters) -> bool:
        prefixes = tuple(key + joint for key in self.members for joint in ".[")
        return any(key in self.members or key.startswith(prefixes) for key in other.modules)


@dataclass(frozen=True, eq=False)
class Optimizer:
    """`algorithm` is the class's name and `rate` the learning rate, where they are in sight."""

    parameters: Parameters = Parameters()
    algorithm: str = ""
    rate: Quantity | None = None


@dataclass(frozen=True, eq=False)
class Scheduler:
    """`lengths` holds the numbers that the schedule was built from."""

    optimizer: Optimizer | None = None
    lengths: tuple[Quantity, ...] = ()


@dataclass(frozen=True, eq=False)
class Loader:
    is_unshuffled: bool = False


class Reduction(Enum):
    OUTPUT = auto()  # of a model or criterion: taken as a mean if it is backpropagated as it is
    MEAN = auto()
    SUM = auto()
    OTHER = auto()  # not reduced, or reduced in a way that says nothing about the batch
    HIDDEN = auto()  # a loss that passed through something unreadable


@dataclass(frozen=True)
class Term:
    """One addend of a loss."""

    reduction: Reduction
    factor: Quantity = Quantity()


class May(Flag):
    READ = auto()
    SCALE = auto()
    CLEAR = auto()
    STEP = auto()
    GLANCE = auto()  # nothing in sight links the code to the gradients, but it could read them
    ANYTHING = GLANCE | READ | SCALE | CLEAR | STEP


@dataclass(frozen=True, eq=False)
class Event:
    at: Moment


@dataclass(frozen=True, eq=False)
class NewIterator(Event):
    loader: Loader
    operand: Expression | None


@dataclass(frozen=True, eq=False)
class Fetch(Event):
    """New data. `iterators` is empty unless it comes from loaders.

    `is_last` marks a `for` that only takes one batch and breaks.
    """

    iterators: tuple[NewIterator, ...] = ()
    is_last: bool = False


@dataclass(frozen=True, eq=False)
class LoaderChange(Event):
    loader: Loader


@dataclass(frozen=True, eq=False)
class Backward(Event):
    """`settings` has the keys of objects that unreadable code saw while it made the loss.

    `numbers` spells the window lengths that are in reach of the call, for fixes. A delegated
    backward is made by a framework's object, as in `accelerator.backward(loss)`.
    """

    loss: Expression | None
    terms: tuple[Term, ...]
    models: Parameters = Parameters()
    settings: frozenset[str] = frozenset()
    numbers: Mapping[Quantity, str] = field(default_factory=dict)
    is_delegated: bool = False


@dataclass(frozen=True, eq=False)
class Unscale(Event):
    pass


@dataclass(frozen=True, eq=False)
class Clip(Event):
    target: Optimizer | Parameters


@dataclass(frozen=True, eq=False)
class Step(Event):
    optimizer: Optimizer
    spelling: Expression | None


@dataclass(frozen=True, eq=False)
class ScalerUpdate(Event):
    pass


@dataclass(frozen=True, eq=False)
class Clear(Event):
    target: Optimizer | Parameters


@dataclass(frozen=True, eq=False)
class UncalledClear(Event):
    """`zero_grad` without its parentheses."""


@dataclass(frozen=True, eq=False)
class SchedulerStep(Event):
    scheduler: Scheduler


@dataclass(frozen=True, eq=False)
class Unknown(Event):
    """Code that may touch gradients in ways that the replay does not follow."""

    may: May


AnyEvent = TypeVar("AnyEvent", bound=Event)


def only(kind: type[AnyEvent], events: Iterable[Event]) -> list[AnyEvent]:
    return [event for event in events if isinstance(event, kind)]


def may_happen(action: May, events: Iterable[Event]) -> bool:
    return any(event.may & action for event in only(Unknown, events))


@dataclass(frozen=True, eq=False)
class Timeline:
    """One replay.

    `sizes` has the small numbers that stood in for window lengths, and `bounds` the limits that
    each loop's counters were compared with.
    """

    events: tuple[Event, ...]
    sizes: Mapping[Quantity, int | None] = field(default_factory=dict)
    bounds: Mapping[Statement | None, set[Quantity]] = field(default_factory=dict)
