"""ACC604: DDP or FSDP synchronises gradients inside the window."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "all but the last micro-batch run under no_sync",
        """
        from contextlib import nullcontext
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            is_last = (i + 1) % accum == 0
            with nullcontext() if is_last else model.no_sync():
                (criterion(model(x), y) / accum).backward()
            if is_last:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the gradients are averaged by hand",
        """
        import torch.distributed as dist
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            with model.no_sync():
                (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    dist.all_reduce(p.grad)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    select=("ACC604",),
)

test_faults = cases(
    Case(
        "each micro-batch synchronises",
        """
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()  # note: ACC604
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            model.require_backward_grad_sync = (i + 1) % accum == 0
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "only backward is under no_sync",
        """
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if (i + 1) % accum:
                with model.no_sync():
                    loss.backward()  # note: ACC604
            else:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            model.require_backward_grad_sync = not ((i + 1) % accum)
            loss = criterion(model(x), y) / accum
            if (i + 1) % accum:
                with model.no_sync():
                    loss.backward()
            else:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    select=("ACC604",),
)
