from .harness import Case, cases

test_all = cases(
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
        "summed until the guard",
        """
        total = 0
        for i, (x, y) in enumerate(loader):
            total += criterion(model(x), y)  # warning: ACC601
            if (i + 1) % accum == 0:
                (total / accum).backward()
                optimizer.step()
                optimizer.zero_grad()
                total = 0
        """,
    ),
    Case(
        "a contrastive loss over the window",
        """
        import torch

        features = []
        for i, x in enumerate(loader):
            features.append(model(x))
            if (i + 1) % accum == 0:
                contrastive_loss(torch.cat(features)).backward()
                optimizer.step()
                optimizer.zero_grad()
                features = []
        """,
    ),
    Case(
        "summed in an inner loop",
        """
        for step in range(steps):
            optimizer.zero_grad()
            total = 0
            for _ in range(accum):
                x, y = next(batches)
                total = total + criterion(model(x), y) / accum  # warning: ACC601
            total.backward()
            optimizer.step()
        """,
    ),
    Case(
        "a total of the loss times the batch size",
        """
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss * len(x)  # note: ACC602
        """,
    ),
    Case(
        "a list in validation",
        """
        history = []
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in val_loader:
                history.append(criterion(model(x), y))  # warning: ACC602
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
        "the total is handed to code that cannot be read",
        """
        import torch.nn.functional as F

        for it in range(iters):
            meta_loss = 0
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward(retain_graph=True)
                optimizer.step()
                meta_loss += loss
            meta_learner.adapt(meta_loss)
        """,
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
        select=('ACC203',),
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
    ),
    Case(
        "unscale runs if the scaler is enabled",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if scaler.is_enabled():
                scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "warm-up passes are discarded before training",
        """
        for _ in range(3):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
        optimizer.zero_grad()
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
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

        loader = DataLoader(dataset, sampler=torch.utils.data.RandomSampler(dataset, replacement=True))
        for epoch in range(epochs):
            x, y = next(iter(loader))
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a guard with a literal period of one",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            if i % 1 == 0:
                optimizer.step()
        """,
    ),
    Case(
        "the Accelerator is given a literal one",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=1)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            optimizer.zero_grad()
            accelerator.backward(criterion(model(x), y))
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "the guard counts samples in literals",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 4).backward()
            if ((i + 1) * 16) % 64 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a scaler of rewards",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            reward_scaler.update(y)
            y = reward_scaler.scale(y)
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a scaler of values",
        """
        import torch.nn.functional as F
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            value = value_scaler.scale(model(x))
            F.mse_loss(value, y).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "only labels and a mask come from the earlier forward",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        for x, y in loader:
            out = model(x)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
            mask = (out > 0.5).float()
            _, labels = torch.max(out, 1)
            optimizer.zero_grad()
            (criterion(model(x), labels) * mask).mean().backward()
            optimizer.step()
        """,
    ),
    Case(
        "lr divided in groups",
        """
        for i, (x, y) in enumerate(loader):
            for g in optimizer.param_groups:
                g["lr"] = lr_at(i) / accum
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "lr divided in group dicts",
        """
        import torch

        optimizer = torch.optim.SGD([{"params": model.parameters(), "lr": args.lr / args.accum}])
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "ema decay adjusted",
        """
        ema = ModelEma(model, decay=0.999 ** (1 / accum))
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            ema.update(model)
        """,
    ),
    Case(
        "clip of input gradient inside window",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            delta = torch.zeros_like(x, requires_grad=True)
            (criterion(model(x + delta), y) / accum).backward()
            clip_grad_norm_([delta], 1.0)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "generator clears",
        """
        def batches(loader, optimizer):
            for b in loader:
                optimizer.zero_grad()
                yield b
        for x, y in batches(loader, optimizer):
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "local sgd averaging params",
        """
        import torch.distributed as dist
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            with model.no_sync():
                criterion(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
            if (i + 1) % period == 0:
                for p in model.parameters():
                    dist.all_reduce(p.data)
        """,
    ),
    Case(
        "a network without autograd",
        """
        for x, y in loader:
            loss = criterion(model.forward(x), y)
            model.backward()
            optimizer.step()
        """,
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
        "parentheses are missing beside a flush",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i + 1 % accum == 0 or i + 1 == len(loader):  # error: ACC105
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a part of the model is frozen by clearing it",
        """
        import torch

        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            model.backbone.zero_grad()
            optimizer.step()
        """,
    ),
    Case(
        "prompt tuning clears the frozen model",
        """
        def train(model, prompt, optimizer):
            for i, (x, y) in enumerate(loader):
                (criterion(model(prompt, x), y) / accum).backward()
                model.zero_grad()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "labels are made like the earlier score",
        """
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real in loader:
            fake = generator(noise())
            score = critic(fake.detach())
            opt_d.zero_grad()
            criterion(score, torch.zeros_like(score)).backward()
            opt_d.step()
            opt_g.zero_grad()
            criterion(critic(fake), torch.ones_like(score)).backward()
            opt_g.step()
        """,
    ),
    Case(
        "the target is computed under no_grad",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        for x, y in loader:
            out = model(x)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
            with torch.no_grad():
                target = out.softmax(-1) * 2
            optimizer.zero_grad()
            criterion(model(x), target).backward()
            optimizer.step()
        """,
    ),
    Case(
        "an action is sampled from the earlier output",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        for x, y in loader:
            out = model(x)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
            action = torch.multinomial(out, 1)
            optimizer.zero_grad()
            criterion(model(x), action).backward()
            optimizer.step()
        """,
    ),
    Case(
        "an accuracy has no graph",
        """
        import torch.nn.functional as F

        accs = []
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        for x, y in val_loader:
            _, pred = model(x).topk(1)
            accs.append(pred.eq(y).float().mean())
        """,
    ),
    Case(
        "total under no_grad after backward",
        """
        import torch
        import torch.nn.functional as F

        total = 0
        for x, y in loader:
            loss = F.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            with torch.no_grad():
                total += loss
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
        "the model is given the count of the window",
        """
        for i, batch in enumerate(loader):
            model(**batch, num_items_in_batch=counts[i // accum]).loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "criterion constructed with N",
        """
        criterion = ScaledLoss(scale=1 / accum)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a counter above N minus one",
        """
        n = 0
        for x, y in loader:
            (criterion(model(x), y) / 32).backward()
            n += 1
            if n > 31:
                optimizer.step()
                optimizer.zero_grad()
                n = 0
        """,
    ),
    Case(
        "multi task, each loader one batch",
        """
        for step in range(steps):
            optimizer.zero_grad()
            for name, it in iterators.items():
                x, y = next(it)
                criterion(model(x), y).backward()
            optimizer.step()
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
        "a mean of two terms in a window of two",
        """
        for i, (x, y) in enumerate(loader):
            loss = (criterion(model(x), y) + criterion(model(x2), y)) / 2
            (loss / 2).backward()
            if (i + 1) % 2 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a mean of two terms is not divided by the window",
        """
        for i, (x, y) in enumerate(loader):
            loss = (criterion(model(x), y) + criterion(model(x2), y)) / 2
            loss.backward()
            if (i + 1) % 8 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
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
        select=('ACC106',),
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
        select=('ACC106',),
    ),
)
