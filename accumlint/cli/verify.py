"""`accumlint verify`: its options, and what must be installed for them."""

import shlex
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from accumlint.cli.terminal import ExitStatus

if TYPE_CHECKING:
    import torch

NO_TORCH = (
    "`accumlint verify` needs PyTorch, which comes with the `verify` extra. Run "
    "`pip install '.[verify]'` in a checkout of accumlint, or `pip install torch` in the "
    "environment where accumlint is installed."
)
NO_PSUTIL = (
    "running a script needs psutil, which comes with the `verify` extra. Run `pip install psutil` "
    "in the environment where accumlint is installed."
)
_FOR_A_SCRIPT = ("updates", "timeout", "nproc", "no_compare", "against", "output_format")


class CannotVerifyError(click.ClickException):
    exit_code = ExitStatus.ERROR


@click.command()
@click.argument("arguments", nargs=-1, metavar="[SCRIPT] [-- SCRIPT ARGS]", type=click.UNPROCESSED)
@click.option("-m", "--module", metavar="MODULE", help="Run a module, as `python -m` does.")
@click.option(
    "--nproc",
    metavar="N",
    type=click.IntRange(min=1),
    help="Start N ranks on this machine, as torchrun does, and compare their gradients.",
)
@click.option(
    "--no-compare", is_flag=True, help="Do not compare the gradient with a large batch's."
)
@click.option(
    "--against",
    metavar="ARGS",
    help="Compare with a run under these large-batch arguments, in place of the script's.",
)
@click.option(
    "--output-format", type=click.Choice(["full", "json"]), default="full", show_default=True
)
@click.option(
    "--updates",
    metavar="K",
    type=click.IntRange(min=1),
    default=4,
    show_default=True,
    help="Stop the script after this many optimizer updates.",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0, min_open=True),
    default=300,
    show_default=True,
    help="Give up on a run of the script after this long.",
)
@click.option(
    "--device",
    "device_name",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    show_default=True,
    help="cpu hides the GPUs, and cuda requires one. With auto, the fixtures take a GPU if there is"
    " one. A script makes its own choice among what it sees.",
)
@click.pass_context
def verify(
    context: click.Context,
    *,
    arguments: tuple[str, ...],
    module: str | None,
    nproc: int | None,
    no_compare: bool,
    against: str | None,
    output_format: str,
    updates: int,
    timeout: float,
    device_name: str,
) -> None:
    """Run your script, or the shipped fixtures, in PyTorch.

    With SCRIPT, this EXECUTES the script, with all that it reads, writes and downloads. It is
    stopped after a few updates, and the rules judge what it was seen to do. Further runs, up to
    one update, compare its gradient with that of one large batch. If there are fixes, the fixed
    code is executed too; the file is not changed. The exit status is 0 if the run is sound, 1 if
    it has a fault or differs, and 2 if it could not be observed.

    Without SCRIPT, it proves the fixes on the training loops that ship with accumlint. Each is run
    before and after its fix, and compared with a large-batch trainer. The exit status is 1 if a
    fixture fails, and 2 if PyTorch or the device is missing.
    """
    if not (arguments or module):
        for option in _FOR_A_SCRIPT:
            if context.get_parameter_source(option) is not ParameterSource.DEFAULT:
                raise click.UsageError(f"--{option.replace('_', '-')} needs a SCRIPT")
        context.exit(_verify_fixtures(device_name))

    if no_compare and against is not None:
        raise click.UsageError("--against and --no-compare exclude each other")
    script, name = _module(module) if module else (_script(arguments[0], context), "")
    if not find_spec("torch"):
        raise CannotVerifyError(NO_TORCH)
    if not find_spec("psutil"):
        raise CannotVerifyError(NO_PSUTIL)
    if device_name == "cuda":
        _import_torch()
        _device(device_name)
    from accumlint.cli.verify_script import Request, verify_script

    request = Request(
        path=script,
        arguments=arguments if module else arguments[1:],
        updates=updates,
        timeout=timeout,
        hides_gpus=device_name == "cpu",
        module=name,
        ranks=nproc or 0,
        compares=not no_compare,
        against=None if against is None else _split(against),
        as_json=output_format == "json",
    )
    context.exit(verify_script(request))


def _script(given: str, context: click.Context) -> Path:
    kind = click.Path(exists=True, dir_okay=False)
    return Path(str(kind.convert(given, click.Argument(["script"]), context)))


def _module(name: str) -> tuple[Path, str]:
    from accumlint.runtime.observing.modules import file_of

    if found := file_of(name):
        return found
    raise click.UsageError(f"there is no Python file for the module {name!r}")


def _split(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError as error:
        raise click.UsageError(f"--against: {error}") from error


def _device(name: str) -> "torch.device":
    from accumlint.runtime.devices import DeviceUnavailableError, choose_device

    try:
        return choose_device(name)
    except DeviceUnavailableError as error:
        raise CannotVerifyError(f"--device {name}: {error}. Use --device cpu.") from error


def _verify_fixtures(device_name: str) -> ExitStatus:
    _import_torch()
    from accumlint.cli.verify_fixtures import verify_fixtures
    from accumlint.runtime.fixture import shipped_fixtures

    device = _device(device_name)
    fixtures = shipped_fixtures()
    if not fixtures:
        raise CannotVerifyError("this installation has no fixtures; reinstall accumlint")

    return verify_fixtures(fixtures, device)


def _import_torch() -> None:
    """PyTorch is optional, and takes seconds to import."""
    try:
        with warnings.catch_warnings():
            # PyTorch does not depend on NumPy, yet warns when it is absent.
            warnings.filterwarnings("ignore", "Failed to initialize NumPy")
            import torch  # noqa: F401
    except (ImportError, OSError) as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        message = NO_TORCH if absent else f"PyTorch is installed but cannot be imported: {error}"
        raise CannotVerifyError(message) from error
