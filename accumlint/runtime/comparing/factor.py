"""The factor that all of a window's micro-batches share, which no other deal of them can show."""

import math
from collections.abc import Sequence, Set

from accumlint.runtime.observing.records import Addend
from accumlint.runtime.observing.static_hints import ScalingHints


def common_factor(
    addends: Sequence[Addend], length: int, rescaling: float, faults: Set[str], hints: ScalingHints
) -> float | None:
    """How many times too large the gradient is, or None if neither the graph nor the source shows.

    Only N and 1/N are taken for slips. Any other constant may be a weight that is meant.
    """
    means = [
        abs(math.prod(a.factors)) * length * rescaling for a in addends if a.reduction == "mean"
    ]

    def has(factor: float) -> bool:
        return any(math.isclose(each, factor, rel_tol=1e-3) for each in (*means, sum(means)))

    if has(1):
        return 1
    if "ACC202" in faults or (has(1 / length) and not hints.has_weights):
        return means[0] if len(means) == 1 else 1 / length
    if "ACC201" in faults or (has(length) and not hints.divides_rate):
        return length
    return 1 if hints.is_sound or all(addend.reduction for addend in addends) else None
