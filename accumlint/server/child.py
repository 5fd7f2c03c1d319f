"""A worker process from within: it runs one call at a time, and gives one up when told to.

A call is stopped by an exception, which keeps the imports and all that the engine remembers. The
exception may come between any two statements, so what outlives a check must be stored whole.
"""

import _thread
import ctypes
import gc
import os
import pickle
import struct
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from accumlint.checker.linter import with_deep_stack

Call = Callable[[], object]
# The server sends pickled calls, or this. Each call gets one answer, which opens with its length.
STOP = None
LENGTH = struct.Struct("!Q")


class WorkerError(Exception):
    """A job gave no result. `details` has its traceback, if it raised."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class _Stopped(BaseException):
    """No `Exception`, or the engine would take it for a fix that failed and go on."""


class _RunningCall:
    def __init__(self, call: Call, answers: BinaryIO) -> None:
        self._call, self._answers = call, answers
        self._lock = threading.Lock()
        self._thread: int | None = None
        self._is_stopped = False
        sys.unraisablehook = self._stop_again
        threading.Thread(target=self._answer, daemon=True).start()

    def stop(self) -> None:
        """Native code, such as the parser, runs to its end first."""
        with self._lock:
            self._is_stopped = True
            if self._thread:
                raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in_thread(ctypes.c_ulong(self._thread), ctypes.py_object(_Stopped))

    def _stop_again(self, ignored: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that comes within a finalizer, or within this hook."""
        if ignored.exc_type is _Stopped:
            _thread.start_new_thread(self.stop, ())  # `Thread.start` would wait for it here
        else:
            sys.__unraisablehook__(ignored)

    def _answer(self) -> None:
        try:
            # Or the engine would go to a thread of its own, out of the exception's reach.
            answer = pickle.dumps(with_deep_stack(self._run))
        except _Stopped:
            gc.enable()  # the parser pauses it
            answer = pickle.dumps(WorkerError("the analysis was stopped"))
        except BaseException as error:
            failure = WorkerError(f"internal error: {error!r}", traceback.format_exc())
            answer = pickle.dumps(failure)
        with suppress(OSError):
            self._answers.write(LENGTH.pack(len(answer)) + answer)
            self._answers.flush()

    def _run(self) -> object:
        try:
            with self._lock:
                if self._is_stopped:
                    raise _Stopped
                self._thread = threading.get_ident()
            return self._call()
        finally:
            with self._lock:
                self._thread = None


def serve() -> None:
    """It ends with its input, even within a call, so it cannot outlive the server."""
    # What a rule pack prints goes to the log, and not among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    running = None
    with suppress(EOFError, pickle.UnpicklingError, KeyboardInterrupt):
        while True:
            message = pickle.load(sys.stdin.buffer)
            if message is not STOP:
                running = _RunningCall(message, answers)
            elif running:
                running.stop()
    os._exit(0)
