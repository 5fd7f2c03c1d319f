"""Noticing that a file has changed, by looking.

Editors differ in which files they watch, and most watch none above the workspace.
"""

import stat
from collections.abc import Iterable
from pathlib import Path

Stamps = dict[Path, tuple[int, ...] | None]


def stamps_of(paths: Iterable[Path]) -> Stamps:
    return {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    # Of a directory such as `.git`, only the presence matters.
    return () if stat.S_ISDIR(status.st_mode) else (status.st_mtime_ns, status.st_size)
