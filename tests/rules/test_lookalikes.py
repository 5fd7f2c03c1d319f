"""Correct code that resembles a fault."""

from .harness import Case, cases

test_lookalikes = cases(
    Case(
        "the loader's length is divided by a literal N smaller than the batch size",
        """
        from torch.optim.lr_scheduler import CosineAnnealingLR
        from torch.utils.data import DataLoader

        loader = DataLoader(dataset, batch_size=16)
        scheduler = CosineAnnealingLR(optimizer, T_max=len(loader) // 4)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 4).backward()
            if (i + 1) % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        """,
    ),
    Case(
        "a resumed run skips batches",
        """
        for i, (x, y) in enumerate(loader):
            if to_skip > 0:
                to_skip -= 1
                continue
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the epoch's length is a quotient of the dataset's",
        """
        def train(model, dataset, optimizer, accum):
            batch_size = 12
            batches = len(dataset) // batch_size
            for i in range(batches):
                x = dataset[i * batch_size : (i + 1) * batch_size]
                (criterion(model(x)) / accum).backward()
                if (i + 1) % accum == 0 or i + 1 == batches:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a meter is named after the scaler",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            scaler_meter.update(loss_scale)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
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
)
