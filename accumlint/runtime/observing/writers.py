"""Letting a script's threads finish the files that they write, before the script is killed."""

import threading
import time
from pathlib import Path

import psutil

_PATIENCE_SECONDS = 5


def wait_for_threads(own_folder: Path) -> str:
    """What the user should know of it, if anything. A daemon thread is not meant to finish."""
    own = threading.main_thread(), threading.current_thread()
    threads = [thread for thread in threading.enumerate() if not (thread.daemon or thread in own)]
    written = _open_for_writing(own_folder) if threads else []
    deadline, left = time.monotonic() + _PATIENCE_SECONDS, written
    while left and any(thread.is_alive() for thread in threads) and time.monotonic() < deadline:
        time.sleep(0.05)
        left = [name for name in _open_for_writing(own_folder) if name in written]
    if left and any(thread.is_alive() for thread in threads):
        return (
            f"After {_PATIENCE_SECONDS} s the script was stopped with {', '.join(left)} still open."
            " A thread may have left it half written."
        )
    finished = [name for name in written if name not in left]
    return f"The script was stopped once a thread had written {', '.join(finished)}." * bool(
        finished
    )


def _open_for_writing(own_folder: Path) -> list[str]:
    """Only Linux tells a file's mode. Elsewhere any open file may be written."""
    files = psutil.Process().open_files()
    paths = (Path(file.path) for file in files if getattr(file, "mode", "w") != "r")
    return sorted({str(path) for path in paths if not path.is_relative_to(own_folder.resolve())})
