"""Which files a run checks."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from accumlint.config.patterns import Patterns, as_directory
from accumlint.config.settings import Resolver
from accumlint.runner import git

EXCLUDED_DIRECTORIES = frozenset(
    {
        ".accumlint_cache",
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
# Emacs's locks, and the resource forks that macOS leaves on other file systems.
SCRATCH_PREFIXES = (".#", "._")


def discover(named: Iterable[Path], resolver: Resolver) -> list[Path]:
    """The named files and the Python files under the named directories, sorted, each once.

    What cannot be examined (a directory that cannot be listed, a dangling link) is returned like
    a file, so that the attempt to read it reports the cause.
    """
    search = _Search(resolver)
    by_identity: dict[object, Path] = {}
    for root in named:
        if resolver.options.force_exclude and search.excludes(root):
            continue
        found = search.walk(root) if os.path.isdir(root) else [(root, search.real_path(root))]
        for path, real in sorted(found, key=lambda pair: _order(pair[0])):
            by_identity.setdefault(real, path)
    return sorted(by_identity.values(), key=_order)


def is_excluded(path: Path, resolver: Resolver) -> bool:
    """Whether a search from above would pass over `path`."""
    return _Search(resolver).excludes(path)


def _order(path: Path) -> tuple[str, ...]:
    return path.parts


class _Folder(NamedTuple):
    """Within a folder that `is_ignored` by git, only the tracked files count."""

    shown: Path
    absolute: Path
    real: str
    is_ignored: bool = False


class _Search:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver, self._git, here = resolver, git.Ignores(), Path.cwd()
        self._around = {here, *here.parents}
        self._real_folder = cache(os.path.realpath)

    def excludes(self, path: Path) -> bool:
        target = Path(os.path.abspath(path))
        is_ignored = False
        # From the top, so that no configuration within an excluded directory is read.
        for step in reversed((target, *target.parents)[:-1]):
            is_folder = os.path.isdir(step)
            # A project may well live in `/build`.
            if is_folder and step not in self._around and _is_skipped(str(step)):
                return True
            spelt = as_directory(step) if is_folder else step.as_posix()
            is_ignored = is_ignored or _match(self._git.patterns_in(step.parent), spelt)
            if is_ignored and not self._git.is_tracked(step):
                return True
            if _match(self._excluded_in(step.parent), spelt):
                return True
        return False

    def walk(self, root: Path) -> Iterator[tuple[Path, str]]:
        """Each file with its real path, which costs a system call only for a link."""
        top = Path(os.path.abspath(root))
        kept = cache(lambda patterns: patterns.without_excluding(as_directory(top)))
        pending = [_Folder(root, top, os.path.realpath(root))]
        while pending:
            folder = pending.pop()
            try:
                entries = list(self._entries(folder, kept))
            except OSError:
                yield folder.shown, folder.real
                continue
            for entry, is_ignored in entries:
                shown, real = folder.shown / entry.name, os.path.join(folder.real, entry.name)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(_Folder(shown, folder.absolute / entry.name, real, is_ignored))
                else:
                    yield shown, os.path.realpath(entry.path) if entry.is_symlink() else real

    def real_path(self, path: Path) -> str:
        """`os.path.realpath`, at one system call a file in place of one for each of its parts."""
        if os.path.islink(path):
            return os.path.realpath(path)
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)

    def _entries(
        self, folder: _Folder, kept: Callable[[Patterns], Patterns]
    ) -> Iterator[tuple[os.DirEntry[str], bool]]:
        """The directories to search and the files to check, and whether git's patterns match."""
        with os.scandir(folder.shown) as listing:
            entries = list(filter(_may_hold_python, listing))
        ignored = list(map(kept, self._git.patterns_in(folder.absolute)))
        excluded = list(map(kept, self._excluded_in(folder.absolute)))
        prefix = as_directory(folder.absolute)
        for entry in entries:
            spelt = prefix + entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "")
            if _match(excluded, spelt):
                continue
            is_ignored = folder.is_ignored or _match(ignored, spelt)
            if not is_ignored or self._git.is_tracked(folder.absolute / entry.name):
                yield entry, is_ignored

    def _excluded_in(self, folder: Path) -> list[Patterns]:
        exclude = self._resolver.config_for(str(folder)).exclude
        return [exclude] if exclude else []


def _may_hold_python(entry: os.DirEntry[str]) -> bool:
    # Links to directories are not followed, so no loop of them can trap the walk.
    if entry.is_dir(follow_symlinks=False):
        return not _is_skipped(entry.path)
    return _is_python(entry.name) and _is_safe(entry)


def _is_python(name: str) -> bool:
    return name.lower().endswith((".py", ".ipynb")) and not name.startswith(SCRATCH_PREFIXES)


def _is_safe(entry: os.DirEntry[str]) -> bool:
    """Reading a pipe or a device could block for ever."""
    if entry.is_symlink():
        return os.path.isfile(entry.path) or not os.path.exists(entry.path)
    return entry.is_file()


def _is_skipped(directory: str) -> bool:
    return os.path.basename(directory) in EXCLUDED_DIRECTORIES or any(
        os.path.exists(os.path.join(directory, marker)) for marker in ENVIRONMENT_MARKERS
    )


def _match(files: Iterable[Patterns], path: str) -> bool:
    """The first file that speaks of the path decides."""
    for patterns in files:
        if (verdict := patterns.verdict(path)) is not None:
            return verdict
    return False
