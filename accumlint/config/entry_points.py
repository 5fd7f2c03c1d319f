"""The packages that installed distributions name under an entry point.

Importing and asking `importlib.metadata` takes as long as checking a small script. Most
installations have no rule pack, which a search of the bytes shows far sooner.
"""

# ruff: noqa: PTH113, PTH118, PTH123, PTH208 (`Path` is slow, and there may be hundreds)
import os
import sys
from importlib.machinery import PathFinder


def named_packages(group: str) -> set[str]:
    finders = (finder for finder in sys.meta_path if finder is not PathFinder)
    has_other_sources = any(hasattr(finder, "find_distributions") for finder in finders)
    if not (has_other_sources or any(_may_name(group, folder or ".") for folder in sys.path)):
        return set()
    from importlib.metadata import entry_points

    return {entry.value for entry in entry_points(group=group)}


def _may_name(group: str, folder: str) -> bool:
    try:
        names = os.listdir(folder)
    except OSError:
        return os.path.isfile(folder)  # a zip file
    homes = (name for name in names if name.lower().endswith(("dist-info", "egg-info")))
    return any(group.encode() in _declarations(os.path.join(folder, home)) for home in homes)


def _declarations(home: str) -> bytes:
    try:
        with open(os.path.join(home, "entry_points.txt"), "rb", buffering=0) as stream:
            return stream.read()
    except OSError:
        return b""
