"""Finding the fixtures, reading what they declare, and running them."""

import io
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import torch

from accumlint.runtime.devices import confined_to, single_threaded
from accumlint.runtime.history import History
from accumlint.runtime.recipe import Batches, Recipe, optimizer_recipe
from accumlint.runtime.recorder import record
from accumlint.runtime.task import make_dataset, make_model, seeded
from accumlint.source import Source


@dataclass(frozen=True)
class Fixture:
    """`expected_codes` is sorted and has one entry for each finding; none for a correct loop."""

    name: str
    source: Source
    expected_codes: tuple[str, ...]
    recipe: Recipe


def shipped_fixtures() -> list[Fixture]:
    paths = sorted(files("accumlint_fixtures").iterdir(), key=lambda path: path.name)
    return [
        read_fixture(path.name.removesuffix(".py"), Source.decode(path.read_bytes()))
        for path in paths
        if path.name.endswith(".py") and not path.name.startswith("_")
    ]


def read_fixture(name: str, source: Source) -> Fixture:
    declared = _execute(name, source)
    try:
        codes = tuple(sorted(declared["EXPECTED_FINDINGS"]))
        batches = Batches(**declared["REFERENCE_BATCHES"])
        optimizers = tuple(optimizer_recipe(**entry) for entry in declared["REFERENCE_OPTIMIZERS"])
    except (KeyError, TypeError) as error:
        raise ValueError(f"fixture {name} has a missing or wrong declaration: {error}") from error
    return Fixture(name, source, codes, Recipe(batches, optimizers))


@single_threaded()
def run_loop(name: str, source: Source, device: torch.device) -> History:
    """Record the `train(model, dataset, device)` of a fixture's source, fixed or not."""
    model, dataset = make_model(device), make_dataset()

    def train() -> None:
        _execute(name, source)["train"](model, dataset, device)

    # Fixtures log as real loops do, and PyTorch warns about some of their faults.
    with seeded(), confined_to(device), redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return record(train, model, dataset.tensors[0])


def _execute(name: str, source: Source) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": f"accumlint_fixtures.{name}"}
    exec(compile(source.text, f"{name}.py", "exec"), namespace)
    return namespace
