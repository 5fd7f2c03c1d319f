"""ACC501: a loop makes a new iterator over its loader for each batch that it takes."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "three first batches are kept, to see whether they differ",
        """
        firsts = []
        for _ in range(3):
            firsts.append(next(iter(loader)))
        """,
    ),
    Case(
        "batches that are only drawn on the screen",
        """
        def show(loader, count):
            for i in range(count):
                images, boxes = next(iter(loader))
                canvas.draw(images[i], boxes[i])
        """,
    ),
    Case(
        "an imported loader that is its own iterator",
        """
        from replay import RingDataLoader

        loader = RingDataLoader(dataset, batch_size=8)
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        files={
            "replay.py": """
            class RingDataLoader:
                def __iter__(self):
                    return self

                def __next__(self):
                    return self.rows.popleft()
            """
        },
    ),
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
        "compare models on same batch",
        """
        for model in models:
            x, y = next(iter(test_loader))
            print(model(x))
        """,
    ),
    Case(
        "each setting is tried on the same batch",
        """
        for lr in [0.1, 0.01]:
            x, y = next(iter(test_loader))
            print(model(x))
        """,
    ),
    Case(
        "one batch holds the whole dataset",
        """
        from torch.utils.data import DataLoader

        loader = DataLoader(dataset, batch_size=len(dataset))
        for epoch in range(epochs):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "sampler with replacement",
        """
        import torch
        from torch.utils.data import DataLoader

        sampler = torch.utils.data.RandomSampler(dataset, replacement=True)
        loader = DataLoader(dataset, sampler=sampler)
        for epoch in range(epochs):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "one batch is sampled after each inner training",
        """
        for outer in range(100):
            batches = forever(loader)
            for inner in range(1000):
                x, y = next(batches)
                set_gradients(model, x, y)
                optimizer.step()
            x, y = next(iter(loader))
            measure(model(x), y)
        """,
        unread=True,
    ),
    Case(
        "attacks of several strengths are compared on one batch",
        """
        for strength in strengths:
            x, y = next(iter(loader))
            for _ in range(strength):
                criterion(model(x + delta), y).backward()
        """,
        unread=True,
    ),
    Case(
        "a property makes the iterator, and is cached",
        """
        class Epoch:
            @property
            @lru_cache()
            def batches(self):
                return iter(self.loader)

            def run(self):
                for i in range(steps):
                    self.optimizer.zero_grad()
                    self.model(next(self.batches)).backward()
                    self.optimizer.step()
        """,
    ),
    Case(
        "a few first batches are compared",
        """
        for i in range(3):
            print(next(iter(loader)).sum())
        """,
    ),
)

test_faults = cases(
    Case(
        "a window's batches are added to a list",
        """
        for update in range(updates):
            window = []
            for _ in range(accum):
                window += [next(iter(loader))]  # warning: ACC501
            for x, y in window:
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
        safe="""
        batches = iter(loader)
        for update in range(updates):
            window = []
            for _ in range(accum):
                try:
                    batch = next(batches)
                except StopIteration:
                    batches = iter(loader)
                    batch = next(batches)
                window += [batch]
            for x, y in window:
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a window's batches are collected first",
        """
        for update in range(updates):
            batches = []
            for _ in range(accum):
                batches.append(next(iter(loader)))  # warning: ACC501
            for x, y in batches:
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
        safe="""
        batches_2 = iter(loader)
        for update in range(updates):
            batches = []
            for _ in range(accum):
                try:
                    batch = next(batches_2)
                except StopIteration:
                    batches_2 = iter(loader)
                    batch = next(batches_2)
                batches.append(batch)
            for x, y in batches:
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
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
        safe="""
        batches = enumerate(loader)
        for step in range(steps):
            try:
                _, batch = next(batches)
            except StopIteration:
                batches = enumerate(loader)
                _, batch = next(batches)
            model(batch)
        """,
    ),
    Case(
        "through special methods",
        """
        for step in range(steps):
            model(loader.__iter__().__next__())  # warning: ACC501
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
        "through a loop that breaks at once",
        """
        for step in range(steps):
            for batch in loader:  # warning: ACC501
                break
            model(batch)
        """,
        no_fix=True,
    ),
    Case(
        "the iterator's usual name is taken",
        """
        def train(loader, batches):
            for step in range(batches):
                x, y = next(iter(loader))  # warning: ACC501
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        def train(loader, batches):
            batches_2 = iter(loader)
            for step in range(batches):
                try:
                    x, y = next(batches_2)
                except StopIteration:
                    batches_2 = iter(loader)
                    x, y = next(batches_2)
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a fetch under a condition is hoisted",
        """
        def train(model, optimizer, loader, earlier):
            if len(earlier) > 0:
                old_loader = DataLoader(merge(earlier), shuffle=True)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                if len(earlier) > 0:
                    old = next(iter(old_loader))  # warning: ACC501
                    model(old).backward()
                optimizer.step()
        """,
        unsafe="""
        def train(model, optimizer, loader, earlier):
            if len(earlier) > 0:
                old_loader = DataLoader(merge(earlier), shuffle=True)
            old_batches = iter(())
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                if len(earlier) > 0:
                    try:
                        old = next(old_batches)
                    except StopIteration:
                        old_batches = iter(old_loader)
                        old = next(old_batches)
                    model(old).backward()
                optimizer.step()
        """,
    ),
)

