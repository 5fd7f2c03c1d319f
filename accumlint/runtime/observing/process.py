"""Runs a script in a subprocess, and leaves no process behind however that ends."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import accumlint
from accumlint.runtime.observing.exchange import Ending, Exchange, RunRequest
from accumlint.runtime.observing.process_tree import ProcessTree, kill_group, new_process_tree
from accumlint.runtime.observing.records import Record

_POLL_SECONDS = 0.1
_EXIT_SECONDS = 5
_OUTPUT_BYTES = 8000
_OUTPUT_LINES = 30
# `-c` puts the working directory on the path, where the user's modules could shadow ours.
_START = f"""\
import sys
sys.path[:] = [*filter(None, sys.path), {str(Path(accumlint.__file__).parents[1])!r}]
from accumlint.runtime.observing.child import main
sys.path.pop()
main()
"""


@dataclass(frozen=True)
class ScriptRun:
    """`output` is the end of what the script printed."""

    records: Sequence[Record]
    ending: Ending
    cause: str = ""
    output: str = ""


def run_script(request: RunRequest, *, timeout: float, hides_gpus: bool) -> ScriptRun:
    environment = {
        **os.environ,
        "PYTHONUNBUFFERED": "1",
        # Compiled code calls no hooks and has no source lines.
        "TORCHDYNAMO_DISABLE": "1",
        **({"CUDA_VISIBLE_DEVICES": "-1"} if hides_gpus else {}),
    }
    with TemporaryDirectory(prefix="accumlint-", ignore_cleanup_errors=True) as folder:
        exchange = Exchange(Path(folder))
        exchange.write_request(request)
        with (
            new_process_tree() as tree,
            exchange.output_file.open("wb") as output,
            subprocess.Popen(
                [sys.executable, "-c", _START, folder],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,  # so that Ctrl-C comes here, and the script cannot catch it
            ) as child,
        ):
            try:
                ending, cause = _wait(child, tree, exchange, timeout)
            finally:
                tree.scan()
                kill_group(child.pid)
                tree.kill()
        return ScriptRun(exchange.read_records(), ending, cause, _tail(exchange.output_file))


def _wait(
    child: "subprocess.Popen[bytes]", tree: ProcessTree, exchange: Exchange, timeout: float
) -> tuple[Ending, str]:
    deadline = time.monotonic() + timeout
    while not (ended := exchange.read_ending()):
        tree.scan()
        if (status := child.poll()) is not None:
            if status == 0:  # through `os._exit`
                return Ending.FINISHED, ""
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            return Ending.FAILED, f"the script {how}"
        if time.monotonic() > deadline:
            return Ending.TIMED_OUT, f"the script timed out after {timeout:g} s (see --timeout)"
        time.sleep(_POLL_SECONDS)
    tree.scan()
    if ended[0] in (Ending.FINISHED, Ending.FAILED) and child.stdin:
        # A script that has come to its own end may close its files as usual.
        with suppress(OSError, subprocess.TimeoutExpired):
            child.stdin.write(b".")
            child.wait(_EXIT_SECONDS)
    return ended


def _tail(file: Path) -> str:
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - _OUTPUT_BYTES, 0))
        lines = stream.read().decode(errors="replace").replace("\r\n", "\n").split("\n")
    # A progress bar redraws its line after a carriage return.
    shown = [line.rpartition("\r")[2] for line in lines if line.strip()]
    return "\n".join(shown[-_OUTPUT_LINES:])
