"""Runs a script in a subprocess, and leaves no process behind however that ends."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import accumlint
from accumlint.runner.processes import own_process_group
from accumlint.runtime.observing.exchange import Ending, Exchange, RunRequest
from accumlint.runtime.observing.process_tree import ProcessTree, kill_group, new_process_tree
from accumlint.runtime.observing.records import Record

_Child = subprocess.Popen[bytes]
_LOOPBACK = "127.0.0.1"
_OWN_ENDINGS = (Ending.FINISHED, Ending.FAILED)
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
    """`output` is the end of what the script printed, and `remark` is on how it was stopped."""

    records: Sequence[Record]
    ending: Ending
    cause: str = ""
    output: str = ""
    remark: str = ""


class _Ended(NamedTuple):
    """`exchange` is that of the rank whose output tells why."""

    exchange: Exchange
    ending: Ending
    cause: str


def run_script(
    request: RunRequest, *, timeout: float, hides_gpus: bool, ranks: int = 0
) -> ScriptRun:
    """With `ranks`, as `torchrun` would start them. The records are those of the first."""
    environment = {
        **os.environ,
        "PYTHONUNBUFFERED": "1",
        # Compiled code calls no hooks and has no source lines. The wrappers are still made.
        "TORCH_COMPILE_DISABLE": "1",
        **({"CUDA_VISIBLE_DEVICES": "-1"} if hides_gpus else {}),
    }
    with ExitStack() as stack:
        tree, children = stack.enter_context(new_process_tree()), dict[Exchange, _Child]()
        try:
            for variables in _rank_variables(ranks):
                folder = TemporaryDirectory(prefix="accumlint-", ignore_cleanup_errors=True)
                exchange = Exchange(Path(stack.enter_context(folder)))
                exchange.write_request(request)
                output = stack.enter_context(exchange.output_file.open("wb"))
                child = _start(exchange, output, environment | variables)
                children[exchange] = stack.enter_context(child)
            ended = _wait(children, tree, timeout)
        finally:
            tree.scan()
            for child in children.values():
                kill_group(child.pid)
            tree.kill()
        remarks = (each.remark_file for each in children if each.remark_file.exists())
        remark = " ".join(file.read_text(encoding="utf-8") for file in remarks)
        records = next(iter(children)).read_records()
        return ScriptRun(
            records, ended.ending, ended.cause, _tail(ended.exchange.output_file), remark
        )


def _start(exchange: Exchange, output: BinaryIO, environment: dict[str, str]) -> _Child:
    return subprocess.Popen(
        [sys.executable, "-c", _START, str(exchange.folder)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        env=environment,
        **own_process_group(),  # or the script could catch Ctrl-C, and save a checkpoint
    )


def _rank_variables(ranks: int) -> list[dict[str, str]]:
    if not ranks:
        return [{}]
    with socket.create_server((_LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    shared = {
        "MASTER_ADDR": _LOOPBACK,
        "MASTER_PORT": str(port),
        "WORLD_SIZE": str(ranks),
        "LOCAL_WORLD_SIZE": str(ranks),
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"),
        **({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
    }
    return [{**shared, "RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]


def _wait(children: dict[Exchange, _Child], tree: ProcessTree, timeout: float) -> _Ended:
    """Until all have ended or one has failed, for which the others would wait for ever."""
    deadline = time.monotonic() + timeout
    while True:
        tree.scan()
        ended = list(filter(None, map(_ending_of, children.values(), children)))
        failed = [each for each in ended if each.ending is Ending.FAILED]
        if failed or len(ended) == len(children):
            _release([children[each.exchange] for each in ended if each.ending in _OWN_ENDINGS])
            return (failed or ended)[0]
        if time.monotonic() > deadline:
            cause = f"the script timed out after {timeout:g} s (see --timeout)"
            return _Ended(next(iter(children)), Ending.TIMED_OUT, cause)
        time.sleep(_POLL_SECONDS)


def _release(children: Sequence[_Child]) -> None:
    """A script that has come to its own end may close its files as usual."""
    with suppress(OSError, subprocess.TimeoutExpired):
        for child in children:
            if child.stdin and child.poll() is None:
                child.stdin.write(b".")
        for child in children:
            child.wait(_EXIT_SECONDS)


def _ending_of(child: _Child, exchange: Exchange) -> _Ended | None:
    if reported := exchange.read_ending():
        return _Ended(exchange, *reported)
    if (status := child.poll()) is None:
        return None
    if status == 0:  # through `os._exit`
        return _Ended(exchange, Ending.FINISHED, "")
    how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
    return _Ended(exchange, Ending.FAILED, f"the script {how}")


def _tail(file: Path) -> str:
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - _OUTPUT_BYTES, 0))
        lines = stream.read().decode(errors="replace").replace("\r\n", "\n").split("\n")
    # A progress bar redraws its line after a carriage return.
    shown = [line.rpartition("\r")[2] for line in lines if line.strip()]
    return "\n".join(shown[-_OUTPUT_LINES:])
