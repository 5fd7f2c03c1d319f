"""ACC202: the loss is scaled for the window, but wrongly."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "divided only if N is above one",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if args.accum > 1:
                loss /= args.accum
            loss.backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "also scaled by the world size",
        """
        import torch.distributed as dist

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) * dist.get_world_size() / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "scaled back for the log",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            loss.backward()
            loss = loss * accum
            print(loss.item())
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a mean of two terms in a window of two",
        """
        for i, (x, y) in enumerate(loader):
            loss = (criterion(model(x), y) + criterion(model(x2), y)) / 2
            (loss / 2).backward()
            if (i + 1) % 2 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a mean of two terms is not divided by the window",
        """
        for i, (x, y) in enumerate(loader):
            loss = (criterion(model(x), y) + criterion(model(x2), y)) / 2
            loss.backward()
            if (i + 1) % 8 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_faults = cases(
    Case(
        "divided twice",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            (loss / accum).backward()  # warning: ACC202
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "divided after backward",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()
            loss = loss / accum  # warning: ACC202
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss = loss / accum
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "divided in a copy that backward never sees",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            scaled = loss / accum  # warning: ACC202
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            scaled = loss / accum
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "multiplied",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) * accum).backward()  # warning: ACC202
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "divided by another literal than the window's",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 4).backward()  # warning: ACC202
            if (i + 1) % 8 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 8).backward()
            if (i + 1) % 8 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the loop divides by the N that it reads from the engine",
        """
        import deepspeed

        engine, optimizer, _, _ = deepspeed.initialize(args=args, model=model)
        accum = engine.gradient_accumulation_steps()
        for x, y in loader:
            loss = criterion(engine(x), y) / accum  # warning: ACC202
            engine.backward(loss)
            engine.step()
        """,
        unsafe="""
        import deepspeed

        engine, optimizer, _, _ = deepspeed.initialize(args=args, model=model)
        accum = engine.gradient_accumulation_steps()
        for x, y in loader:
            loss = criterion(engine(x), y)
            engine.backward(loss)
            engine.step()
        """,
    ),
)
