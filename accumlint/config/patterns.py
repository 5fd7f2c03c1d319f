"""Patterns in the syntax of `.gitignore`, which the configuration uses too."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_SPECIAL = re.compile(r"\[.*\]|[*?/\\!\s]")


class Patterns:
    """`lines` are relative to `folder`. Paths are absolute, and a directory's ends with `/`."""

    def __init__(self, folder: Path, lines: Iterable[str]) -> None:
        self._folder, self._prefix = folder, as_directory(folder)
        # A pattern can match only a path that holds its longest literal part. That spares most
        # paths all the regular expressions, and most commits the import of pathspec.
        self._lines = [
            # pathspec would let `out/**/` match the files in `out` too.
            (max(_SPECIAL.split(line), key=len), line + "*/" if line.endswith("**/") else line)
            for line in lines
            if line.strip() and not line.startswith("#")
        ]

    def verdict(self, path: str) -> bool | None:
        """True if the patterns match the path, False if a `!` takes it back, otherwise None."""
        relative = path[len(self._prefix) :] if path.startswith(self._prefix) else ""
        candidates = tuple(line for literal, line in self._lines if literal in relative)
        if not (relative and candidates):
            return None
        if relative.endswith("/"):
            # pathspec ranks `!*/` below an earlier `*`. Without the slashes the last one wins.
            relative = relative[:-1]
            candidates = tuple(re.sub(r"/\s*$", "", line) for line in candidates)
        return _compiled(candidates).check_file(relative).include

    def without_excluding(self, directory: str) -> Patterns:
        """Without the patterns that would exclude `directory`, and so all that it holds."""
        if not self.verdict(directory):
            return self
        lines = (line for _, line in self._lines)
        kept = (line for line in lines if not Patterns(self._folder, [line]).verdict(directory))
        return Patterns(self._folder, kept)


def as_directory(path: Path) -> str:
    return path.as_posix().rstrip("/") + "/"


@cache
def _compiled(lines: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line], backend="simple")
        except (ValueError, re.error):
            return False  # as in git, it matches nothing
        return True

    return GitIgnoreSpec.from_lines(filter(is_valid, lines), backend="simple")
