"""A warm child process for the analysis: the parser can crash or exhaust the one it runs in."""

import asyncio
import pickle
from contextlib import suppress

from accumlint.runner.processes import command_to_call
from accumlint.server import child
from accumlint.server.child import Call, WorkerError

TIME_LIMIT = 30.0
# For a call to give up, before its process is killed. Parsing a very long file takes about this.
_SECONDS_TO_STOP = 2.0


class Worker:
    """Takes one call at a time. A process that died is replaced, and runs `warm_up` first."""

    def __init__(self, warm_up: Call, time_limit: float) -> None:
        self._warm_up, self._time_limit = warm_up, time_limit
        self._process: asyncio.subprocess.Process | None = None

    @property
    def is_warm(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def run(self, call: Call, unwanted: asyncio.Event) -> object:
        """The result, or a `WorkerError`. To stop the call, set `unwanted` and await the end."""
        exchange = asyncio.create_task(self._exchange(call, unwanted))
        try:
            return await asyncio.wait_for(exchange, self._time_limit)
        except asyncio.TimeoutError:
            await self.stop()
            return WorkerError(f"the analysis took more than {self._time_limit:g} seconds")
        except (asyncio.IncompleteReadError, OSError) as error:
            await self.stop()
            return WorkerError("the analysis crashed", repr(error))

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _exchange(self, call: Call, unwanted: asyncio.Event) -> object:
        if not self.is_warm:
            pipe = asyncio.subprocess.PIPE
            self._process = await asyncio.create_subprocess_exec(
                *command_to_call(child.__name__, "serve"), stdin=pipe, stdout=pipe
            )
            self._send(self._warm_up)
            await self._receive()  # the call will meet any error again, and report it
        self._send(call)
        stopping = asyncio.create_task(self._stop_call(unwanted))
        try:
            return await self._receive()
        finally:
            stopping.cancel()

    async def _stop_call(self, unwanted: asyncio.Event) -> None:
        await unwanted.wait()
        with suppress(OSError):
            self._send(child.STOP)
            await asyncio.sleep(_SECONDS_TO_STOP)
            await self.stop()

    def _send(self, message: Call | None) -> None:
        if not (self._process and self._process.stdin):
            raise BrokenPipeError
        self._process.stdin.write(pickle.dumps(message))

    async def _receive(self) -> object:
        assert self._process and self._process.stdout
        answers = self._process.stdout
        [length] = child.LENGTH.unpack(await answers.readexactly(child.LENGTH.size))
        return pickle.loads(await answers.readexactly(length))
