"""A line on the terminal that counts the files of a long run, and is gone afterwards."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from accumlint.cli.terminal import show
from accumlint.runner.batch import Progress

QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_UPDATES = 0.1


@contextmanager
def progress_line() -> Iterator[Progress | None]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
    due, line = time.monotonic() + QUIET_SECONDS, ""

    def update(done: int, total: int) -> None:
        nonlocal due, line
        if done < total and time.monotonic() >= due:
            due, line = time.monotonic() + _SECONDS_BETWEEN_UPDATES, f"Checked {done}/{total} files"
            show(f"\r{line}", stderr=True)

    try:
        yield update
    finally:
        if line:
            show(f"\r{' ' * len(line)}\r", stderr=True)
