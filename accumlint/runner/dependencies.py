"""The state of the paths that a report depends on, by their contents."""

# ruff: noqa: PTH116, PTH123 (a report may depend on thousands of paths, and `Path` is slow)
import errno
import os
import stat
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from accumlint.runner.index import Index, times_of
from accumlint.text import tree

_LARGEST_READ = 1_000_000  # the engine reads no other file of this size


class PathState(NamedTuple):
    """`modified` and `changed` are the latest such times of the files that `digest` covers."""

    digest: str
    modified: int = 0
    changed: int = 0


class Snapshot:
    """It looks at each path once, so a new one sees changes."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._search, self._look = cache(self._search_now), cache(self._look_now)

    def state_of(self, path: Path) -> PathState:
        return self._search(path) if tree.is_pattern(path) else self._look(str(path))

    def _search_now(self, pattern: Path) -> PathState:
        states = {name: self._look(name) for name in tree.python_file_names(pattern)}
        listing = "\0".join(f"{name}\0{state.digest}" for name, state in states.items())
        return PathState(
            sha256(os.fsencode(listing)).hexdigest(),
            max((state.modified for state in states.values()), default=0),
            max((state.changed for state in states.values()), default=0),
        )

    def _look_now(self, path: str) -> PathState:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                return PathState("present")
            entry = self._index.entry(f"digest {path}", status)
            if entry.fact:
                return PathState(entry.fact, *times_of(status))
            digest = "too large" if status.st_size > _LARGEST_READ else _digest(path)
            entry.keep(digest)
            status = os.stat(path)  # it may have been written while it was read
            return PathState(digest, *times_of(status))
        except OSError as error:
            return PathState(
                "absent" if error.errno in (errno.ENOENT, errno.ENOTDIR) else "unreadable"
            )
        except ValueError:  # a name that no file can have
            return PathState("absent")


def _digest(path: str) -> str:
    with open(path, "rb", buffering=0) as stream:
        return sha256(stream.read()).hexdigest()
