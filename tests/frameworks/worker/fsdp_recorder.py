"""Recording the steps of a sharded model. Its reduce-scatters count as all-reduces."""

from contextlib import ExitStack
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.optim.optimizer import register_optimizer_step_post_hook

# PyTorch has renamed the call, and a release may have either name or both.
_SCATTERS = ("reduce_scatter_tensor", "reduce_scatter_single")


def record(train, model, dataset):
    updates, scatters = [], []

    def note_update(optimizer, args, kwargs):
        [group] = optimizer.param_groups
        [parameter] = group["params"]
        gradient = _gathered(parameter.grad).flatten().tolist()
        updates.append({"gradient": gradient, "rate": group["lr"], "all_reduces": len(scatters)})
        scatters.clear()

    def counted(scatter):
        def count(*args, **kwargs):
            scatters.append(scatter)
            return scatter(*args, **kwargs)

        return count

    with ExitStack() as stack:
        stack.enter_context(register_optimizer_step_post_hook(note_update))
        for name in (name for name in _SCATTERS if hasattr(dist, name)):
            stack.enter_context(patch.object(dist, name, counted(getattr(dist, name))))
        train(model, dataset)
    return updates


def _gathered(shard):
    if hasattr(shard, "full_tensor"):  # FSDP2
        return shard.full_tensor()
    shards = [torch.empty_like(shard) for _ in range(dist.get_world_size())]
    dist.all_gather(shards, shard)
    return torch.cat(shards)
