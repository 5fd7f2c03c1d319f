"""Noticing that a file has changed, by polling its modification time and size.

Editors differ in which files they watch, and most watch none above the workspace.
"""

import os
import stat
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from accumlint.text import tree

FileStates = dict[Path, tuple[int, ...] | None]


def states_of(paths: Iterable[Path]) -> FileStates:
    return {path: _search(path) if tree.is_pattern(path) else _state(path) for path in paths}


def _search(pattern: Path) -> tuple[int, ...]:
    """Two processes compare this, so it cannot be a string's `hash`, which differs in each."""
    states = [(name, _state(name)) for name in tree.python_file_names(pattern)]
    return tuple(sha256(ascii(states).encode()).digest())


def _state(path: Path | str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    # Of a directory such as `.git`, only the presence matters.
    return () if stat.S_ISDIR(status.st_mode) else (status.st_mtime_ns, status.st_size)
