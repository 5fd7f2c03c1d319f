"""What leaves the process: text, colour, bytes and the exit status."""

import os
import sys
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import TextIO

import click

from accumlint.reports.text import Style, paint, visible

_NO_OUTPUT = "could not write to standard output"


class ExitStatus(IntEnum):
    CLEAN = 0
    FINDINGS = 1
    ERROR = 2
    INTERRUPTED = 130


def show(text: str, *, stderr: bool = False) -> None:
    """Print painted text, without its colours where they are not wanted."""
    stream = sys.stderr if stderr else sys.stdout
    # A name that the terminal's encoding lacks must not end the run.
    encoding = stream.encoding or "utf-8"
    text = text.encode(encoding, errors="backslashreplace").decode(encoding)
    _write(text, stderr=stderr, colour=_wants_colour(stream))


def show_bytes(data: bytes) -> None:
    _write(data)


def show_error(message: str, *, details: str = "") -> None:
    show(error_text(message, details), stderr=True)


def error_text(message: str, details: str = "") -> str:
    heading = f"{paint('error', Style.RED)}: {visible(message)}"
    return "".join(f"{line}\n" for line in (*map(visible, details.splitlines()), heading))


def open_streams() -> None:
    """Python has no stream for a descriptor that was closed, as by `>&-`. Raises `OSError`."""
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    if not sys.stdout:
        raise OSError(f"{_NO_OUTPUT}: it is closed")


def drop_unwritten() -> None:
    """Python would try again as it ends, print that error too, and exit with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                stream.close()


def _write(output: str | bytes, *, stderr: bool = False, colour: bool = False) -> None:
    try:
        click.echo(output, nl=False, err=stderr, color=colour)
    except OSError as error:
        # Remarks that cannot be shown change nothing about the result.
        if not stderr:
            raise OSError(f"{_NO_OUTPUT}: {error.strerror or error}") from error


def _wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if forced := os.environ.get("FORCE_COLOR"):
        return forced != "0"
    return stream.isatty() and os.environ.get("TERM") != "dumb"
