"""ACC301: gradients are clipped while the window's sum is still incomplete."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "an infinite limit only measures",
        """
        import math
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            print(clip_grad_norm_(model.parameters(), max_norm=float("inf")))
            print(clip_grad_norm_(model.parameters(), math.inf))
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the clip has its own copy of the guard",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if args.clip and (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), args.clip)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "each sample's gradient is clipped, read and cleared",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        for xs, ys in loader:
            sums = [torch.zeros_like(p) for p in model.parameters()]
            for x, y in zip(xs, ys):
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                clip_grad_norm_(model.parameters(), 1.0)
                for total, p in zip(sums, model.parameters()):
                    total += p.grad
            for total, p in zip(sums, model.parameters()):
                p.grad = total / len(xs)
            optimizer.step()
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
        "there are several passes only where each gradient is collected",
        """
        if args.private:
            passes = args.samples
        else:
            passes = 1
        for step in range(steps):
            for _ in range(passes):
                x, y = next(batches)
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                clip_grad_norm_(model.parameters(), 1.0)
                if args.private:
                    optimizer.collect_grads()
            optimizer.step()
        """,
    ),
)

test_faults = cases(
    Case(
        "it moves with its condition",
        """
        from torch.nn.utils import clip_grad_value_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            # Zero switches it off.
            if args.clip > 0:
                clip_grad_value_(model.parameters(), args.clip)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        from torch.nn.utils import clip_grad_value_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                # Zero switches it off.
                if args.clip > 0:
                    clip_grad_value_(model.parameters(), args.clip)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "it moves with its unscale",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            scaler.unscale_(optimizer)  # error: ACC304
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                scaler.unscale_(optimizer)
                clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "before backward it meets the earlier micro-batches",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "imported under another name",
        """
        from torch.nn.utils import clip_grad_norm_ as limit

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            limit(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum:
                continue
            optimizer.step()
            optimizer.zero_grad()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_ as limit

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum:
                continue
            limit(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "the flush gets its clip too",
        """
        from torch.nn.utils import clip_grad_norm_

        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            if (i + 1) % accum != 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
            if (i + 1) % accum != 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the project clips with a helper of its own",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            utils.clip_gradients(model, 3.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                utils.clip_gradients(model, 3.0)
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
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if args.adversarial:
                for p in model.parameters():
                    p.data.add_(args.radius * p.grad)
                optimizer.zero_grad()
                (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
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
        safe="""
        from torch import nn

        class Learner(nn.Module):
            def optimize(self, loss, optimizer, do_update):
                (loss / self.accumulation_steps).backward()
                if do_update:
                    nn.utils.clip_grad_norm_(self.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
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
        safe="""
        def train(accelerator, model, loader, optimizer, offloader):
            for x, y in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(criterion(model(x), y))
                    offloader.after_backward()
                    if accelerator.sync_gradients:
                        accelerator.clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
        """,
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
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad.data.clamp_(-1, 1)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_faults_without_a_fix = cases(
    Case(
        "its norm is logged on each micro-batch",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            print(norm)
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), float("inf"))
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            print(norm)
        """,
    ),
    Case(
        "an f-string reads the norm",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            print(f"{norm:.3f}")
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), float("inf"))
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            print(f"{norm:.3f}")
        """,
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
        safe="""
        class Trainer(BaseTrainer):
            def fit(self):
                for i, (x, y) in enumerate(self.loader):
                    (criterion(self.model(x), y) / self.accum).backward()
                    self.grad_norm = clip_grad_norm_(self.model.parameters(), float("inf"))
                    self.log_stats()
                    if (i + 1) % self.accum == 0:
                        clip_grad_norm_(self.model.parameters(), 1)
                        self.optimizer.step()
                        self.optimizer.zero_grad()
        """,
    ),
)

test_counts_that_move_on = cases(
    Case(
        "the guard's count is raised after the clips",
        """
        import torch

        body_optimizer = torch.optim.SGD(model.body.parameters(), lr=0.1)
        head_optimizer = torch.optim.Adam(model.head.parameters(), lr=0.1)
        advance_body = body_optimizer.step
        advance_head = head_optimizer.step
        seen = 0
        for x, y in loader:
            if seen == 0:
                body_optimizer.zero_grad()
                head_optimizer.zero_grad()
            criterion(model(x), y).backward()
            torch.nn.utils.clip_grad_norm_(model.body.parameters(), 1.0)  # error: ACC301
            torch.nn.utils.clip_grad_norm_(model.head.parameters(), 1.0)  # error: ACC301
            seen += len(x)
            if seen >= budget:
                for p in model.parameters():
                    p.grad /= k
                advance_body()
                advance_head()
                seen = 0
        """,
        no_fix=True,
    ),
)

test_norms_that_are_handed_on = cases(
    Case(
        "a list keeps each micro-batch's norm",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norms.append(clip_grad_norm_(model.parameters(), 1.0))  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norms.append(clip_grad_norm_(model.parameters(), float("inf")))
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_copies_of_the_model = cases(
    Case(
        "each task clips a copy that has its own optimizer",
        """
        import copy
        import torch

        outer_optimizer = torch.optim.Adam(model.parameters())
        for episode in range(episodes):
            for x, y in task_loader:
                fast = copy.deepcopy(model)
                criterion(fast(x), y).backward()
                torch.nn.utils.clip_grad_norm_(fast.parameters(), 1.0)
                add_gradients(model, fast)
            outer_optimizer.step()
            outer_optimizer.zero_grad()
        """,
    ),
)

test_a_bare_flush = cases(
    Case(
        "it would be left unclipped",
        """
        import torch

        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            optimizer.step()
            optimizer.zero_grad()
        """,
        unsafe="""
        import torch

        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            optimizer.step()
            optimizer.zero_grad()
        """,
        obstacle="unclipped",
        unread=True,
    ),
)


test_calls_that_only_look_alike = cases(
    Case(
        "the same text clips other parameters",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(head(model(x)), y) / accum).backward()
            params = list(model.parameters())
            torch.nn.utils.clip_grad_norm_(params, 1.0)  # error: ACC301
            params = list(head.parameters())
            if (i + 1) % accum == 0:
                torch.nn.utils.clip_grad_norm_(params, 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(head(model(x)), y) / accum).backward()
            params = list(model.parameters())
            if (i + 1) % accum == 0:
                torch.nn.utils.clip_grad_norm_(params, 1.0)
            params = list(head.parameters())
            if (i + 1) % accum == 0:
                torch.nn.utils.clip_grad_norm_(params, 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)


test_a_report_of_the_clipping = cases(
    Case(
        "it moves with the clip",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if limit is not None:
                norm = clip_grad_norm_(model.parameters(), limit)  # error: ACC301
                if norm > limit:
                    print("clipped by", limit / norm)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                if limit is not None:
                    norm = clip_grad_norm_(model.parameters(), limit)
                    if norm > limit:
                        print("clipped by", limit / norm)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "it does not stay beside a call that only measures",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), limit)  # error: ACC301
            if norm > limit:
                print("clipped by", limit / norm)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
)
