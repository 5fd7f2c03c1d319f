"""The subprocess: runs a script as `__main__` under the hooks, and reports how it ended.

A run is never stopped by an exception, which a bare `except:` would swallow and a `finally` would
answer by saving a checkpoint. The script's thread blocks until the parent kills it.
"""

import linecache
import os
import shutil
import sys
import threading
import traceback
import warnings
from collections import Counter, deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from importlib import import_module
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from accumlint.runtime.observing import writers
from accumlint.runtime.observing.exchange import LONGEST_WINDOW, Ending, Exchange, RunRequest
from accumlint.runtime.observing.process_tree import ProcessTree, adopt_orphans, kill_group
from accumlint.runtime.observing.records import Kind, Record
from accumlint.text.reading import is_notebook

_PREPARATIONS = (Kind.NEW_ITERATOR, Kind.FETCH, Kind.FORWARD)
_MOST_PREPARATIONS = 4096
# The run also stops once one optimizer has made this many times the wanted updates, because
# another may never step again, as after pre-training.
_MOST_LEAD = 5


def main() -> None:
    exchange = Exchange(Path(sys.argv[1]))
    released = _follow_parent(exchange)
    adopt_orphans()
    record(exchange.read_request(), exchange)
    released.wait()


def record(request: RunRequest, exchange: Exchange) -> None:
    """Returns only if the script comes to its own end."""
    writer = _RecordWriter(exchange, request.updates)
    process = os.getpid()
    ending, cause = _run(request, writer)
    if os.getpid() != process:  # a fork of the script has run to its end
        sys.exit(ending is Ending.FAILED)
    writer.end(ending, cause)


def _follow_parent(exchange: Exchange) -> threading.Event:
    """Watch standard input, which is a pipe from the parent, and give the script `/dev/null`.

    A byte on it sets the event, which lets this process exit. End of file means that the parent
    has died, so this process cleans up, and kills itself and its descendants.
    """
    parent_pipe, released = os.dup(0), threading.Event()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def follow() -> None:
        while os.read(parent_pipe, 1):
            released.set()
        shutil.rmtree(exchange.folder, ignore_errors=True)
        ProcessTree().kill()
        kill_group(os.getpid())
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
    return released


class _RecordWriter:
    """Writes the records, and stops the run when there are enough."""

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


def _run(request: RunRequest, writer: _RecordWriter) -> tuple[Ending, str]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to initialize NumPy")
            from accumlint.runtime.comparing.capture import Capture
            from accumlint.runtime.observing.hooks import watching
            from accumlint.runtime.observing.recording import Recording
            from accumlint.runtime.observing.stacks import Stacks
    except (ImportError, OSError) as error:
        return Ending.FAILED, f"PyTorch is installed but cannot be imported: {error}"

    stacks = Stacks({request.file: request.spellings}, counts_passes=True)
    listeners: list[Callable[[Record], None]] = [writer.add]

    def emit(record: Record) -> None:
        for listener in listeners:
            listener(record)

    recording = Recording(emit, stacks, writer.stop_if_done)
    capture = request.trial and Capture(request.trial, recording.gradients, writer.stop)
    listeners += [capture.note] if capture else []
    try:
        with capture.installed() if capture else nullcontext(), watching(recording):
            _execute(request)
    except SystemExit as exit_:
        if exit_.code not in (None, 0):
            return Ending.FAILED, f"the script called exit({exit_.code!r})"
    except BaseException as error:
        with suppress(OSError, ValueError):  # the script may have closed the stream
            sys.stderr.write(_traceback(error))
        summary = f"{type(error).__name__}: {error}".strip().splitlines()[0].removesuffix(":")
        return Ending.FAILED, f"the script raised {summary}"
    return Ending.FINISHED, ""


def _execute(request: RunRequest) -> None:
    """As `python script.py` or `python -m` would, but with the request's text."""
    # An entry without an mtime is never checked against the disk, so tracebacks show this text.
    lines = [f"{line}\n" for line in request.text.replace("\r\n", "\n").split("\n")]
    linecache.cache[request.file] = len(request.text), None, lines, request.file
    script = sys.modules["__main__"] = ModuleType("__main__")
    script.__file__ = request.file
    if is_notebook(Path(request.file)):
        vars(script).update(_=None, display=print)  # each magic is masked as `_`
    sys.argv = list(request.argv)
    sys.path.insert(0, str(Path.cwd() if request.module else Path(request.file).resolve().parent))
    sys.dont_write_bytecode = True
    if request.module:
        script.__spec__ = spec_from_file_location(request.module, request.file)
        script.__package__ = request.module.rpartition(".")[0]
        if script.__package__:
            import_module(script.__package__)
    exec(compile(request.text, request.file, "exec", dont_inherit=True), vars(script))


def _traceback(error: BaseException) -> str:
    """Without the recorder's own frames."""
    shown = traceback.TracebackException.from_exception(error)
    here = Path(__file__).parent
    shown.stack[:] = [frame for frame in shown.stack if Path(frame.filename).parent != here]
    return "".join(shown.format())
