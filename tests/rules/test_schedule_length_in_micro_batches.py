"""ACC403: the scheduler steps once per update, but its length counts micro-batches."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "sized in updates and stepped with them",
        """
        import math
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, epochs * math.ceil(len(loader) / accum))
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "sized by a loader whose batches are split into the windows",
        """
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, len(loader))
        for x, y in loader:
            optimizer.zero_grad()
            for part, target in zip(x.chunk(accum), y.chunk(accum)):
                (criterion(model(part), target) / accum).backward()
            optimizer.step()
            scheduler.step()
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
        "the length is right, and only the flush steps because the guard is stuck",
        """
        import math
        from torch.optim.lr_scheduler import LinearLR

        total = epochs * math.ceil(len(loader) / accum)
        scheduler = LinearLR(optimizer, total_iters=total)
        count = 0

        def update():
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()

        for epoch in range(epochs):
            for x, y in loader:
                (criterion(model(x), y) / accum).backward()
                count += 1
                if count == accum:  # error: ACC105
                    update()
            if count > 0:
                update()
        """,
        no_fix=True,
    ),
    Case(
        "what is made in the loop and steps is no optimizer for that",
        """
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            profiler = start_profiling(x)
            profiler.step()
        """,
    ),
)

test_faults = cases(
    Case(
        "each epoch's count is rounded up",
        """
        from transformers import get_linear_schedule_with_warmup

        total = len(loader) * epochs
        scheduler = get_linear_schedule_with_warmup(optimizer, 0, total)
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()  # warning: ACC403
                    optimizer.zero_grad()
        """,
        unsafe="""
        from transformers import get_linear_schedule_with_warmup

        total = ((len(loader) + accum - 1) // accum) * epochs
        scheduler = get_linear_schedule_with_warmup(optimizer, 0, total)
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "the schedule is as long as the loop over micro-batches",
        """
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, T_max=max_steps)
        for i in range(max_steps):
            (criterion(model(get_batch())) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()  # warning: ACC403
        """,
        unsafe="""
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, T_max=(max_steps + accum - 1) // accum)
        for i in range(max_steps):
            (criterion(model(get_batch())) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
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
        unsafe="""
        loader = DataLoader(dataset, batch_size=CFG.batch_size, shuffle=True)
        steps = int(((len(dataset) + CFG.accum - 1) // CFG.accum) / CFG.batch_size * CFG.epochs)
        scheduler = get_cosine_schedule_with_warmup(optimizer, 0, steps)
        for epoch in range(CFG.epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / CFG.accum).backward()
                if (i + 1) % CFG.accum == 0:
                    optimizer.step()
                    scheduler.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "one length, stepped in two arms",
        """
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=len(loader))
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if args.amp:
                scaler.scale(loss).backward()
                if (i + 1) % accum == 0:
                    scaler.step(optimizer)
                    scaler.update()
                    scheduler.step()  # warning: ACC403
                    optimizer.zero_grad()
            else:
                loss.backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()
                    optimizer.zero_grad()
        """,
        unsafe="""
        updates_per_epoch = (len(loader) + accum - 1) // accum
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=updates_per_epoch)
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if args.amp:
                scaler.scale(loss).backward()
                if (i + 1) % accum == 0:
                    scaler.step(optimizer)
                    scaler.update()
                    scheduler.step()
                    optimizer.zero_grad()
            else:
                loss.backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a factory passes the length on in a dict",
        """
        def make_scheduler(optimizer, total_steps):
            options = {"num_warmup_steps": 0, "num_training_steps": total_steps}
            return get_linear_schedule_with_warmup(optimizer, **options)


        scheduler = make_scheduler(optimizer, total_steps=len(loader))
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()  # warning: ACC403
        """,
        unsafe="""
        def make_scheduler(optimizer, total_steps):
            options = {"num_warmup_steps": 0, "num_training_steps": total_steps}
            return get_linear_schedule_with_warmup(optimizer, **options)


        scheduler = make_scheduler(optimizer, total_steps=(len(loader) + accum - 1) // accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        """,
    ),
)

test_faults_without_a_fix = cases(
    Case(
        "the schedule's length also ends the loop",
        """
        from transformers import get_linear_schedule_with_warmup

        total = len(loader) * epochs
        scheduler = get_linear_schedule_with_warmup(optimizer, int(0.1 * total), total)
        seen = 0
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                seen += 1
                if (i + 1) % accum == 0:
                    optimizer.step()
                    scheduler.step()  # warning: ACC403
                    optimizer.zero_grad()
                if seen >= total:
                    break
        """,
        no_fix=True,
    ),
)

test_phases_and_parts = cases(
    Case(
        "a cycle in updates",
        """
        scheduler = CosineAnnealingWarmRestarts(optimizer, T_0=len(loader) // accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        """,
    ),
    Case(
        "a stage in epochs",
        """
        scheduler = StepLR(optimizer, step_size=30)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        """,
    ),
    Case(
        "a warm-up of a tenth of the updates",
        """
        total = epochs * len(loader) // accum
        scheduler = get_linear_schedule_with_warmup(
            optimizer, num_warmup_steps=int(0.1 * total), num_training_steps=total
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
        "a cycle that is told its position",
        """
        scheduler = CosineAnnealingWarmRestarts(optimizer, T_0=len(loader))
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step(i)
        """,
    ),
    Case(
        "a warm-up that the loader's length only caps",
        """
        warm_up = min(500, len(loader))
        scheduler = get_constant_schedule_with_warmup(optimizer, num_warmup_steps=warm_up)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        """,
    ),
    Case(
        "a cycle in micro-batches",
        """
        scheduler = CosineAnnealingWarmRestarts(optimizer, T_0=len(loader))
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()  # warning: ACC403
        """,
        unsafe="""
        scheduler = CosineAnnealingWarmRestarts(optimizer, T_0=(len(loader) + accum - 1) // accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        """,
        says="a phase counts micro-batches",
    ),
    Case(
        "a stage given by position",
        """
        scheduler = StepLR(optimizer, 3 * len(loader))
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()  # warning: ACC403
        """,
        unsafe="""
        scheduler = StepLR(optimizer, 3 * ((len(loader) + accum - 1) // accum))
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        """,
    ),
    Case(
        "both halves of a cycle",
        """
        scheduler = CyclicLR(
            optimizer, 0.01, 0.1,
            step_size_up=len(loader),
            step_size_down=3 * len(loader),
        )
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()  # warning: ACC403
        """,
        unsafe="""
        updates_per_epoch = (len(loader) + accum - 1) // accum
        scheduler = CyclicLR(
            optimizer, 0.01, 0.1,
            step_size_up=updates_per_epoch,
            step_size_down=3 * updates_per_epoch,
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
        "a part of a sequence",
        """
        warm_up = LinearLR(optimizer, total_iters=50)
        decay = CosineAnnealingLR(optimizer, T_max=epochs * len(loader))
        scheduler = SequentialLR(optimizer, [warm_up, decay], milestones=[50])
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()  # warning: ACC403
        """,
        no_fix=True,
    ),
    Case(
        "DeepSpeed steps it",
        """
        import deepspeed

        scheduler = CosineAnnealingLR(optimizer, T_max=len(loader))
        config = {"gradient_accumulation_steps": 8}
        engine, _, _, _ = deepspeed.initialize(model=model, lr_scheduler=scheduler, config=config)
        for x, y in loader:
            engine.backward(criterion(engine(x), y))
            engine.step()  # warning: ACC403
        """,
        no_fix=True,
    ),
)
