"""What `show` and `accumulate` share: opening the one file that they were given."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import click

from accumlint.catalogue import rules
from accumlint.cli.reading import read_source
from accumlint.cli.terminal import ExitStatus, show_error
from accumlint.context import Context
from accumlint.findings import Report
from accumlint.reports.results import FileResult, shown_path
from accumlint.selection import select_codes
from accumlint.source import Source

FILE = click.Path(exists=True, dir_okay=False, readable=False, path_type=Path)


@dataclass(frozen=True)
class OpenFile:
    """`source` is empty if the file has no sign of training."""

    path: Path
    data: bytes
    source: Source
    context: Context


def open_file(path: Path) -> OpenFile:
    try:
        data = path.read_bytes()
    except OSError as error:
        fail(f"{shown_path(path)}: could not read: {error.strerror or error}")
    source = read_source(path, data)
    if isinstance(source, Report):
        if source.findings:
            fail(f"{shown_path(path)}: {source.findings[0].message}")
        source = Source("")
    return OpenFile(path, data, source, Context(select_codes(rules()), path))


def fail_unparsed(file: OpenFile, report: Report) -> NoReturn:
    finding = report.findings[0]
    place = FileResult(file.path, source=file.source).place(finding.primary.span.start)
    fail(f"{place}: {finding.message}")


def fail(message: str) -> NoReturn:
    show_error(message)
    sys.exit(ExitStatus.ERROR)
