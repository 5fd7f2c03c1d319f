"""What git ignores: the paths that its ignore files match, unless they are tracked."""

import os
from functools import cache
from pathlib import Path

from accumlint.config.patterns import Patterns

# A repository's own configuration may name a program to run as its file system monitor.
_TRACKED_THOUGH_MATCHED = "git -c core.fsmonitor= ls-files -z --cached --ignored --exclude-standard"


class Ignores:
    """It reads each ignore file once, and asks git once for a repository. Paths are absolute."""

    def __init__(self) -> None:
        here = Path.cwd()
        self._around = {here, *here.parents}
        self.patterns_in = cache(self._patterns_in)
        self._repository, self._tracked = cache(_repository_of), cache(_tracked_though_matched)

    def is_tracked(self, path: Path) -> bool:
        """For a path that the patterns match. A directory is tracked if a file in it is."""
        repository = self._repository(path.parent)
        return repository is not None and path in self._tracked(repository)

    def _patterns_in(self, folder: Path) -> tuple[Patterns, ...]:
        """The ignore files that apply in a directory, nearest first."""
        own = _ignore_file(folder, ".gitignore")
        if _is_repository(folder):
            return own + _ignore_file(folder, ".git/info/exclude")
        # Outside a repository, ignore files above the working directory are someone else's.
        if folder == folder.parent or (folder in self._around and not self._repository(folder)):
            return own
        return own + self.patterns_in(folder.parent)


def _is_repository(folder: Path) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def _repository_of(folder: Path) -> Path | None:
    return next(filter(_is_repository, (folder, *folder.parents)), None)


def _tracked_though_matched(repository: Path) -> set[Path]:
    import subprocess

    try:
        git = subprocess.run(_TRACKED_THOUGH_MATCHED.split(), cwd=repository, capture_output=True)
    except OSError:
        return set()  # without git, the patterns decide alone
    files = (repository / os.fsdecode(name) for name in git.stdout.split(b"\0") if name)
    return {path for file in files for path in (file, *file.parents)}


def _ignore_file(folder: Path, name: str) -> tuple[Patterns, ...]:
    file = os.path.join(folder, name)
    try:
        data = Path(file).read_bytes() if os.path.isfile(file) else b""
    except OSError:
        return ()
    lines = data.decode("utf-8-sig", "surrogateescape").splitlines()
    return (Patterns(folder, lines),) if lines else ()
