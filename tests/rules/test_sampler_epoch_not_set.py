"""ACC504: a shuffling `DistributedSampler` serves several epochs without `set_epoch`."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "the epoch is set through the loader",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(epochs):
            if args.distributed:
                loader.sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the epoch is assigned",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(epochs):
            sampler.epoch = epoch
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the method is looked up by name",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(epochs):
            getattr(loader.sampler, "set_epoch", print)(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "it does not shuffle",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset, shuffle=False))
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "it is told by position not to shuffle",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset, world, rank, False))
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a new seed for each epoch",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        for epoch in range(epochs):
            loader = DataLoader(dataset, sampler=DistributedSampler(dataset, seed=epoch))
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a single epoch",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(1):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "only the validation has one",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        held_out = DataLoader(val_set, sampler=DistributedSampler(val_set))
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in held_out:
                print(criterion(model(x), y).item())
        """,
    ),
    Case(
        "Fabric sets the epoch",
        """
        from torch.utils.data import DataLoader, DistributedSampler
        from lightning import Fabric

        fabric = Fabric()
        loader = fabric.setup_dataloaders(DataLoader(dataset, sampler=DistributedSampler(dataset)))
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                fabric.backward(criterion(model(x), y))
                optimizer.step()
        """,
    ),
    Case(
        "Accelerate sets the epoch",
        """
        from torch.utils.data import DataLoader, DistributedSampler
        from accelerate import Accelerator

        accelerator = Accelerator()
        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
        """,
    ),
    Case(
        "a helper that cannot be read is given the loader",
        """
        from torch.utils.data import DataLoader, DistributedSampler
        from mylib import reshuffle

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(epochs):
            reshuffle(loader, epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a callback holds the sampler",
        """
        from torch.utils.data import DataLoader, DistributedSampler
        from mylib import SamplerSeedHook

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        hook = SamplerSeedHook(sampler)
        for epoch in range(epochs):
            hook.before_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the project's own class of that name",
        """
        from torch.utils.data import DataLoader
        from mylib.samplers import DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "each pass trains another model",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for rate in rates:
            model = Net()
            optimizer = torch.optim.SGD(model.parameters(), lr=rate)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the dataset shuffles itself",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(epochs):
            dataset.shuffle(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
)

test_faults = cases(
    Case(
        "the sampler has a name",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(start, epochs):  # warning: ACC504
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(start, epochs):
            sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the sampler may be None",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset) if args.distributed else None
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(epochs):  # warning: ACC504
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset) if args.distributed else None
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(epochs):
            if hasattr(loader.sampler, "set_epoch"):
                loader.sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a helper runs the epoch",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        def train_epoch(batches):
            for x, y in batches:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(epochs):  # warning: ACC504
            train_epoch(loader)
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler

        def train_epoch(batches):
            for x, y in batches:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(epochs):
            if hasattr(loader.sampler, "set_epoch"):
                loader.sampler.set_epoch(epoch)
            train_epoch(loader)
        """,
    ),
    Case(
        "the name is used again for the validation's sampler",
        """
        from torch.utils.data import DataLoader, DistributedSampler, SequentialSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        sampler = SequentialSampler(val_set)
        for epoch in range(epochs):  # warning: ACC504
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler, SequentialSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        sampler = SequentialSampler(val_set)
        for epoch in range(epochs):
            if hasattr(loader.sampler, "set_epoch"):
                loader.sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the sampler is inside a batch sampler",
        """
        from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, batch_sampler=BatchSampler(sampler, 8, drop_last=True))
        for epoch in range(epochs):  # warning: ACC504
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, batch_sampler=BatchSampler(sampler, 8, drop_last=True))
        for epoch in range(epochs):
            sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the loader's name is taken by a progress bar",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        loader = tqdm(loader)
        for epoch in range(epochs):  # warning: ACC504
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "the epoch has no name, and gets one",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for _ in range(epochs):  # warning: ACC504
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(epochs):
            if hasattr(loader.sampler, "set_epoch"):
                loader.sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
)

