"""Noticing that a file has changed, by polling its modification time and size.

Editors differ in which files they watch, and most watch none above the workspace.
"""

import stat
from collections.abc import Iterable
from pathlib import Path

from accumlint.text import tree

FileStates = dict[Path, tuple[int, ...] | None]


def states_of(paths: Iterable[Path]) -> FileStates:
    return {path: _state(path) for path in paths}


def _state(path: Path) -> tuple[int, ...] | None:
    if tree.is_pattern(path):
        return (hash(tuple(states_of(tree.python_files(path)).items())),)
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    # Of a directory such as `.git`, only the presence matters.
    return () if stat.S_ISDIR(status.st_mode) else (status.st_mtime_ns, status.st_size)
