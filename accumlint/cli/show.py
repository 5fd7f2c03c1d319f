"""`accumlint show`."""

from pathlib import Path

import click

from accumlint.checker import linter
from accumlint.cli import terminal
from accumlint.cli.one_file import FILE, ISOLATED, fail_unparsed, open_file
from accumlint.reports import concise
from accumlint.reports.overview import render
from accumlint.reports.results import FileResult
from accumlint.runner.jobs import with_skipped_cells
from accumlint.text.findings import Report


@click.command()
@click.argument("path", metavar="FILE", type=FILE)
@click.option("-v", "--verbose", is_flag=True, help="Show each loop under every setting too.")
@ISOLATED
def show(path: Path, verbose: bool, isolated: bool) -> None:
    """Show each training loop's verdict, window, roles and timeline.

    Loops are shown whether or not they have a fault, and a loop that was not understood is listed
    with the reason. FILE is a script or a notebook, and is not run.
    """
    from accumlint.checker.overview import overview_of  # it imports LibCST, which `--help` must not

    file = open_file(path, isolated=isolated, signs=("Trainer",))
    overview = linter.inspect_source(file.source, file.context, overview_of)
    if isinstance(overview, Report):
        fail_unparsed(file, overview)
    result = FileResult(path, with_skipped_cells(file.source, Report()), file.source)
    terminal.show(concise.render([result]) + render(result, overview, every_replay=verbose))
