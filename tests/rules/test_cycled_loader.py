"""ACC502: `itertools.cycle` is used to go over a loader again and again."""

from .harness import Case, cases

test_near_misses = cases(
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

test_faults = cases(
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
        unsafe="""
        def repeat_epochs(loader):
            while True:
                is_empty = True
                for batch in loader:
                    is_empty = False
                    yield batch
                if is_empty:
                    return


        batches = repeat_epochs(loader)
        for step in range(steps):
            x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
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
        no_fix=True,
    ),
    Case(
        "a DataLoader in sight, beside another import",
        """
        from itertools import count, cycle

        batches = cycle(DataLoader(dataset, shuffle=True))  # warning: ACC502
        for step in count():
            optimizer.zero_grad()
            model(next(batches)).backward()
            optimizer.step()
        """,
        safe="""
        from itertools import count


        def repeat_epochs(loader):
            while True:
                is_empty = True
                for batch in loader:
                    is_empty = False
                    yield batch
                if is_empty:
                    return


        batches = repeat_epochs(DataLoader(dataset, shuffle=True))
        for step in count():
            optimizer.zero_grad()
            model(next(batches)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "in a function that nothing calls",
        """
        import itertools


        def train(model, optimizer, labelled_loader, loader):
            for x, u in zip(itertools.cycle(labelled_loader), loader):  # warning: ACC502
                optimizer.zero_grad()
                model(x, u).backward()
                optimizer.step()
        """,
        unsafe="""
        def repeat_epochs(loader):
            while True:
                is_empty = True
                for batch in loader:
                    is_empty = False
                    yield batch
                if is_empty:
                    return


        def train(model, optimizer, labelled_loader, loader):
            for x, u in zip(repeat_epochs(labelled_loader), loader):
                optimizer.zero_grad()
                model(x, u).backward()
                optimizer.step()
        """,
    ),
)

test_faults_without_a_fix = cases(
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
        unsafe="""
        from einops import repeat


        def repeat_epochs(loader):
            while True:
                is_empty = True
                for batch in loader:
                    is_empty = False
                    yield batch
                if is_empty:
                    return


        for (x, y), u in zip(repeat_epochs(labeled_loader), unlabeled_loader):
            optimizer.zero_grad()
            criterion(model(repeat(x, "b -> b 2")), y).backward()
            optimizer.step()
        """,
    ),
)

test_either_loader_may_be_the_shorter = cases(
    Case(
        "both arms are replayed",
        """
        from itertools import cycle

        def repeat_epochs(loader):
            while True:
                yield from loader

        if len(source_loader) > len(target_loader):
            pairs = zip(source_loader, cycle(target_loader))  # warning: ACC502
        else:
            pairs = zip(cycle(source_loader), target_loader)  # warning: ACC502
        """,
        unsafe="""
        def repeat_epochs(loader):
            while True:
                yield from loader

        if len(source_loader) > len(target_loader):
            pairs = zip(source_loader, repeat_epochs(target_loader))
        else:
            pairs = zip(repeat_epochs(source_loader), target_loader)
        """,
    ),
)

test_a_distributed_sampler = cases(
    Case(
        "a new pass over the loader repeats the order",
        """
        from itertools import cycle
        from torch.utils.data import DataLoader, DistributedSampler

        def repeat_epochs(loader):
            while True:
                yield from loader

        loader = DataLoader(data, sampler=DistributedSampler(data))
        batches = cycle(loader)  # warning: ACC502
        """,
        obstacle="set_epoch",
        unsafe="""
        from torch.utils.data import DataLoader, DistributedSampler

        def repeat_epochs(loader):
            while True:
                yield from loader

        loader = DataLoader(data, sampler=DistributedSampler(data))
        batches = repeat_epochs(loader)
        """,
    ),
)

test_decorated_definitions = cases(
    Case(
        "the helper goes above the decorators of a function",
        """
        from torch.utils.data import DataLoader


        # The entry point.
        @hydra.main(
            config_name="train",
        )
        @timed
        def main(cfg):
            from itertools import cycle
            batches = cycle(DataLoader(data))  # warning: ACC502
        """,
        safe="""
        from torch.utils.data import DataLoader


        def repeat_epochs(loader):
            while True:
                is_empty = True
                for batch in loader:
                    is_empty = False
                    yield batch
                if is_empty:
                    return


        # The entry point.
        @hydra.main(
            config_name="train",
        )
        @timed
        def main(cfg):
            batches = repeat_epochs(DataLoader(data))
        """,
    ),
    Case(
        "and above those of a class",
        """
        from itertools import cycle
        from torch.utils.data import DataLoader


        @TRAINERS.register()
        class Trainer:
            def __init__(self):
                self.batches = cycle(DataLoader(data))  # warning: ACC502
        """,
        safe="""
        from torch.utils.data import DataLoader


        def repeat_epochs(loader):
            while True:
                is_empty = True
                for batch in loader:
                    is_empty = False
                    yield batch
                if is_empty:
                    return


        @TRAINERS.register()
        class Trainer:
            def __init__(self):
                self.batches = repeat_epochs(DataLoader(data))
        """,
    ),
)


test_batches_that_go_into_a_list = cases(
    Case(
        "new ones would fill the memory",
        """
        from itertools import cycle
        from torch.utils.data import DataLoader

        batches = list(zip(range(steps), cycle(DataLoader(data))))  # warning: ACC502
        """,
        no_fix=True,
        obstacle="a batch of its own",
    ),
)


test_a_test_of_the_type = cases(
    Case(
        "a generator would fail it",
        """
        import itertools

        batches = itertools.cycle(loader)  # warning: ACC502
        assert isinstance(batches, itertools.cycle)
        for x, y in batches:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        no_fix=True,
        obstacle="tests whether",
    ),
)
