"""Which files a run checks."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from accumlint.config.patterns import Patterns, as_directory
from accumlint.config.settings import Resolver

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


class _Search:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver, here = resolver, Path.cwd()
        self._around = {here, *here.parents}
        self._ignores: dict[Path, tuple[Patterns, ...]] = {}
        self._real_folder = cache(os.path.realpath)

    def excludes(self, path: Path) -> bool:
        target = Path(os.path.abspath(path))
        # From the top, so that no configuration within an excluded directory is read.
        return any(map(self._excludes_step, reversed((target, *target.parents)[:-1])))

    def walk(self, root: Path) -> Iterator[tuple[Path, str]]:
        """Each file with its real path, which costs a system call only for a link."""
        top = Path(os.path.abspath(root))
        kept = cache(lambda patterns: patterns.without_excluding(as_directory(top)))
        pending = [(root, top, os.path.realpath(root))]
        while pending:
            shown, folder, real = pending.pop()
            try:
                with os.scandir(shown) as listing:
                    entries = [(entry, entry.name, entry.is_symlink()) for entry in listing]
            except OSError:
                yield shown, real
                continue
            prefix, real = as_directory(folder), os.path.join(real, "")
            lists = [list(map(kept, files)) for files in self._lists(folder) if files]
            for entry, name, is_link in entries:
                # Links to directories are not followed, so no loop of them can trap the walk.
                if not is_link and entry.is_dir():
                    if not (_is_skipped(entry.path) or _match(lists, f"{prefix}{name}/")):
                        pending.append((shown / name, folder / name, real + name))
                elif _is_python(name) and _is_safe(entry) and not _match(lists, prefix + name):
                    yield shown / name, os.path.realpath(entry.path) if is_link else real + name

    def real_path(self, path: Path) -> str:
        """`os.path.realpath`, at one system call a file in place of one for each of its parts."""
        if os.path.islink(path):
            return os.path.realpath(path)
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)

    def _excludes_step(self, step: Path) -> bool:
        if not os.path.isdir(step):
            return _match(self._lists(step.parent), step.as_posix())
        # A project may well live in `/build`.
        is_skipped = step not in self._around and _is_skipped(str(step))
        return is_skipped or _match(self._lists(step.parent), as_directory(step))

    def _lists(self, folder: Path) -> tuple[Sequence[Patterns], ...]:
        """git's patterns for a directory's entries, and the configuration's."""
        exclude = self._resolver.config_for(str(folder)).exclude
        return self._ignored_in(folder), [exclude] if exclude else []

    def _ignored_in(self, folder: Path) -> tuple[Patterns, ...]:
        """The ignore files that apply in a directory, nearest first."""
        if folder not in self._ignores:
            found = _ignore_file(folder, ".gitignore")
            if os.path.exists(os.path.join(folder, ".git")):
                found += _ignore_file(folder, ".git/info/exclude")
            elif folder != folder.parent and self._inherits(folder):
                found += self._ignored_in(folder.parent)
            self._ignores[folder] = found
        return self._ignores[folder]

    def _inherits(self, folder: Path) -> bool:
        """Outside a repository, ignore files above the working directory are someone else's."""
        return folder not in self._around or any(
            os.path.exists(parent / ".git") for parent in folder.parents
        )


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


def _match(lists: Iterable[Sequence[Patterns]], path: str) -> bool:
    """Any list can exclude a path. Within one, the first file that speaks of it decides."""
    for files in lists:
        verdicts = (patterns.verdict(path) for patterns in files)
        if next((verdict for verdict in verdicts if verdict is not None), False):
            return True
    return False


def _ignore_file(folder: Path, name: str) -> tuple[Patterns, ...]:
    file = os.path.join(folder, name)
    try:
        data = Path(file).read_bytes() if os.path.isfile(file) else b""
    except OSError:
        return ()
    return (
        (Patterns(folder, data.decode("utf-8-sig", "surrogateescape").splitlines()),)
        if data
        else ()
    )
