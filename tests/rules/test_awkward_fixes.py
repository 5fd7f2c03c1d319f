"""Faults among code that a careless fix would break."""

from .harness import Case, cases

test_careful_fix = cases(
    Case(
        "the clear also runs when the step is skipped",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                norm = clip_grad_norm_(model.parameters(), 1.0)
                if torch.isfinite(norm):
                    optimizer.step()
        """,
        safe="""
        import torch
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                norm = clip_grad_norm_(model.parameters(), 1.0)
                if torch.isfinite(norm):
                    optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the clear waits for a reader of the gradients",
        """
        from utils import get_grad_norm
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                print(get_grad_norm(model.parameters()))
        """,
        safe="""
        from utils import get_grad_norm
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                print(get_grad_norm(model.parameters()))
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the flush gets its clip too",
        """
        from torch.nn.utils import clip_grad_norm_

        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            if (i + 1) % accum != 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
            if (i + 1) % accum != 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "no_sync shifts with the guard",
        """
        from contextlib import nullcontext
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            with model.no_sync() if i % accum != 0 else nullcontext():
                (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
        """,
        safe="""
        from contextlib import nullcontext
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            with model.no_sync() if (i + 1) % accum != 0 else nullcontext():
                (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the iterator's usual name is taken",
        """
        def train(loader, batches):
            for step in range(batches):
                x, y = next(iter(loader))  # warning: ACC501
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        def train(loader, batches):
            batches_2 = iter(loader)
            for step in range(batches):
                try:
                    x, y = next(batches_2)
                except StopIteration:
                    batches_2 = iter(loader)
                    x, y = next(batches_2)
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the first backward is conditional",
        """
        for x, y in loader:
            out = model(x)
            if y.any():
                criterion(out, y).backward(retain_graph=True)  # error: ACC102
            reg(out).backward()
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            out = model(x)
            optimizer.zero_grad()
            if y.any():
                criterion(out, y).backward(retain_graph=True)
            reg(out).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the backward stands in a loop over heads",
        """
        for x, y in loader:
            for head in heads:
                criterion(head(model(x)), y).backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            for head in heads:
                criterion(head(model(x)), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a budget of tokens makes the window",
        """
        tokens = 0
        for x, y in loader:
            model(x).sum().backward()  # error: ACC102
            tokens += x.numel()
            if tokens >= budget:
                optimizer.step()
                tokens = 0
        """,
        safe="""
        tokens = 0
        for x, y in loader:
            model(x).sum().backward()
            tokens += x.numel()
            if tokens >= budget:
                optimizer.step()
                optimizer.zero_grad()
                tokens = 0
        """,
    ),
    Case(
        "the only guard marks the window's start",
        """
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            optimizer.step()  # error: ACC103
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
    ),
    Case(
        "the epoch may end with continue",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            if epoch % 5:
                continue
            validate(model)
        """,
        safe="""
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            scheduler.step()
            if epoch % 5:
                continue
            validate(model)
        """,
    ),
)

test_no_fix = cases(
    Case(
        "a correct loop shares the helper",
        """
        def fb(model, optimizer, x, y):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
        def pretrain(model, optimizer):
            for x, y in loader:
                fb(model, optimizer, x, y)
                optimizer.step()
        def train(model, optimizer):
            for i, (x, y) in enumerate(loader):
                fb(model, optimizer, x, y)
                if (i + 1) % accum == 0:
                    optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "an f-string reads the norm",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            print(f"{norm:.3f}")
        """,
        no_fix=True,
    ),
    Case(
        "N is assigned after the backward",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
            n = max(1, round(64 / batch_size))
            if (i + 1) % n == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "N may be None",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
            if args.accum is None or (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the helper does not know N",
        """
        def fb(model, x, y):
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
        def train(model, n):
            for i, (x, y) in enumerate(loader):
                fb(model, x, y)
                if (i + 1) % n == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the schedule's length also ends the loop",
        """
        from transformers import get_linear_schedule_with_warmup

        total = len(loader) * epochs
        scheduler = get_linear_schedule_with_warmup(optimizer, int(0.1 * total), total)
        seen = 0
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                seen += 1
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()  # warning: ACC403
                    optimizer.zero_grad()
                if seen >= total:
                    break
        """,
        no_fix=True,
    ),
    Case(
        "the name repeat is taken",
        """
        from itertools import cycle
        from einops import repeat
        for (x, y), u in zip(cycle(labeled_loader), unlabeled_loader):  # warning: ACC502
            optimizer.zero_grad()
            criterion(model(repeat(x, "b -> b 2")), y).backward()
            optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "the total decides whether to update",
        """
        import torch
        import torch.nn.functional as F

        total = 0
        for i, (x, y) in enumerate(loader):
            loss = F.mse_loss(model(x), y)
            total += loss  # warning: ACC601
            if (i + 1) % accum == 0:
                if not torch.isnan(total):
                    total.backward()
                    optimizer.step()
                optimizer.zero_grad()
                total = 0
        """,
        no_fix=True,
    ),
)
