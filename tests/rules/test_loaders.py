"""ACC501 and ACC502: how batches are taken from a loader."""

from .harness import Case, cases

test_iterators_that_are_right = cases(
    Case(
        "restarted when it runs out",
        """
        batches = iter(loader)
        for step in range(steps):
            batch = next(batches, None)
            if batch is None:
                batches = iter(loader)
                batch = next(batches)
            model(batch)
        """,
    ),
    Case(
        "made once an epoch",
        """
        for epoch in range(epochs):
            batches = iter(loader)
            for _ in range(len(loader)):
                model(next(batches))
        """,
    ),
    Case(
        "a peek before the loop",
        """
        example, _ = next(iter(loader))
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a preview now and then",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            if i % 100 == 0:
                show(model(next(iter(val_loader))))
        """,
    ),
    Case(
        "a preview after each epoch",
        """
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            show(model(next(iter(val_loader))))
        """,
    ),
    Case(
        "another loader on each pass",
        """
        from torch.utils.data import DataLoader

        for loader in loaders:
            model(next(iter(loader)))
        for task in tasks:
            support = DataLoader(task.dataset)
            model(next(iter(support)))
        """,
    ),
    Case(
        "dicts, sets and parameters",
        """
        for batch in loader:
            device = next(iter(model.parameters())).device
            size = len(next(iter(batch.values())))
            label = next(iter(set(batch["labels"])))
        """,
    ),
    Case(
        "a cycle of the project's own",
        """
        def cycle(iterable):
            while True:
                yield from iterable

        for x, y in cycle(loader):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a cycle over something else",
        """
        import itertools

        for (x, y), colour in zip(loader, itertools.cycle(colours)):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)

test_recreated_iterator = cases(
    Case(
        "an unshuffled loader gives one batch for ever",
        """
        from torch.utils.data import DataLoader

        loader = DataLoader(dataset, batch_size=8)
        for step in range(steps):
            x, y = next(iter(loader))  # error: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader

        loader = DataLoader(dataset, batch_size=8)
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a shuffled loader, hoisted out of both loops",
        """
        from torch.utils.data import DataLoader

        loader = DataLoader(dataset, shuffle=True)
        for step in range(steps):
            for _ in range(accum):
                x, y = next(iter(loader))  # warning: ACC501
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
        safe="""
        from torch.utils.data import DataLoader

        loader = DataLoader(dataset, shuffle=True)
        batches = iter(loader)
        for step in range(steps):
            for _ in range(accum):
                try:
                    x, y = next(batches)
                except StopIteration:
                    batches = iter(loader)
                    x, y = next(batches)
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "through a variable, in a loop without backward",
        """
        for step in range(steps):
            batches = iter(loader)
            model(next(batches))  # warning: ACC501
        """,
        safe="""
        batches = iter(loader)
        for step in range(steps):
            try:
                batch = next(batches)
            except StopIteration:
                batches = iter(loader)
                batch = next(batches)
            model(batch)
        """,
    ),
    Case(
        "through enumerate",
        """
        for step in range(steps):
            _, batch = next(enumerate(loader))  # warning: ACC501
            model(batch)
        """,
    ),
    Case(
        "through special methods",
        """
        for step in range(steps):
            model(loader.__iter__().__next__())  # warning: ACC501
        """,
    ),
    Case(
        "through a loop that breaks at once",
        """
        for step in range(steps):
            for batch in loader:  # warning: ACC501
                break
            model(batch)
        """,
    ),
    Case(
        "through a helper",
        """
        def get_batch():
            return next(iter(loader))  # warning: ACC501

        for step in range(steps):
            x, y = get_batch()
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "the loop changes the sampler",
        """
        for step in range(steps):
            loader.batch_sampler.sampler = sampler_for(step)
            x, y = next(iter(loader))  # note: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        no_fix=True,
    ),
)

test_cycled_loader = cases(
    Case(
        "imported by name",
        """
        from itertools import cycle

        batches = cycle(loader)  # warning: ACC502
        for step in range(steps):
            x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        safe="""
        from itertools import chain, repeat

        batches = chain.from_iterable(repeat(loader))
        for step in range(steps):
            x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)
