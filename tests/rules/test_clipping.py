"""ACC301 to ACC304: clipping and the GradScaler."""

from .harness import Case, cases

test_clipping_that_is_right = cases(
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
        "a second call measures the norm after the step",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            print(clip_grad_norm_(model.parameters(), 1e9))
        """,
    ),
    Case(
        "one precision setting is tested twice",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            if args.fp16:
                scaler.scale(loss).backward()
            else:
                loss.backward()
            if scaler is not None:
                scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
            if args.fp16:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
        """,
    ),
    Case(
        "the limit allows for the scale",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            clip_grad_norm_(model.parameters(), limit * scaler.get_scale())
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
)

test_clip_inside_the_window = cases(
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
        no_fix=True,
    ),
)

test_ineffective_clip = cases(
    Case(
        "before backward",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC302
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "after the step, under the guard",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                clip_grad_norm_(model.parameters(), 1.0)  # error: ACC302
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
)

test_clip_of_scaled_gradients = cases(
    Case(
        "unscale is missing",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if args.clip:
                clip_grad_norm_(model.parameters(), args.clip)  # error: ACC303
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if args.clip:
                scaler.unscale_(optimizer)
                clip_grad_norm_(model.parameters(), args.clip)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
)

test_scaler_inside_the_window = cases(
    Case(
        "update is dedented out of the guard",
        """
        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                scaler.step(optimizer)
                optimizer.zero_grad()
            scaler.update()  # error: ACC304
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "unscale stands in the inner loop",
        """
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                scaler.scale(criterion(model(x), y) / accum).backward()
                scaler.unscale_(optimizer)  # error: ACC304
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        """,
        safe="""
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                scaler.scale(criterion(model(x), y) / accum).backward()
            scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        """,
    ),
)
