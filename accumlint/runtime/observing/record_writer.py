"""Writes a run's records for the parent, and stops the run when there are enough."""

import os
import threading
from collections import Counter, deque

from accumlint.runtime.observing import writers
from accumlint.runtime.observing.exchange import LONGEST_WINDOW, Ending, Exchange
from accumlint.runtime.observing.records import Kind, Record

_PREPARATIONS = (Kind.NEW_ITERATOR, Kind.FETCH, Kind.FORWARD)
_MOST_PREPARATIONS = 4096
# The run also stops once one optimizer has made this many times the wanted updates, because
# another may never step again, as after pre-training.
_MOST_LEAD = 5


class RecordWriter:
    def __init__(self, exchange: Exchange, updates: int) -> None:
        self._exchange, self._wanted = exchange, updates
        self._file = os.open(exchange.records_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        # A whole pass over the data may come before training, and only its end matters.
        self._waiting: deque[Record] = deque(maxlen=_MOST_PREPARATIONS)
        self._updates: Counter[tuple[int, ...]] = Counter()
        self._backwards = 0

    def add(self, record: Record) -> None:
        self._waiting.append(record)
        if record.kind not in _PREPARATIONS:
            self._flush()
        self._backwards += record.kind is Kind.BACKWARD
        if record.kind is Kind.STEP and not record.is_skipped:
            self._updates[record.optimizers] += 1
            self._backwards = 0

    def stop_if_done(self) -> None:
        """It is called as work begins, so the last update's scheduler and clearing are seen."""
        counts = self._updates.values() or [0]
        if min(counts) >= self._wanted or max(counts) >= self._wanted * _MOST_LEAD:
            self.stop()
        elif self._backwards >= LONGEST_WINDOW:
            self.stop(Ending.STALLED)

    def stop(self, ending: Ending = Ending.STOPPED) -> None:
        """It never returns."""
        if remark := writers.wait_for_threads(self._exchange.folder):
            self._exchange.remark_file.write_text(remark, encoding="utf-8", errors="replace")
        self.end(ending)
        threading.Event().wait()

    def end(self, ending: Ending, cause: str = "") -> None:
        self._flush()
        self._exchange.write_ending(ending, cause)

    def _flush(self) -> None:
        while self._waiting:
            os.write(self._file, f"{self._waiting.popleft().encode()}\n".encode("ascii"))
