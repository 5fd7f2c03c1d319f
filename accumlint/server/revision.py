"""One state of a buffer, and the answers about it."""

import asyncio
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar, cast

from accumlint.server import queries
from accumlint.server.answers import Checked
from accumlint.server.buffers import Buffer
from accumlint.server.child import WorkerError
from accumlint.server.dispatcher import Dispatcher
from accumlint.server.file_states import FileStates, states_of

_Answer = TypeVar("_Answer")


class Revision:
    """A worker is asked each question at most once, and one question at a time."""

    def __init__(
        self, key: str, buffer: Buffer, dispatcher: Dispatcher, log: Callable[[str], None]
    ) -> None:
        self._key, self.buffer, self._dispatcher, self._log = key, buffer, dispatcher, log
        self.began = asyncio.get_running_loop().time()
        self.depends_on: FileStates = {}
        self.is_outdated = False
        self._answers: dict[Hashable, object] = {}
        self._asking: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._asking is not None and not self._asking.done()

    def outdate(self) -> None:
        """Stop the work on it. Whoever waits for an answer gets an error."""
        self.is_outdated = True
        if self._asking:
            self._asking.cancel()

    async def check(self) -> Checked:
        """The findings without their fixes, and the notes on the loops."""
        answer = await self.ask(queries.check)
        if isinstance(answer, WorkerError):
            answer = Checked(states_of(queries.config_files(self.buffer)), error=str(answer))
        return self._noted(answer)

    async def prove(self) -> Checked:
        """With the fixes too, unless proving them fails."""
        answer = await self.ask(queries.prove)
        return await self.check() if isinstance(answer, WorkerError) else self._noted(answer)

    async def ask(self, job: Callable[..., _Answer], *args: Hashable) -> _Answer | WorkerError:
        """A question that has been put is seen through: editors often cancel, and ask again."""
        while (job, args) not in self._answers:
            if self.is_outdated:
                return WorkerError("the text has changed")
            if not (self._asking and self.is_busy):
                self._asking = asyncio.create_task(self._attempt(job, args))
            await asyncio.wait([self._asking])
        return cast("_Answer | WorkerError", self._answers[job, args])

    async def _attempt(self, job: Callable[..., object], args: tuple[Hashable, ...]) -> None:
        try:
            answer = await self._dispatcher.run(self._key, partial(job, self.buffer, *args))
        except Exception as error:
            answer = WorkerError(f"internal error: {error!r}")
        self._answers[job, args] = answer
        if isinstance(answer, WorkerError):
            self._log(f"{self.buffer.path}: {answer}\n{answer.details}".rstrip())

    def _noted(self, checked: Checked) -> Checked:
        # A file's earlier state is kept, so that a change between two answers is noticed.
        self.depends_on = checked.depends_on | self.depends_on
        return checked
