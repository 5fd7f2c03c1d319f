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
_KILL_SECONDS = 5


def adopt_orphans(*, is_wanted: bool = True) -> None:
    """Keep a daemon that forks twice among this process's descendants. Only Linux can."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(is_wanted), 0, 0, 0)


class ProcessTree:
    """This process's descendants, except the children in `excluded` and theirs."""

    def __init__(self, excluded: frozenset[psutil.Process] = frozenset()) -> None:
        self._excluded = excluded
        self._processes: set[psutil.Process] = set()

    def scan(self) -> None:
        """Note the current descendants. Call it often: only Linux keeps orphans in the tree."""
        for child in set(psutil.Process().children()) - self._excluded:
            with suppress(psutil.Error):
                self._processes.update([child, *child.children(recursive=True)])

    def kill(self) -> None:
        """Kill and reap them all. psutil compares start times, so a reused PID is not hit."""
        deadline = time.monotonic() + _KILL_SECONDS
        self.scan()
        while (living := list(filter(_is_alive, self._processes))) and time.monotonic() < deadline:
            for process in living:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.01)
            self.scan()  # for those that were forked in the meantime
        for process in self._processes:
            with suppress(psutil.Error):
                if process.is_running():
                    process.wait(0)  # an adopted orphan would remain as a zombie


@contextmanager
def new_process_tree() -> Iterator[ProcessTree]:
    """The processes started within the block, even if the script is killed and orphans them."""
    tree = ProcessTree(frozenset(psutil.Process().children()))
    adopt_orphans()
    try:
        yield tree
    finally:
        adopt_orphans(is_wanted=False)


def kill_group(leader: int) -> None:
    """Kill a process group, which also reaches orphans that no scan has seen."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
