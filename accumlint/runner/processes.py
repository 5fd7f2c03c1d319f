"""A worker's process, forked or spawned. It answers each job on its `pipe`, and writes no file."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import IO, Any

from accumlint.reports.results import FileResult
from accumlint.runner.jobs import Job, prepare_process
from accumlint.text.errors import ConfigError
from accumlint.text.findings import Report


def command_to_call(module: str, function: str) -> list[str]:
    """Starts a Python with this one's path, and never with the checked project on it.

    `-c` puts the working directory first, so nothing is imported until the path is replaced. But
    Python 3.13 imports `linecache` even before that, unless it is given `-P`.
    """
    flags = ["-P"] if sys.version_info >= (3, 11) else []
    flags += ["-E"] if sys.flags.ignore_environment else []
    start = f"import sys; sys.path[:] = sys.argv[1:]; import {module} as m; m.{function}()"
    return [sys.executable, *flags, "-c", start, *sys.path]


def can_fork() -> bool:
    """A fork costs next to nothing, but is safe only on Linux and without other threads."""
    return sys.platform == "linux" and threading.active_count() == 1


def own_process_group() -> dict[str, Any]:
    """The arguments of `Popen` with which Ctrl-C reaches only this process, and not the child."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


class ForkedProcess:
    def __init__(self) -> None:
        self.pipe, other_end = multiprocessing.Pipe()
        fork = multiprocessing.get_context("fork")
        self._process = fork.Process(target=self._serve, args=(other_end,), daemon=True)
        # The child inherits the mask, so Ctrl-C never reaches it. The parent answers for all.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._process.start()
        finally:
            other_end.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        self._process.kill()
        self.wait()

    def wait(self) -> int:
        self._process.join()
        self.pipe.close()
        return self._process.exitcode or 0

    def _serve(self, pipe: Connection) -> None:
        self.pipe.close()  # or the death of the parent would go unnoticed
        _serve(pipe.recv, pipe.send)


class SpawnedProcess:
    """`multiprocessing` would start Python in a way that runs the checked project's `signal.py`.

    The child speaks over standard input and output. Windows cannot wait on several of those, so a
    thread passes the messages on.
    """

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            command_to_call(__name__, "serve_on_stdio"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **own_process_group(),
        )
        self.pipe, other_end = multiprocessing.Pipe()
        self._thread = threading.Thread(target=self._relay, args=(other_end,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._process.kill()
        self.wait()

    def wait(self) -> int:
        self.pipe.close()
        self._thread.join()
        return self._process.wait()

    def _relay(self, pipe: Connection) -> None:
        jobs, answers = self._process.stdin, self._process.stdout
        assert jobs and answers
        with suppress(EOFError, OSError, pickle.UnpicklingError), pipe, jobs, answers:
            while True:
                _send(jobs, pipe.recv())
                pipe.send(pickle.load(answers))


def serve_on_stdio() -> None:
    # What a rule pack prints must not land among the answers.
    with suppress(OSError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)
        _serve(partial(pickle.load, sys.stdin.buffer), partial(_send, answers))


def attempt(job: Job) -> FileResult:
    try:
        return job.run()
    except ConfigError:
        raise
    except Exception as error:
        message, details = f"internal error: {error!r}", traceback.format_exc()
        return replace(job.result(Report()), error=message, traceback=details)


def _serve(receive: Callable[[], Job], send: Callable[[object], None]) -> None:
    prepare_process()
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            job = receive()
            try:
                send(attempt(job))
            except ConfigError as error:
                send(error)


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()
