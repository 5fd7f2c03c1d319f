"""A warm child process for the analysis: the parser can crash or exhaust the one it runs in."""

import asyncio
import os
import pickle
import struct
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

TIME_LIMIT = 30.0
_LENGTH = struct.Struct("!Q")
# `python -m` and `multiprocessing` both import from the working directory while they start. That
# is the user's project, whose own `random.py` or `signal.py` must not run.
_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as worker; worker.serve()"

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class WorkerError(Exception):
    """A job gave no result. `details` has its traceback, if it raised."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class Worker:
    """Runs one job at a time, in the order of the calls, and replaces a process that died."""

    def __init__(self, time_limit: float = TIME_LIMIT) -> None:
        self._time_limit = time_limit
        self._lock = asyncio.Lock()
        self._process: asyncio.subprocess.Process | None = None

    async def run(
        self, job: Callable[_Arguments, _Result], *args: _Arguments.args, **kw: _Arguments.kwargs
    ) -> _Result:
        """Raises `WorkerError`. A call that is cancelled before its turn costs nothing."""
        request = pickle.dumps((job, args, kw))
        await self._lock.acquire()
        # Once the request is sent its answer must be read, or the next job would get it.
        exchange = asyncio.create_task(self._exchange(request))
        exchange.add_done_callback(lambda _: self._lock.release())
        outcome = await asyncio.shield(exchange)
        if isinstance(outcome, WorkerError):
            raise outcome
        return cast(_Result, outcome)

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _exchange(self, request: bytes) -> object:
        try:
            return await asyncio.wait_for(self._answer_to(request), self._time_limit)
        except asyncio.TimeoutError:
            await self.stop()
            return WorkerError(f"the analysis took more than {self._time_limit:g} seconds")
        except (asyncio.IncompleteReadError, OSError) as error:
            await self.stop()
            return WorkerError("the analysis crashed", repr(error))

    async def _answer_to(self, request: bytes) -> object:
        if not self._process or self._process.returncode is not None:
            pipe = asyncio.subprocess.PIPE
            self._process = await asyncio.create_subprocess_exec(
                sys.executable, "-c", _START, *sys.path, stdin=pipe, stdout=pipe
            )
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        requests.write(request)
        [length] = _LENGTH.unpack(await answers.readexactly(_LENGTH.size))
        return pickle.loads(await answers.readexactly(length))


def serve() -> None:
    """The child's side. It ends with its input, so it cannot outlive the server."""
    # What a rule pack prints goes to the log, and not among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt), answers:
        while True:
            job, args, kw = pickle.load(sys.stdin.buffer)
            try:
                answer = pickle.dumps(job(*args, **kw))
            except Exception as error:
                failure = WorkerError(f"internal error: {error!r}", traceback.format_exc())
                answer = pickle.dumps(failure)
            answers.write(_LENGTH.pack(len(answer)) + answer)
            answers.flush()
