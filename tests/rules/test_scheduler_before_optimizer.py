"""ACC402: the scheduler steps before the optimizer's first update."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "fast-forwarded on resume",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 1000)
        for _ in range(checkpoint["updates"]):
            scheduler.step()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            scheduler.step()
        """,
    ),
    Case(
        "a schedule of the project's own sets the first rate",
        """
        class Noam:
            def __init__(self, optimizer):
                self.optimizer, self.n = optimizer, 0
            def step(self):
                self.n += 1
                for g in self.optimizer.param_groups:
                    g["lr"] = self.n ** -0.5
        scheduler = Noam(optimizer)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            scheduler.step()
            optimizer.step()
        """,
    ),
    Case(
        "the scheduler steps before each epoch but the first",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            if epoch > 0:
                scheduler.step()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "skipped batches fast-forward the scheduler",
        """
        for i, (x, y) in enumerate(loader):
            if i < resume_step:
                if (i + 1) % accum == 0:
                    scheduler.step()
                continue
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the call returns the rate, as none of PyTorch's does",
        """
        def train(scheduler):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                rate = scheduler.step()
                optimizer.step()
        """,
    ),
    Case(
        "it runs on every micro-batch, and the loop has an arm for N = 1",
        """
        scheduler = CosineAnnealingLR(optimizer, T_max=len(loader))
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if accum > 1:
                loss = loss / accum
            loss.backward()
            scheduler.step()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the scheduler is made anew on each batch, for its position",
        """
        for i, (x, y) in enumerate(loader):
            scheduler = PolyLR(optimizer, position=i)
            scheduler.step()
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)

test_faults = cases(
    Case(
        "before each step",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 1000)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                scheduler.step()  # warning: ACC402
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 1000)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "before each epoch",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            scheduler.step()
        """,
    ),
    Case(
        "the epoch may end with continue",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            if epoch % 5:
                continue
            validate(model)
        """,
        safe="""
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 30)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            scheduler.step()
            if epoch % 5:
                continue
            validate(model)
        """,
    ),
    Case(
        "two training loops share an epoch",
        """
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 100)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in extra_loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        safe="""
        from torch.optim.lr_scheduler import StepLR

        scheduler = StepLR(optimizer, 100)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in extra_loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            scheduler.step()
        """,
    ),
    Case(
        "a scheduler that is handed in may be home-made",
        """
        def train(scheduler):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                scheduler.step()  # warning: ACC402
                optimizer.step()
        """,
        unsafe="""
        def train(scheduler):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
                scheduler.step()
        """,
    ),
    Case(
        "a subclass of PyTorch's",
        """
        from torch.optim.lr_scheduler import LambdaLR

        class Warmup(LambdaLR):
            pass

        scheduler = Warmup(optimizer, rate)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            scheduler.step()  # warning: ACC402
            optimizer.step()
        """,
        safe="""
        from torch.optim.lr_scheduler import LambdaLR

        class Warmup(LambdaLR):
            pass

        scheduler = Warmup(optimizer, rate)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            scheduler.step()
        """,
    ),
)

test_once_an_epoch_among_other_code = cases(
    Case(
        "it waits until the warm-up is over",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for epoch in range(epochs):
            if epoch >= args.warm_up:
                scheduler.step()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the log keeps the rate that the epoch had",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            print(optimizer.param_groups[0]["lr"])
        """,
        safe="""
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            print(optimizer.param_groups[0]["lr"])
            scheduler.step()
        """,
    ),
    Case(
        "the epoch is counted by the scheduler",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for _ in range(epochs):
            scheduler.step()  # warning: ACC402
            epoch = scheduler.last_epoch
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        no_fix=True,
        obstacle="takes its count",
    ),
    Case(
        "a return ends each epoch",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)

        def train():
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
                if is_enough(x):
                    return

        for epoch in range(epochs):
            train()
        """,
        unsafe="""
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)

        def train():
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
                if is_enough(x):
                    return
            scheduler.step()

        for epoch in range(epochs):
            train()
        """,
        obstacle="the `return`",
    ),
)

