"""ACC106: an epoch's short last window never gets its own update."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "flushed in the guard",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "flushed after the loop",
        """
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            if (i + 1) % accum:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the counter runs on across epochs",
        """
        seen = 0
        for epoch in range(epochs):
            for x, y in loader:
                (criterion(model(x), y) / accum).backward()
                seen += 1
                if seen % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    select=("ACC106",),
)

test_faults = cases(
    Case(
        "it leaks into the next epoch",
        """
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()  # warning: ACC106
                    optimizer.zero_grad()
        """,
        unsafe="""
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0 or i + 1 == len(loader):
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    select=("ACC106",),
)

test_faults_without_a_fix = cases(
    Case(
        "the flush would not be synchronised",
        """
        from contextlib import nullcontext
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                with model.no_sync() if (i + 1) % accum else nullcontext():
                    (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()  # warning: ACC106
                    optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the loop zips two loaders",
        """
        def train(loader):
            for epoch in range(epochs):
                for i, (x, y) in enumerate(zip(loader, other_loader)):
                    (criterion(model(x), y) / accum).backward()
                    if (i + 1) % accum == 0:
                        optimizer.step()  # warning: ACC106
                        optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    select=("ACC106",),
)
