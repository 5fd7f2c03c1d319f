"""Which files a run checks."""

import os
from collections.abc import Iterable, Iterator, Sequence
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
        for path in sorted(search.walk(root), key=_order) if os.path.isdir(root) else [root]:
            by_identity.setdefault(search.real_path(path), path)
    return sorted(by_identity.values(), key=_order)


def is_excluded(path: Path, resolver: Resolver) -> bool:
    """Whether a search from above would pass over `path`."""
    return _Search(resolver).excludes(path)


def _order(path: Path) -> tuple[str, ...]:
    return path.parts


class _Search:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver, self._here = resolver, Path.cwd()
        self._ignores: dict[Path, tuple[Patterns, ...]] = {}
        self._real_folders: dict[str, str] = {}

    def excludes(self, path: Path) -> bool:
        target = Path(os.path.abspath(path))
        # From the top, so that no configuration within an excluded directory is read.
        return any(map(self._excludes_step, reversed((target, *target.parents)[:-1])))

    def walk(self, root: Path) -> Iterator[Path]:
        top = Path(os.path.abspath(root))
        errors: list[OSError] = []
        # Links to directories are not followed, so no loop of them can trap the walk.
        for parent, directories, names in os.walk(root, onerror=errors.append):
            folder = Path(os.path.abspath(parent))
            prefix = as_directory(folder)
            lists = [
                [each.without_excluding(as_directory(top)) for each in x]
                for x in self._lists(folder)
            ]
            directories[:] = [
                name
                for name in directories
                if not (
                    _is_skipped(os.path.join(parent, name)) or _match(lists, f"{prefix}{name}/")
                )
            ]
            for name in filter(_is_python, names):
                path = os.path.join(parent, name)
                # Reading a pipe or a device could block for ever.
                is_safe = os.path.isfile(path) or not os.path.exists(path)
                if is_safe and not _match(lists, prefix + name):
                    yield Path(path)
        yield from (Path(error.filename) for error in errors)

    def real_path(self, path: Path) -> str:
        """`os.path.realpath`, at one system call a file in place of one for each of its parts."""
        if os.path.islink(path):
            return os.path.realpath(path)
        folder, name = os.path.split(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        return os.path.join(self._real_folders[folder], name)

    def _excludes_step(self, step: Path) -> bool:
        if not os.path.isdir(step):
            return _match(self._lists(step.parent), step.as_posix())
        # A project may well live in `/build`.
        is_skipped = not self._here.is_relative_to(step) and _is_skipped(str(step))
        return is_skipped or _match(self._lists(step.parent), as_directory(step))

    def _lists(self, folder: Path) -> tuple[Sequence[Patterns], ...]:
        """git's patterns for a directory's entries, and the configuration's."""
        exclude = self._resolver.config_for(str(folder)).exclude
        return self._ignored_in(folder), [exclude] if exclude else []

    def _ignored_in(self, folder: Path) -> tuple[Patterns, ...]:
        """The ignore files that apply in a directory, nearest first."""
        if folder not in self._ignores:
            found = _ignore_file(folder, ".gitignore")
            if os.path.exists(folder / ".git"):
                found += _ignore_file(folder, ".git/info/exclude")
            elif folder != folder.parent and self._inherits(folder):
                found += self._ignored_in(folder.parent)
            self._ignores[folder] = found
        return self._ignores[folder]

    def _inherits(self, folder: Path) -> bool:
        """Outside a repository, ignore files above the working directory are someone else's."""
        return not self._here.is_relative_to(folder) or any(
            os.path.exists(parent / ".git") for parent in folder.parents
        )


def _is_python(name: str) -> bool:
    return name.lower().endswith((".py", ".ipynb")) and not name.startswith(SCRATCH_PREFIXES)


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
    file = folder / name
    try:
        data = file.read_bytes() if os.path.isfile(file) else b""
    except OSError:
        return ()
    return (
        (Patterns(folder, data.decode("utf-8-sig", "surrogateescape").splitlines()),)
        if data
        else ()
    )
