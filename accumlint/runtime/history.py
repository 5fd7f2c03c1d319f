"""What a training run did, as plain data that the recorder and the reference both produce."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor, nn

Values = tuple[float, ...]


@dataclass(frozen=True)
class ParameterUpdate:
    """One optimizer step of one parameter.

    `samples` holds the sorted dataset indices that were trained on since its previous step.
    """

    samples: tuple[int, ...]
    gradient: Values
    rate: float
    weights_after: Values


@dataclass(frozen=True)
class History:
    """Keyed by parameter name, so that it does not matter how optimizers share out the model.

    `error` describes the exception that ended the run, if one did. `average` is the weight average
    at the end of a run that keeps one.
    """

    updates: Mapping[str, tuple[ParameterUpdate, ...]]
    final_weights: Mapping[str, Values]
    error: str | None = None
    average: Mapping[str, Values] = field(default_factory=dict)


def values_of(tensor: Tensor) -> Values:
    return tuple(tensor.detach().flatten().tolist())


def weights_of(model: nn.Module) -> dict[str, Values]:
    return {name: values_of(parameter) for name, parameter in model.named_parameters()}
