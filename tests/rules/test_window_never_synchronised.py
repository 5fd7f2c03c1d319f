"""ACC605: the window's last forward pass also runs under `no_sync`."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "the last micro-batch stands after the inner loop",
        """
        from torch.nn.parallel import DistributedDataParallel
        from torch.nn.utils import clip_grad_norm_

        model = DistributedDataParallel(model)
        for step in range(steps):
            with model.no_sync():
                for _ in range(accum - 1):
                    x, y = next(batches)
                    (criterion(model(x), y) / accum).backward()
            x, y = next(batches)
            (criterion(model(x), y) / accum).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "local sgd averaging params",
        """
        import torch.distributed as dist
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            with model.no_sync():
                criterion(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
            if (i + 1) % period == 0:
                for p in model.parameters():
                    dist.all_reduce(p.data)
        """,
    ),
)

test_faults_without_a_fix = cases(
    Case(
        "the choice of context is inverted",
        """
        from contextlib import nullcontext
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            is_last = (i + 1) % accum == 0
            with model.no_sync() if is_last else nullcontext():
                (criterion(model(x), y) / accum).backward()  # error: ACC605
            if is_last:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
)
