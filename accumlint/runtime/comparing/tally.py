"""A digest of a window's samples that does not depend on how they are batched or padded."""

import math
from collections import Counter
from dataclasses import dataclass, field

from torch import Tensor, float64


@dataclass
class Tally:
    tokens: Counter[int] = field(default_factory=Counter)
    magnitude: float = 0

    def add(self, batch: Tensor) -> None:
        batch = batch.to_dense()
        if batch.is_floating_point() or batch.is_complex():
            self.magnitude += float(batch.detach().abs().sum(dtype=float64))
        else:
            values, counts = batch.cpu().unique(return_counts=True)  # type: ignore[no-untyped-call]
            self.tokens.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))

    def matches(self, other: "Tally") -> bool:
        """The count of one token may differ, which is the padding."""
        uneven = (self.tokens - other.tokens) + (other.tokens - self.tokens)
        return len(uneven) <= 1 and math.isclose(self.magnitude, other.magnitude, rel_tol=1e-6)
