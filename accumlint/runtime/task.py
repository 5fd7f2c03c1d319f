"""The small classification task on which every fixture and the reference are trained."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.utils.data import TensorDataset

# Divisible by many batch sizes, so that fixtures can choose their own windows.
SAMPLES = 96
FEATURES = 6
HIDDEN = 8
CLASSES = 3


@contextmanager
def seeded() -> Iterator[None]:
    """Start the CPU's random numbers from a fixed point, and put the caller's back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def make_model(device: torch.device) -> nn.Sequential:
    """The same weights on every call. Dropout or BatchNorm would make batch size matter."""
    with seeded():
        body = nn.Sequential(nn.Linear(FEATURES, HIDDEN, dtype=torch.float64), nn.Tanh())
        head = nn.Linear(HIDDEN, CLASSES, dtype=torch.float64)
    return nn.Sequential(OrderedDict(body=body, head=head)).to(device)


def make_dataset() -> TensorDataset:
    """The same distinct samples on every call, on the CPU as a real dataset would be."""
    with seeded():
        inputs = torch.randn(SAMPLES, FEATURES, dtype=torch.float64)
        teacher = torch.randn(FEATURES, CLASSES, dtype=torch.float64)
    return TensorDataset(inputs, (inputs @ teacher).argmax(dim=1))
