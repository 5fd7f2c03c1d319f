"""What a fix must prove about the code around it, and the other ways that are then tried."""

from rules.harness import Case, cases

test_readers = cases(
    Case(
        "a histogram of the gradients after the loop",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        histogram = [p.grad.histc() for p in model.parameters()]
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        histogram = [p.grad.histc() for p in model.parameters()]
        """,
    ),
    Case(
        "a generator's consumer reads the gradients",
        """
        def updates():
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()  # error: ACC102
                if (i + 1) % accum == 0:
                    optimizer.step()
                    yield i

        for done in updates():
            print(model.weight.grad.norm())
        """,
        safe="""
        def updates():
            for i, (x, y) in enumerate(loader):
                if i % accum == 0:
                    optimizer.zero_grad()
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    yield i

        for done in updates():
            print(model.weight.grad.norm())
        """,
    ),
    Case(
        "the norm is read under a second guard",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if (i + 1) % accum == 0 and verbose:
                print(norm)
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                norm = clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            if (i + 1) % accum == 0 and verbose:
                print(norm)
        """,
    ),
    Case(
        "the norm reaches a template through locals",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), max_norm=limit)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            print(template.format(**locals()))
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), max_norm=float("inf"))
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), max_norm=limit)
                optimizer.step()
                optimizer.zero_grad()
            print(template.format(**locals()))
        """,
    ),
    Case(
        "a logged norm of scaled gradients cannot be measured early",
        """
        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            scaler.unscale_(optimizer)  # error: ACC304
            metrics["norm"] = clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
            report(metrics)
        """,
        obstacle="line 9 reads `metrics['norm']`",
        no_fix=True,
    ),
    Case(
        "a term that starts as a number",
        """
        total = 0
        for x, y in loader:
            penalty = 0.0
            if args.regularise:
                penalty = F.l1_loss(model(x), y)
            optimizer.zero_grad()
            (F.mse_loss(model(x), y) + penalty).backward()
            optimizer.step()
            total += penalty  # note: ACC602
        """,
        obstacle="`penalty` may be a plain number",
        no_fix=True,
    ),
    Case(
        "a term of unknown type",
        """
        total = 0
        for x, y in loader:
            main_loss, aux_loss = model(x, y)
            optimizer.zero_grad()
            (main_loss + aux_loss).backward()
            optimizer.step()
            total += aux_loss  # note: ACC602
        """,
        obstacle="`aux_loss` may be a plain number",
        unsafe="""
        total = 0
        for x, y in loader:
            main_loss, aux_loss = model(x, y)
            optimizer.zero_grad()
            (main_loss + aux_loss).backward()
            optimizer.step()
            total += aux_loss.detach()
        """,
    ),
    Case(
        "a counter that only the guard reads starts at 0",
        """
        count = 1
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            count += 1
            if count % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
        """,
        safe="""
        count = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            count += 1
            if count % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a counter that is logged keeps its start",
        """
        count = 1
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            print(count)
            count += 1
            if count % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
        """,
        safe="""
        count = 1
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            print(count)
            count += 1
            if (count - 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a helper in another file reads the gradients after the loop",
        """
        from diagnostics import log_sizes

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()  # error: ACC102
            if (i + 1) % accum == 0:
                optimizer.step()
        log_sizes(model)
        """,
        files={
            "diagnostics.py": """
            def log_sizes(module):
                print([p.grad.norm() for p in module.parameters()])
            """,
        },
        safe="""
        from diagnostics import log_sizes

        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        log_sizes(model)
        """,
    ),
    Case(
        "the duplicate's norm is logged before the other is taken",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            print(norm)
            if (i + 1) % accum == 0:
                norm = clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
        obstacle="line 4 reads `norm`",
        no_fix=True,
    ),
    Case(
        "`unscale_` comes after the step, and raises if it meets no gradient",
        """
        def advance(scaler, optimizer):
            scaler.step(optimizer)
            scaler.update()

        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()  # error: ACC102
            if (i + 1) % accum == 0:
                advance(scaler, optimizer)
                scaler.unscale_(optimizer)
        """,
        safe="""
        def advance(scaler, optimizer):
            scaler.step(optimizer)
            scaler.update()

        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            scaler.scale(criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                advance(scaler, optimizer)
                scaler.unscale_(optimizer)
        """,
    ),
    Case(
        "the clip must not come after a clear that stays",
        """
        for xs, ys in loader:
            for x, y in zip(xs.chunk(accum), ys.chunk(accum)):
                (criterion(model(x), y) / accum).backward()
                torch.nn.utils.clip_grad_value_(model.parameters(), 0.05)  # error: ACC301
            optimizer.zero_grad()  # accumlint: ignore[ACC101]
            optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "a counter that runs down has no start to test for",
        """
        left = 2
        for x, y in loader:
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / 2).backward()
            left -= 1
            if left == 0:
                optimizer.step()
                left = 2
        print(model.head.weight.grad.norm())
        """,
        no_fix=True,
    ),
)

