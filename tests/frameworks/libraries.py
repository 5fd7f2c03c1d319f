"""What each library needs, and running loops on it in processes of their own."""

import json
import os
import runpy
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from forking import can_train_in_a_fork, forked

HERE = Path(__file__).parent
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
SECONDS_TO_FINISH = 300
ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": LOOPBACK, "HF_HUB_OFFLINE": "1"}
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
        workers = [
            stack.enter_context(forked(_work, library, r, sources, directory)) for r in ranks
        ]
        for rank, worker in enumerate(workers):
            worker.join(SECONDS_TO_FINISH)
            if worker.exitcode != 0:
                raise RuntimeError((directory / f"rank{rank}.log").read_text())
    recorded = [json.loads((directory / f"rank{rank}.json").read_text()) for rank in ranks]
    return {name: [of_rank[name] for of_rank in recorded] for name in sources}


def _work(library, rank, names, directory):
    os.chdir(directory)
    sys.stdout = sys.stderr = Path(f"rank{rank}.log").open("w", buffering=1)  # noqa: SIM115
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
    os.environ.update(ENVIRONMENT | library.environment)
    worker = f"{__package__}.worker"
    arguments = [library.name, str(rank), str(library.processes), *names]
    if library.is_stand_in:
        sys.path.insert(0, str(HERE / "stand_ins"))
    # Other tests may have imported a library here, and left their settings in it.
    if library.package != "torch" or not can_train_in_a_fork():
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        os.execv(sys.executable, [sys.executable, "-m", worker, *arguments])
    sys.argv[1:] = arguments
    runpy.run_module(worker, run_name="__main__")
