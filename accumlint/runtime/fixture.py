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
from accumlint.runtime.memory import Saving, peak_memory
from accumlint.runtime.recipe import Average, BatchPlan, Recipe, optimizer_recipe
from accumlint.runtime.recorder import record
from accumlint.runtime.task import make_dataset, make_model, seeded
from accumlint.text.source import Source

_PACKAGE = "accumlint_fixtures"


@dataclass(frozen=True)
class Fixture:
    """`expected_codes` is sorted and has one entry for each finding; none for a correct loop.

    `opt_in_codes` are selected besides those and the default rules. A fault that has no fix names
    the `sibling` fixture that does the same training correctly. One that only wastes memory
    declares the `saving` that its fix must bring.
    """

    name: str
    source: Source
    expected_codes: tuple[str, ...]
    recipe: Recipe
    opt_in_codes: tuple[str, ...] = ()
    sibling: str | None = None
    saving: Saving | None = None


def shipped_fixtures() -> list[Fixture]:
    names = sorted(path.name for path in files(_PACKAGE).iterdir())
    return [
        shipped_fixture(name.removesuffix(".py"))
        for name in names
        if name.endswith(".py") and not name.startswith("_")
    ]


def shipped_fixture(name: str) -> Fixture:
    return read_fixture(name, Source.decode((files(_PACKAGE) / f"{name}.py").read_bytes()))


def read_fixture(name: str, source: Source) -> Fixture:
    declared = _execute(name, source)
    try:
        saving = declared.get("EXPECTED_SAVING")
        return Fixture(
            name,
            source,
            expected_codes=tuple(sorted(declared["EXPECTED_FINDINGS"])),
            recipe=_read_recipe(declared),
            opt_in_codes=tuple(declared.get("OPT_IN_RULES", ())),
            sibling=declared.get("CORRECT_SIBLING"),
            saving=Saving(**saving) if saving else None,
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"fixture {name} has a missing or wrong declaration: {error}") from error


def _read_recipe(declared: dict[str, Any]) -> Recipe:
    average = declared.get("REFERENCE_AVERAGE")
    return Recipe(
        BatchPlan(**declared["REFERENCE_BATCHES"]),
        tuple(optimizer_recipe(**entry) for entry in declared["REFERENCE_OPTIMIZERS"]),
        average=Average(**average) if average else None,
        padding=declared.get("REFERENCE_PADDING"),
        batch_norm=declared.get("REFERENCE_BATCH_NORM", False),
    )


def run_loop(name: str, source: Source, device: torch.device) -> History:
    """Record the `train(model, dataset, device)` of a fixture's source, fixed or not."""
    return _run_on(make_model(device), name, source, device)


def measure_loop(name: str, source: Source, device: torch.device) -> dict[str, int]:
    """Run it for its peak memory alone."""
    model = make_model(device)
    return peak_memory(lambda: _run_on(model, name, source, device), model)


@single_threaded()
def _run_on(model: torch.nn.Module, name: str, source: Source, device: torch.device) -> History:
    dataset = make_dataset()

    def train() -> object:
        return _execute(name, source)["train"](model, dataset, device)

    # Fixtures log as real loops do, and PyTorch warns about some of their faults.
    with seeded(), confined_to(device), redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return record(train, model, dataset.tensors[0])


def _execute(name: str, source: Source) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": f"{_PACKAGE}.{name}"}
    exec(compile(source.text, f"{name}.py", "exec"), namespace)
    return namespace
