"""The `accumlint` command. A subcommand's module is imported only when it is run."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

import click

from accumlint.cli.terminal import ExitStatus, drop_unwritten, open_streams, show_error
from accumlint.text.errors import ConfigError

# Each is the function of that name in the module of that name.
_COMMANDS = ("check", "explain", "show", "accumulate", "verify", "server")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_in_one_line():  # `--help` and `--version` print from here
            open_streams()
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _errors_in_one_line():
            return super().invoke(ctx)


@contextmanager
def _errors_in_one_line() -> Iterator[None]:
    """Python and click would exit with 1, which callers take for findings."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except KeyboardInterrupt:
        _stop("interrupted", ExitStatus.INTERRUPTED)
    except (ConfigError, OSError) as error:
        _stop(str(error), ExitStatus.ERROR)
    except Exception as error:
        import traceback

        _stop(f"internal error: {error!r}", ExitStatus.ERROR, details=traceback.format_exc())
    finally:
        drop_unwritten()


def _stop(message: str, status: ExitStatus, details: str = "") -> NoReturn:
    show_error(message, details=details)
    raise click.exceptions.Exit(status)


@click.group(
    "accumlint",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(
    None, "-V", "--version", package_name="accumlint", message="%(prog)s %(version)s"
)
def main() -> None:
    """Find and fix gradient accumulation faults in PyTorch training loops."""
