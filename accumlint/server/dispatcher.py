"""Which worker gets a call: its buffer's usual one, unless that is busy with another buffer."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from accumlint.server.child import Call
from accumlint.server.worker import TIME_LIMIT, Worker

MOST_WORKERS = 4
# A new process takes longer than this to start, and most calls take less.
_SECONDS_BEFORE_ANOTHER = 0.25


@dataclass(frozen=True)
class _Turn:
    """`key` is None for the warm-up. All buffers wait for it: a new process is no faster."""

    key: str | None
    task: asyncio.Task[object]
    began: float


class Dispatcher:
    """A buffer takes up one worker at most. More are started only when all have slow calls."""

    def __init__(self, warm_up: Call, time_limit: float = TIME_LIMIT) -> None:
        self._workers = [Worker(warm_up, time_limit) for _ in range(MOST_WORKERS)]
        self._turns: dict[Worker, _Turn] = {}
        # The engine remembers what it has parsed, so a buffer is quickest where it was last.
        self._homes: dict[str | None, Worker] = {}

    async def start(self) -> None:
        await self.run(None, bool)  # any call makes a worker warm up

    async def run(self, key: str | None, call: Call) -> object:
        """The result, or a `WorkerError`. Cancelling this stops the call."""
        worker = self._homes[key] = await self._free_worker(key)
        unwanted = asyncio.Event()
        task = asyncio.create_task(worker.run(call, unwanted))
        self._turns[worker] = _Turn(key, task, time.monotonic())
        try:
            # Once the call is sent its answer must be read, or the next call would get it.
            return await asyncio.shield(task)
        finally:
            unwanted.set()

    def forget(self, key: str) -> None:
        self._homes.pop(key, None)

    async def stop(self) -> None:
        tasks = [turn.task for turn in self._turns.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(worker.stop() for worker in self._workers))

    async def _free_worker(self, key: str | None) -> Worker:
        while True:
            busy = {worker: turn for worker, turn in self._turns.items() if not turn.task.done()}
            if ahead := [turn for turn in busy.values() if turn.key in (key, None)]:
                await _until_one_ends(ahead)
                continue
            free = [worker for worker in self._workers if worker not in busy]
            if warm := [worker for worker in free if worker.is_warm]:
                home = self._homes.get(key)
                return home if home in warm else warm[0]
            latest = max((turn.began for turn in busy.values()), default=-inf)
            patience = latest + _SECONDS_BEFORE_ANOTHER - time.monotonic()
            if free and patience <= 0:
                return free[0]
            await _until_one_ends(busy.values(), timeout=patience if free else None)


async def _until_one_ends(turns: Iterable[_Turn], timeout: float | None = None) -> None:
    tasks = [turn.task for turn in turns]
    await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
