"""Finding and ending every process that a script has started."""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_DYING_SECONDS = 5


def adopt_orphans(*, is_wanted: bool = True) -> None:
    """Keep a daemon that forks twice among this process's descendants. Only Linux can."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(is_wanted), 0, 0, 0)


class Family:
    """All the descendants that this process is seen to have, but for the `strangers`."""

    def __init__(self, strangers: frozenset[psutil.Process] = frozenset()) -> None:
        self._strangers = strangers
        self._members: set[psutil.Process] = set()

    def look(self) -> None:
        """Where orphans are not adopted, a parent's death leaves no trace of its children."""
        for child in set(psutil.Process().children()) - self._strangers:
            with suppress(psutil.Error):
                self._members.update([child, *child.children(recursive=True)])

    def end(self) -> None:
        """psutil knows a process by its start time too, so a reused number is safe."""
        deadline = time.monotonic() + _DYING_SECONDS
        self.look()
        while (living := list(filter(_is_alive, self._members))) and time.monotonic() < deadline:
            for member in living:
                with suppress(psutil.Error):
                    member.kill()
            time.sleep(0.01)
            self.look()  # for those that were forked in the meantime
        for member in self._members:
            with suppress(psutil.Error):
                if member.is_running():
                    member.wait(0)  # an adopted orphan would remain as a zombie


@contextmanager
def new_family() -> Iterator[Family]:
    """The processes started within the block, even if the script is killed and orphans them."""
    family = Family(frozenset(psutil.Process().children()))
    adopt_orphans()
    try:
        yield family
    finally:
        adopt_orphans(is_wanted=False)


def end_group(leader: int) -> None:
    """For systems on which an orphan that was never seen is known only by its process group."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
