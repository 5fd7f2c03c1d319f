"""Running jobs in other processes, which is faster and survives a crash of the parser.

The standard library's pools cannot say which job a dead worker had, so each worker here has a pipe
of its own and one job at a time.
"""

from __future__ import annotations

import heapq
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import wait

from accumlint.reports.results import FileResult
from accumlint.runner.jobs import Job, import_engine
from accumlint.runner.processes import ForkedProcess, SpawnedProcess, attempt, can_fork
from accumlint.text.errors import ConfigError
from accumlint.text.findings import Report

# A worker must first import the engine, which takes as long as checking about this much code.
_CHARACTERS_PER_WORKER = 60_000


class Pool:
    """At most `size` workers, started as the work piles up. With none, jobs run in this process.

    `deliver` gets each job's number and result.
    """

    def __init__(self, size: int, deliver: Callable[[int, FileResult], None]) -> None:
        self._size, self._deliver = size, deliver
        self._workers: list[_PoolWorker] = []
        # Largest first, so that the run does not end with one worker on a long file.
        self._waiting: list[tuple[int, int, Job]] = []
        self._backlog = 0

    def submit(self, number: int, job: Job) -> None:
        if not self._size:
            self._deliver(number, attempt(job))
            return
        heapq.heappush(self._waiting, (-len(job.source.text), number, job))
        self._backlog += len(job.source.text)
        self.poll()

    def poll(self) -> None:
        """Give the workers that are done their next jobs, without waiting for any."""
        self._collect(timeout=0)
        self._dispatch()

    def finish(self) -> None:
        while any(worker.task for worker in self._workers):
            self._collect(timeout=None)
            self._dispatch()

    def close(self) -> None:
        while self._workers:
            self._workers.pop().process.stop()

    def _dispatch(self) -> None:
        while self._waiting and (worker := self._free_worker()):
            _, number, job = heapq.heappop(self._waiting)
            self._backlog -= len(job.source.text)
            worker.task = number, job
            with suppress(OSError):  # a dead worker is noticed when its answer is awaited
                worker.process.pipe.send(job)

    def _free_worker(self) -> _PoolWorker | None:
        if idle := next((worker for worker in self._workers if not worker.task), None):
            return idle
        running = len(self._workers)
        if running == self._size or self._backlog < running * _CHARACTERS_PER_WORKER:
            return None
        if self._size > 1 and self._backlog >= _CHARACTERS_PER_WORKER and can_fork():
            import_engine()  # once, for all the workers that are likely to follow
        self._workers.append(_PoolWorker(ForkedProcess() if can_fork() else SpawnedProcess()))
        return self._workers[-1]

    def _collect(self, timeout: float | None) -> None:
        busy = [(worker, worker.task) for worker in self._workers if worker.task]
        ready = wait([worker.process.pipe for worker, _ in busy], timeout) if busy else []
        for worker, (number, job) in busy:
            if worker.process.pipe not in ready:
                continue
            worker.task = None
            try:
                answer = worker.process.pipe.recv()
            except (EOFError, OSError):
                self._workers.remove(worker)
                answer = replace(job.result(Report()), error=_death(worker.process.wait()))
            if isinstance(answer, ConfigError):
                raise answer
            self._deliver(number, answer)


@dataclass
class _PoolWorker:
    process: ForkedProcess | SpawnedProcess
    task: tuple[int, Job] | None = None


def _death(status: int) -> str:
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"not checked: the process that was parsing or checking it died ({cause})"