test_bystanders = cases(
    Case(
        "a helper under the guard tests the index",
        """
        def maybe_save(position):
            if position % 100 == 0:
                torch.save(model, "model.pt")

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                maybe_save(i)
        """,
        obstacle="the test on line 2 would no longer be met",
        no_fix=True,
    ),
    Case(
        "an unread call under the guard is given the index",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                snapshots.consider(i)
        """,
        obstacle="may test the counter too",
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                snapshots.consider(i)
        """,
    ),
    Case(
        "the loop divides by the number of updates",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                updates += 1
            print(elapsed() / updates)
        """,
        obstacle="line 8 needs `updates` from the first batch on",
        no_fix=True,
    ),
    Case(
        "the weights are normalised after the step",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            optimizer.step()  # error: ACC103
            model.embedding.weight.data.renorm_(2, 0, 1)
            if (i + 1) % accum == 0:
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
            model.embedding.weight.data.renorm_(2, 0, 1)
            if (i + 1) % accum == 0:
                optimizer.zero_grad()
        """,
    ),
    Case(
        "only the line with the fault is split",
        """
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                loss = criterion(model(x), y); optimizer.zero_grad()  # error: ACC101
                (loss / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
            if epoch > 2: scheduler.step()
        """,
        safe="""
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                loss = criterion(model(x), y)
                (loss / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            if epoch > 2: scheduler.step()
        """,
    ),
    Case(
        "a comment that heads the paragraph stays",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            x = x.cuda()
            # Predict the noise
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            # Clip, as in the paper
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        safe="""
        import torch

        for i, (x, y) in enumerate(loader):
            x = x.cuda()
            # Predict the noise
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                # Clip, as in the paper
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the weights are clamped under another name",
        """
        weights = list(model.parameters())
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            optimizer.step()  # error: ACC103
            weights[0].data.clamp_(-1, 1)
            if (i + 1) % accum == 0:
                optimizer.zero_grad()
        """,
        safe="""
        weights = list(model.parameters())
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
            weights[0].data.clamp_(-1, 1)
            if (i + 1) % accum == 0:
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a counter of updates stays behind",
        """
        done = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            optimizer.step()  # error: ACC103
            done += 1
            if (i + 1) % accum == 0:
                optimizer.zero_grad()
            if done >= budget:
                break
        """,
        obstacle="`done` on line 5 may be meant to count updates",
        no_fix=True,
    ),
    Case(
        "the test under the guard was made above it",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            is_due = i % 100 == 0
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                if is_due:
                    torch.save(model, path)
        """,
        obstacle="the test on line 3 would no longer be met",
        no_fix=True,
    ),
    Case(
        "a test beside the guard asks whether it opened",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            has_stepped = False
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                has_stepped = True
            if has_stepped and i % 100 == 0:
                torch.save(model, path)
        """,
        obstacle="the test on line 8 would no longer be met",
        no_fix=True,
    ),
    Case(
        "noise is added to the clipped gradients",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad += torch.randn_like(p)
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad += torch.randn_like(p)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the rate is logged before the scheduler steps",
        """
        scheduler = CosineAnnealingLR(optimizer, len(loader) // accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                print(scheduler.get_last_lr())
            scheduler.step()  # error: ACC401
        """,
        safe="""
        scheduler = CosineAnnealingLR(optimizer, len(loader) // accum)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                print(scheduler.get_last_lr())
            if (i + 1) % accum == 0:
                scheduler.step()
        """,
    ),
    Case(
        "an early flush needs the clip too",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if out_of_time(x):
                optimizer.step()
                break
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "a helper under the guard fills the caller's list",
        """
        def update(history):
            optimizer.step()  # warning: ACC104
            optimizer.zero_grad()
            history.append(1)

        def train(rates):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if i % accum == 0:
                    update(rates)
                print(rates[-1])
        """,
        obstacle="line 11 needs `rates` from the first batch on",
        no_fix=True,
    ),
    Case(
        "the guard stands in a decorator",
        """
        def paced(function):
            def wrapper():
                if wrapper.calls % accum == 0:
                    function()
                wrapper.calls += 1
            wrapper.calls = 0
            return wrapper

        @paced
        def update():
            optimizer.step()  # warning: ACC104
            optimizer.zero_grad()

        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            update()
        """,
        obstacle="that would change a decorator",
        no_fix=True,
    ),
    Case(
        "a helper under the guard fills a global list",
        """
        rates = []

        def update():
            optimizer.step()  # warning: ACC104
            optimizer.zero_grad()
            rates.append(1)

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                update()
            print(rates[-1])
        """,
        obstacle="line 12 needs `rates` from the first batch on",
        no_fix=True,
    ),
    Case(
        "a checkpoint on the first batch still comes with the first update",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                if i % (accum * 250) == 0:
                    torch.save(model.state_dict(), path)
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                if (i + 1 - accum) % (accum * 250) == 0:
                    torch.save(model.state_dict(), path)
        """,
    ),
)

test_conditions = cases(
    Case(
        "a caller's test is not copied",
        """
        def train(device):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x.to(device)), y) / accum).backward()
                clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()

        if args.gpu:
            train("cuda")
        else:
            train("cpu")
        """,
        safe="""
        def train(device):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x.to(device)), y) / accum).backward()
                if (i + 1) % accum == 0:
                    clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()

        if args.gpu:
            train("cuda")
        else:
            train("cpu")
        """,
    ),
    Case(
        "a scheduler does not take on the step's own test",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                if not args.dry_run:
                    optimizer.step()
                optimizer.zero_grad()
            scheduler.step()  # warning: ACC401
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                if not args.dry_run:
                    optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a clip stays in its with",
        """
        for i, (x, y) in enumerate(loader):
            with lock:
                (criterion(model(x), y) / accum).backward()
                clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            with lock:
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    clip_grad_norm_(model.parameters(), 1.0)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a clear does not enter a try that goes on after a failure",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            try:
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
            except RuntimeError:
                print("out of memory")
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            try:
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
            except RuntimeError:
                print("out of memory")
        """,
    ),
    Case(
        "a probe's gradients must not reach the step",
        """
        for i, (x, y) in enumerate(loader):
            penalty(model(x)).backward()
            print(model.weight.grad.norm())
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / 4).backward()
            if (i + 1) % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        obstacle="would change training even without accumulation",
        no_fix=True,
    ),
)

