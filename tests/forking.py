"""Training in forks of this process, because a new one takes seconds to import PyTorch."""

import multiprocessing
import os
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from accumlint.runtime.observing import child
from accumlint.runtime.observing.exchange import Exchange
from accumlint.runtime.observing.process import ScriptRun, _rank_variables

# The first optimizer imports much of PyTorch, which each fork would otherwise do anew.
torch.optim.SGD([torch.zeros(1)])


def can_train_in_a_fork():
    """Beside a GPU, autograd starts threads, and then refuses to run in a fork."""
    return not (torch.cuda.is_available() or torch.backends.mps.is_available())


@contextmanager
def forked(work, *arguments):
    """The running process. It is killed at the end, or a rank would wait for a peer that died."""

    def run():
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        work(*arguments)

    fork = multiprocessing.get_context("fork").Process(target=run)
    fork.start()
    try:
        yield fork
    finally:
        fork.kill()
        fork.join()


def run_forked(request, *, ranks=0, **_):
    """Stands in for `run_script`, which `runtime/test_verify_script_processes.py` tests."""
    with ExitStack() as folders:
        with ExitStack() as forks:
            runs = {}
            for variables in _rank_variables(ranks):
                exchange = Exchange(Path(folders.enter_context(TemporaryDirectory())))
                runs[exchange] = forks.enter_context(forked(_record, request, exchange, variables))
            while any(fork.is_alive() and not each.read_ending() for each, fork in runs.items()):
                time.sleep(0.01)
        first = next(iter(runs))
        remark = first.remark_file.read_text() if first.remark_file.exists() else ""
        return ScriptRun(first.read_records(), *first.read_ending(), remark=remark)


def _record(request, exchange, variables):
    os.environ.update(variables)
    # A thread of its own keeps pytest's frames out of every record.
    script = threading.Thread(target=child.record, args=(request, exchange))
    script.start()
    script.join()
