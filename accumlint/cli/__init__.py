"""The `accumlint` command. A subcommand's module is imported only when it is run."""

from importlib import import_module

import click

from accumlint.cli.terminal import ExitStatus, show_error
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

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except ConfigError as error:
            show_error(str(error))
        except Exception as error:
            import traceback

            show_error(f"internal error: {error!r}", details=traceback.format_exc())
        # Python would exit with 1, which callers take for findings.
        raise click.exceptions.Exit(ExitStatus.ERROR)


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
