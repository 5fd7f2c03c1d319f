"""Several faults in one loop: one run shows them all, and their fixes compose."""

from rules.harness import Case, cases

test_several_faults = cases(
    Case(
        "the clear does not mask the others",
        """
        from torch.nn.utils import clip_grad_norm_
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, steps // accum)
        for i in range(steps):
            x, y = next(iter(loader))  # warning: ACC501
            optimizer.zero_grad()  # error: ACC101
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
            if (i + 1) % accum == 0:
                optimizer.step()
            scheduler.step()  # error: ACC401
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, steps // accum)
        batches = iter(loader)
        for i in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            loss = criterion(model(x), y)
            loss.backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        from torch.nn.utils import clip_grad_norm_
        from torch.optim.lr_scheduler import CosineAnnealingLR

        scheduler = CosineAnnealingLR(optimizer, steps // accum)
        batches = iter(loader)
        for i in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "two faults of one call",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # error: ACC102, warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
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
)
