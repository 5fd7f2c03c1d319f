"""Finding and ending every process that a script has started."""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_DYING_SECONDS = 5


def adopt_orphans() -> None:
    """Keep a daemon that forks twice among this process's descendants. Only Linux can."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


class Family:
    """A process that leads its own session, and all the descendants that it was seen to have."""

    def __init__(self, pid: int) -> None:
        self._head = psutil.Process(pid)
        self._members: set[psutil.Process] = set()

    def look(self) -> None:
        """Call it while the head lives: its death leaves no trace of who they were."""
        with suppress(psutil.Error):
            self._members.update(self._head.children(recursive=True))

    def end(self) -> None:
        """psutil knows a process by its start time too, so a reused number is safe."""
        self.look()
        is_head = self._head.pid == os.getpid()
        for member in self._members if is_head else (self._head, *self._members):
            with suppress(psutil.Error):
                member.kill()
        if sys.platform != "win32":  # for those that were forked since the last look
            with suppress(OSError):
                os.killpg(self._head.pid, signal.SIGKILL)
        deadline = time.monotonic() + _DYING_SECONDS
        while any(map(_is_alive, self._members)) and time.monotonic() < deadline:
            time.sleep(0.01)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
