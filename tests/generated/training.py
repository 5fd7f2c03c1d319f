"""Running a generated loop in PyTorch."""

import linecache
import sys
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

import torch
from call_order import recorded_order
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import TensorDataset

from accumlint.runtime.devices import single_threaded
from accumlint.runtime.history import History
from accumlint.runtime.recorder import record
from accumlint.runtime.task import make_dataset, make_model, seeded

from .modules import MAIN, SECOND
from .quantities import EPOCHS, WEIGHT_LIMIT

CPU = torch.device("cpu")
FORWARD, STEP, CLAMP = "<forward>", "<step>", "update clamp"
_FILENAME = "generated.py"
# A misused scaler or graph, and `p.grad /= n` after a clear.
_RAISED_BY_SLIPS = (
    "RuntimeError",
    "AssertionError",
    "TypeError: unsupported operand type(s) for /=",
)


@dataclass(frozen=True)
class Run:
    """`trace` has a label and a value for each forward pass, step, clamp and `print`, in order."""

    history: History
    trace: list

    @property
    def is_broken(self):
        """Whether it raised what no slip does, which a careless fix or the generator caused."""
        return bool(self.history.error) and not self.history.error.startswith(_RAISED_BY_SLIPS)


@single_threaded()
def run(files):
    """A main file either defines `train`, or is a script that imports its inputs from `task`."""
    model, dataset, saved, trace = make_model(CPU), _dataset(), [None], []

    def note(label, value=None):
        trace.append((label, value))

    def train():
        main, second = ModuleType("__main__"), sys.modules["helpers"]
        # Both files go by one name, with the second one's lines numbered on from the first's.
        padding = "\n" * files[MAIN].count("\n")
        for module, text in ((second, padding + files.get(SECOND, "")), (main, files[MAIN])):
            module.print = note
            exec(compile(text, _FILENAME, "exec"), vars(module))
        return main.train(model, dataset, CPU) if hasattr(main, "train") else saved[-1]

    sys.modules["helpers"] = ModuleType("helpers")
    sys.modules["task"] = SimpleNamespace(
        model=model, dataset=dataset, device=CPU, save=saved.append
    )
    try:
        with seeded(), _tracing(model, note), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Run(record(train, model, dataset.tensors[0]), trace)
    finally:
        del sys.modules["task"], sys.modules["helpers"]


def opening_calls(files):
    """The main file's calls, to the first epoch's last backward. A replay's epochs are longer."""
    runs, text = [], files[MAIN] + files.get(SECOND, "")
    # The recorder reads a line to tell whether it clears gradients by hand.
    linecache.cache[_FILENAME] = (len(text), None, text.splitlines(keepends=True), _FILENAME)
    calls = recorded_order(lambda: runs.append(run(files)), _FILENAME)
    backwards = [number for number, (kind, _) in enumerate(calls) if kind == "Backward"]
    if not (runs[0].history.error or len(backwards) < EPOCHS):
        calls = calls[: backwards[len(backwards) // EPOCHS - 1] + 1]
    return [(kind, line) for kind, line in calls if line <= files[MAIN].count("\n")]


@contextmanager
def _tracing(model, note):
    clamp = torch.Tensor.clamp_

    def noted_clamp(tensor, *limits, **named_limits):
        if WEIGHT_LIMIT in limits:
            note(CLAMP)
        return clamp(tensor, *limits, **named_limits)

    with (
        model.register_forward_pre_hook(lambda *_: note(FORWARD)),
        register_optimizer_step_post_hook(lambda *_: note(STEP)),
        patch.object(torch.Tensor, "clamp_", noted_clamp),
    ):
        yield


class _Rows(TensorDataset):
    """Indexes its tensors once, where a loader would for each sample of each run."""

    def __init__(self, *tensors):
        super().__init__(*tensors)
        self._rows = list(zip(*tensors, strict=True))

    def __getitem__(self, index):
        return self._rows[index]


@cache
def _dataset():
    return _Rows(*make_dataset().tensors)
