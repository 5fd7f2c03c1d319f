"""Shapes that training code in the wild has, each cut down to a few lines."""

from .harness import Case, cases

test_shapes = cases(
    Case(
        "a last-batch test that has the same offset is shifted with the guard",
        """
        seen = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            seen += 1
            if (seen + 1) % accum == 0 or (seen + 1) == len(loader):
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
        """,
        safe="""
        seen = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            seen += 1
            if seen % accum == 0 or seen == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the clear goes into the arm that lacks one",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if scaler is not None:
                scaler.scale(loss).backward()  # error: ACC102
            else:
                loss.backward()
            if (i + 1) % accum == 0:
                if scaler is not None:
                    scaler.step(optimizer)
                    scaler.update()
                else:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if scaler is not None:
                scaler.scale(loss).backward()
            else:
                loss.backward()
            if (i + 1) % accum == 0:
                if scaler is not None:
                    scaler.step(optimizer)
                    scaler.update()
                    optimizer.zero_grad()
                else:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "an optional second pass that clears does not excuse the clip",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if args.adversarial:
                for p in model.parameters():
                    p.data.add_(args.radius * p.grad)
                optimizer.zero_grad()
                (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "two schedulers of the same length are each fixed",
        """
        from accelerate import Accelerator
        from transformers import get_scheduler

        accelerator = Accelerator(gradient_accumulation_steps=args.accum)
        opt_a = torch.optim.AdamW(student.parameters())
        opt_b = torch.optim.AdamW(critic.parameters())
        sched_a = get_scheduler("linear", opt_a, 0, args.updates * args.accum)
        sched_b = get_scheduler("linear", opt_b, 0, args.updates * args.accum)
        opt_a, opt_b, sched_a, sched_b = accelerator.prepare(opt_a, opt_b, sched_a, sched_b)
        for x, y in loader:
            with accelerator.accumulate(student, critic):
                accelerator.backward(criterion(student(x), y))
                opt_a.step()
                sched_a.step()  # warning: ACC403
                opt_a.zero_grad()
                accelerator.backward(criterion(critic(x), y))
                opt_b.step()
                sched_b.step()  # warning: ACC403
                opt_b.zero_grad()
        """,
        unsafe="""
        from accelerate import Accelerator
        from transformers import get_scheduler

        accelerator = Accelerator(gradient_accumulation_steps=args.accum)
        opt_a = torch.optim.AdamW(student.parameters())
        opt_b = torch.optim.AdamW(critic.parameters())
        sched_a = get_scheduler("linear", opt_a, 0, args.updates)
        sched_b = get_scheduler("linear", opt_b, 0, args.updates)
        opt_a, opt_b, sched_a, sched_b = accelerator.prepare(opt_a, opt_b, sched_a, sched_b)
        for x, y in loader:
            with accelerator.accumulate(student, critic):
                accelerator.backward(criterion(student(x), y))
                opt_a.step()
                sched_a.step()
                opt_a.zero_grad()
                accelerator.backward(criterion(critic(x), y))
                opt_b.step()
                sched_b.step()
                opt_b.zero_grad()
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
        safe="""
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
    Case(
        "a step that only averages the replicas is no optimizer's",
        """
        from accelerate import Accelerator
        accelerator = Accelerator(gradient_accumulation_steps=args.accum)
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        from accelerate.local_sgd import LocalSGD
        with LocalSGD(accelerator=accelerator, model=model, local_sgd_steps=8) as local_sgd:
            for x, y in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(criterion(model(x), y))
                    optimizer.step()
                    optimizer.zero_grad()
                    local_sgd.step()
        """,
    ),
    Case(
        "a counter that starts at the loader's length has no known phase",
        """
        for epoch in range(1, args.epochs + 1):
            for i, (x, y) in enumerate(loader):
                seen = len(loader) * epoch + i
                (criterion(model(x), y) / args.accum).backward()
                if seen % args.accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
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
        "a warm-up times N is converted with a length made from the loader",
        """
        from accelerate import Accelerator
        from transformers import get_linear_schedule_with_warmup
        acc = Accelerator(gradient_accumulation_steps=accum)
        scheduler = get_linear_schedule_with_warmup(
            optimizer, args.warmup * accum, len(loader) * args.epochs
        )
        model, optimizer, scheduler = acc.prepare(model, optimizer, scheduler)
        for epoch in range(args.epochs):
            for x, y in loader:
                with acc.accumulate(model):
                    acc.backward(criterion(model(x), y))
                    optimizer.step()
                    scheduler.step()  # warning: ACC403
                    optimizer.zero_grad()
        """,
        unsafe="""
        from accelerate import Accelerator
        from transformers import get_linear_schedule_with_warmup
        acc = Accelerator(gradient_accumulation_steps=accum)
        scheduler = get_linear_schedule_with_warmup(
            optimizer, args.warmup, ((len(loader) + accum - 1) // accum) * args.epochs
        )
        model, optimizer, scheduler = acc.prepare(model, optimizer, scheduler)
        for epoch in range(args.epochs):
            for x, y in loader:
                with acc.accumulate(model):
                    acc.backward(criterion(model(x), y))
                    optimizer.step()
                    scheduler.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "Adam with coupled weight decay does not cancel the factor",
        """
        import torch
        optimizer = torch.optim.Adam(model.parameters(), weight_decay=0.01)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        says="weight decay",
    ),
    Case(
        "optimizers that are stepped in a loop keep their identity from pass to pass",
        """
        class Trainer:
            def head_optimizers(self):
                for name in self.model.head_names():
                    yield name, getattr(self, f"optimizer_{name}")

            def train_step(self):
                for _ in range(self.accum):
                    (self.model(next(self.batches)) / self.accum).backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
                self.optimizer.step()
                self.optimizer.zero_grad()
                for name, head_optimizer in self.head_optimizers():
                    head_optimizer.zero_grad()
                for _ in range(self.accum):
                    (self.model(next(self.batches), heads=True) / self.accum).backward()
                torch.nn.utils.clip_grad_norm_(self.model.heads.parameters(), 1.0)
                for name, head_optimizer in self.head_optimizers():
                    head_optimizer.step()
        """,
    ),
    Case(
        "N is dropped from a length under the spelling that the Accelerator was given",
        """
        from accelerate import Accelerator
        from transformers import get_linear_schedule_with_warmup

        accelerator = Accelerator(gradient_accumulation_steps=args.gradient_accumulation_steps)
        scheduler = get_linear_schedule_with_warmup(
            optimizer,
            num_warmup_steps=args.warmup * args.gradient_accumulation_steps,
            num_training_steps=args.updates * args.gradient_accumulation_steps,
        )
        model, optimizer, loader, scheduler = accelerator.prepare(
            model, optimizer, loader, scheduler
        )
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                scheduler.step()  # warning: ACC403
                optimizer.zero_grad()
        """,
        unsafe="""
        from accelerate import Accelerator
        from transformers import get_linear_schedule_with_warmup

        accelerator = Accelerator(gradient_accumulation_steps=args.gradient_accumulation_steps)
        scheduler = get_linear_schedule_with_warmup(
            optimizer,
            num_warmup_steps=args.warmup,
            num_training_steps=args.updates,
        )
        model, optimizer, loader, scheduler = accelerator.prepare(
            model, optimizer, loader, scheduler
        )
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a step that slipped under a logging guard does not take the clipping with it",
        """
        optimizer = torch.optim.AdamW(model.parameters())
        gradient_accumulation_steps = 1
        bar_update_freq = 50
        seen = updates = 0
        for epoch in range(1000):
            for x, y in loader:
                model(x, y).backward()  # warning: ACC201
                seen += 1
                if seen % gradient_accumulation_steps == 0:
                    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
                    updates += 1
                    if updates % bar_update_freq == 0:
                        bar.update(bar_update_freq)
                        optimizer.step()
                        optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "a count that the warm-up and the length share is divided once",
        """
        from transformers import get_linear_schedule_with_warmup

        scheduler = get_linear_schedule_with_warmup(
            optimizer, len(loader) * epochs // 10, len(loader) * epochs
        )
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()  # warning: ACC403
        """,
        unsafe="""
        from transformers import get_linear_schedule_with_warmup

        updates_per_epoch = (len(loader) + accum - 1) // accum
        scheduler = get_linear_schedule_with_warmup(
            optimizer, updates_per_epoch * epochs // 10, updates_per_epoch * epochs
        )
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        """,
    ),
    Case(
        "a loop over a list of one optimizer is no window",
        """
        import torch
        optimizers = [torch.optim.AdamW(model.parameters())]
        for x, y in loader:
            criterion(model(x), y).backward()
            for optimizer in optimizers:
                optimizer.step()
            for optimizer in optimizers:
                optimizer.zero_grad()
        """,
    ),
    Case(
        "optimizers are prepared from a list and taken back with pop",
        """
        import torch
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=args.accum)
        optimizer = torch.optim.AdamW(model.parameters())
        items = [model, optimizer]
        items.append(loader)
        rest = list(accelerator.prepare(*items[1:]))
        optimizer = rest.pop(0)
        loader = rest.pop(0)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a flag from an unseen caller gates the step, but not the clip",
        """
        from torch import nn

        class Learner(nn.Module):
            def optimize(self, loss, optimizer, do_update):
                (loss / self.accumulation_steps).backward()
                nn.utils.clip_grad_norm_(self.parameters(), 1.0)  # error: ACC301
                if do_update:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a guard on the count of updates, which a checkpoint may restore",
        """
        class Trainer:
            def __init__(self, accum=1):
                self.accum, self.updates = accum, 0

            def fit(self, model, optimizer, loader, path):
                if path:
                    self.updates = load(path).pop("updates")
                for x, y in loader:
                    criterion(model(x), y).div(self.accum).backward()
                    should_step = self.updates % self.accum == 0
                    if should_step:  # error: ACC105
                        optimizer.step()
                        optimizer.zero_grad()
                    self.updates += int(should_step)
        """,
    ),
    Case(
        "the loop divides by the N that it reads from the engine",
        """
        import deepspeed

        engine, optimizer, _, _ = deepspeed.initialize(args=args, model=model)
        accum = engine.gradient_accumulation_steps()
        for x, y in loader:
            loss = criterion(engine(x), y) / accum  # warning: ACC202
            engine.backward(loss)
            engine.step()
        """,
    ),
    Case(
        "a hook without arguments after backward does not close the window",
        """
        def train(accelerator, model, loader, optimizer, offloader):
            for x, y in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(criterion(model(x), y))
                    offloader.after_backward()
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a switch that a comparison of data turns on hides a loop without clearing",
        """
        import torch
        def tune(model, loader):
            optimizer = torch.optim.AdamW(model.parameters())
            for x, y in loader:
                loss = criterion(model(x), y)
                if model.is_tuned:
                    loss.backward()  # error: ACC102
                    optimizer.step()

        def main():
            model = build_model()
            for epoch in range(epochs):
                is_tuned, total = False, 0.0
                for name in scores:
                    total += scores[name]
                if total > 0.5:
                    is_tuned = True
                model.is_tuned = is_tuned
                tune(model, loader)

        main()
        """,
    ),
    Case(
        "the step and the clear are both inside the loop over micro-batches",
        """
        for step in range(num_steps):
            for _ in range(accumulation_steps):
                loss = model(next(batches))
                (loss / accumulation_steps).backward()
                optimizer.step()  # error: ACC103
                optimizer.zero_grad()
        """,
    ),
    Case(
        "another method raises the counter of a per-batch method",
        """
        import torch.nn.functional as F

        class Trainer:
            def __init__(self, model, optimizer, accum):
                self.model, self.optimizer, self.accum = model, optimizer, accum
                self.iteration = 0

            def train_step(self, x, y):
                F.cross_entropy(self.model(x), y).backward()  # warning: ACC201
                if (self.iteration + 1) % self.accum == 0:
                    self.optimizer.step()
                    self.optimizer.zero_grad()

            def end_iteration(self):
                self.iteration += 1
        """,
    ),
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
    Case(
        "optimizer.backward(loss) does not make the optimizer an engine",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.backward(criterion(model(x), y) / accum)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "another function calls its own variable of the same name",
        """
        def train(net, loader, trainer):
            for x, y in loader:
                trainer.zero_grad()
                criterion(net(x), y).backward()
                trainer.step()

        def search(trainer, config):
            return trainer(config)
        """,
    ),
    Case(
        "PGD backs the gradients up and restores them",
        """
        from adversarial import PGD
        pgd = PGD(model)
        for step, batch in enumerate(loader):
            (model(**batch).loss / accum).backward()
            pgd.backup_grad()
            for t in range(3):
                pgd.attack(is_first_attack=(t == 0))
                if t != 2:
                    model.zero_grad()
                else:
                    pgd.restore_grad()
                (model(**batch).loss / accum).backward()
            pgd.restore()
            if (step + 1) % accum == 0:
                optimizer.step()
                model.zero_grad()
        """,
    ),
    Case(
        "the logging of the first pass reads what the update binds",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                grad_norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
            if i % 100 == 0:
                print(grad_norm)
        """,
        no_fix=True,
    ),
    Case(
        "a method logs the norm on each micro-batch",
        """
        class Trainer(BaseTrainer):
            def fit(self):
                for i, (x, y) in enumerate(self.loader):
                    (criterion(self.model(x), y) / self.accum).backward()
                    self.grad_norm = clip_grad_norm_(self.model.parameters(), 1)  # error: ACC301
                    self.log_stats()
                    if (i + 1) % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the other arm steps through XLA",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                if args.tpu:
                    xm.optimizer_step(optimizer)
                else:
                    optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                if args.tpu:
                    xm.optimizer_step(optimizer)
                else:
                    optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the rate is set when a window opens",
        """
        for it, (samples, _) in enumerate(loader):
            if it % accum_iter == 0:
                adjust_learning_rate(optimizer, it / len(loader) + epoch, args)
            (model(samples) / accum_iter).backward()
            if it % accum_iter == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
        """,
        safe="""
        for it, (samples, _) in enumerate(loader):
            if it % accum_iter == 0:
                adjust_learning_rate(optimizer, it / len(loader) + epoch, args)
            (model(samples) / accum_iter).backward()
            if (it + 1) % accum_iter == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a gradient norm is printed now and then",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if i % 100 == 0:
                print(model.fc.weight.grad.norm())
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
    ),
    Case(
        "a detector's losses are summed",
        """
        for i, (x, y) in enumerate(loader):
            loss_dict = model(x, y)
            loss = sum(part for part in loss_dict.values())
            loss.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "two means are blended",
        """
        for i, (x, y) in enumerate(loader):
            loss = alpha * F.mse_loss(model(x), y) + (1 - alpha) * criterion(model(x), y)
            loss.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "per-sample weights, then a mean",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            each = F.mse_loss(model(x), y, reduction="none").mean(dim=[1, 2, 3])
            loss = (each * snr_weights).mean()
            loss.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the length is the dataset's over the loader's batch size",
        """
        loader = DataLoader(dataset, batch_size=CFG.batch_size, shuffle=True)
        steps = int(len(dataset) / CFG.batch_size * CFG.epochs)
        scheduler = get_cosine_schedule_with_warmup(optimizer, 0, steps)
        for epoch in range(CFG.epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / CFG.accum).backward()
                if (i + 1) % CFG.accum == 0:
                    optimizer.step()
                    scheduler.step()  # warning: ACC403
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "gradients are clamped by hand",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            for p in model.parameters():
                p.grad.data.clamp_(-1, 1)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)
