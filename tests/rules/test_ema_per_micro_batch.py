"""ACC404: a moving average of the weights is updated on micro-batches where they did not change."""

from .harness import Case, cases

test_near_misses = cases(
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
        "ema decay adjusted",
        """
        ema = ModelEma(model, decay=0.999 ** (1 / accum))
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            ema.update(model)
        """,
    ),
)

test_faults = cases(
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

test_a_librarys_interval = cases(
    Case(
        "the default interval is not 1",
        """
        from ema_pytorch import EMA

        ema = EMA(model)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            ema.update()
        """,
    ),
    Case(
        "an interval of 1",
        """
        from ema_pytorch import EMA

        ema = EMA(model, update_every=1)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            ema.update()  # warning: ACC404
        """,
        unsafe="""
        from ema_pytorch import EMA

        ema = EMA(model, update_every=1)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                ema.update()
                optimizer.zero_grad()
        """,
    ),
)
