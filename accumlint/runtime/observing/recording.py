"""Turns calls into records, and accounts for what happens to gradients between the calls."""

import linecache
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from types import CodeType, FrameType
from typing import Any

from accumlint.runtime.observing.gradients import Gradients
from accumlint.runtime.observing.records import Kind, Record, StackFrame
from accumlint.runtime.observing.stacks import Stacks, is_internal

# Lines that mention `.grad` without using its values.
_CLEARS = re.compile(r"\.(?:zero_\(|fill_\(0)|grad(?:\.data)?\s*=\s*(?:None|torch\.zeros)|^\s*del ")
_IGNORES_VALUES = re.compile(
    r"grad\s+is\s+(?:not\s+)?None\s*:\s*$|\.(?:detach_|requires_grad_|grad_fn)\b"
)


class Recording:
    """`before_work` is called before each fetch, forward and backward: where a run may stop."""

    def __init__(
        self,
        emit: Callable[[Record], None],
        stacks: Stacks,
        before_work: Callable[[], None] = lambda: None,
    ) -> None:
        self.stacks, self.gradients, self.serials = stacks, Gradients(), count(1)
        self._emit, self._before_work = emit, before_work
        self._owner = os.getpid(), threading.get_ident()
        self._muted = 0
        self.is_read_by_optimizer = False  # between two calls of a step's closure
        self._touches: dict[tuple[CodeType, int], tuple[str, tuple[StackFrame, ...]]] = {}

    @property
    def is_listening(self) -> bool:
        """False within a recorded call, in a forked worker and in a prefetching thread."""
        return not self._muted and self._owner == (os.getpid(), threading.get_ident())

    @contextmanager
    def muted(self) -> Iterator[None]:
        self._muted += 1
        try:
            yield
        finally:
            self._muted -= 1

    def add(self, kind: Kind, **facts: Any) -> None:
        self._emit(Record(kind, self.stacks.take(), **facts))

    def begin_work(self) -> None:
        if self._touches:
            self.record_manual_changes()
        self._before_work()

    def touch(self, frame: FrameType) -> None:
        """Note that the frame's code reads or writes a parameter's `.grad`."""
        place = frame.f_code, frame.f_lineno
        if self.is_listening and place not in self._touches and not is_internal(frame):
            line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            self._touches[place] = line, self.stacks.take()

    def record_manual_changes(self) -> None:
        """Record what code has done to the gradients by hand since the last recorded call."""
        if self.is_read_by_optimizer:
            self.is_read_by_optimizer = False
            self.add(Kind.READ)
        change = self.gradients.refresh()
        touches = list(self._touches.values())
        self._touches.clear()
        if not (touches or change.emptied or change.altered):
            return
        clears = [stack for line, stack in touches if _CLEARS.search(line)]
        uses = [
            s for line, s in touches if not (_CLEARS.search(line) or _IGNORES_VALUES.search(line))
        ]
        # Gradients can also change through a view that was taken earlier.
        place = (clears or uses or [self.stacks.take()])[-1]
        if change.altered:
            self._emit(Record(Kind.CHANGE, (uses or [place])[-1], change.altered))
        elif uses and (clears or not change.emptied or len(uses) > 1):
            self._emit(Record(Kind.READ, uses[0]))
        if change.emptied:
            self._emit(Record(Kind.CLEAR, place, change.emptied))
