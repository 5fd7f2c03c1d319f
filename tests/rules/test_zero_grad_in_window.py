"""ACC101: gradients are cleared before any step has used them."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "a clear before a loop whose flush cannot be worked out",
        """
        def train(model, optimizer, rounds, accum):
            for scenes in rounds:
                rows = []
                for scene in scenes:
                    rows.append(load(scene))
                count = len(rows)
                optimizer.zero_grad()
                for start in range(0, count, 1):
                    end = min(start + 1, count)
                    (criterion(model(rows[start:end])) / accum).backward()
                    if end % accum == 0 or end == count:
                        optimizer.step()
                        optimizer.zero_grad()
        """,
    ),
    Case(
        "a batch with a NaN loss is skipped",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if torch.isnan(loss):
                optimizer.zero_grad()
                continue
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "an update that overflowed is skipped",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                if not torch.isfinite(norm):
                    optimizer.zero_grad()
                    continue
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a batch that ran out of memory is skipped",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            try:
                (criterion(model(x), y) / accum).backward()
            except torch.cuda.OutOfMemoryError:
                optimizer.zero_grad()
                continue
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a GAN clears what the generator's loss left on the critic",
        """
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real in loader:
            fake = generator(noise())
            critic.zero_grad()
            criterion(critic(real), ones).backward()
            criterion(critic(fake.detach()), zeros).backward()
            opt_d.step()
            generator.zero_grad()
            criterion(critic(fake), ones).backward()
            opt_g.step()
        """,
    ),
    Case(
        "sharpness-aware training reads the first gradient",
        """
        import torch

        for x, y in loader:
            criterion(model(x), y).backward()
            with torch.no_grad():
                for p in model.parameters():
                    p.add_(rho * p.grad)
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "the first backward is for the input's gradient",
        """
        for x, y in loader:
            x.requires_grad_()
            criterion(model(x), y).backward()
            adversarial = x.detach() + epsilon * x.grad.sign()
            optimizer.zero_grad()
            criterion(model(adversarial), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a reset at the start of an epoch drops only a short tail",
        """
        for epoch in range(epochs):
            optimizer.zero_grad()
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "an optimizer is frozen on purpose",
        """
        import torch

        body_optimizer = torch.optim.SGD(body.parameters(), lr=0.1)
        head_optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
        for x, y in loader:
            criterion(head(body(x)), y).backward()
            if args.freeze_body:
                body_optimizer.zero_grad()
            else:
                body_optimizer.step()
                body_optimizer.zero_grad()
            head_optimizer.step()
            head_optimizer.zero_grad()
        """,
    ),
    Case(
        "each window starts with the clear",
        """
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
    ),
    Case(
        "without accumulation the clear may stand between forward and backward",
        """
        for x, y in loader:
            loss = criterion(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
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
        "one of the optimizer's two modules is frozen by a clear",
        """
        import torch

        optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(head(body(x)), y).backward()
            body.zero_grad()
            optimizer.step()
        """,
    ),
    Case(
        "a diagnostic backward after the step",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                model(probe).sum().backward()
                optimizer.zero_grad()
        """,
    ),
)

test_faults = cases(
    Case(
        "the clear moves with its comments and arguments",
        """
        for i, (x, y) in enumerate(loader):
            x = x.to(device)
            # Start afresh.
            optimizer.zero_grad(set_to_none=True)  # saves memory  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            x = x.to(device)
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                # Start afresh.
                optimizer.zero_grad(set_to_none=True)  # saves memory
        """,
        says="all but the last micro-batch",
    ),
    Case(
        "a duplicate is deleted",
        """
        for i, (x, y) in enumerate(loader):
            model.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "between backward and step",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.zero_grad()  # error: ACC101
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
        says="nothing is learned",
    ),
    Case(
        "dedented out of the guard",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
            optimizer.zero_grad()  # error: ACC101
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "in an inner counted loop",
        """
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                optimizer.zero_grad()  # error: ACC101
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
        """,
        safe="""
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "later code reads the gradients",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                writer.add_histogram("head", model.head.weight.grad, i)
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                writer.add_histogram("head", model.head.weight.grad, i)
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the clear also runs when the step is skipped",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                norm = clip_grad_norm_(model.parameters(), 1.0)
                if torch.isfinite(norm):
                    optimizer.step()
        """,
        safe="""
        import torch
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                norm = clip_grad_norm_(model.parameters(), 1.0)
                if torch.isfinite(norm):
                    optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the clear waits for a reader of the gradients",
        """
        from utils import get_grad_norm
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                print(get_grad_norm(model.parameters()))
        """,
        safe="""
        from utils import get_grad_norm
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                print(get_grad_norm(model.parameters()))
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the configuration says which optimizer to build",
        """
        optimizer = build_optimizer(model, config.optimizer)
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        safe="""
        optimizer = build_optimizer(model, config.optimizer)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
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
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % 100 == 0:
                print(model.fc.weight.grad.norm())
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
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
        "a clear of one module is no duplicate of the optimizer's",
        """
        import torch

        optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(head(body(x)), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                body.zero_grad()
        """,
        safe="""
        import torch

        optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
        for i, (x, y) in enumerate(loader):
            (criterion(head(body(x)), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                body.zero_grad()
        """,
    ),
    Case(
        "the only clear is no duplicate, though the guard is stuck",
        """
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if i + 1 % accum == 0 or i + 1 == len(loader):  # error: ACC105
                optimizer.step()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
        """,
    ),
)

