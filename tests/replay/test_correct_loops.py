"""Correct loops that concern no one rule: each must be understood, and lint clean."""

from rules.harness import Case, cases

test_whole_recipes = cases(
    Case(
        "an inner loop that fetches ahead, with an optional clip",
        """
        import torch

        scaler = torch.amp.GradScaler(enabled=(dtype == "float16"))
        X, Y = get_batch("train")
        while True:
            for g in optimizer.param_groups:
                g["lr"] = get_lr(iter_num)
            for micro_step in range(gas):
                if ddp:
                    model.require_backward_grad_sync = micro_step == gas - 1
                with ctx:
                    logits, loss = model(X, Y)
                    loss = loss / gas
                X, Y = get_batch("train")
                scaler.scale(loss).backward()
            if grad_clip != 0.0:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), grad_clip)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad(set_to_none=True)
            iter_num += 1
        """,
    ),
    Case(
        "N grows during warm-up",
        """
        import torch

        last_opt_step = -1
        accumulate = max(round(nbs / batch_size), 1)
        for epoch in range(epochs):
            optimizer.zero_grad()
            for i, (imgs, targets) in enumerate(loader):
                ni = i + nb * epoch
                if ni <= nw:
                    accumulate = max(1, np.interp(ni, xi, [1, nbs / batch_size]).round())
                loss = criterion(model(imgs), targets) * imgs.shape[0]
                scaler.scale(loss).backward()
                if ni - last_opt_step >= accumulate:
                    scaler.unscale_(optimizer)
                    torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=10.0)
                    scaler.step(optimizer)
                    scaler.update()
                    optimizer.zero_grad()
                    ema.update(model)
                    last_opt_step = ni
            scheduler.step()
        """,
    ),
    Case(
        "Accelerate with a gathered loss and a weight average",
        """
        import torch.nn.functional as F
        from accelerate import Accelerator

        def main(args):
            accelerator = Accelerator(gradient_accumulation_steps=args.gas)
            unet, optimizer, loader = accelerator.prepare(unet, optimizer, loader)
            for epoch in range(epochs):
                train_loss = 0.0
                for step, batch in enumerate(loader):
                    with accelerator.accumulate(unet):
                        loss = F.mse_loss(unet(batch).sample.float(), target.float())
                        avg_loss = accelerator.gather(loss.repeat(args.bs)).mean()
                        train_loss += avg_loss.item() / args.gas
                        accelerator.backward(loss)
                        if accelerator.sync_gradients:
                            accelerator.clip_grad_norm_(unet.parameters(), 1.0)
                        optimizer.step()
                        optimizer.zero_grad()
                    if accelerator.sync_gradients:
                        ema_unet.step(unet.parameters())
        """,
    ),
    Case(
        "a GAN in Lightning",
        """
        from lightning import LightningModule

        class M(LightningModule):
            def training_step(self, batch, batch_idx):
                opt_g, opt_d = self.optimizers()
                self.toggle_optimizer(opt_g)
                self.manual_backward(self.g_loss(batch))
                opt_g.step()
                opt_g.zero_grad()
                self.untoggle_optimizer(opt_g)
                self.toggle_optimizer(opt_d)
                self.manual_backward(self.d_loss(batch))
                opt_d.step()
                opt_d.zero_grad()
                self.untoggle_optimizer(opt_d)
                if self.trainer.is_last_batch:
                    self.lr_schedulers().step()
        """,
    ),
    Case(
        "a GAN under one accumulate block",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=gas)
        g, d, opt_g, opt_d = accelerator.prepare(g, d, opt_g, opt_d)
        for x in loader:
            with accelerator.accumulate(g, d):
                fake = g(x)
                accelerator.backward(criterion(d(fake.detach()), x))
                opt_d.step()
                opt_d.zero_grad()
                d.requires_grad_(False)
                accelerator.backward(criterion(d(fake), x))
                d.requires_grad_(True)
                opt_g.step()
                opt_g.zero_grad()
        """,
    ),
    Case(
        "a GAN that freezes its critic and accumulates",
        """
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for i, real in enumerate(loader):
            fake = generator(noise())
            for p in critic.parameters():
                p.requires_grad = True
            (criterion(critic(fake.detach()), critic(real)) / accum).backward()
            for p in critic.parameters():
                p.requires_grad = False
            (criterion(critic(fake), ones) / accum).backward()
            if (i + 1) % accum == 0:
                opt_d.step()
                opt_g.step()
                opt_d.zero_grad()
                opt_g.zero_grad()
        """,
    ),
    Case(
        "three optimizers of an actor-critic method",
        """
        import torch
        import torch.nn.functional as F

        q_opt = torch.optim.Adam(q.parameters())
        pi_opt = torch.optim.Adam(actor.parameters())
        a_opt = torch.optim.Adam([log_alpha])
        for step in range(steps):
            s, a, t = buffer.sample()
            pi, logp = actor(s)
            q_opt.zero_grad()
            F.mse_loss(q(s, a), t).backward()
            q_opt.step()
            pi_opt.zero_grad()
            (alpha * logp - q(s, pi)).mean().backward()
            pi_opt.step()
            a_opt.zero_grad()
            (-log_alpha * (logp + target_entropy).detach()).mean().backward()
            a_opt.step()
            alpha = log_alpha.exp().item()
        """,
    ),
    Case(
        "one update for the whole epoch",
        """
        for epoch in range(epochs):
            optimizer.zero_grad()
            for x, y in loader:
                (criterion(model(x), y) / len(loader)).backward()
            optimizer.step()
            scheduler.step()
        """,
    ),
)

test_counting_micro_batches = cases(
    Case(
        "the length of a list counts",
        """
        losses = []
        for x, y in loader:
            loss = criterion(model(x), y) / accum
            loss.backward()
            losses.append(loss.item())
            if len(losses) == accum:
                optimizer.step()
                optimizer.zero_grad()
                losses.clear()
        """,
    ),
    Case(
        "a counter in a dict",
        """
        state = {"n": 0}
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            state["n"] += 1
            if state["n"] % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a closure raises the counter",
        """
        def train():
            n = 0
            def tick():
                nonlocal n
                n += 1
            for x, y in loader:
                (criterion(model(x), y) / accum).backward()
                tick()
                if n % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "itertools counts",
        """
        import itertools
        counter = itertools.count(1)
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            if next(counter) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "itertools makes the windows",
        """
        import itertools
        for window in itertools.batched(loader, accum):
            optimizer.zero_grad()
            for x, y in window:
                (criterion(model(x), y) / len(window)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the guard counts samples",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) * args.bs / args.total).backward()
            if (i + 1) * args.bs % args.total == 0:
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
)

test_calls_named_train = cases(
    Case(
        "the epoch loop calls a training function of another file",
        """
        from engine import train_one_epoch

        for epoch in range(epochs):
            train_one_epoch(model, loader, optimizer)
        """,
        files={
            "engine.py": """
            def train_one_epoch(model, loader, optimizer):
                for x, y in loader:
                    optimizer.zero_grad()
                    criterion(model(x), y).backward()
                    optimizer.step()
            """
        },
    ),
    Case(
        "a train() call on modules is not the train method of this file",
        """
        class Runner:
            def train(self, encoders, loader, optimizer):
                for epoch in range(self.epochs):
                    for encoder in encoders:
                        encoder.train()
                    for x, y in loader:
                        optimizer.zero_grad()
                        criterion(encoders[0](x), y).backward()
                        optimizer.step()
        """,
    ),
)
