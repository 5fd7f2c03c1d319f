"""ACC401 to ACC404: schedulers and weight averages."""

from .harness import Case, cases

test_schedules_that_keep_pace = cases(
    Case(
        "sized by the loader's length times the epochs",
        """
        from torch.optim.lr_scheduler import OneCycleLR

        scheduler = OneCycleLR(optimizer, 0.1, epochs=epochs, steps_per_epoch=len(loader))
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                scheduler.step()
        """,
    ),
    Case(
        "sized as updates times N",
        """
        from transformers import get_linear_schedule_with_warmup

        scheduler = get_linear_schedule_with_warmup(optimizer, warmup * accum, max_updates * accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()
        """,
    ),
    Case(
        "sized by the loop's own bound",
        """
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, T_max=args.iterations)
        for i in range(args.iterations):
            x, y = next(batches)
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()
        """,
    ),
    Case(
        "given an explicit position",
        """
        from torch.optim.lr_scheduler import CosineAnnealingWarmRestarts

        scheduler = CosineAnnealingWarmRestarts(optimizer, 10)
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                scheduler.step(epoch + i / len(loader))
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "schedules of noise and temperature",
        """
        for i, (x, y) in enumerate(loader):
            noise_scheduler.step()
            temperature_scheduler.step()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the rate is written into the groups",
        """
        for i, (x, y) in enumerate(loader):
            for group in optimizer.param_groups:
                group["lr"] = schedule[i]
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "stepped after each epoch",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            scheduler.step()
        """,
    ),
    Case(
        "fast-forwarded on resume",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 1000)
        for _ in range(checkpoint["updates"]):
            scheduler.step()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            scheduler.step()
        """,
    ),
    Case(
        "sized in updates and stepped with them",
        """
        import math
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, epochs * math.ceil(len(loader) / accum))
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "sized by a loader whose batches are split into the windows",
        """
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, len(loader))
        for x, y in loader:
            optimizer.zero_grad()
            for part, target in zip(x.chunk(accum), y.chunk(accum)):
                (criterion(model(part), target) / accum).backward()
            optimizer.step()
            scheduler.step()
        """,
    ),
)

test_scheduler_per_micro_batch = cases(
    Case(
        "sized in updates, and not also reported as early",
        """
        from torch.optim.lr_scheduler import OneCycleLR

        scheduler = OneCycleLR(optimizer, 0.1, total_steps=len(loader) // accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            scheduler.step()  # error: ACC401
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        from torch.optim.lr_scheduler import OneCycleLR

        scheduler = OneCycleLR(optimizer, 0.1, total_steps=len(loader) // accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "its unit is not visible",
        """
        def train(model, loader, optimizer, scheduler, accum):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                if scheduler is not None:
                    scheduler.step()  # warning: ACC401
        """,
        unsafe="""
        def train(model, loader, optimizer, scheduler, accum):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    if scheduler is not None:
                        scheduler.step()
                    optimizer.zero_grad()
        """,
    ),
)

test_scheduler_before_optimizer = cases(
    Case(
        "before each step",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 1000)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                scheduler.step()  # warning: ACC402
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 1000)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "before each epoch",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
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
        """,
    ),
)

test_length_in_micro_batches = cases(
    Case(
        "each epoch's count is rounded up",
        """
        from transformers import get_linear_schedule_with_warmup

        total = len(loader) * epochs
        scheduler = get_linear_schedule_with_warmup(optimizer, 0, total)
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()  # warning: ACC403
                    optimizer.zero_grad()
        """,
        unsafe="""
        from transformers import get_linear_schedule_with_warmup

        total = ((len(loader) + accum - 1) // accum) * epochs
        scheduler = get_linear_schedule_with_warmup(optimizer, 0, total)
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()
                    optimizer.zero_grad()
        """,
    ),
)

test_weight_average = cases(
    Case(
        "it has an interval of its own",
        """
        from ema_pytorch import EMA

        ema = EMA(model, update_every=accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            ema.update()
        """,
    ),
    Case(
        "it averages the loss",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / accum).backward()
            loss_ema.update(loss.item())
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "updated while the weights stand still",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if model_ema is not None:
                model_ema.update(model)  # warning: ACC404
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                if model_ema is not None:
                    model_ema.update(model)
                optimizer.zero_grad()
        """,
    ),
)
