"""The factor that all of a window's micro-batches share, which no other deal of them can show."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import product

from accumlint.runtime.observing.records import Addend
from accumlint.runtime.observing.scaling_hints import ScalingHints


@dataclass(frozen=True)
class WindowLoss:
    """The terms of each backward's loss. `rescaling` is what their gradient is multiplied by."""

    losses: Sequence[Sequence[Addend]]
    length: int
    samples: int
    rescaling: float

    @property
    def addends(self) -> Sequence[Addend]:
        return self.losses[-1] if self.losses else ()

    def weight_of(self, addend: Addend) -> float:
        return abs(math.prod(addend.factors)) * self.rescaling


def common_factor(loss: WindowLoss, faults: Set[str], hints: ScalingHints) -> float | None:
    """How many times too large the gradient is, or None if neither the graph nor the source shows.

    Only N and 1/N are taken for slips. Any other constant beside a mean may be a weight that is
    meant, but a sum's divisor must be a count that the run shows.
    """
    length = loss.length
    means = [loss.weight_of(a) * length for a in loss.addends if a.reduction == "mean"]
    sums = [addend for addend in loss.addends if addend.reduction == "sum"]
    targets = sum(addend.targets for addends in loss.losses for addend in addends)
    # Labels are often counted before they are shifted, which adds one for each sample.
    tokens = (targets, targets + loss.samples) if targets else ()
    counts = 1, length, loss.samples, *tokens
    has_plain_sums = all(any(_is(loss.weight_of(a) * n, 1) for n in counts) for a in sums)
    if len(loss.addends) == 1 and not has_plain_sums:
        for slip, count in product((length, 1 / length), tokens):
            if _is(loss.weight_of(sums[0]) * count, slip) and not hints.divides_rate:
                return slip

    def has(factor: float) -> bool:
        return any(_is(each, factor) for each in (*means, sum(means)))

    if has(1):
        return 1
    if "ACC202" in faults or (has(1 / length) and not hints.has_weights):
        return means[0] if len(means) == 1 else 1 / length
    if "ACC201" in faults or (has(length) and not hints.divides_rate):
        return length
    is_shown = has_plain_sums and all(addend.reduction for addend in loss.addends)
    return 1 if is_shown or hints.is_sound else None


def _is(factor: float, wanted: float) -> bool:
    return math.isclose(factor, wanted, rel_tol=1e-3)