test_loaders_made_elsewhere = cases(
    Case(
        "the sampler shuffles only for training",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        def make_loader(data, shuffle):
            return DataLoader(data, sampler=DistributedSampler(data, shuffle=shuffle))

        loader = make_loader(dataset, shuffle=False)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a subclass counts its own epochs",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        class Reshuffling(DistributedSampler):
            def __iter__(self):
                self.epoch += 1
                return super().__iter__()

        loader = DataLoader(dataset, sampler=Reshuffling(dataset))
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a loader of the project's own sets the epoch",
        """
        from mylib import DataLoader
        from torch.utils.data import DistributedSampler

        loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a helper makes the loader",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        def make_loader(data):
            sampler = DistributedSampler(data)
            return DataLoader(data, sampler=sampler)

        loader = make_loader(dataset)
        for epoch in range(epochs):  # warning: ACC504
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler

        def make_loader(data):
            sampler = DistributedSampler(data)
            return DataLoader(data, sampler=sampler)

        loader = make_loader(dataset)
        for epoch in range(epochs):
            if hasattr(loader.sampler, "set_epoch"):
                loader.sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the constructor makes the sampler",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        class Trainer:
            def __init__(self, dataset):
                self.sampler = DistributedSampler(dataset)
                self.loader = DataLoader(dataset, sampler=self.sampler)

            def fit(self):
                for epoch in range(self.epochs):  # warning: ACC504
                    for x, y in self.loader:
                        self.optimizer.zero_grad()
                        criterion(self.model(x), y).backward()
                        self.optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler

        class Trainer:
            def __init__(self, dataset):
                self.sampler = DistributedSampler(dataset)
                self.loader = DataLoader(dataset, sampler=self.sampler)

            def fit(self):
                for epoch in range(self.epochs):
                    self.sampler.set_epoch(epoch)
                    for x, y in self.loader:
                        self.optimizer.zero_grad()
                        criterion(self.model(x), y).backward()
                        self.optimizer.step()
        """,
    ),
)

