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
from contextlib import suppress
from importlib import import_module
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from accumlint.runtime.observing.exchange import Ending, Exchange, RunRequest
from accumlint.runtime.observing.process_tree import ProcessTree, adopt_orphans, kill_group
from accumlint.runtime.observing.record_writer import RecordWriter
from accumlint.text.reading import is_notebook


def main() -> None:
    exchange = Exchange(Path(sys.argv[1]))
    released = _follow_parent(exchange)
    adopt_orphans()
    record(exchange.read_request(), exchange)
    released.wait()


def record(request: RunRequest, exchange: Exchange) -> None:
    """Returns only if the script comes to its own end."""
    writer = RecordWriter(exchange, request.updates)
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


def _run(request: RunRequest, writer: RecordWriter) -> tuple[Ending, str]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to initialize NumPy")
            from accumlint.runtime.observing.instruments import instrumented
    except (ImportError, OSError) as error:
        return Ending.FAILED, f"PyTorch is installed but cannot be imported: {error}"

    try:
        with instrumented(request, writer):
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