test_schedules_that_may_be_meant_to_step_first = cases(
    Case(
        "its position is set by hand",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        scheduler.last_epoch = start - 1
        for epoch in range(epochs):
            scheduler.step()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a warm-up would train its first epoch at a rate of 0",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda e: e / 5)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        unsafe="""
        import torch

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda e: e / 5)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            scheduler.step()
        """,
        obstacle="starts at 1",
    ),
    Case(
        "a checkpoint before the log needs the next rate",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            torch.save(scheduler.state_dict(), path)
            print(scheduler.get_last_lr())
        """,
        unsafe="""
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            scheduler.step()
            torch.save(scheduler.state_dict(), path)
            print(scheduler.get_last_lr())
        """,
        obstacle="the log would show",
    ),
)

test_counts_that_are_out_of_sight = cases(
    Case(
        "a stored count ends the warm-up",
        """
        def train_step(state, x, y):
            if int(state.done) < state.warm_up:
                set_rate(state)
            else:
                scheduler.step()
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)

test_warm_up_by_micro_batch = cases(
    Case(
        "in the first epoch only",
        """
        import torch

        warm = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=len(loader))
        for epoch in range(3):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                if epoch == 0:
                    warm.step()
        """,
    ),
)

test_other_libraries = cases(
    Case(
        "its first step may set the first rate",
        """
        from warmup import LinearWarmUp

        scheduler = LinearWarmUp(optimizer, 100)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            scheduler.step()
            optimizer.step()
        """,
    ),
)

test_logs_in_helpers = cases(
    Case(
        "another file shows the rate",
        """
        import torch
        from report import log_rate

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                loss = criterion(model(x), y)
                loss.backward()
                optimizer.step()
            log_rate(optimizer)
        """,
        safe="""
        import torch
        from report import log_rate

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                loss = criterion(model(x), y)
                loss.backward()
                optimizer.step()
            log_rate(optimizer)
            scheduler.step()
        """,
        files={"report.py": "def log_rate(optimizer):\n    print(optimizer.param_groups[0])"},
    ),
)


test_checkpoints_inside_the_epoch = cases(
    Case(
        "the saved schedule would be a step behind",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)

        def train():
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            torch.save(scheduler.state_dict(), path)

        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            train()
        """,
        unsafe="""
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)

        def train():
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            torch.save(scheduler.state_dict(), path)

        for epoch in range(epochs):
            train()
            scheduler.step()
        """,
        obstacle="a step behind",
    ),
)


test_a_step_that_starts_late = cases(
    Case(
        "the scheduler stands after it",
        """
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                if epoch > 0:
                    optimizer.step()
            scheduler.step()
        """,
    ),
)


test_in_a_closure = cases(
    Case(
        "the schedule counts L-BFGS's evaluations",
        """
        optimizer = torch.optim.LBFGS([image])
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

        def closure():
            optimizer.zero_grad()
            loss = criterion(model(image), style)
            loss.backward()
            scheduler.step()
            return loss

        for step in range(steps):
            optimizer.step(closure)
        """,
    ),
)


test_a_search_for_the_rate = cases(
    Case(
        "each loss is recorded with its rate",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 1.1)
        for x, y in loader:
            scheduler.step()  # warning: ACC402
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            rates.append(optimizer.param_groups[0]["lr"])
        """,
        unsafe="""
        import torch

        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 1.1)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            scheduler.step()
            rates.append(optimizer.param_groups[0]["lr"])
        """,
        obstacle="next update's",
    ),
)


test_other_logs_of_the_rate = cases(
    Case(
        "a method of the project",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            logger.write(epoch)
        """,
        safe="""
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            logger.write(epoch)
            scheduler.step()
        """,
        files={
            "logs.py": "class Log:\n    def write(self, e):\n        print(self.opt.param_groups)"
        },
    ),
    Case(
        "the state of the optimizer",
        """
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        for epoch in range(epochs):
            scheduler.step()  # warning: ACC402
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            print(optimizer.state_dict()["param_groups"][0]["lr"])
        """,
        obstacle="the log would show",
        unsafe="""
        import torch

        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            scheduler.step()
            print(optimizer.state_dict()["param_groups"][0]["lr"])
        """,
    ),
)
