"""The objects that events act on."""

from __future__ import annotations

from dataclasses import dataclass, field

from accumlint.program.nodes import Expression
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.unread import UnreadCall


@dataclass(frozen=True)
class Parameters:
    """The parameters of some modules, by key. `members` adds the modules that those contain."""

    modules: frozenset[str] = frozenset()
    members: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.modules)

    def __or__(self, other: Parameters) -> Parameters:
        if other.modules <= self.modules:
            return self
        return Parameters(self.modules | other.modules, self.members | other.members)

    def overlaps(self, other: Parameters) -> bool:
        return self.holds_any(other) or other.holds_any(self)

    def excludes(self, other: Parameters) -> bool:
        """Whether both are in sight, and have nothing in common."""
        return bool(self and other) and not self.overlaps(other)

    def holds_all(self, other: Parameters) -> bool:
        each = (Parameters(frozenset([key])) for key in other.modules)
        return bool(other) and all(map(self.holds_any, each))

    def holds_any(self, other: Parameters) -> bool:
        """Whether one of the other's modules is, or is part of, one of these."""
        prefixes = tuple(key + joint for key in self.members for joint in ".[")
        return any(key in self.members or key.startswith(prefixes) for key in other.modules)


@dataclass(frozen=True, eq=False)
class Optimizer:
    """`algorithm` is the class's name, where it is in sight.

    A Gluon trainer cannot clear gradients, so `gluon_parameters` spells the parameters that can.
    If its rate is out of sight, `makers` has the code that may set it.
    """

    parameters: Parameters = field(default_factory=Parameters)
    algorithm: str = ""
    gluon_parameters: Expression | None = None
    made_at: int = 0
    decays: bool = False
    makers: UnreadCall | None = None

    @property
    def may_have_a_divided_rate(self) -> bool:
        return bool(self.makers and any(each.divides_a_rate for each in self.makers.candidates))


@dataclass(frozen=True)
class ScheduleLength:
    """A constructor's argument that says after how many calls a schedule ends.

    One that `is_borrowed` belongs to another scheduler, which this one runs for a while.
    """

    quantity: Quantity
    spelling: Expression
    is_borrowed: bool = False


@dataclass(frozen=True, eq=False)
class Scheduler:
    """`numbers` holds all that the schedule was built from, and `length` the one that ends it.

    `is_standard` says that it is seen to be one of PyTorch's, which set their first rate when they
    are made. A home-made one may set it in its first `step()`. `phases` has the lengths of its
    parts, such as a warm-up. `algorithm` is the name of its class or its factory.
    """

    optimizer: Optimizer | None = None
    numbers: tuple[Quantity, ...] = ()
    length: ScheduleLength | None = None
    raises_past_its_end: bool = False
    is_standard: bool = False
    phases: tuple[ScheduleLength, ...] = ()
    algorithm: str = ""

    @property
    def lengths(self) -> list[ScheduleLength]:
        return [*filter(None, [self.length]), *self.phases]


@dataclass(frozen=True, eq=False)
class Loader:
    """A new iterator over one that `is_memoryless` gives what the last one would have given.

    One that `is_certain` was seen to be made as a `DataLoader`, and so can be gone through again.
    `sampler` is the call that made its shuffling `DistributedSampler`, and `maker` its own.
    `sources` has the project's classes that it or its dataset may be of.
    """

    is_unshuffled: bool = False
    is_memoryless: bool = False
    batch_size: Quantity | None = None
    is_certain: bool = False
    sampler: Expression | None = None
    maker: Expression | None = None
    drops_last: bool = False
    sources: tuple[UnreadCall, ...] = ()
    has_one_batch: bool = False

    @property
    def draws_anew(self) -> bool:
        """Whether a new iterator may give new batches, by the project's code behind it."""
        return any(each.draws_anew for source in self.sources for each in source.candidates)