test_faults_without_a_fix = cases(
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
    Case(
        "a method replaces the loader",
        """
        from torch.utils.data import DataLoader

        class T:
            def grow(self):
                self.loader = DataLoader(self.dataset, batch_size=self.size, shuffle=True)
            def fit(self):
                for step in range(self.steps):
                    if step % 1000 == 0:
                        self.grow()
                    x, y = next(iter(self.loader))  # warning: ACC501
                    self.optimizer.zero_grad()
                    criterion(self.model(x), y).backward()
                    self.optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "the loop changes the dataset",
        """
        from torch.utils.data import DataLoader

        loader = DataLoader(dataset, batch_size=32, shuffle=True, num_workers=4)
        for step in range(steps):
            if step in milestones:
                dataset.resolution *= 2
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "a fixed probe beside training",
        """
        for x, y in loader:
            with torch.no_grad():
                print(model(next(iter(val_loader))))  # note: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        no_fix=True,
    ),
)

test_episodes_probes_and_short_batches = cases(
    Case(
        "the project's own sampler draws episodes",
        """
        loader = DataLoader(data, batch_sampler=Episodes(labels, ways=5))
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "one batch holds the whole subset",
        """
        loader = DataLoader(data, batch_size=len(rows), sampler=SubsetRandomSampler(rows))
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a dataset in another file ignores its index",
        """
        from tasks import Tasks

        loader = DataLoader(Tasks(), batch_size=4)
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        files={
            "tasks.py": """
            class Tasks:
                def __getitem__(self, index):
                    return draw()

                def show(self, index):
                    print(index)
            """
        },
    ),
    Case(
        "a saliency map follows each epoch",
        """
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            images, _ = next(iter(val_loader))
            model(images.requires_grad_()).sum().backward()
        """,
    ),
    Case(
        "a probe is taken first and only evaluated",
        """
        for x, y in loader:
            probe, _ = next(iter(val_loader))  # note: ACC501
            probe = probe.cuda()
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            with torch.no_grad():
                print(model(probe))
        """,
        no_fix=True,
    ),
    Case(
        "the noise has a full batch's rows",
        """
        loader = DataLoader(data, batch_size=rows, shuffle=True)
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x + torch.randn(rows, 3)), y).backward()
            optimizer.step()
        """,
        unsafe="""
        loader = DataLoader(data, batch_size=rows, shuffle=True)
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x + torch.randn(rows, 3)), y).backward()
            optimizer.step()
        """,
        obstacle="may be short",
    ),
    Case(
        "the short batch is dropped",
        """
        loader = DataLoader(data, batch_size=rows, shuffle=True, drop_last=True)
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x + torch.randn(rows, 3)), y).backward()
            optimizer.step()
        """,
        safe="""
        loader = DataLoader(data, batch_size=rows, shuffle=True, drop_last=True)
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x + torch.randn(rows, 3)), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a helper replaces the global loader",
        """
        def grow():
            global loader
            loader = DataLoader(data, batch_size=64, shuffle=True)

        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            if step == 100:
                grow()
        """,
        no_fix=True,
    ),
)

test_whole_datasets_streams_and_sizes = cases(
    Case(
        "one batch has all the rows of an array",
        """
        loader = DataLoader(data, batch_size=rows.shape[0])
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the dataset is one item",
        """
        loader = DataLoader([style])
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a dataset in another file streams a buffer",
        """
        from memory import Replay

        loader = DataLoader(Replay(buffer), batch_size=4)
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        files={
            "memory.py": """
            class Replay(Base):
                def __iter__(self):
                    yield from self.buffer.sample()
            """
        },
    ),
    Case(
        "the batch is reshaped by the factors of its size",
        """
        loader = DataLoader(data, batch_size=ways * shots, shuffle=True)
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x.view(ways, shots)), y).backward()
            optimizer.step()
        """,
        unsafe="""
        loader = DataLoader(data, batch_size=ways * shots, shuffle=True)
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x.view(ways, shots)), y).backward()
            optimizer.step()
        """,
        obstacle="may be short",
    ),
    Case(
        "targets are made beforehand for a full batch",
        """
        real = torch.ones(config.get("batch_size"))
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x), real).backward()
            optimizer.step()
        """,
        unsafe="""
        real = torch.ones(config.get("batch_size"))
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x), real).backward()
            optimizer.step()
        """,
        obstacle="may be short",
    ),
)

