"""Which files a run checks."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

EXCLUDED_DIRECTORIES = frozenset(
    {
        ".bzr",
        ".direnv",
        ".eggs",
        ".git",
        ".hg",
        ".ipynb_checkpoints",
        ".mypy_cache",
        ".nox",
        ".pytest_cache",
        ".ruff_cache",
        ".svn",
        ".tox",
        ".venv",
        "__pycache__",
        "__pypackages__",
        "_build",
        "build",
        "dist",
        "dist-packages",
        "node_modules",
        "site-packages",
        "venv",
    }
)
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
EMACS_LOCK_PREFIX = ".#"


def discover(named: Iterable[Path], *, force_exclude: bool = False) -> list[Path]:
    """The named files and the Python files under the named directories, sorted, each once.

    What cannot be examined (a directory that cannot be listed, a dangling link) is returned like
    a file, so that the attempt to read it reports the cause.
    """
    by_real_path: dict[str, Path] = {}
    for root in named:
        if force_exclude and is_excluded(root):
            continue
        for path in sorted(_walk(root)) if os.path.isdir(root) else [root]:
            by_real_path.setdefault(os.path.realpath(path), path)
    return sorted(by_real_path.values())


def is_excluded(path: Path) -> bool:
    """Whether the way down to `path` enters an excluded directory.

    The working directory and those above it do not count: a project may well live in `/build`.
    """
    here = Path.cwd()
    target = Path(os.path.abspath(path))
    return any(
        os.path.isdir(step) and _is_excluded_directory(step)
        for step in (target, *target.parents)
        if not here.is_relative_to(step)
    )


def _is_excluded_directory(directory: Path) -> bool:
    return directory.name in EXCLUDED_DIRECTORIES or any(
        os.path.exists(directory / marker) for marker in ENVIRONMENT_MARKERS
    )


def _walk(root: Path) -> Iterator[Path]:
    errors: list[OSError] = []
    # Links to directories are not followed, so no loop of them can trap the walk.
    for parent, directories, names in os.walk(root, onerror=errors.append):
        directories[:] = [d for d in directories if not _is_excluded_directory(Path(parent, d))]
        for name in names:
            if name.endswith((".py", ".ipynb")) and not name.startswith(EMACS_LOCK_PREFIX):
                path = Path(parent, name)
                # Reading a pipe or a device could block for ever.
                if os.path.isfile(path) or not os.path.exists(path):
                    yield path
    yield from (Path(error.filename) for error in errors)
