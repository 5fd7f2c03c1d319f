"""Shapes of well-known trainers, each of which once hid a fault or ended the replay."""

from rules.harness import Case, cases

test_paths_not_taken = cases(
    Case(
        "a chain of tests ends in a raise",
        """
        def as_number(value):
            if isinstance(value, int):
                return value
            if isinstance(value, float):
                return round(value)
            raise TypeError(value)


        for x, y in loader:
            history.append(as_number(y))
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        def as_number(value):
            if isinstance(value, int):
                return value
            if isinstance(value, float):
                return round(value)
            raise TypeError(value)


        for x, y in loader:
            history.append(as_number(y))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a factory falls past its returns",
        """
        def make(kind):
            if kind == "sgd":
                return SGD(model.parameters())
            if kind == "adam":
                return Adam(model.parameters())


        optimizer = make(args.kind)
        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        def make(kind):
            if kind == "sgd":
                return SGD(model.parameters())
            if kind == "adam":
                return Adam(model.parameters())


        optimizer = make(args.kind)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a clear for NaN and one before saving are not the loop's",
        """
        def save_checkpoint():
            optimizer.zero_grad()
            torch.save(model.state_dict(), path)


        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()  # error: ACC102
            if torch.isnan(loss):
                optimizer.zero_grad()
            optimizer.step()
            if i % save_every == 0:
                save_checkpoint()
        """,
        no_fix=True,
    ),
    Case(
        "the loop is a comprehension",
        """
        def update(x, y):
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()


        history = [update(x, y) for x, y in loader]
        """,
        safe="""
        def update(x, y):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()


        history = [update(x, y) for x, y in loader]
        """,
    ),
    Case(
        "a fresh run counts from 0",
        """
        start = 0
        if args.resume:
            start = checkpoint["step"]
        for i, (x, y) in enumerate(loader, start):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
        """,
        safe="""
        start = 0
        if args.resume:
            start = checkpoint["step"]
        for i, (x, y) in enumerate(loader, start):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "one function trains several models in turn",
        """
        def train(name):
            model, optimizer = getattr(models, name), make_optimizer(name)
            for i in range(steps):
                (model() / accum).backward()
                if (i + 1) % accum == 0:
                    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()


        for epoch in range(epochs):
            for name in ("denoiser", "critic"):
                train(name)
        """,
    ),
)

test_lists_of_micro_batches = cases(
    Case(
        "the loss is divided by its length",
        """
        def run(self, parts):
            self.optimizer.zero_grad()
            for part in parts:
                (self.model(part) / len(parts)).backward()
                self.scheduler.step()  # warning: ACC401
            self.optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "the all-reduce is held back",
        """
        def run(model, optimizer, samples):
            optimizer.zero_grad()
            for i, sample in enumerate(samples):
                with model.no_sync() if i < len(samples) - 1 else nullcontext():
                    model(sample).sum().backward()
                model.clip_grad_norm_(1.0)  # error: ACC301
            optimizer.step()
        """,
        safe="""
        def run(model, optimizer, samples):
            optimizer.zero_grad()
            for i, sample in enumerate(samples):
                with model.no_sync() if i < len(samples) - 1 else nullcontext():
                    model(sample).sum().backward()
            model.clip_grad_norm_(1.0)
            optimizer.step()
        """,
    ),
    Case(
        "an inherited scheduler is left out of `prepare`",
        """
        from accelerate import Accelerator
        from transformers import Trainer


        class Mine(Trainer):
            def __init__(self, accum):
                self.accelerator = Accelerator(gradient_accumulation_steps=accum)
                self.model, self.optimizer = self.accelerator.prepare(self.model, self.optimizer)

            def train(self, loader):
                for batch in loader:
                    with self.accelerator.accumulate(self.model):
                        self.accelerator.backward(self.model(batch))
                        self.optimizer.step()
                        self.scheduler.step()  # warning: ACC401
                        self.optimizer.zero_grad()
        """,
        unsafe="""
        from accelerate import Accelerator
        from transformers import Trainer


        class Mine(Trainer):
            def __init__(self, accum):
                self.accelerator = Accelerator(gradient_accumulation_steps=accum)
                self.model, self.optimizer = self.accelerator.prepare(self.model, self.optimizer)

            def train(self, loader):
                for batch in loader:
                    with self.accelerator.accumulate(self.model):
                        self.accelerator.backward(self.model(batch))
                        self.optimizer.step()
                        if self.accelerator.sync_gradients:
                            self.scheduler.step()
                        self.optimizer.zero_grad()
        """,
    ),
)

test_losses = cases(
    Case(
        "a weight is named like a count",
        """
        for i, (x, y) in enumerate(loader):
            (args.discount * model(x) + args.account * model(y)).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            ((args.discount * model(x) + args.account * model(y)) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a weight is a count",
        """
        for i, (x, y) in enumerate(loader):
            (args.num_a * F.l1_loss(model(x), y) + x.size(0) * F.mse_loss(model(x), y)).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the model keeps its last loss",
        """
        for i, (x, y) in enumerate(loader):
            model(x, y)
            model.last_loss.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            model(x, y)
            (model.last_loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "each of two backwards has its weight",
        """
        for i, (x, y) in enumerate(loader):
            (model(x) * args.first).backward()  # warning: ACC201
            (model(y) * args.second).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (model(x) * args.first / accum).backward()
            (model(y) * args.second / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "gradients are only averaged over processes",
        """
        def average(model):
            for p in model.parameters():
                dist.all_reduce(p.grad)
                p.grad /= world_size


        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                average(model)
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        def average(model):
            for p in model.parameters():
                dist.all_reduce(p.grad)
                p.grad /= world_size


        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                average(model)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "ColossalAI's Booster does not divide",
        """
        from colossalai.booster import Booster

        booster = Booster()
        model, optimizer, *_ = booster.boost(model, optimizer)
        for i, (x, y) in enumerate(loader):
            booster.backward(criterion(model(x), y), optimizer)  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        from colossalai.booster import Booster

        booster = Booster()
        model, optimizer, *_ = booster.boost(model, optimizer)
        for i, (x, y) in enumerate(loader):
            booster.backward(criterion(model(x), y) / accum, optimizer)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)
