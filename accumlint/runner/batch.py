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

from accumlint.config.settings import Resolver, Settings
from accumlint.reports.results import FileResult
from accumlint.runner.jobs import Action, Job
from accumlint.text import reading
from accumlint.text.findings import Report

if TYPE_CHECKING:
    from accumlint.runner.cache import Cache
    from accumlint.runner.workers import Pool

Progress = Callable[[int, int], None]

# Fewer are read and filtered in less time than it takes to open the cache.
FILES_WORTH_AN_INDEX = 100
_FILES_PER_POLL = 16
_HELD_BACK = Report()


@dataclass(frozen=True)
class Batch:
    """`given` has content that stands in for a file's, such as standard input."""

    resolver: Resolver
    action: Action = Action.CHECK
    cache: bool = False
    workers: int = 0
    progress: Progress | None = None
    given: Mapping[Path, bytes] = field(default_factory=dict)

    def run(self, files: Sequence[Path]) -> list[FileResult]:
        """A result for each file, in their order. No file is changed."""
        with closing(_BatchRun(self, files)) as run:
            return _without_echoes(run.results())

    def rewrite(self, files: Sequence[Path]) -> list[FileResult]:
        """As `run`, and then the changes are written. Only this process ever writes."""
        results = self.run(files)
        alone = replace(self, progress=None)
        real = os.path.realpath
        edited = {real(result.path) for result in results if result.unfixed}
        # A file's fixes were proved against the files that it imports, so those go first, and
        # it is done again if they changed.
        imports = [
            edited.intersection(map(real, result.report.consulted)) - {real(result.path)}
            for result in (results if edited else ())
        ]
        unwritten: dict[Path, str] = {}
        for index in sorted(range(len(imports)), key=lambda index: len(imports[index])):
            if imports[index]:
                [results[index]] = alone.run([files[index]])
            try:
                _write(results[index])
            except OSError as error:
                unwritten[files[index]] = f"changes not written: {_cause(error)}"
        checked = replace(alone, action=Action.CHECK).run(list(unwritten))
        as_they_are = {r.path: replace(r, error=unwritten[r.path]) for r in checked}
        return [as_they_are.get(result.path, result) for result in results]


class _BatchRun:
    """The cache and the workers are set up for the first file that needs them."""

    def __init__(self, batch: Batch, files: Sequence[Path]) -> None:
        self._batch, self._files = batch, files
        self._done: dict[int, FileResult] = {}
        self._pending: dict[int, tuple[Job, bytes]] = {}
        self._pool: Pool | None = None
        self._cache: Cache | None = None

    def results(self) -> list[FileResult]:
        # A wrong configuration anywhere stops the run before it has cost anything.
        settings = [self._batch.resolver.settings_for(path) for path in self._files]
        statuses = list(map(self._status, self._files))
        sizes = [status.st_size if status else 0 for status in statuses]
        # The largest first, so that the workers are busy with them while the rest is filtered.
        order = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
        for count, number in enumerate(order):
            if result := self._begin(number, settings[number], statuses[number]):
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

    def _begin(
        self, number: int, settings: Settings, status: os.stat_result | None
    ) -> FileResult | None:
        """The file's result, unless the engine has to be asked."""
        path, given = self._files[number], self._batch.given
        cache = self._open_cache() if len(self._files) >= FILES_WORTH_AN_INDEX else None
        subject = f"filter {sorted(settings.roles)} {path}"
        if cache and status and cache.index.recall(subject, status):
            return FileResult(path, _HELD_BACK)
        is_settled = cache and status and cache.index.is_settled(status)
        try:
            data = given[path] if path in given else reading.read_bytes(path)
        except OSError as error:
            return FileResult(path, reading.unreadable(f"could not read: {_cause(error)}"))
        source = reading.decode(path, data, settings.roles)
        if cache and status and is_settled and source == _HELD_BACK:
            cache.index.remember(subject, status, "held back")
        if isinstance(source, Report):
            return FileResult(path, source)
        return self._submit(number, Job(path, source, settings, self._batch.action), data)

    def _submit(self, number: int, job: Job, data: bytes) -> FileResult | None:
        cache = self._open_cache()
        known = cache.load(job.settings, data) if cache else None
        if known and (job.action is Action.CHECK or not known.findings):
            return job.result(known)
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


def _without_echoes(results: list[FileResult]) -> list[FileResult]:
    """A fault that two of the files report is shown once, at the call to change."""
    findings = [f for result in results for f in (*result.findings, *result.applied)]
    at_home = {(finding.code, finding.origin) for finding in findings if not finding.is_echo}

    def trimmed(result: FileResult) -> FileResult:
        kept = (f for f in result.findings if not (f.is_echo and (f.code, f.origin) in at_home))
        return replace(result, report=replace(result.report, findings=tuple(kept)))

    return [trimmed(r) if any(f.is_echo for f in r.findings) else r for r in results]


def _write(result: FileResult) -> None:
    if result.unfixed:
        from accumlint.text.files import replace_content

        replace_content(result.path, old=result.unfixed.encode(), new=result.source.encode())


def _cause(error: OSError) -> str:
    return error.strerror or str(error)
