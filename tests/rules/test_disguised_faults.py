"""Faults that something beside them could hide."""

from .harness import Case, cases

test_disguised_faults = cases(
    Case(
        "the loss comes from a function that is handed to the loop",
        """
        def squared_error(model, x, y):
            error = (model(x) - y).square().mean()
            return error

        def train(measure):
            for i, (x, y) in enumerate(loader):
                measure(model, x, y).backward()  # warning: ACC201
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()

        train(squared_error)
        """,
    ),
    Case(
        "N is set to 1 for now",
        """
        accum = 1
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "summed until the guard",
        """
        total = 0
        for i, (x, y) in enumerate(loader):
            total += criterion(model(x), y)  # warning: ACC601
            if (i + 1) % accum == 0:
                (total / accum).backward()
                optimizer.step()
                optimizer.zero_grad()
                total = 0
        """,
    ),
    Case(
        "summed in an inner loop",
        """
        for step in range(steps):
            optimizer.zero_grad()
            total = 0
            for _ in range(accum):
                x, y = next(batches)
                total = total + criterion(model(x), y) / accum  # warning: ACC601
            total.backward()
            optimizer.step()
        """,
    ),
    Case(
        "a total of the loss times the batch size",
        """
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss * len(x)  # note: ACC602
        """,
    ),
    Case(
        "a list in validation",
        """
        history = []
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in val_loader:
                history.append(criterion(model(x), y))  # warning: ACC602
        """,
    ),
    Case(
        "cycle over iter",
        """
        import itertools
        batches = itertools.cycle(iter(loader))  # warning: ACC502
        for step in range(steps):
            x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "parentheses are missing beside a flush",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i + 1 % accum == 0 or i + 1 == len(loader):  # error: ACC105
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a setting named after Adam is no optimizer",
        """
        import torch

        optimizer = torch.optim.AdamW(optimizer_grouped_parameters, eps=args.adam_epsilon)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the configuration says which optimizer to build",
        """
        optimizer = build_optimizer(model, config.optimizer)
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
    ),
    Case(
        "a gradient penalty clears nothing",
        """
        from torch import autograd

        for x, y in loader:
            penalty = autograd.grad(model(x).sum(), x, create_graph=True)[0].norm()
            (criterion(model(x), y) + penalty).backward()  # error: ACC102
            optimizer.step()
        """,
    ),
    Case(
        "the project clips with a helper of its own",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            utils.clip_gradients(model, 3.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the terms have literal weights",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            out = model(x)
            (0.05 * F.mse_loss(out, y) + 0.7 * F.l1_loss(out, y)).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "an optional call on the model refutes nothing",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if args.average:
                loss_weight = model.refresh()
                model.shadow()
        """,
    ),
    Case(
        "the total is reset when it is logged",
        """
        total = 0
        for step, batch in enumerate(loader):
            output = model(**batch)
            total += output.loss  # note: ACC602
            output.loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if step % log_every == 0:
                total = train_loss = 0
        """,
    ),
    Case(
        "the schedule is as long as the loop over micro-batches",
        """
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, T_max=max_steps)
        for i in range(max_steps):
            (criterion(model(get_batch())) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()  # warning: ACC403
        """,
    ),
    Case(
        "the step stands in the loop over micro-batches",
        """
        for step in range(steps):
            for _ in range(accum):
                (criterion(model(next(batches))) / accum).backward()
                optimizer.step()  # error: ACC103
            optimizer.zero_grad()
        """,
    ),
)
