"""ACC304: a GradScaler's `unscale_` or `update` runs inside the window."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "a meter is named after the scaler",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            scaler_meter.update(loss_scale)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a scaler of rewards",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            reward_scaler.update(y)
            y = reward_scaler.scale(y)
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_faults = cases(
    Case(
        "update is dedented out of the guard",
        """
        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                scaler.step(optimizer)
                optimizer.zero_grad()
            scaler.update()  # error: ACC304
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "unscale stands in the inner loop",
        """
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                scaler.scale(criterion(model(x), y) / accum).backward()
                scaler.unscale_(optimizer)  # error: ACC304
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        """,
        safe="""
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                scaler.scale(criterion(model(x), y) / accum).backward()
            scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        """,
    ),
)