test_comprehensions_that_take_several = cases(
    Case(
        "one iterator gives each list its batches",
        """
        with torch.no_grad():
            for _ in range(repeats):
                batches = iter(loader)
                model([next(batches) for _ in range(depth)])
        """,
    ),
)

test_lists_of_unknown_length = cases(
    Case(
        "each index gives another task's loader",
        """
        per_task = [DataLoader(make(), batch_size=4) for _ in range(tasks)]
        for task in range(tasks):
            x, y = next(iter(per_task[task]))
            print(criterion(model(x), y))
        """,
    ),
)

test_loaders_that_a_caller_hands_in = cases(
    Case(
        "the project has a loader that keeps its iterator",
        """
        def train(model, optimizer, loader):
            for step in range(steps):
                x, y = next(iter(loader))
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        files={
            "data.py": """
            class FastLoader(DataLoader):
                def __iter__(self):
                    while True:
                        yield next(self.iterator)
            """
        },
    ),
    Case(
        "the caller's loader gives episodes",
        """
        def train(model, optimizer, loader):
            for step in range(steps):
                x, y = next(iter(loader))
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        files={
            "main.py": """
            from train import train

            train(model, optimizer, DataLoader(data, batch_sampler=Episodes()))
            """
        },
    ),
)

test_data_that_is_cut_to_one_batch = cases(
    Case(
        "a slice",
        """
        import torch

        support = TensorDataset(xs[: ways * shots], ys[: ways * shots])
        loader = torch.utils.data.DataLoader(support, batch_size=ways * shots)
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a subset",
        """
        import torch

        support = Subset(data, range(ways * shots))
        loader = torch.utils.data.DataLoader(support, batch_size=ways * shots)
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)

test_loaders_of_one_batch = cases(
    Case(
        "the rows are drawn",
        """
        import torch
        from torch.utils.data import DataLoader

        rows = 40
        xs = torch.randn(rows, 4)
        loader = DataLoader(TensorDataset(xs, ys), batch_size=rows)
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the sampler stops",
        """
        import torch
        from torch.utils.data import DataLoader

        loader = DataLoader(data, 8, sampler=RandomSampler(data, num_samples=8))
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "one item",
        """
        import torch
        from torch.utils.data import DataLoader


        class Image(Dataset):
            def __len__(self):
                return 1

            def __getitem__(self, index):
                return self.pairs[index]


        loader = DataLoader(Image())
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)

test_a_model_that_needs_full_batches = cases(
    Case(
        "it is in another file",
        """
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
        """,
        unsafe="""
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
        """,
        files={
            "net.py": "import torch\ndef forward(self, x):\n    return x.view(self.batch_size, -1)"
        },
        obstacle="may be short",
    ),
)

test_loaders_from_another_file = cases(
    Case(
        "a method gives it a sampler of episodes",
        """
        from data import Manager

        loader = Manager().get_loader(path)
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        files={
            "data.py": """
            class Manager:
                def get_loader(self, path):
                    return DataLoader(read(path), batch_sampler=Episodes(5))
            """
        },
    ),
)

test_other_samplers = cases(
    Case(
        "it may give one episode",
        """
        from torch.utils.data import DataLoader

        loader = DataLoader(data, batch_size=25, sampler=Episodes(labels, 5, 5))
        for episode in range(episodes):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)


test_loops_that_fix_the_number_of_rows = cases(
    Case(
        "labels are made once",
        """
        real = torch.ones(64, 1)
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x), real).backward()
            optimizer.step()
        """,
        unsafe="""
        real = torch.ones(64, 1)
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x), real).backward()
            optimizer.step()
        """,
        obstacle="last batch may be short",
    ),
    Case(
        "a batch is cut into support and queries",
        """
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x[:shots], x[shots:]), y).backward()
            optimizer.step()
        """,
        unsafe="""
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x[:shots], x[shots:]), y).backward()
            optimizer.step()
        """,
        obstacle="last batch may be short",
    ),
    Case(
        "a state is carried over",
        """
        state = None
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x, state), y).backward()
            optimizer.step()
            state = encode(x)
        """,
        unsafe="""
        state = None
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            optimizer.zero_grad()
            criterion(model(x, state), y).backward()
            optimizer.step()
            state = encode(x)
        """,
        obstacle="last batch may be short",
    ),
    Case(
        "one batch is meant where the model is to overfit",
        """
        def overfit(model, loader, optimizer):
            for step in range(steps):
                x, y = next(iter(loader))
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
)


