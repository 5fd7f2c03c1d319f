"""Faults whose most obvious fix would crash the loop or harm its training."""

from .harness import Case, cases

test_tempting_fixes = cases(
    Case(
        "unscale must not run once for each group",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            for group in optimizer.param_groups:
                clip_grad_norm_(group["params"], 1.0)  # error: ACC303
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            for group in optimizer.param_groups:
                clip_grad_norm_(group["params"], 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "unscale must not run once for each parameter",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            for p in model.parameters():
                clip_grad_norm_(p, 1.0)  # error: ACC303
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            for p in model.parameters():
                clip_grad_norm_(p, 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "the clip covers two optimizers",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            opt_a.zero_grad()
            opt_b.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC303
            scaler.step(opt_a)
            scaler.step(opt_b)
            scaler.update()
        """,
        no_fix=True,
    ),
    Case(
        "a test of the counter is nested in the guard",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                if i % 1000 == 0:
                    torch.save(model.state_dict(), path)
        """,
        safe="""
        import torch

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                if (i + 1) % 1000 == 0:
                    torch.save(model.state_dict(), path)
        """,
    ),
    Case(
        "the guard also skips a loss that is not finite",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum == 0 and torch.isfinite(loss):
                optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "the clear also removes the gradients of another loop",
        """
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()  # error: ACC101
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
            for x, y in val_loader:
                x.requires_grad_()
                criterion(model(x), y).backward()
                saliency.append(x.grad)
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
        "zero switches accumulation off",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
            if args.accum > 0:
                if (i + 1) % args.accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            else:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "a masked mean",
        """
        import torch.nn.functional as F

        for i, (x, y, mask) in enumerate(loader):
            losses = F.cross_entropy(model(x), y, reduction="none")
            loss = (losses * mask).sum() / mask.sum()
            (loss / accum).backward()  # warning: ACC203
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
        select=("ACC203",),
    ),
    Case(
        "unscale comes after the clip",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC303
            scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "a fault in a helper stands at the call that leads there",
        """
        import steps

        for i, (x, y) in enumerate(loader):
            steps.propagate(criterion(model(x), y) / accum, optimizer)  # error: ACC101
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        no_fix=True,
        files={
            "steps.py": """
            def propagate(loss, optimizer):
                optimizer.zero_grad()
                loss.backward()
            """,
        },
    ),
    Case(
        "each precision has its own backward under the guard",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if (i + 1) % accum == 0:
                if args.amp:
                    scaler.scale(loss).backward()  # error: ACC105
                    scaler.step(optimizer)
                    scaler.update()
                else:
                    loss.backward()  # error: ACC105
                    optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the guard also tests the phase",
        """
        import torch

        for phase in ["train", "val"]:
            for i, (x, y) in enumerate(loaders[phase]):
                with torch.set_grad_enabled(phase == "train"):
                    loss = criterion(model(x), y) / accum
                if phase == "train" and (i + 1) % accum == 0:
                    loss.backward()  # error: ACC105
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the guard also tests a training flag",
        """
        def run(model, loader, optimizer, accum, training):
            for i, (x, y) in enumerate(loader):
                loss = criterion(model(x), y) / accum
                if training and (i + 1) % accum == 0:
                    loss.backward()  # error: ACC105
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the batch says when to step",
        """
        def train(loader):
            for x, y, do_step in loader:
                criterion(model(x), y).backward()  # error: ACC102
                if do_step:
                    optimizer.step()
        """,
        safe="""
        def train(loader):
            for x, y, do_step in loader:
                criterion(model(x), y).backward()
                if do_step:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a call says when to step",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            if should_update():
                optimizer.step()
        """,
        safe="""
        for x, y in loader:
            criterion(model(x), y).backward()
            if should_update():
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the optimizer may be None",
        """
        def run(model, loader, optimizer=None):
            for x, y in loader:
                loss = criterion(model(x), y)
                loss.backward()  # error: ACC102
                if optimizer is not None:
                    optimizer.step()
        """,
        safe="""
        def run(model, loader, optimizer=None):
            for x, y in loader:
                loss = criterion(model(x), y)
                loss.backward()
                if optimizer is not None:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a bare remainder beside a flush",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum or i + 1 == len(loader):
                optimizer.step()  # error: ACC105
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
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
        "the norm is read after the step",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()  # error: ACC103
            print(norm)
            if (i + 1) % accum == 0:
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "an overflow skips the update of the scaler",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            norm = clip_grad_norm_(model.parameters(), 1.0)  # error: ACC303
            if not torch.isfinite(norm):
                continue
            scaler.step(optimizer)
            scaler.update()
        """,
        no_fix=True,
    ),
    Case(
        "the model has more weights than the optimizer",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        optimizer = torch.optim.SGD(model.head.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            model.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        import torch
        from torch.nn.utils import clip_grad_norm_

        optimizer = torch.optim.SGD(model.head.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                model.zero_grad()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a break follows the step",
        """
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()  # error: ACC101
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    if i > max_steps:
                        break
                    scheduler.step()
        """,
        safe="""
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                    if i > max_steps:
                        break
                    scheduler.step()
        """,
    ),
    Case(
        "a test of the counter follows an early continue",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum != 0:
                continue
            optimizer.step()  # warning: ACC104
            optimizer.zero_grad()
            if i % eval_every == 0:
                evaluate(model)
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum != 0:
                continue
            optimizer.step()
            optimizer.zero_grad()
            if (i + 1) % eval_every == 0:
                evaluate(model)
        """,
    ),
    Case(
        "the counter also ends the loop",
        """
        step = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            if step % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                if step == 0:
                    print("first")
                if step == max_steps:
                    break
            step += 1
        """,
        no_fix=True,
    ),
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
        select=("ACC106",),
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
        select=("ACC106",),
    ),
)
