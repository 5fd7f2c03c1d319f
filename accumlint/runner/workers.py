"""Running jobs in other processes, which is faster and survives a crash of the parser.

The standard library's pools cannot say which job a dead worker had, so each worker here has a pipe
of its own and one job at a time.
"""

from __future__ import annotations

import heapq
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait

from accumlint.reports.results import FileResult
from accumlint.runner.jobs import Job, import_engine, prepare_process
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
        self._workers: list[_PoolProcess] = []
        # Largest first, so that the run does not end with one worker on a long file.
        self._waiting: list[tuple[int, int, Job]] = []
        self._backlog = 0

    def submit(self, number: int, job: Job) -> None:
        if not self._size:
            self._deliver(number, _attempt(job))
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
            self._workers.pop().stop()

    def _dispatch(self) -> None:
        while self._waiting and (worker := self._free_worker()):
            _, number, job = heapq.heappop(self._waiting)
            self._backlog -= len(job.source.text)
            worker.task = number, job
            with suppress(OSError):  # a dead worker is noticed when its answer is awaited
                worker.pipe.send(job)

    def _free_worker(self) -> _PoolProcess | None:
        if idle := next((worker for worker in self._workers if not worker.task), None):
            return idle
        running = len(self._workers)
        if running == self._size or self._backlog < running * _CHARACTERS_PER_WORKER:
            return None
        if self._size > 1 and self._backlog >= _CHARACTERS_PER_WORKER and _can_fork():
            import_engine()  # once, for all the workers that are likely to follow
        self._workers.append(_PoolProcess())
        return self._workers[-1]

    def _collect(self, timeout: float | None) -> None:
        busy = [(worker, worker.task) for worker in self._workers if worker.task]
        ready = wait([worker.pipe for worker, _ in busy], timeout) if busy else []
        for worker, (number, job) in busy:
            if worker.pipe not in ready:
                continue
            worker.task = None
            try:
                answer = worker.pipe.recv()
            except (EOFError, OSError):
                self._workers.remove(worker)
                answer = replace(job.result(Report()), error=f"not checked: {worker.exit_reason()}")
            if isinstance(answer, ConfigError):
                raise answer
            self._deliver(number, answer)


class _PoolProcess:
    def __init__(self) -> None:
        self.task: tuple[int, Job] | None = None
        self.pipe, other_end = multiprocessing.Pipe()
        if _can_fork():
            start = multiprocessing.get_context("fork").Process
        else:
            start = multiprocessing.get_context("spawn").Process  # type: ignore[assignment]
        self._process = start(target=_serve, args=(other_end, self.pipe), daemon=True)
        with _working_directory_off_the_path():
            self._process.start()
        other_end.close()

    def stop(self) -> None:
        self._process.kill()  # it writes no file, so nothing is left half done
        self._process.join()
        self.pipe.close()

    def exit_reason(self) -> str:
        self._process.join()
        self.pipe.close()
        status = self._process.exitcode or 0
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"the process that was parsing or checking it died ({cause})"


def _can_fork() -> bool:
    """A fork costs next to nothing, but is safe only on Linux and without other threads."""
    return sys.platform == "linux" and threading.active_count() == 1


@contextmanager
def _working_directory_off_the_path() -> Iterator[None]:
    """A spawned Python would import the checked project's `signal.py` in place of its own."""
    is_set = "PYTHONSAFEPATH" in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    try:
        yield
    finally:
        if not is_set:
            del os.environ["PYTHONSAFEPATH"]


def _serve(pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()  # or the death of the parent would go unnoticed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    prepare_process()
    with suppress(EOFError, OSError):
        while True:
            job = pipe.recv()
            try:
                pipe.send(_attempt(job))
            except ConfigError as error:
                pipe.send(error)


def _attempt(job: Job) -> FileResult:
    try:
        return job.run()
    except ConfigError:
        raise
    except Exception as error:
        message, details = f"internal error: {error!r}", traceback.format_exc()
        return replace(job.result(Report()), error=message, traceback=details)
