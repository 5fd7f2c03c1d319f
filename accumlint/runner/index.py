"""Facts about files' contents, such as digests, which hold for as long as their stat data does.

A file that is written twice within one tick of its file system's clock keeps its times. So, as in
git's index, stat data is trusted only if it was already old when the content was read.
"""

import os
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from accumlint.runner.cache_folder import CacheFolder

# FAT has the longest tick, of two seconds.
SETTLING_NANOSECONDS = 3_000_000_000
_NAME = "index"
# Nothing tells of a deleted file, so beyond this many the facts that a run did not use are dropped.
_MOST_UNUSED = 50_000


@dataclass(frozen=True)
class IndexEntry:
    """`fact` is what is known about the file as it is, and `keep` stores what a read has shown."""

    fact: str | None
    keep: Callable[[str], None]


class Index:
    def __init__(self, folder: CacheFolder, key: bytes) -> None:
        self._folder, self._key = folder, key
        self._used: dict[str, str] = {}
        self._has_news = False

    def entry(self, subject: str, status: os.stat_result) -> IndexEntry:
        """`subject` names the kind of fact and the file. Ask before the file is read."""
        stamp = _stamp(status)
        record = self._used.get(subject) or self._stored.get(subject, "")
        stored_stamp, _, fact = record.partition("=")
        if stored_stamp == stamp:
            self._used[subject] = record
            return IndexEntry(fact, _forget)
        # Only then is any later write sure to show.
        is_settled = stat.S_ISREG(status.st_mode) and max(times_of(status)) < self._settled_before
        return IndexEntry(None, partial(self._remember, subject, stamp) if is_settled else _forget)

    def save(self) -> None:
        if self._has_news:
            unused = [pair for pair in self._stored.items() if pair[0] not in self._used]
            self._folder.write(_NAME, self._key, dict(unused[-_MOST_UNUSED:]) | self._used)

    def _remember(self, subject: str, stamp: str, fact: str) -> None:
        self._used[subject] = f"{stamp}={fact}"
        self._has_news = True

    @cached_property
    def _stored(self) -> dict[str, str]:
        return self._folder.read(_NAME, self._key) or {}

    @cached_property
    def _settled_before(self) -> int:
        # The cache may lie on another file system than the project, so neither clock is enough.
        return min(self._folder.now() or 0, time.time_ns()) - SETTLING_NANOSECONDS


def times_of(status: os.stat_result) -> tuple[int, int]:
    """A program can set the first back, as `cp -p` does, but not the second."""
    return status.st_mtime_ns, status.st_ctime_ns


def _forget(fact: str) -> None:
    pass


def _stamp(status: os.stat_result) -> str:
    modified, changed = times_of(status)
    return f"{modified} {changed} {status.st_size} {status.st_ino}"
