"""The state of each optimizer's gradients, kept as a few numbers for each parameter.

No tensor is copied or held, so memory depends on neither the model's size nor the window.
"""

import inspect
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.optim import Optimizer

# The `.grad` attribute itself, beneath the hook that `Parameter` is given.
GRAD: Any = inspect.getattr_static(Tensor, "grad")


class Fingerprint(NamedTuple):
    """Of one gradient. The norm is needed because `p.grad.data /= n` leaves the version alone."""

    identity: int
    version: int
    norm: float


class GradientChange(NamedTuple):
    """The serial numbers of optimizers whose gradients became zero or None, or other values."""

    emptied: tuple[int, ...]
    altered: tuple[int, ...]


class Gradients:
    def __init__(self) -> None:
        self._serials: WeakKeyDictionary[Optimizer, int] = WeakKeyDictionary()
        self._fingerprints: dict[int, list[Fingerprint]] = {}
        self._next = count(1)

    def serial_of(self, optimizer: Optimizer) -> int:
        """A wrapper stands for the optimizer that it holds."""
        optimizer = wrapped_by(optimizer) or optimizer
        if optimizer not in self._serials:
            self._serials[optimizer] = next(self._next)
        return self._serials[optimizer]

    def owners(self, parameters: Iterable[Tensor]) -> tuple[int, ...]:
        given = set(map(id, parameters))
        return tuple(n for n, own in self._parameters() if not given.isdisjoint(map(id, own)))

    def parameters(self, serial: int) -> list[Tensor]:
        return dict(self._parameters()).get(serial, [])

    def norm_of(self, serial: int) -> float:
        """The norm of an optimizer's gradients at the last `refresh`."""
        return math.hypot(*(each.norm for each in self._fingerprints.get(serial, ())))

    def refresh(self) -> GradientChange:
        """Take new fingerprints, and return what has changed since the last ones."""
        emptied: list[int] = []
        altered: list[int] = []
        for serial, parameters in self._parameters():
            gradients = map(GRAD.__get__, parameters)
            fingerprints = _fingerprints([each for each in gradients if each is not None])
            if fingerprints != self._fingerprints.get(serial, []):
                (altered if any(each.norm for each in fingerprints) else emptied).append(serial)
            self._fingerprints[serial] = fingerprints
        return GradientChange(tuple(emptied), tuple(altered))

    def _parameters(self) -> Iterator[tuple[int, list[Tensor]]]:
        return ((serial, parameters_of(o)) for o, serial in list(self._serials.items()))


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def wrapped_by(optimizer: Optimizer) -> Optimizer | None:
    """The innermost optimizer in a wrapper, which alone shows when the weights move."""
    for held in vars(optimizer).values():
        if isinstance(held, Optimizer) and held is not optimizer:
            return wrapped_by(held) or held
    return None


def local(tensor: Tensor) -> Tensor:
    """This rank's part of a DTensor, on which any sum would wait for the other ranks."""
    values = tensor.detach()
    return values.to_local() if hasattr(values, "to_local") else values


def _fingerprints(gradients: list[Tensor]) -> list[Fingerprint]:
    """Reading a norm waits for its device, so all of a device's are read at once."""
    on_device: dict[torch.device, dict[int, Tensor]] = defaultdict(dict)
    for index, gradient in enumerate(gradients):
        values = gradient.detach()._values() if gradient.is_sparse else local(gradient)
        on_device[values.device][index] = torch.linalg.vector_norm(values)
    norms = {
        index: math.inf if math.isnan(norm) else norm
        for each in on_device.values()
        for index, norm in zip(each, torch.stack(list(each.values())).tolist(), strict=True)
    }
    return [Fingerprint(id(g), g._version, norms[index]) for index, g in enumerate(gradients)]
