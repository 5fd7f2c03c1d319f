"""Choosing the device, and keeping a run on it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from unittest.mock import patch

import torch


class DeviceUnavailableError(Exception):
    pass


def choose_device(name: str) -> torch.device:
    """`name` is `auto`, `cpu` or `cuda`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise DeviceUnavailableError(f"PyTorch {torch.__version__} finds no CUDA GPU")
    return torch.device(name)


def confined_to(device: torch.device) -> AbstractContextManager[object]:
    """Hide GPUs from a CPU run: `DataParallel` moves its model to any that it sees."""
    if device.type == "cpu":
        return patch.object(torch.cuda, "is_available", lambda: False)
    return nullcontext()


@contextmanager
def single_threaded() -> Iterator[None]:
    """On tiny tensors and a busy machine, PyTorch's threads mostly wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
