"""ACC204: a short last window is flushed, but its losses are still divided by the full N."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "the divisor is computed for each window",
        """
        for i, (x, y) in enumerate(loader):
            length = min(accum, len(loader) - i // accum * accum)
            (criterion(model(x), y) / length).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the tail is not flushed",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    select=("ACC204",),
)

test_faults = cases(
    Case(
        "the flushed tail is divided by the full N",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum  # warning: ACC204
            loss.backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / min(accum, len(loader) - i // accum * accum)
            loss.backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    select=("ACC204",),
)
