"""What leaves the process: text, colour, bytes and the exit status."""

import os
import sys
from enum import IntEnum
from typing import TextIO

import click

from accumlint.reports.text import Style, paint, visible


class ExitStatus(IntEnum):
    CLEAN = 0
    FINDINGS = 1
    ERROR = 2


def show(text: str, *, stderr: bool = False) -> None:
    """Print painted text, without its colours where they are not wanted."""
    stream = sys.stderr if stderr else sys.stdout
    # A name that the terminal's encoding lacks must not end the run.
    encoding = stream.encoding or "utf-8"
    text = text.encode(encoding, errors="backslashreplace").decode(encoding)
    click.echo(text, nl=False, err=stderr, color=_wants_colour(stream))


def show_bytes(data: bytes) -> None:
    click.echo(data, nl=False)


def show_error(message: str, *, details: str = "") -> None:
    show(error_text(message, details), stderr=True)


def error_text(message: str, details: str = "") -> str:
    heading = f"{paint('error', Style.RED)}: {visible(message)}"
    return "".join(f"{line}\n" for line in (*map(visible, details.splitlines()), heading))


def _wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if forced := os.environ.get("FORCE_COLOR"):
        return forced != "0"
    return stream.isatty() and os.environ.get("TERM") != "dumb"
