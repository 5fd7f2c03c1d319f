"""What each library needs, and running loops on it in processes of their own."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
SECONDS_TO_FINISH = 300
DEEPSPEED_ON_CPU = {"DS_ACCELERATOR": "cpu"}


@dataclass(frozen=True)
class Library:
    """`package` comes with the extra named `extra`. `opt_in` adds to the default rules."""

    name: str
    package: str = "torch"
    extra: str = "dev"
    opt_in: frozenset = frozenset()
    processes: int = 1
    environment: dict = field(default_factory=dict)
    is_stand_in: bool = False

    @property
    def is_installed(self):
        return find_spec(self.package) is not None


LIBRARIES = {
    library.name: library
    for library in [
        Library("accelerate", "accelerate", "frameworks"),
        Library("accelerate_ddp", "accelerate", "frameworks", processes=2),
        Library("accelerate_deepspeed", "deepspeed", "frameworks", environment=DEEPSPEED_ON_CPU),
        Library("apex", is_stand_in=True),
        Library("ddp", opt_in=frozenset({"ACC604"}), processes=2),
        Library("deepspeed", "deepspeed", "frameworks", environment=DEEPSPEED_ON_CPU),
        Library("fabric", "lightning", "frameworks"),
        Library("fsdp", opt_in=frozenset({"ACC604"}), processes=2),
        Library("gluon", "mxnet", "gluon"),
        Library("huggingface", "transformers", "frameworks", opt_in=frozenset({"ACC203"})),
        Library("lightning", "lightning", "frameworks"),
        Library("pytorch"),
        Library("timm", is_stand_in=True),
    ]
}


def run_loops(library, sources, directory):
    """For each named source, what each rank recorded.

    The libraries keep process-wide state and are slow to import, so one process for each rank
    runs all of a library's loops.
    """
    for name, source in sources.items():
        (directory / f"{name}.py").write_bytes(source.encode())
    ranks = range(library.processes)
    with ExitStack() as stack:
        workers = [_start(library, rank, sources, directory, stack) for rank in ranks]
        for rank, worker in enumerate(workers):
            if worker.wait(SECONDS_TO_FINISH):
                raise RuntimeError((directory / f"rank{rank}.log").read_text())
    recorded = [json.loads((directory / f"rank{rank}.json").read_text()) for rank in ranks]
    return {name: [of_rank[name] for of_rank in recorded] for name in sources}


def _start(library, rank, names, directory, stack):
    import_path = [HERE.parent, HERE / "stand_ins"] if library.is_stand_in else [HERE.parent]
    environment = {
        **os.environ,
        **library.environment,
        "PYTHONPATH": os.pathsep.join(map(str, import_path)),
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": LOOPBACK,
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }
    arguments = [library.name, str(rank), str(library.processes), *names]
    worker = subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.worker", *arguments],
        cwd=directory,
        env=environment,
        stdout=stack.enter_context((directory / f"rank{rank}.log").open("w")),
        stderr=subprocess.STDOUT,
    )
    # A rank whose peer has died would otherwise wait for it.
    stack.callback(worker.wait)
    stack.callback(worker.kill)
    return worker
