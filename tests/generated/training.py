"""Running a generated loop in PyTorch."""

import io
import linecache
import sys
import warnings
from contextlib import redirect_stdout
from types import SimpleNamespace

import torch
from call_order import recorded_order

from accumlint.runtime.devices import single_threaded
from accumlint.runtime.recorder import record
from accumlint.runtime.task import make_dataset, make_model, seeded

from .quantities import EPOCHS

CPU = torch.device("cpu")
_FILENAME = "generated.py"


@single_threaded()
def run(text):
    """A source either defines `train`, or is a script that imports its inputs from `task`."""
    model, dataset, saved = make_model(CPU), make_dataset(), [None]

    def train():
        namespace = {"__name__": "__main__"}
        exec(compile(text, _FILENAME, "exec"), namespace)
        return namespace["train"](model, dataset, CPU) if "train" in namespace else saved[-1]

    sys.modules["task"] = SimpleNamespace(
        model=model, dataset=dataset, device=CPU, save=saved.append
    )
    try:
        with seeded(), redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return record(train, model, dataset.tensors[0])
    finally:
        del sys.modules["task"]


def opening_calls(text):
    """The calls of a run, up to the first epoch's last backward. A replay's epochs are longer."""
    histories = []
    # The recorder reads a line to tell whether it clears gradients by hand.
    linecache.cache[_FILENAME] = (len(text), None, text.splitlines(keepends=True), _FILENAME)
    calls = recorded_order(lambda: histories.append(run(text)), _FILENAME)
    backwards = [number for number, (kind, _) in enumerate(calls) if kind == "Backward"]
    is_cut_short = histories[0].error or len(backwards) < EPOCHS
    return calls if is_cut_short else calls[: backwards[len(backwards) // EPOCHS - 1] + 1]
