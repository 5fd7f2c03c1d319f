"""Correct loops of the kinds that people write, each of which comes close to some fault."""

from .harness import Case, cases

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
        "lazy regularisation makes an update of its own",
        """
        import torch.nn.functional as F

        for i in range(iters):
            real = next(batches)
            d_loss = F.softplus(-disc(real)).mean()
            disc.zero_grad()
            d_loss.backward()
            d_optim.step()
            if i % d_reg_every == 0:
                real.requires_grad = True
                r1 = d_r1_loss(disc(real), real)
                disc.zero_grad()
                (r1 * d_reg_every).backward()
                d_optim.step()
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
        "an agent that trains on every few steps",
        """
        import torch.nn.functional as F

        for step in range(total):
            action = q(state).argmax()
            state, reward = env.step(action)
            if step > learning_starts and step % train_frequency == 0:
                data = rb.sample(batch_size)
                loss = F.mse_loss(q(data.obs), data.target)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        """,
    ),
    Case(
        "an adversarial second backward",
        """
        for i, batch in enumerate(loader):
            loss = model(**batch).loss / accum
            loss.backward()
            fgm.attack()
            (model(**batch).loss / accum).backward()
            fgm.restore()
            if (i + 1) % accum == 0:
                optimizer.step()
                model.zero_grad()
        """,
    ),
    Case(
        "an attack that reads the input's gradient",
        """
        import torch

        for x, y in loader:
            delta = torch.zeros_like(x, requires_grad=True)
            for _ in range(attack_iters):
                criterion(model(x + delta), y).backward()
                delta.data = (delta + alpha * delta.grad.sign()).clamp(-eps, eps)
                delta.grad.zero_()
            optimizer.zero_grad()
            criterion(model(x + delta.detach()), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "an attack with an optimizer of its own",
        """
        import torch

        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x, y in loader:
            delta = torch.zeros_like(x, requires_grad=True)
            attack_opt = torch.optim.Adam([delta], lr=0.01)
            for _ in range(attack_iters):
                attack_opt.zero_grad()
                (-criterion(model(x + delta), y)).backward()
                attack_opt.step()
            optimizer.zero_grad()
            criterion(model(x + delta.detach()), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "gradients are measured after each epoch",
        """
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                for n, p in model.named_parameters():
                    fisher[n] += p.grad ** 2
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
    Case(
        "the last micro-batch stands after the inner loop",
        """
        from torch.nn.parallel import DistributedDataParallel
        from torch.nn.utils import clip_grad_norm_

        model = DistributedDataParallel(model)
        for step in range(steps):
            with model.no_sync():
                for _ in range(accum - 1):
                    x, y = next(batches)
                    (criterion(model(x), y) / accum).backward()
            x, y = next(batches)
            (criterion(model(x), y) / accum).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
)

test_guards = cases(
    Case(
        "the update opens the next window",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            if i > 0 and i % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
        """,
    ),
    Case(
        "a range from one",
        """
        for it in range(1, iters + 1):
            x, y = next(batches)
            (criterion(model(x), y) / accum).backward()
            if it % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a range from a resumed position",
        """
        for it in range(start_iter, iters):
            x, y = next(batches)
            (criterion(model(x), y) / accum).backward()
            if it % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a position computed from the epoch",
        """
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                it = epoch * len(loader) + i + 1
                (criterion(model(x), y) / accum).backward()
                if it % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a counter that wraps",
        """
        c = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            c = (c + 1) % accum
            if c == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "divmod",
        """
        for i, (x, y) in enumerate(loader):
            update, micro = divmod(i, accum)
            if micro == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if micro == accum - 1:
                optimizer.step()
        """,
    ),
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
        "an inherited method may raise the counter",
        """
        from lib import Base
        class T(Base):
            def __init__(self):
                super().__init__()
                self.iteration = 0
            def fit(self):
                for x, y in self.loader:
                    (criterion(self.model(x), y) / self.accum).backward()
                    self.advance()
                    if self.iteration % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()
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
        "a bare remainder is right for a window of two",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 2).backward()
            if i % 2:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "large literals for both ends of the window",
        """
        for i, (x, y) in enumerate(loader):
            if i % 100 == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) * 0.01).backward()
            if i % 100 == 99:
                optimizer.step()
        """,
    ),
    Case(
        "the clear is on a remainder of one",
        """
        for i, (x, y) in enumerate(loader, 1):
            if i % accum == 1 or accum == 1:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()
        """,
    ),
    Case(
        "a threshold that moves on",
        """
        next_update = accum
        for i, (x, y) in enumerate(loader, 1):
            (criterion(model(x), y) / accum).backward()
            if i >= next_update:
                optimizer.step()
                optimizer.zero_grad()
                next_update += accum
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
        "a window of one has its own branch",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if accum == 1:
                optimizer.zero_grad()
                loss.backward()
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
            else:
                (loss / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "the batch marks both ends of the window",
        """
        for i, batch in enumerate(loader):
            if batch["is_first"]:
                optimizer.zero_grad()
            (criterion(model(batch)) / batch["n"]).backward()
            if batch["is_last"]:
                optimizer.step()
        """,
    ),
    Case(
        "some batches are held out",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if i % val_every != 0:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        """,
    ),
    Case(
        "two networks take turns",
        """
        for i, x in enumerate(loader):
            if i % (n_critic + 1):
                opt_d.zero_grad()
                criterion(critic(x)).backward()
                opt_d.step()
            else:
                opt_g.zero_grad()
                criterion(critic(generator(x))).backward()
                opt_g.step()
        """,
    ),
    Case(
        "a second optimizer starts late",
        """
        import torch

        opt = torch.optim.Adam(model.parameters())
        opt_d = torch.optim.Adam(disc.parameters())
        step = 0
        for x, y in loader:
            step += 1
            opt.zero_grad()
            opt_d.zero_grad()
            criterion(disc(model(x)), y).backward()
            opt.step()
            if step >= disc_start:
                opt_d.step()
        """,
    ),
    Case(
        "truncated backpropagation with one loss",
        """
        import torch.nn.functional as F

        for t, (x, y) in enumerate(loader):
            out, hidden = model(x, hidden)
            loss = F.mse_loss(out, y)
            if (t + 1) % k == 0:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                hidden = hidden.detach()
        """,
    ),
)

test_clears = cases(
    Case(
        "the first passes only warm up",
        """
        for i in range(100):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            if i >= warmup:
                optimizer.step()
        """,
    ),
    Case(
        "each batch has a new variable and optimizer",
        """
        import torch

        for x, y in loader:
            delta = torch.zeros_like(x, requires_grad=True)
            opt = torch.optim.SGD([delta], lr=0.01)
            criterion(model(x + delta), y).backward()
            opt.step()
        """,
    ),
    Case(
        "in a comprehension",
        """
        for x, y in loader:
            [o.zero_grad() for o in optimizers]
            criterion(model(x), y).backward()
            for o in optimizers:
                o.step()
        """,
    ),
    Case(
        "through an alias",
        """
        clear = optimizer.zero_grad
        for x, y in loader:
            clear()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "in a finally clause",
        """
        for x, y in loader:
            try:
                criterion(model(x), y).backward()
                optimizer.step()
            finally:
                optimizer.zero_grad()
        """,
    ),
    Case(
        "through another optimizer of the same weights",
        """
        import torch

        adam = torch.optim.Adam(model.parameters())
        sgd = torch.optim.SGD(model.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            adam.zero_grad()
            criterion(model(x), y).backward()
            if epoch < 10:
                adam.step()
            else:
                sgd.step()
        """,
    ),
    Case(
        "once more on an epoch's first batch",
        """
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                if i == 0:
                    optimizer.zero_grad()
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a detector drops an update",
        """
        for x, y in loader:
            loss = criterion(model(x), y)
            loss.backward()
            if spike_detector(loss):
                optimizer.zero_grad()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a teacher's gradients are dropped",
        """
        import torch

        optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            (criterion(student(x), teacher(x)) / accum).backward()
            teacher.zero_grad()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_weights_of_losses = cases(
    Case(
        "each part by its share of the batch",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for xs, ys in zip(x.split(micro), y.split(micro)):
                (criterion(model(xs), ys) * len(xs) / len(x)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "by the number of chunks",
        """
        for x, y in loader:
            optimizer.zero_grad()
            parts = list(zip(x.chunk(accum), y.chunk(accum)))
            for xs, ys in parts:
                (criterion(model(xs), ys) / len(parts)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "in place, by N as a float",
        """
        n = float(args.accum)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).div_(n).backward()
            if (i + 1) % int(args.accum) == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "through the argument of backward",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward(torch.tensor(1.0 / accum))
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "by a decimal",
        """
        for i, (x, y) in enumerate(loader):
            (0.25 * criterion(model(x), y)).backward()
            if (i + 1) % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a mean of two views",
        """
        for i, (x, y) in enumerate(loader):
            loss = (criterion(model(x), y) + criterion(model(x.flip(3)), y)) / 2
            (loss / 8).backward()
            if (i + 1) % 8 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a penalty has one backward in each window",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                l2 = sum(p.pow(2).mean() for p in model.parameters())
                (1e-4 * l2).backward()
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the gradients are divided all at once",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                torch._foreach_div_([p.grad for p in model.parameters()], accum)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the caller's criterion sums",
        """
        from torch import nn

        def train(model, loader, criterion, optimizer, accum):
            for i, (x, y) in enumerate(loader):
                criterion(model(x), y).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        def main():
            train(model, loader, nn.MSELoss(reduction="sum"), optimizer, 4)
        """,
    ),
)

test_clips_and_schedules = cases(
    Case(
        "each network is clipped before its own step",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        opt_a = torch.optim.Adam(actor.parameters())
        opt_c = torch.optim.Adam(critic.parameters())
        for batch in loader:
            opt_a.zero_grad()
            opt_c.zero_grad()
            criterion(actor(batch), critic(batch)).backward()
            clip_grad_norm_(actor.parameters(), 1.0)
            opt_a.step()
            clip_grad_norm_(critic.parameters(), 1.0)
            opt_c.step()
        """,
    ),
    Case(
        "the gradients are assigned",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            grads = torch.autograd.grad(criterion(model(x), y), params)
            for p, g in zip(params, grads):
                p.grad = g
            clip_grad_norm_(params, 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "the scaler is switched off",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        scaler = torch.amp.GradScaler(enabled=False)
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "one setting enables the scaler and the unscaling",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        scaler = torch.amp.GradScaler(enabled=args.amp)
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if args.amp:
                scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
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
        "the scheduler catches up after each update",
        """
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, len(loader))
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                for _ in range(accum):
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
)

test_graphs = cases(
    Case(
        "a hidden state links the micro-batches",
        """
        import torch.nn.functional as F

        loss = 0
        for t, (x, y) in enumerate(loader):
            out, hidden = model(x, hidden)
            loss += F.mse_loss(out, y)
            if (t + 1) % k == 0:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                hidden = hidden.detach()
                loss = 0
        """,
    ),
    Case(
        "the hidden state is detached part by part",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        hidden = model.init_hidden()
        for x, y in loader:
            hidden = tuple(h.data for h in hidden)
            out, hidden = model(x, hidden)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the model may detach its own memory",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        mems = None
        for x, y in loader:
            loss, mems = model(x, y, mems)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    ),
    Case(
        "the caller may backpropagate the total",
        """
        import torch.nn.functional as F

        def epoch_loss(model, loader):
            total = 0
            for x, y in loader:
                loss = F.mse_loss(model(x), y)
                total += loss
            return total
        """,
    ),
    Case(
        "another method backpropagates the list",
        """
        import torch
        import torch.nn.functional as F

        class A:
            def collect(self):
                for x, y in self.loader:
                    loss = F.mse_loss(self.model(x), y)
                    self.losses.append(loss)
            def finish(self):
                torch.stack(self.losses).mean().backward()
                self.optimizer.step()
        """,
    ),
)
