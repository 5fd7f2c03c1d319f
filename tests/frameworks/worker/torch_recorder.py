"""Recording each step of the SGD that, under every wrapper, does the update."""

from unittest.mock import patch

from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import register_optimizer_step_post_hook


def record(train, model, dataset):
    updates, all_reduces = [], []
    construct = DistributedDataParallel.__init__

    # After the step, because Lightning runs a window's last backward inside it.
    def note_update(optimizer, args, kwargs):
        [group] = [group for group in optimizer.param_groups if group["params"]]
        # The task's model has one parameter. A loop may train a larger one beside it.
        if len(group["params"]) > 1:
            return
        [parameter] = group["params"]
        gradient = parameter.grad.flatten().tolist()
        updates.append({"gradient": gradient, "rate": group["lr"], "all_reduces": len(all_reduces)})
        all_reduces.clear()

    def note_all_reduce(process_group, bucket):
        all_reduces.append(bucket.index())
        return allreduce_hook(process_group, bucket)

    def construct_with_hook(self, *args, **kwargs):
        construct(self, *args, **kwargs)
        self.register_comm_hook(None, note_all_reduce)

    with (
        register_optimizer_step_post_hook(note_update),
        patch.object(DistributedDataParallel, "__init__", construct_with_hook),
    ):
        train(model, dataset)
    return updates
