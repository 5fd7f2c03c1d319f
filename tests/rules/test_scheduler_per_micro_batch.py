"""ACC401: the scheduler steps on each micro-batch, and the optimizer on each window."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "sized by the loader's length times the epochs",
        """
        from torch.optim.lr_scheduler import OneCycleLR

        scheduler = OneCycleLR(optimizer, 0.1, epochs=epochs, steps_per_epoch=len(loader))
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                scheduler.step()
        """,
    ),
    Case(
        "sized as updates times N",
        """
        from transformers import get_linear_schedule_with_warmup

        scheduler = get_linear_schedule_with_warmup(optimizer, warmup * accum, max_updates * accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()
        """,
    ),
    Case(
        "sized by the loop's own bound",
        """
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, T_max=args.iterations)
        for i in range(args.iterations):
            x, y = next(batches)
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()
        """,
    ),
    Case(
        "given an explicit position",
        """
        from torch.optim.lr_scheduler import CosineAnnealingWarmRestarts

        scheduler = CosineAnnealingWarmRestarts(optimizer, 10)
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                scheduler.step(epoch + i / len(loader))
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "schedules of noise and temperature",
        """
        for i, (x, y) in enumerate(loader):
            noise_scheduler.step()
            temperature_scheduler.step()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the rate is written into the groups",
        """
        for i, (x, y) in enumerate(loader):
            for group in optimizer.param_groups:
                group["lr"] = schedule[i]
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "stepped after each epoch",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            scheduler.step()
        """,
    ),
    Case(
        "the schedule's function divides by N",
        """
        from torch.optim.lr_scheduler import LambdaLR

        scheduler = LambdaLR(optimizer, lambda s: min(1.0, (s // accum + 1) / warmup))
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()
        """,
    ),
    Case(
        "the scheduler steps when the loader runs out",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 1)
        it = iter(loader)
        for i in range(steps):
            try:
                x, y = next(it)
            except StopIteration:
                scheduler.step()
                it = iter(loader)
                x, y = next(it)
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "Lightning steps the scheduler on the last batch",
        """
        from lightning import LightningModule

        class M(LightningModule):
            def training_step(self, batch, batch_idx):
                opt = self.optimizers()
                sch = self.lr_schedulers()
                self.manual_backward(self.loss(batch) / self.n)
                if (batch_idx + 1) % self.n == 0 or self.trainer.is_last_batch:
                    opt.step()
                    opt.zero_grad()
                if self.trainer.is_last_batch:
                    sch.step()
        """,
    ),
    Case(
        "a lambda that divides by the loader's own batch count counts micro-batches",
        """
        import torch
        decay = lambda it: 0.8 ** (it // (args.decay_epochs * loader.get_num_batches()))
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lr_lambda=decay)
        for i in range(loader.get_num_batches() * args.epochs):
            x, y = loader.get_next_batch()
            (criterion(model(x), y) / args.accum).backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()
        """,
    ),
    Case(
        "a rate sweep whose factor comes from the loop's own bound",
        """
        import torch
        def sweep(model, optimizer, loader, low, high, trials, accum):
            factor = (high / low) ** (1 / trials)
            scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, factor)
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                scheduler.step()
                if i + 1 == trials:
                    break
        """,
    ),
    Case(
        "the caller that sizes the schedule tests `__name__` itself",
        """
        from torch.optim.lr_scheduler import LinearLR

        def run(loader, optimizer, scheduler):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                scheduler.step()

        def main(loader, optimizer):
            scheduler = LinearLR(optimizer, total_iters=len(loader))
            if __name__ == "__main__":
                run(loader, optimizer, scheduler)
        """,
    ),
    Case(
        "its configuration is multiplied by the batches of an epoch",
        """
        def train(config, loader):
            config["step_size"] *= len(loader)
            scheduler = build_scheduler(config, optimizer)
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                scheduler.step()
        """,
    ),
)

test_faults = cases(
    Case(
        "sized in updates, and not also reported as early",
        """
        from torch.optim.lr_scheduler import OneCycleLR

        scheduler = OneCycleLR(optimizer, 0.1, total_steps=len(loader) // accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            scheduler.step()  # error: ACC401
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        from torch.optim.lr_scheduler import OneCycleLR

        scheduler = OneCycleLR(optimizer, 0.1, total_steps=len(loader) // accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "its unit is not visible",
        """
        def train(model, loader, optimizer, scheduler, accum):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                if scheduler is not None:
                    scheduler.step()  # warning: ACC401
        """,
        unsafe="""
        def train(model, loader, optimizer, scheduler, accum):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    if scheduler is not None:
                        scheduler.step()
                    optimizer.zero_grad()
        """,
    ),
)

test_beside_deepspeeds_engine = cases(
    Case(
        "the engine has one scheduler and the loop another",
        """
        import deepspeed

        config = {"gradient_accumulation_steps": 8}
        engine, _, _, _ = deepspeed.initialize(model=model, config=config)
        for x, y in loader:
            engine.backward(criterion(engine(x), y))
            closes = engine.is_gradient_accumulation_boundary()
            engine.step()
            if closes:
                scheduler.step()
        """,
    ),
    Case(
        "the engine alone steps it",
        """
        import deepspeed

        config = {"gradient_accumulation_steps": 8}
        engine, _, _, _ = deepspeed.initialize(model=model, lr_scheduler=scheduler, config=config)
        for x, y in loader:
            engine.backward(criterion(engine(x), y))
            engine.step()
            print(scheduler.get_last_lr())
        """,
    ),
    Case(
        "the loop steps it only without the engine",
        """
        import deepspeed

        if args.deepspeed:
            config = {"gradient_accumulation_steps": 8}
            model = deepspeed.initialize(model=model, lr_scheduler=scheduler, config=config)[0]
        for x, y in loader:
            loss = criterion(model(x), y)
            if args.deepspeed:
                model.backward(loss)
                model.step()
            else:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        """,
    ),
    Case(
        "both step it",
        """
        import deepspeed

        config = {"gradient_accumulation_steps": 8}
        engine, _, _, _ = deepspeed.initialize(model=model, lr_scheduler=scheduler, config=config)
        for x, y in loader:
            engine.backward(criterion(engine(x), y))
            engine.step()
            scheduler.step()  # error: ACC401
        """,
        unsafe="""
        import deepspeed

        config = {"gradient_accumulation_steps": 8}
        engine, _, _, _ = deepspeed.initialize(model=model, lr_scheduler=scheduler, config=config)
        for x, y in loader:
            engine.backward(criterion(engine(x), y))
            engine.step()
        """,
        says="the engine steps this scheduler too",
    ),
    Case(
        "the call also serves the run without the engine",
        """
        import deepspeed

        if args.deepspeed:
            config = {"gradient_accumulation_steps": 8}
            model = deepspeed.initialize(model=model, lr_scheduler=scheduler, config=config)[0]
        for x, y in loader:
            loss = criterion(model(x), y)
            if args.deepspeed:
                model.backward(loss)
                model.step()
            else:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()  # error: ACC401
        """,
        no_fix=True,
    ),
)

test_two_engines = cases(
    Case(
        "each engine steps its own scheduler once",
        """
        from accelerate import Accelerator, DeepSpeedPlugin

        first = Accelerator(deepspeed_plugins=plugins)
        second = Accelerator()
        a_optimizer, b_optimizer = Adam(a.parameters()), Adam(b.parameters())
        a_scheduler, b_scheduler = StepLR(a_optimizer, 10), StepLR(b_optimizer, 10)
        a, a_optimizer, a_scheduler = first.prepare(a, a_optimizer, a_scheduler)
        b, b_optimizer, b_scheduler = second.prepare(b, b_optimizer, b_scheduler)
        for batch in loader:
            with first.accumulate(a, b):
                first.backward(a(batch).loss)
                a_scheduler.step()
                second.backward(b(batch).loss)
                b_scheduler.step()
        """,
        unread=True,
    ),
)

test_a_loss_that_is_multiplied = cases(
    Case(
        "the factor is no N that the length is divided by",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, total_iters=len(loader) * accum)
        for xs, ys in loader:
            for start in range(0, len(xs), 16):
                x, y = xs[start : start + 16], ys[start : start + 16]
                (criterion(model(x), y) * accum).backward()
                scheduler.step()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
)