test_a_librarys_episodes = cases(
    Case(
        "learn2learn draws each task anew",
        """
        import learn2learn as l2l

        loader = DataLoader(l2l.data.TaskDataset(dataset, transforms), shuffle=True)
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)


test_loops_that_touch_the_loader = cases(
    Case(
        "one that is asked whether it is empty keeps its place",
        """
        while not loader.empty():
            batch = next(iter(loader))
            batch["mask"] = batch["mask"].float()
            optimizer.zero_grad()
            model(**batch).loss.backward()
            optimizer.step()
        """,
    ),
    Case(
        "a store into the batch does not change the loader",
        """
        for step in range(steps):
            batch = next(iter(loader))  # warning: ACC501
            batch["mask"] = batch["mask"].float()
            optimizer.zero_grad()
            model(**batch).loss.backward()
            optimizer.step()
        """,
        safe="""
        batches = iter(loader)
        for step in range(steps):
            try:
                batch = next(batches)
            except StopIteration:
                batches = iter(loader)
                batch = next(batches)
            batch["mask"] = batch["mask"].float()
            optimizer.zero_grad()
            model(**batch).loss.backward()
            optimizer.step()
        """,
    ),
)


test_batches_that_are_drawn_aside = cases(
    Case(
        "samples are picked until each class has one",
        """
        while len(examples) < classes:
            images, labels = next(iter(loader))
            examples[int(labels[0])] = images[0]
        """,
    ),
    Case(
        "another loop goes over the whole loader",
        """
        loader = DataLoader(data, shuffle=True, drop_last=True)
        for epoch in range(epochs):
            for x, _ in loader:
                statistics.update(x)
            for step in range(steps):
                x, y = next(iter(loader))  # warning: ACC501
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        unsafe="""
        loader = DataLoader(data, shuffle=True, drop_last=True)
        batches = iter(loader)
        for epoch in range(epochs):
            for x, _ in loader:
                statistics.update(x)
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
        obstacle="one fixed batch",
    ),
)


test_samplers_that_cover_the_data = cases(
    Case(
        "one of Transformers'",
        """
        from transformers.trainer_pt_utils import LengthGroupedSampler

        loader = DataLoader(data, sampler=LengthGroupedSampler(data))
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        safe="""
        from transformers.trainer_pt_utils import LengthGroupedSampler

        loader = DataLoader(data, sampler=LengthGroupedSampler(data))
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
        "the project's, which shuffles all the indices",
        """
        from samplers import Shuffler

        loader = DataLoader(data, sampler=Shuffler(data))
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        safe="""
        from samplers import Shuffler

        loader = DataLoader(data, sampler=Shuffler(data))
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
        files={
            "samplers.py": """
        class Shuffler(Sampler):
            def __iter__(self):
                indices = torch.randperm(len(self.dataset)).tolist()
                return iter(indices)
        """
        },
    ),
)


test_what_becomes_of_the_samples = cases(
    Case(
        "the collate function draws its own",
        """
        def episode(_):
            return data[torch.randperm(32)[:6]]

        loader = torch.utils.data.DataLoader(range(100), collate_fn=episode)
        for step in range(steps):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a short batch would not stack",
        """
        loader = DataLoader(data, batch_size=5, shuffle=True)
        outputs = []
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            out = model(x)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
            outputs.append(out.detach())
        history = torch.stack(outputs)
        """,
        unsafe="""
        loader = DataLoader(data, batch_size=5, shuffle=True)
        outputs = []
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            out = model(x)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
            outputs.append(out.detach())
        history = torch.stack(outputs)
        """,
        obstacle="may be short",
    ),
)


test_clients_and_buffers = cases(
    Case(
        "batch norm raises on one row",
        """
        model = Sequential(Linear(4, 4), BatchNorm1d(4))
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        unsafe="""
        model = Sequential(Linear(4, 4), BatchNorm1d(4))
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
        obstacle="may be short",
    ),
    Case(
        "the loop runs once",
        """
        steps = 1
        for step in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        unsafe="""
        steps = 1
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
        obstacle="run once",
    ),
    Case(
        "each client has its own loader",
        """
        loaders = {k: DataLoader(shards[k], shuffle=True) for k in range(clients)}
        for k in loaders:
            x, y = next(iter(loaders[k]))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "another object fills the dataset",
        """
        buffer = ReplayBuffer()
        actor = Actor(buffer)
        loader = DataLoader(buffer, shuffle=True)
        for step in range(steps):
            actor.play()
            x, y = next(iter(loader))  # note: ACC501
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        no_fix=True,
    ),
)
