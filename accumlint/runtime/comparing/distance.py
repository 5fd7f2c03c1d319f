"""How far two gradients are apart. They are mapped from their files, and read piece by piece."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from accumlint.runtime.comparing.trials import Outcome

_PIECE = 1 << 22


@dataclass(frozen=True)
class Distance:
    """Of a gradient from a reference. `norm_ratio` is the gradient's over the reference's."""

    relative_error: float
    cosine: float
    norm_ratio: float


class GradientPair:
    """The gradient is `multiple` times the reference, and a rest at right angles to that."""

    def __init__(self, gradient: Sequence[Tensor | None], reference: Sequence[Tensor | None]):
        own = other = product = 0.0
        for a, b in _pieces(gradient, reference):
            own, other, product = own + float(a @ a), other + float(b @ b), product + float(a @ b)
        self.norm, self.reference_norm = math.sqrt(own), math.sqrt(other)
        self.multiple = product / other if other else 0.0
        rests = (float((a - self.multiple * b).norm()) for a, b in _pieces(gradient, reference))
        self._rest = math.hypot(*rests)

    def distance(self, factor: float = 1) -> Distance:
        """From the reference times a factor. The reference must not be zero."""
        along, size = self.multiple * self.reference_norm, factor * self.reference_norm
        cosine = along / self.norm if self.norm else 0.0
        return Distance(math.hypot(self._rest, along - size) / size, cosine, self.norm / size)


def load(file: Path) -> Outcome:
    # The file is a trial's own, in a private folder, and holds more than tensors.
    outcome: Outcome = torch.load(file, mmap=True, weights_only=False)
    return outcome


def _pieces(
    first: Sequence[Tensor | None], second: Sequence[Tensor | None]
) -> Iterator[tuple[Tensor, Tensor]]:
    for a, b in zip(first, second, strict=True):
        if (given := b if a is None else a) is not None:
            pair = (_flat(torch.zeros_like(given) if each is None else each) for each in (a, b))
            for left, right in zip(*(torch.split(each, _PIECE) for each in pair), strict=True):
                yield left.double(), right.double()


def _flat(values: Tensor) -> Tensor:
    return (torch.view_as_real(values) if values.is_complex() else values).flatten()
