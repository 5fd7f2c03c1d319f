"""What a trial is to do, and what it saw: the plain data that passes to and from its process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accumlint.runtime.comparing.tally import Tally

# One batch of a loader: the number of its iterator within the run, and its own within that.
Slot = tuple[int, int]
Batches = dict[Slot, list[Any]]


@dataclass(frozen=True)
class Trial:
    """A run up to the first step of `optimizer` that follows `steps_before` steps of any.

    The sample indices in `slots` are noted. `deals` has, for each rank, other indices to put there.
    Clips act only before backward number `clips_until` of the window. The gradient is saved in
    `folder`, by rank.
    """

    folder: str
    optimizer: int
    steps_before: int = 0
    slots: Sequence[Slot] = ()
    deals: Sequence[Batches] = ()
    clips_until: int = 0
    clears_first: bool = False
    ignores_clears: bool = False
    freezes_batch_norm: bool = False


@dataclass
class Sightings:
    """What may explain a difference. `precision` is that of the coarsest dtype in the graph."""

    precision: float = 0
    draws_random_numbers: bool = False
    ignores_targets: bool = False
    weighs_classes: bool = False
    squares: set[int] = field(default_factory=set)  # the sizes of square products in the graph


@dataclass
class Outcome:
    """`gradient` has a tensor or None for each parameter, unclipped and without a loss scale.

    `rescaling` is what the script multiplied it by after the last backward, and `weights` is a
    checksum. `clip` has the norm that the last clip was given, and its limit.
    """

    gradient: list[Any]
    weights: float
    rescaling: float
    clip: tuple[float, float] | None
    batches: Batches
    sightings: Sightings
    tally: "Tally"