test_faults_without_a_fix = cases(
    Case(
        "a skip after backward relies on the clear",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if torch.isnan(loss):
                continue
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "a correct loop shares the helper",
        """
        def fb(model, optimizer, x, y):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
        def pretrain(model, optimizer):
            for x, y in loader:
                fb(model, optimizer, x, y)
                optimizer.step()
        def train(model, optimizer):
            for i, (x, y) in enumerate(loader):
                fb(model, optimizer, x, y)
                if (i + 1) % accum == 0:
                    optimizer.step()
        """,
        no_fix=True,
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
        safe="""
        import torch

        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum == 0 and torch.isfinite(loss):
                optimizer.step()
        """,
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
        safe="""
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                if i % accum == 0:
                    optimizer.zero_grad()
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
            for x, y in val_loader:
                x.requires_grad_()
                criterion(model(x), y).backward()
                saliency.append(x.grad)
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
)

test_under_a_launcher = cases(
    Case(
        "the clear follows the step",
        """
        from accelerate import Accelerator

        accelerator = Accelerator()
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the loop is not written to accumulate",
        """
        from accelerate import Accelerator

        accelerator = Accelerator()
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            optimizer.zero_grad()
            accelerator.backward(criterion(model(x), y))
            optimizer.step()
        """,
    ),
    Case(
        "the clear opens the block",
        """
        from accelerate import Accelerator

        accelerator = Accelerator()
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                optimizer.zero_grad()  # warning: ACC101
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
        """,
        safe="""
        from accelerate import Accelerator

        accelerator = Accelerator()
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
        says="once the script is launched with accumulation",
    ),
)

test_sharded_gradients = cases(
    Case(
        "at ZeRO 3 the engine's clear meets nothing",
        """
        import deepspeed

        config = {"gradient_accumulation_steps": 8, "zero_optimization": {"stage": 3}}
        engine, optimizer, _, _ = deepspeed.initialize(model=model, config=config)
        for x, y in loader:
            engine.zero_grad()
            engine.backward(criterion(engine(x), y))
            engine.step()
        """,
    ),
    Case(
        "at ZeRO 2 the optimizer's clear meets nothing",
        """
        import deepspeed

        config = {"gradient_accumulation_steps": 8, "zero_optimization": {"stage": 2}}
        engine, optimizer, _, _ = deepspeed.initialize(model=model, config=config)
        for x, y in loader:
            optimizer.zero_grad()
            engine.backward(criterion(engine(x), y))
            engine.step()
        """,
    ),
    Case(
        "at ZeRO 3 the optimizer's clear discards the sums",
        """
        import deepspeed

        config = {"gradient_accumulation_steps": 8, "zero_optimization": {"stage": 3}}
        engine, optimizer, _, _ = deepspeed.initialize(model=model, config=config)
        for x, y in loader:
            optimizer.zero_grad()  # error: ACC101
            engine.backward(criterion(engine(x), y))
            engine.step()
        """,
        safe="""
        import deepspeed

        config = {"gradient_accumulation_steps": 8, "zero_optimization": {"stage": 3}}
        engine, optimizer, _, _ = deepspeed.initialize(model=model, config=config)
        for x, y in loader:
            engine.backward(criterion(engine(x), y))
            engine.step()
        """,
    ),
)

test_functions_that_start_whole_runs = cases(
    Case(
        "a test of a trainer is not called for each batch",
        """
        class Learner:
            def backprop(self, loss):
                (loss / self.accum).backward()
                self.count += 1
                if self.count == self.accum:
                    self.optimizer.step()
                    self.optimizer.zero_grad()
                    self.count = 0

            def fit(self):
                for batch in self.loader:
                    self.backprop(self.model(batch))

        def check(batch):
            learner = Learner()
            learner.optimizer.zero_grad()
            learner.fit()
            learner.backprop(learner.model(batch))
        """,
    ),
)

test_losses_without_a_step = cases(
    Case(
        "a later clear would discard the gradients all the same",
        """
        for x, y in loader:
            optimizer.zero_grad()
            syntax(model(x), y).backward()
            optimizer.zero_grad()  # error: ACC101
            meaning(model(x), y).backward()
            optimizer.zero_grad()  # error: ACC101
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        no_fix=True,
    ),
)

