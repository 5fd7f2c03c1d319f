"""Facts about files' contents, such as digests, which hold for as long as their stat data does.

A file that is written twice within one tick of its file system's clock keeps its times. So, as in
git's index, stat data is trusted only if it was already old when the content was read.
"""

import os
import stat
import sys
import time
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from accumlint.runner.cache_folder import CacheFolder

# FAT has the longest tick, of two seconds.
SETTLING_NANOSECONDS = 3_000_000_000
_NAME = "index"
# Nothing tells of a deleted file, so beyond this many the facts that a run did not use are dropped.
_MOST_UNUSED = 50_000


class Index:
    """A `subject` names the kind of fact and the file. Take `status` before reading the file."""

    def __init__(self, folder: CacheFolder) -> None:
        self._folder = folder
        self._used: dict[str, str] = {}
        self._has_news = False

    def recall(self, subject: str, status: os.stat_result) -> str | None:
        record = self._used.get(subject) or self._stored.get(subject, "")
        stamp, _, fact = record.partition("=")
        if stamp != _stamp(status):
            return None
        self._used[subject] = record
        return fact

    def is_settled(self, status: os.stat_result) -> bool:
        """Whether any later write will show. A fact is kept only if this held before the read."""
        return stat.S_ISREG(status.st_mode) and max(times_of(status)) < self._settled_before

    def remember(self, subject: str, status: os.stat_result, fact: str) -> None:
        self._used[subject] = f"{_stamp(status)}={fact}"
        self._has_news = True

    def save(self) -> None:
        if self._has_news:
            unused = [pair for pair in self._stored.items() if pair[0] not in self._used]
            self._folder.write(_NAME, self._key, dict(unused[-_MOST_UNUSED:]) | self._used)

    @cached_property
    def _stored(self) -> dict[str, str]:
        return self._folder.read(_NAME, self._key) or {}

    @cached_property
    def _key(self) -> bytes:
        digest = sha256(sys.version.encode())
        for file in code_files():
            digest.update(file.read_bytes())
        return digest.digest()

    @cached_property
    def _settled_before(self) -> int:
        # The cache may lie on another file system than the project, so neither clock is enough.
        return min(self._folder.now() or 0, time.time_ns()) - SETTLING_NANOSECONDS


def code_files() -> list[Path]:
    """The source of all that finds a fact."""
    package = Path(__file__).parents[1]
    return [file for name in ("runner", "text") for file in sorted((package / name).glob("*.py"))]


def times_of(status: os.stat_result) -> tuple[int, int]:
    """A program can set the first back, as `cp -p` does, but not the second."""
    return status.st_mtime_ns, status.st_ctime_ns


def _stamp(status: os.stat_result) -> str:
    modified, changed = times_of(status)
    return f"{modified} {changed} {status.st_size} {status.st_ino}"
