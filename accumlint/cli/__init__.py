"""The `accumlint` command."""

import traceback

import click

from accumlint.cli.check import check
from accumlint.cli.explain import explain
from accumlint.cli.terminal import ExitStatus, show_error
from accumlint.cli.verify import verify


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            # Python would exit with 1, which callers take for findings.
            show_error(f"internal error: {error!r}", details=traceback.format_exc())
            ctx.exit(ExitStatus.ERROR)


@click.group(
    "accumlint",
    cls=_Commands,
    commands=[check, explain, verify],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(
    None, "-V", "--version", package_name="accumlint", message="%(prog)s %(version)s"
)
def main() -> None:
    """Find and fix gradient accumulation faults in PyTorch training loops."""