test_named_ranges = cases(
    Case(
        "the range of epochs has a name",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        rounds = trange(epochs)
        for epoch in rounds:  # warning: ACC504
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        rounds = trange(epochs)
        for epoch in rounds:
            sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
)

test_progress_bars = cases(
    Case(
        "a bar is put around the loader for each epoch",
        """
        from torch.utils.data import DataLoader, DistributedSampler, RandomSampler

        sampler = RandomSampler(dataset) if args.rank == -1 else DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(epochs):  # warning: ACC504
            bar = tqdm(loader)
            for step, (x, y) in enumerate(bar):
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler, RandomSampler

        sampler = RandomSampler(dataset) if args.rank == -1 else DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(epochs):
            bar = tqdm(loader)
            if hasattr(loader.sampler, "set_epoch"):
                loader.sampler.set_epoch(epoch)
            for step, (x, y) in enumerate(bar):
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
)

test_other_code_about_the_sampler = cases(
    Case(
        "a generator changes its seed",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset, num_replicas=2, rank=0)
        loader = DataLoader(dataset, batch_size=4, sampler=sampler)
        def epochs(n):
            for e in range(n):
                sampler.seed += 1
                yield e
        for epoch in epochs(3):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
            print(round(x.sum().item(), 2))
        """,
    ),
    Case(
        "shuffling is switched off afterwards",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset, 2, 0)
        sampler.shuffle = False
        loader = DataLoader(dataset, batch_size=4, sampler=sampler)
        for epoch in range(3):
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward()
                optimizer.step()
        """,
    ),
    Case(
        "the loader may be a list",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        def main(dist):
            if dist:
                loader = DataLoader(dataset, sampler=DistributedSampler(dataset, 2, 0))
            else:
                loader = [(X, Y)]
            for epoch in range(3):  # warning: ACC504
                for x, y in loader:
                    optimizer.zero_grad()
                    loss = F.mse_loss(model(x), y)
                    loss.backward()
                    optimizer.step()
        main(True)
        main(False)
        """,
        no_fix=True,
    ),
    Case(
        "only an earlier loop sets the epoch",
        """
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(warm_up):
            sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        for epoch in range(epochs):  # warning: ACC504
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.utils.data import DataLoader, DistributedSampler

        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(warm_up):
            sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        for epoch in range(epochs):
            sampler.set_epoch(epoch)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
)

test_several_samplers_and_rounds = cases(
    Case(
        "both of two zipped loaders are told",
        """
        import torch

        one = torch.utils.data.DistributedSampler(source)
        two = torch.utils.data.DistributedSampler(target)
        source_loader = torch.utils.data.DataLoader(source, sampler=one)
        target_loader = torch.utils.data.DataLoader(target, sampler=two)
        for epoch in range(epochs):  # warning: ACC504
            for x, y in zip(source_loader, target_loader):
                optimizer.zero_grad()
                criterion(model(x), model(y)).backward()
                optimizer.step()
        """,
        safe="""
        import torch

        one = torch.utils.data.DistributedSampler(source)
        two = torch.utils.data.DistributedSampler(target)
        source_loader = torch.utils.data.DataLoader(source, sampler=one)
        target_loader = torch.utils.data.DataLoader(target, sampler=two)
        for epoch in range(epochs):
            one.set_epoch(epoch)
            two.set_epoch(epoch)
            for x, y in zip(source_loader, target_loader):
                optimizer.zero_grad()
                criterion(model(x), model(y)).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the epochs start again in each round",
        """
        import torch

        sampler = torch.utils.data.DistributedSampler(data)
        loader = torch.utils.data.DataLoader(data, sampler=sampler)
        for turn in range(rounds):
            for epoch in range(epochs):  # warning: ACC504
                for x, y in loader:
                    optimizer.zero_grad()
                    criterion(model(x), y).backward()
                    optimizer.step()
        """,
        unsafe="""
        import torch

        sampler = torch.utils.data.DistributedSampler(data)
        loader = torch.utils.data.DataLoader(data, sampler=sampler)
        for turn in range(rounds):
            for epoch in range(epochs):
                sampler.set_epoch(epoch)
                for x, y in loader:
                    optimizer.zero_grad()
                    criterion(model(x), y).backward()
                    optimizer.step()
        """,
        obstacle="starts again",
    ),
)


test_what_goes_by_position = cases(
    Case(
        "labels that were kept in the order of the batches",
        """
        import torch

        sampler = torch.utils.data.DistributedSampler(data)
        loader = torch.utils.data.DataLoader(data, sampler=sampler)
        for epoch in range(epochs):  # warning: ACC504
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                criterion(model(x), soft_labels[i]).backward()
                optimizer.step()
        """,
        unsafe="""
        import torch

        sampler = torch.utils.data.DistributedSampler(data)
        loader = torch.utils.data.DataLoader(data, sampler=sampler)
        for epoch in range(epochs):
            sampler.set_epoch(epoch)
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                criterion(model(x), soft_labels[i]).backward()
                optimizer.step()
        """,
        obstacle="position",
    ),
    Case(
        "a schedule",
        """
        import torch

        sampler = torch.utils.data.DistributedSampler(data)
        loader = torch.utils.data.DataLoader(data, sampler=sampler)
        for epoch in range(epochs):  # warning: ACC504
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                criterion(model(x), y, weights[epoch * steps + i]).backward()
                optimizer.step()
        """,
        safe="""
        import torch

        sampler = torch.utils.data.DistributedSampler(data)
        loader = torch.utils.data.DataLoader(data, sampler=sampler)
        for epoch in range(epochs):
            sampler.set_epoch(epoch)
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                criterion(model(x), y, weights[epoch * steps + i]).backward()
                optimizer.step()
        """,
    ),
)
