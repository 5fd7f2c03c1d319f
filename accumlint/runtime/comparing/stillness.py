"""Holding chance still, so that a sample has the same gradient in whichever batch it stands."""

import random
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from accumlint.runtime.comparing.trials import Sightings
from accumlint.runtime.observing import graphs

# Where each function takes its rate.
_DROPOUTS = {
    **dict.fromkeys(("dropout", "dropout1d", "dropout2d", "dropout3d"), (1, "p")),
    **dict.fromkeys(("alpha_dropout", "feature_alpha_dropout"), (1, "p")),
    "scaled_dot_product_attention": (4, "dropout_p"),
    "multi_head_attention_forward": (10, "dropout_p"),
}
_CLASS_LOSSES = {"cross_entropy", "nll_loss"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "einsum", "cdist", "cosine_similarity"}
_TF32_PRECISION = 2.0**-10


class StillMode(TorchFunctionMode):
    """Switches dropout off, and notes what makes a gradient depend on the batch."""

    def __init__(self, sightings: Sightings, *, freezes_batch_norm: bool) -> None:
        super().__init__()
        self._sightings, self._freezes_batch_norm = sightings, freezes_batch_norm

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        name, arguments, keywords = function.__name__, list(arguments), dict(keywords or {})
        if name in _DROPOUTS:
            _override(arguments, keywords, *_DROPOUTS[name], 0.0)
        elif name == "batch_norm" and self._freezes_batch_norm and _has_statistics(arguments):
            _override(arguments, keywords, 5, "training", False)
        result = function(*arguments, **keywords)
        if isinstance(result, Tensor) and result.grad_fn is not None:
            self._note(name, arguments, keywords, result)
        return result

    def _note(self, name: str, arguments: list[Any], keywords: Any, result: Tensor) -> None:
        seen = self._sightings
        if result.is_floating_point():
            is_tf32 = result.is_cuda and result.dtype is torch.float32
            precision = _TF32_PRECISION if is_tf32 else torch.finfo(result.dtype).eps
            seen.precision = max(seen.precision, precision)
        if keywords.get("reduction") in ("mean", "batchmean"):
            graphs.mark_mean(result)
        if name in _PRODUCTS and result.ndim == 2 and result.shape[0] == result.shape[1]:
            seen.squares.add(result.shape[0])
        elif name in _CLASS_LOSSES and len(arguments) > 1 and keywords.get("reduction") == "mean":
            seen.weighs_classes |= keywords.get("weight") is not None
            seen.ignores_targets |= bool((arguments[1] == keywords.get("ignore_index")).any())


def _override(arguments: list[Any], keywords: Any, position: int, name: str, value: object) -> None:
    if position < len(arguments):
        arguments[position] = value
    elif name in keywords:
        keywords[name] = value


def _has_statistics(arguments: list[Any]) -> bool:
    return len(arguments) == 3 and arguments[1] is not None


def without_own_dropout(module: nn.Module, _: object) -> None:
    """A recurrent layer drops out within one native call."""
    if isinstance(module, nn.RNNBase):
        module.dropout = 0.0


def seed(number: int) -> None:
    """The generators of the CPU. NumPy's is seeded only if it is in use."""
    random.seed(number)
    torch.default_generator.manual_seed(number)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(number)


def random_state() -> tuple[object, ...]:
    """It changes with each draw from a global generator."""
    numpy = sys.modules.get("numpy")
    states = [torch.get_rng_state()]
    uses_cuda = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    states += [torch.cuda.get_rng_state()] if uses_cuda else []
    of_numpy = numpy and [repr(part)[:80] for part in numpy.random.get_state()]
    return random.getstate(), of_numpy, [state.tolist() for state in states]


@contextmanager
def seeded_samples(marker: Path) -> Iterator[None]:
    """Each sample is augmented by its own seed. `marker` is made if collating draws too.

    Forked workers inherit this. They can report only through a file.
    """
    fetch: Callable[..., Any] = _MapDatasetFetcher.fetch

    def fetch_seeded(fetcher: Any, indices: Any) -> Any:
        if not fetcher.auto_collation:
            return fetch(fetcher, indices)
        with _generators_kept():
            samples = [_sample(fetcher.dataset, index) for index in indices]
            seed(0)
            before = random_state()
            batch = fetcher.collate_fn(samples)
            if random_state() != before:
                marker.touch()
        return batch

    with patch.object(_MapDatasetFetcher, "fetch", fetch_seeded):
        yield


def _sample(dataset: Any, index: object) -> object:
    seed(zlib.crc32(repr(index).encode()))
    many = getattr(dataset, "__getitems__", None)
    return many([index])[0] if many else dataset[index]


@contextmanager
def _generators_kept() -> Iterator[None]:
    """A sampler may draw from them between two batches."""
    numpy = sys.modules.get("numpy")
    python, own, of_numpy = (
        random.getstate(),
        torch.get_rng_state(),
        numpy and numpy.random.get_state(),
    )
    try:
        yield
    finally:
        random.setstate(python)
        torch.set_rng_state(own)
        if numpy:
            numpy.random.set_state(of_numpy)