test_arms = cases(
    Case(
        "two steps under one guard are one finding",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(head(body(x)), y) / accum).backward()
            if i % accum == 0:
                body_optimizer.step()  # warning: ACC104
                head_optimizer.step()
                body_optimizer.zero_grad()
                head_optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(head(body(x)), y) / accum).backward()
            if (i + 1) % accum == 0:
                body_optimizer.step()
                head_optimizer.step()
                body_optimizer.zero_grad()
                head_optimizer.zero_grad()
        """,
    ),
    Case(
        "an arm that could not be judged",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if args.fp16:
                scaler.scale(loss).backward()
                rescale_grads(model)
            else:
                loss.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        obstacle="the other arm, on line 4, could not be judged",
        no_fix=True,
    ),
    Case(
        "a constant chooses the arm",
        """
        fp16 = True
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if fp16:
                with amp.scale_loss(loss, optimizer) as scaled:
                    scaled.backward()
                clip_grad_norm_(amp.master_params(optimizer), 1.0)  # error: ACC301
            else:
                loss.backward()
                clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        fp16 = True
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if fp16:
                with amp.scale_loss(loss, optimizer) as scaled:
                    scaled.backward()
            else:
                loss.backward()
            if (i + 1) % accum == 0:
                if fp16:
                    clip_grad_norm_(amp.master_params(optimizer), 1.0)
                else:
                    clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)
