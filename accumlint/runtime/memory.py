"""Measures what autograd keeps alive while a loop runs.

This needs a run of its own: saved-tensor hooks switch off PyTorch's error for a stale graph.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from accumlint.runtime.recorder import first_layer

UNITS = {"activations": "bytes of saved activations", "graphs": "autograd graphs kept alive"}


@dataclass(frozen=True)
class Saving:
    """What a fix must save: the peak `of` a key of `UNITS` falls by at least `factor`."""

    of: str
    factor: float

    def __post_init__(self) -> None:
        if self.of not in UNITS or self.factor <= 1:
            raise ValueError(f"a saving is of {' or '.join(UNITS)}, by a factor above 1")


def peak_memory(run: Callable[[], object], model: nn.Module) -> dict[str, int]:
    """Call `run` and return the most that it held at once, for each key of `UNITS`.

    A backward frees a graph's activations but not its nodes, so graphs are counted as well: one
    for each forward pass of `model` that some tensor still leads back to.
    """
    activations, graphs = _Gauge(), _Gauge()
    weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}

    def pack(tensor: Tensor) -> tuple[Tensor, _Allocation]:
        is_weight = tensor.untyped_storage().data_ptr() in weights
        # A saved output would refer to the node that saves it, and neither would be freed.
        return tensor.detach(), _Allocation(activations, 0 if is_weight else tensor.nbytes)

    def mark_graph(layer: nn.Module, arguments: object, output: Tensor) -> None:
        if output.grad_fn is not None:
            # PyTorch annotates `metadata` as a method, but it is a dict that dies with its node.
            cast(dict[str, object], output.grad_fn.metadata)["share"] = _Allocation(graphs, 1)

    with (
        saved_tensors_hooks(pack, lambda packed: packed[0]),
        first_layer(model).register_forward_hook(mark_graph),
    ):
        run()
    return {"activations": activations.peak, "graphs": graphs.peak}


@dataclass
class _Gauge:
    level: int = 0
    peak: int = 0


class _Allocation:
    """Counts towards a gauge until autograd lets go of it."""

    def __init__(self, gauge: _Gauge, amount: int) -> None:
        self._gauge, self._amount = gauge, amount
        gauge.level += amount
        gauge.peak = max(gauge.peak, gauge.level)

    def __del__(self) -> None:
        self._gauge.level -= self._amount