test_gradients_that_are_not_lost = cases(
    Case(
        "a proximal step follows a plain one on the same weights",
        """
        plain = torch.optim.SGD(model.parameters(), lr=0.1)
        shrinking_optimizer = Proximal(model.parameters(), lr=0.1)
        for x, y in loader:
            plain.zero_grad()
            criterion(model(x), y).backward()
            plain.step()
            shrinking_optimizer.zero_grad()
            shrinking_optimizer.step()
        """,
    ),
    Case(
        "the outer gradients are filled in by hand",
        """
        for task in tasks:
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            meta_optimizer.zero_grad()
            for slow, fast in zip(meta.parameters(), model.parameters()):
                slow.grad.add_(slow.data - fast.data)
            meta_optimizer.step()
        """,
    ),
    Case(
        "a continue spares most parameters",
        """
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            for name, p in model.named_parameters():
                if "bias" not in name:
                    continue
                p.grad = None
            optimizer.step()
        """,
    ),
    Case(
        "the caller steps on a backward that follows this step",
        """
        def actor_gradients(batch, actor, temperature_optimizer):
            temperature_optimizer.zero_grad()
            temperature_loss(batch).backward()
            temperature_optimizer.step()
            actor_loss(actor, batch).backward()
        """,
    ),
    Case(
        "moving the clear would let an attack's backward count",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            attack = x + 0.1 * x.grad.sign()
            criterion(model(attack), y).backward()
            optimizer.zero_grad()  # error: ACC101
            optimizer.step()
        """,
        unsafe="""
        for x, y in loader:
            criterion(model(x), y).backward()
            attack = x + 0.1 * x.grad.sign()
            criterion(model(attack), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
        obstacle="as for an attack",
    ),
)

test_networks_that_are_switched_off = cases(
    Case(
        "the generator's backward runs without its step",
        """
        for x in loader:
            d_optimizer.zero_grad()
            criterion(critic(generator(x).detach()), 0).backward()
            d_optimizer.step()
            g_optimizer.zero_grad()
            criterion(critic(generator(x)), 1).backward()
            if args.trains_generator:
                g_optimizer.step()
        """,
    ),
)

test_runs_without_a_step = cases(
    Case(
        "one loop times the backward alone, and then the whole update",
        """
        def backward_only(x, y):
            criterion(model(x), y).backward()

        def update(x, y):
            backward_only(x, y)
            optimizer.step()

        def measure(work):
            for x, y in loader:
                work(x, y)
                optimizer.zero_grad()

        measure(backward_only)
        measure(update)
        """,
    ),
)

test_counts_that_are_kept_elsewhere = cases(
    Case(
        "the clear waits for the guard's own count to be 0",
        """
        def train_batch(cache, x, y, optimizer, accum):
            it = cache["current_iteration"]
            if it == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (it + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_an_engines_own_clear = cases(
    Case(
        "DeepSpeed steps and clears in each of two backwards",
        """
        from accelerate import Accelerator, DeepSpeedPlugin

        accelerator = Accelerator(deepspeed_plugin=DeepSpeedPlugin())
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                accelerator.backward(criterion(model(y), x))
                optimizer.step()
        """,
    ),
)

test_several_epochs = cases(
    Case(
        "a clear between two losses is found in the later epoch too",
        """
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.zero_grad()  # error: ACC101
                penalty(model(x)).backward()
                optimizer.step()
        """,
        obstacle="a step of its own",
        unsafe="""
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                penalty(model(x)).backward()
                optimizer.step()
        """,
    ),
)

test_gradients_that_are_worked_out_again = cases(
    Case(
        "from the tasks' retained graphs",
        """
        import torch

        for tasks in loader:
            losses = []
            for x, y in tasks:
                loss = criterion(model(x), y)
                loss.backward(retain_graph=True)
                losses.append(loss)  # warning: ACC601
            optimizer.zero_grad()
            torch.stack(losses).mean().backward()
            optimizer.step()
        """,
        no_fix=True,
    ),
)

test_gradients_that_outlive_the_clear = cases(
    Case(
        "an input's",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.zero_grad()
            adversarial = x + 0.1 * x.grad.sign()
            criterion(model(adversarial), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "another model's",
        """
        import torch

        model, snapshot = Net(), Net()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for x, y in loader:
            criterion(snapshot(x), y).backward()
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)

test_a_critic_ratio = cases(
    Case(
        "the generator's backward runs on every batch",
        """
        import torch

        opt_g, opt_d = torch.optim.Adam(gen.parameters()), torch.optim.Adam(critic.parameters())
        for i, x in enumerate(loader):
            opt_d.zero_grad()
            (critic(gen(x).detach()).mean() - critic(x).mean()).backward()
            opt_d.step()
            opt_g.zero_grad()
            (-critic(gen(x)).mean()).backward()
            if i % n_critic == 0:
                opt_g.step()
        """,
    ),
)

test_in_a_unit_test = cases(
    Case(
        "the fault may be its subject",
        """
        def test_nothing_is_learned():
            for x, y in loader:
                criterion(model(x), y).backward()
                optimizer.zero_grad()
                optimizer.step()
            assert is_unchanged(model)
        """,
    ),
)


test_clears_that_lose_nothing = cases(
    Case(
        "two networks of one optimizer, each cleared before its own loss",
        """
        actor, critic = torch.nn.Linear(4, 3), torch.nn.Linear(4, 1)
        optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()])
        for x, y in loader:
            critic.zero_grad()
            critic(x).pow(2).mean().backward()
            actor.zero_grad()
            criterion(actor(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a batch is tried again until its loss is finite",
        """
        for x, y in loader:
            while True:
                optimizer.zero_grad()
                loss = criterion(model(augment(x)), y)
                loss.backward()
                if torch.isfinite(loss):
                    break
            optimizer.step()
        """,
    ),
    Case(
        "the loader's one batch is the dataset",
        """
        dataset = TensorDataset(inputs, labels)
        loader = DataLoader(dataset, batch_size=len(dataset))
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "or all the rows of its arrays",
        """
        dataset = TensorDataset(inputs, labels)
        loader = DataLoader(dataset, batch_size=inputs.shape[0])
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)


test_a_forward_pass_out_of_sight = cases(
    Case(
        "`accumulate()` names the model, whose own clear Accelerate does not hold back",
        """
        class Trainer:
            def train(self):
                for batch in self.loader:
                    with self.accelerator.accumulate(self.policy):
                        self.accelerator.backward(self.compute_loss(batch))
                        self.optimizer.step()
                        self.policy.zero_grad()  # error: ACC101
        """,
        safe="""
        class Trainer:
            def train(self):
                for batch in self.loader:
                    with self.accelerator.accumulate(self.policy):
                        self.accelerator.backward(self.compute_loss(batch))
                        self.optimizer.step()
                        if self.accelerator.sync_gradients:
                            self.policy.zero_grad()
        """,
    ),
    Case(
        "another module's clear may be harmless",
        """
        class Trainer:
            def train(self):
                for batch in self.loader:
                    with self.accelerator.accumulate(self.policy):
                        self.accelerator.backward(self.compute_loss(batch))
                        self.optimizer.step()
                        self.reference.zero_grad()
        """,
    ),
)


test_an_accelerator_from_another_file = cases(
    Case(
        "the project leaves N to the launcher",
        """
        def train(model, loader, optimizer, accelerator):
            for x, y in loader:
                with accelerator.accumulate(model):
                    optimizer.zero_grad()  # warning: ACC101
                    accelerator.backward(criterion(model(x), y))
                    optimizer.step()
        """,
        safe="""
        def train(model, loader, optimizer, accelerator):
            for x, y in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(criterion(model(x), y))
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        files={"setup.py": "accelerator = Accelerator(cpu=True)\n"},
    ),
    Case(
        "it gives one",
        """
        def train(model, loader, optimizer, accelerator):
            for x, y in loader:
                with accelerator.accumulate(model):
                    optimizer.zero_grad()  # error: ACC101
                    accelerator.backward(criterion(model(x), y))
                    optimizer.step()
        """,
        safe="""
        def train(model, loader, optimizer, accelerator):
            for x, y in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(criterion(model(x), y))
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        files={"setup.py": "accelerator = Accelerator(gradient_accumulation_steps=4)\n"},
    ),
)


test_an_update_that_starts_over = cases(
    Case(
        "a flag replaces two losses by one",
        """
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            old_x, old_y = memory.retrieve(x)
            if args.joins_batches:
                optimizer.zero_grad()
                criterion(model(torch.cat([x, old_x])), torch.cat([y, old_y])).backward()
                optimizer.step()
            else:
                criterion(model(old_x), old_y).backward()
                optimizer.step()
        """,
    ),
)


test_an_epoch_without_steps = cases(
    Case(
        "it only feeds a hook",
        """
        def run_epoch(update):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                if update:
                    optimizer.step()

        for stage in range(stages):
            run_epoch(False)
            run_epoch(True)
        """,
    ),
)


test_an_optimizer_that_grows = cases(
    Case(
        "the clear opens the window, for the new weights too",
        """
        for epoch in range(epochs):
            if epoch == 2:
                optimizer.add_param_group({"params": backbone.parameters()})
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()  # error: ACC101
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
        """,
        safe="""
        for epoch in range(epochs):
            if epoch == 2:
                optimizer.add_param_group({"params": backbone.parameters()})
            for i, (x, y) in enumerate(loader):
                if i % accum == 0:
                    optimizer.zero_grad()
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
        """,
    ),
)
