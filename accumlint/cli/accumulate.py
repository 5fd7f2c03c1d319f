"""`accumlint accumulate`."""

import re
import sys
from pathlib import Path

import click

from accumlint.accumulation import Refusal, Unreadable, accumulate_source
from accumlint.accumulation.steps import parse_steps
from accumlint.cli.one_file import FILE, ISOLATED, fail, fail_unparsed, open_file
from accumlint.cli.output import show_diff
from accumlint.cli.terminal import ExitStatus, show
from accumlint.reports.results import FileResult, shown_path
from accumlint.reports.text import Style, paint, visible
from accumlint.text.files import replace_content
from accumlint.text.notebook import Notebook
from accumlint.text.source import Source

# A script that leaves the loop to a library has no backward pass.
_TRAINER_SIGNS = ("Trainer", "TrainingArguments", "LightningModule")


def _checked_steps(_context: click.Context, _option: click.Parameter, steps: str) -> str:
    try:
        parse_steps(steps)
    except Refusal as refusal:
        raise click.BadParameter(visible(str(refusal))) from None
    return steps


@click.command()
@click.argument("path", metavar="FILE", type=FILE)
@click.option(
    "--steps",
    required=True,
    metavar="N|EXPR",
    callback=_checked_steps,
    help="The micro-batches in each update: a number, or code such as args.accum_steps.",
)
@click.option(
    "--line",
    metavar="L",
    help="A line of the loop, if there are several. In a notebook: CELL:LINE.",
)
@click.option(
    "--mean-over",
    type=click.Choice(["samples", "tokens", "next-tokens"]),
    help="What the loss is a mean over, if the file does not show it.",
)
@click.option("--diff", is_flag=True, help="Print the change as a diff and write nothing.")
@ISOLATED
def accumulate(
    path: Path, steps: str, line: str | None, mean_over: str | None, diff: bool, isolated: bool
) -> None:
    """Rewrite a plain training loop to accumulate gradients.

    With its batch size divided by N, the loop then trains as it did before. FILE is a script or a
    notebook, and is not run.

    The exit status is 0 if the loop was converted, 1 if it was refused, and 2 after wrong usage or
    an error.
    """
    file, name = open_file(path, isolated=isolated, signs=_TRAINER_SIGNS), shown_path(path)
    row = None if line is None else _row_of(line, file.source)
    try:
        done = accumulate_source(
            file.source, steps, line=row, context=file.context, mean_over=mean_over
        )
        content = done.source.encode()
    except Unreadable as error:
        fail_unparsed(file, error.report)
    except (Refusal, UnicodeEncodeError) as refusal:
        show(f"{paint('refused', Style.RED)}: {name}: {visible(str(refusal))}\n", stderr=True)
        sys.exit(ExitStatus.FINDINGS)

    if diff:
        show_diff([FileResult(path, source=done.source, unfixed=file.source)])
    else:
        try:
            replace_content(path, old=file.data, new=content)
        except OSError as error:
            fail(f"{name}: not written: {error.strerror or error}")
    summary = f"{'Would rewrite' if diff else 'Rewrote'} {name}. Left for you:\n"
    show(summary + "".join(f"- {visible(item)}\n" for item in done.advice), stderr=diff)


def _row_of(line: str, source: Source) -> int:
    """The row of the text that the engine reads, which in a notebook runs through all cells."""
    is_notebook = isinstance(source, Notebook)
    if not re.fullmatch(r"[0-9]{1,9}:[0-9]{1,9}" if is_notebook else r"[0-9]{1,9}", line):
        wanted = "CELL:LINE in a notebook" if is_notebook else "a line number"
        raise click.BadParameter(f"it must be {wanted}", param_hint="--line")
    if not is_notebook:
        return int(line)
    wanted_place = tuple(map(int, line.split(":")))
    places = enumerate(map(source.place, source.line_starts), start=1)
    # The blank rows before a cell count as its first, so the last match is the real one.
    return max((row for row, at in places if (at.cell, at.row) == wanted_place), default=0)
