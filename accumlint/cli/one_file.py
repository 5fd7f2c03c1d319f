"""What `show`, `accumulate` and `verify` share: opening the one file that they were given."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import click

from accumlint.cli.terminal import ExitStatus, show_error
from accumlint.config.context import Context
from accumlint.config.settings import Options, Resolver
from accumlint.reports.results import FileResult, shown_path
from accumlint.runner.jobs import parsable
from accumlint.text import reading
from accumlint.text.findings import Report
from accumlint.text.notebook import Notebook, NotebookError
from accumlint.text.source import Source

FILE = click.Path(exists=True, dir_okay=False, readable=False, path_type=Path)
ISOLATED = click.option("--isolated", is_flag=True, help="Read no configuration file.")


@dataclass(frozen=True)
class OpenFile:
    """`source` is empty if the file has no sign of training."""

    path: Path
    data: bytes
    source: Source
    context: Context


def open_file(path: Path, *, isolated: bool, signs: tuple[str, ...] = ()) -> OpenFile:
    """`signs` are further words that make the file worth parsing."""
    settings = Resolver(Options(isolated=isolated)).settings_for(path)
    data = _read(path)
    source = reading.decode(path, data, (*settings.roles, *signs))
    if isinstance(source, Report):
        if source.findings:
            fail(f"{shown_path(path)}: {source.findings[0].message}")
        source = Source("")
    return OpenFile(path, data, parsable(source), settings.context())


def open_whole(path: Path, context: Context) -> OpenFile:
    """For a file that is to be run: neither the byte filter nor a broken cell takes from it."""
    data = _read(path)
    try:
        source = (Notebook if reading.is_notebook(path) else Source).decode(data)
    except SyntaxError as error:
        fail(f"{shown_path(path)}: could not decode: {error.msg}")
    except NotebookError as error:
        fail(f"{shown_path(path)}: could not read the notebook: {error}")
    return OpenFile(path, data, source, context)


def _read(path: Path) -> bytes:
    try:
        return reading.read_bytes(path)
    except OSError as error:
        fail(f"{shown_path(path)}: could not read: {error.strerror or error}")


def fail_unparsed(file: OpenFile, report: Report) -> NoReturn:
    finding = report.findings[0]
    place = FileResult(file.path, source=file.source).place(finding.primary.span.start)
    fail(f"{place}: {finding.message}")


def fail(message: str) -> NoReturn:
    show_error(message)
    sys.exit(ExitStatus.ERROR)
