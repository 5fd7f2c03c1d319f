"""A project's Python files, for the searches that no import leads to."""

import os
from collections.abc import Iterator
from pathlib import Path

ROOT_MARKERS = (".git", ".hg", "pyproject.toml", "setup.py")
# Among the paths that a report depends on, `folder / ALL_BELOW` stands for all of its Python files.
ALL_BELOW = "**"
ALL_WITHIN = "*"
_MOST_ENTRIES = 50_000
_LARGEST_FILE = 400_000
_NOT_THE_PROJECT = (
    "__pycache__",
    "node_modules",
    "site-packages",
    "build",
    "dist",
    "test",
    "tests",
)


def python_files(pattern: Path) -> list[Path]:
    return list(map(Path, python_file_names(pattern)))


def python_file_names(pattern: Path) -> list[str]:
    """Tests are left out: they call a trainer's parts in ways that no training does."""
    found, seen = list[str](), 0
    for folder, folders, files in os.walk(pattern.parent):
        seen += len(folders) + len(files)
        if seen > _MOST_ENTRIES:
            break
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        goes_on = pattern.name == ALL_BELOW and not is_environment
        folders[:] = sorted(f for f in folders if goes_on and _is_source_folder(f))
        prefix = os.path.join(folder, "")  # noqa: PTH118 (a `Path` each would double the time)
        found += (prefix + name for name in sorted(files) if _is_source_file(name))
    return found


def contents(pattern: Path) -> Iterator[tuple[Path, bytes]]:
    return ((path, content_of(path)) for path in python_files(pattern))


def content_of(path: Path) -> bytes:
    """Empty for a file that is out of sight, which gets its own finding when it is checked."""
    try:
        is_plain = path.is_file() and path.stat().st_size <= _LARGEST_FILE
        return path.read_bytes() if is_plain else b""
    except OSError:
        return b""


def is_pattern(path: Path) -> bool:
    return path.name in (ALL_BELOW, ALL_WITHIN)


def _is_source_folder(name: str) -> bool:
    return not name.startswith(".") and name not in _NOT_THE_PROJECT


def _is_source_file(name: str) -> bool:
    return name.endswith(".py") and not (name.startswith("test_") or name.endswith("_test.py"))
