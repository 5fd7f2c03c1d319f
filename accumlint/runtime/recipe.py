"""The large-batch training that a fixture declares itself to be equivalent to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class BatchPlan:
    """With `replicas`, the samples are those that a `DistributedSampler` gives to rank 0."""

    size: int
    updates: int
    shuffle: bool = False
    replicas: int | None = None


@dataclass(frozen=True)
class OptimizerRecipe:
    """`name` is a class of `torch.optim`, and `part` the submodule that it trains.

    `rate` maps the zero-based number of an update to its learning rate. It is a formula, so that
    the reference has no scheduler that could be stepped in the wrong place. `loss` takes the
    logits and the targets, and trains this part alone.
    """

    name: str
    rate: Callable[[int], float]
    options: Mapping[str, Any]
    loss: Loss
    part: str = ""
    max_norm: float | None = None
    max_value: float | None = None


@dataclass(frozen=True)
class Average:
    """An exponential moving average of the weights, which moves once after each update.

    It starts from the initial weights, or as `AveragedModel` does, from the first update's.
    """

    decay: float
    from_first_update: bool = False


@dataclass(frozen=True)
class Recipe:
    """Samples of the class `padding` count neither in the loss nor in its mean.

    With `batch_norm`, the hidden layer is normalised by each batch's own statistics.
    """

    batches: BatchPlan
    optimizers: tuple[OptimizerRecipe, ...]
    average: Average | None = None
    padding: int | None = None
    batch_norm: bool = False


def optimizer_recipe(
    name: str,
    lr: float | Callable[[int], float],
    part: str = "",
    max_norm: float | None = None,
    max_value: float | None = None,
    loss: Loss = cross_entropy,
    **options: Any,
) -> OptimizerRecipe:
    """Read an entry of a fixture's `REFERENCE_OPTIMIZERS`."""
    rate = lr if callable(lr) else lambda _: lr
    return OptimizerRecipe(name, rate, options, loss, part, max_norm, max_value)
