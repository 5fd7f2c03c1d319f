"""`accumlint verify SCRIPT` in forks of this process: a new one takes seconds to import PyTorch.

The real subprocess is tested in `runtime/test_verify_script_processes.py`.
"""

import multiprocessing
import os
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from accumlint.runtime.observing import child
from accumlint.runtime.observing.exchange import Exchange
from accumlint.runtime.observing.process import ScriptRun, _rank_variables

# The first optimizer imports much of PyTorch, which each fork would otherwise do anew.
torch.optim.SGD([torch.zeros(1)])


def run_forked(request, *, ranks=0, **_):
    with ExitStack() as stack:
        forks = [_start(request, variables, stack) for variables in _rank_variables(ranks)]
        while any(fork.is_alive() and not exchange.read_ending() for fork, exchange in forks):
            time.sleep(0.01)
        for fork, _ in forks:
            fork.kill()
            fork.join()
        _, first = forks[0]
        remark = first.remark_file.read_text() if first.remark_file.exists() else ""
        return ScriptRun(first.read_records(), *first.read_ending(), remark=remark)


def _start(request, variables, stack):
    def work():
        os.environ.update(variables)
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        # A thread of its own keeps pytest's frames out of every record.
        script = threading.Thread(target=child.record, args=(request, exchange))
        script.start()
        script.join()

    exchange = Exchange(Path(stack.enter_context(TemporaryDirectory())))
    fork = multiprocessing.get_context("fork").Process(target=work)
    fork.start()
    stack.callback(fork.kill)  # a test that is interrupted must leave no process behind
    return fork, exchange
