"""What a launcher would set up for each library that builds on PyTorch."""

import os
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import torch.distributed

from . import fsdp_recorder, one_hot, torch_recorder


def prepare(library, rank, processes):
    """Set the process up, and return the function that records one `train`."""
    if library.endswith(("ddp", "deepspeed", "fsdp")):
        _join_process_group(rank, processes)
    if library.endswith("deepspeed"):
        _prepare_deepspeed()
    if library == "lightning":
        _give_lightning_a_scaler()
    make_task = one_hot.tagging if library == "huggingface" else one_hot.regression

    def record(train):
        if library.startswith("accelerate"):
            _forget_accelerators()
        recorder = fsdp_recorder if library == "fsdp" else torch_recorder
        with patch.dict(os.environ):  # through which a loop may configure its library
            return recorder.record(train, *make_task())

    return record


def _join_process_group(rank, processes):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(processes))
    os.environ.update(LOCAL_WORLD_SIZE=str(processes), MASTER_ADDR="127.0.0.1")
    # Meeting through a file needs no agreed port, so several runs can share a machine.
    torch.distributed.init_process_group(
        "gloo",
        init_method=Path("rendezvous").resolve().as_uri(),
        rank=rank,
        world_size=processes,
        timeout=timedelta(seconds=60),
    )


def _prepare_deepspeed():
    import deepspeed

    # Otherwise it compiles a shared-memory all-reduce, which one process has no use for.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def _give_lightning_a_scaler():
    """Without a GPU, Lightning turns "16-mixed" into bfloat16, which needs no scaler."""
    from lightning.pytorch.plugins import MixedPrecision
    from lightning.pytorch.trainer.connectors.accelerator_connector import _AcceleratorConnector

    choose = _AcceleratorConnector._check_and_init_precision

    def choose_as_on_a_gpu(connector):
        if connector._precision_flag != "16-mixed":
            return choose(connector)
        # Small, so that a gradient that is wrongly divided by it stays above the tolerance.
        return MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=16))

    _AcceleratorConnector._check_and_init_precision = choose_as_on_a_gpu


def _forget_accelerators():
    """All Accelerators of a process share one state, `sync_gradients` included."""
    from accelerate.state import AcceleratorState, GradientState

    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
