"""Many files' way through a run: read, filter, look up, hand to the engine, write back.

Nothing here prints, and what goes wrong with one file comes back as data, so the others go on.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from accumlint.config.settings import Resolver
from accumlint.reports.results import FileResult
from accumlint.runner.jobs import Action, Job
from accumlint.runner.sifting import Sieve, Sifted
from accumlint.text import reading
from accumlint.text.findings import Report

if TYPE_CHECKING:
    from accumlint.runner.cache import Cache
    from accumlint.runner.index import IndexEntry
    from accumlint.runner.workers import Pool

Progress = Callable[[int, int], None]

# Fewer are read and filtered in less time than it takes to open the cache.
FILES_WORTH_AN_INDEX = 100
_FILES_PER_POLL = 16
_HELD_BACK = Report()


@dataclass(frozen=True)
class Batch:
    """`given` has content that stands in for a file's, such as standard input.

    `before_writing` is told of each change, so that an interrupted caller knows where to look.
    """

    resolver: Resolver
    action: Action = Action.CHECK
    cache: bool = False
    workers: int = 0
    progress: Progress | None = None
    given: Mapping[Path, bytes] = field(default_factory=dict)
    before_writing: Callable[[FileResult], None] = lambda result: None

    def run(self, files: Sequence[Path], *, write: bool = False) -> Sifted:
        """A result for each file, in their order. Only this process ever writes."""
        # A wrong configuration anywhere stops the run before it has cost anything.
        sieve = Sieve(self.resolver, {path: self.resolver.settings_for(path) for path in files})
        results = self._results(files, sieve)
        return sieve.sift(self._written(results, sieve) if write else results)

    def _results(self, files: Sequence[Path], sieve: Sieve) -> list[FileResult]:
        with closing(_BatchRun(self, files, sieve)) as run:
            return run.results()

    def _written(self, results: list[FileResult], sieve: Sieve) -> list[FileResult]:
        edited = {os.path.realpath(result.path) for result in results if result.unfixed}
        if not edited:
            return results
        # A file's fixes were proved against the files that it imports, so those go first, and
        # it is done again if they changed.
        imports = {result.path: _imports_among(edited, result) for result in results}
        done = {}
        for result in sorted(results, key=lambda result: len(imports[result.path])):
            path = result.path
            done[path] = self._again(path, sieve, self.action) if imports[path] else result
            if error := self._write(done[path]):
                done[path] = replace(self._again(path, sieve, Action.CHECK), error=error)
        return [done[result.path] for result in results]

    def _again(self, path: Path, sieve: Sieve, action: Action) -> FileResult:
        [result] = replace(self, action=action, progress=None)._results([path], sieve)
        return result

    def _write(self, result: FileResult) -> str | None:
        """Returns the error, if there is one."""
        from accumlint.text.files import replace_content

        if not result.unfixed:
            return None
        self.before_writing(result)
        try:
            replace_content(result.path, old=result.unfixed.encode(), new=result.source.encode())
        except OSError as error:
            return f"changes not written: {_cause(error)}"
        return None


class _BatchRun:
    """The cache and the workers are set up for the first file that needs them."""

    def __init__(self, batch: Batch, files: Sequence[Path], sieve: Sieve) -> None:
        self._batch, self._files, self._sieve = batch, files, sieve
        self._done: dict[int, FileResult] = {}
        self._pending: dict[int, tuple[Job, bytes]] = {}
        self._pool: Pool | None = None
        self._cache: Cache | None = None

    def results(self) -> list[FileResult]:
        statuses = list(map(self._status, self._files))
        sizes = [status.st_size if status else 0 for status in statuses]
        # The largest first, so that the workers are busy with them while the rest is filtered.
        order = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
        for count, number in enumerate(order):
            if result := self._begin(number, statuses[number]):
                self._record(number, result)
            if self._pool and count % _FILES_PER_POLL == 0:
                self._pool.poll()
        if self._pool:
            self._pool.finish()
        return [self._done[number] for number in range(len(self._files))]

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        if self._cache:
            self._cache.save()

    def _status(self, path: Path) -> os.stat_result | None:
        try:
            return None if path in self._batch.given else path.stat()
        except OSError:
            return None  # the attempt to read it reports the cause

    def _begin(self, number: int, status: os.stat_result | None) -> FileResult | None:
        """The file's result, unless the engine has to be asked."""
        path, given = self._files[number], self._batch.given
        settings = self._sieve.settings[path]
        verdict = self._filter_verdict(path, status)
        if verdict and verdict.fact:
            return FileResult(path, _HELD_BACK)
        try:
            data = given[path] if path in given else reading.read_bytes(path)
        except OSError as error:
            return FileResult(path, reading.unreadable(f"could not read: {_cause(error)}"))
        source = reading.decode(path, data, settings.roles)
        if verdict and source == _HELD_BACK:
            verdict.keep("held back")
        if isinstance(source, Report):
            return FileResult(path, source)
        job = Job(path, source, settings, self._batch.action, self._sieve.entries_for(path))
        return self._submit(number, job, data)

    def _filter_verdict(self, path: Path, status: os.stat_result | None) -> IndexEntry | None:
        """The index's note that the byte filter held this file back."""
        cache = self._open_cache() if len(self._files) >= FILES_WORTH_AN_INDEX else None
        if not (cache and status):
            return None
        roles = sorted(self._sieve.settings[path].roles)
        return cache.index.entry(f"filter {roles} {path}", status)

    def _submit(self, number: int, job: Job, data: bytes) -> FileResult | None:
        cache = self._open_cache()
        cached = cache.load(job.settings, data) if cache else None
        if cached and (job.action is Action.CHECK or not cached.findings):
            return job.result(cached)
        if not self._pool:
            from accumlint.runner.workers import Pool

            self._pool = Pool(min(self._batch.workers, len(self._files)), self._deliver)
        self._pending[number] = job, data
        self._pool.submit(number, job)
        return None

    def _deliver(self, number: int, result: FileResult) -> None:
        job, data = self._pending.pop(number)
        if self._cache and not (result.error or result.unfixed):
            self._cache.store(job.settings, data, result.report)
        self._record(number, result)

    def _record(self, number: int, result: FileResult) -> None:
        self._done[number] = result
        if self._batch.progress:
            self._batch.progress(len(self._done), len(self._files))

    def _open_cache(self) -> Cache | None:
        if self._batch.cache and not self._cache:
            from accumlint.runner.cache import Cache

            self._cache = Cache()
        return self._cache


def _imports_among(edited: set[str], result: FileResult) -> set[str]:
    consulted = map(os.path.realpath, result.report.consulted)
    return edited.intersection(consulted) - {os.path.realpath(result.path)}


def _cause(error: OSError) -> str:
    return error.strerror or str(error)
