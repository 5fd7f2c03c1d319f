"""ACC104: the first window has another length than the rest."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "a flush at the end of a list that another loop has filled",
        """
        rows = []
        for group in groups:
            rows.append(flatten(group))
        for i, (x, y) in enumerate(rows, 1):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0 or i == len(rows):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the last of a window's collected batches closes it too",
        """
        def take(batches, count):
            taken = []
            for _ in range(count):
                taken.append(next(batches))
            return taken

        def train(model, loader, optimizer, accum, updates):
            batches, step = iter(loader), -1
            for _ in range(updates):
                window = take(batches, accum)
                for i, (x, y) in enumerate(window):
                    step += 1
                    (criterion(model(x), y) / accum).backward()
                    if (step + 1) % accum == 0 or i == len(window) - 1:
                        optimizer.step()
                        optimizer.zero_grad()
        """,
    ),
    Case(
        "a counter of unknown origin",
        """
        def train(model, loader, optimizer, accum, step):
            for x, y in loader:
                (criterion(model(x), y) / accum).backward()
                if step % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                step += 1
        """,
    ),
    Case(
        "a counter that the caller may raise",
        """
        class Trainer:
            def train_step(self, x, y):
                (criterion(self.model(x), y) / self.accum).backward()
                if self.iteration % self.accum == 0:
                    self.optimizer.step()
                    self.optimizer.zero_grad()
        """,
    ),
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
        "a list that the caller may have filled",
        """
        def train(pending):
            for x, y in loader:
                loss = criterion(model(x), y)
                (loss / accum).backward()
                pending.append(loss.item())
                if len(pending) == accum:
                    optimizer.step()
                    optimizer.zero_grad()
                    pending = []
        """,
    ),
)

test_faults = cases(
    Case(
        "an index from zero, whose logging guard stays",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
            if i % log_every == 0:
                print(i)
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if i % log_every == 0:
                print(i)
        """,
    ),
    Case(
        "a counter raised after the test",
        """
        seen = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            if seen % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
            seen += 1
        """,
        safe="""
        seen = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            if (seen + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            seen += 1
        """,
    ),
    Case(
        "one is added to an index from one",
        """
        for i, (x, y) in enumerate(loader, 1):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader, 1):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "index zero is left out, so the first window is too long",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i > 0 and i % accum == 0:
                optimizer.step()  # warning: ACC104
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
        "no_sync shifts with the guard",
        """
        from contextlib import nullcontext
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            with model.no_sync() if i % accum != 0 else nullcontext():
                (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
        """,
        safe="""
        from contextlib import nullcontext
        from torch.nn.parallel import DistributedDataParallel

        model = DistributedDataParallel(model)
        for i, (x, y) in enumerate(loader):
            with model.no_sync() if (i + 1) % accum != 0 else nullcontext():
                (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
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
        "a test of the counter is nested in the guard",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                if i % 1000 == 0:
                    torch.save(model.state_dict(), path)
        """,
        safe="""
        import torch

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                if (i + 1 - accum) % 1000 == 0:
                    torch.save(model.state_dict(), path)
        """,
    ),
    Case(
        "a test of the counter follows an early continue",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum != 0:
                continue
            optimizer.step()  # warning: ACC104
            optimizer.zero_grad()
            if i % eval_every == 0:
                evaluate(model)
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum != 0:
                continue
            optimizer.step()
            optimizer.zero_grad()
            if (i + 1 - accum) % eval_every == 0:
                evaluate(model)
        """,
    ),
    Case(
        "the update is imported, and no name says that it is given an optimizer",
        """
        from torch.optim import SGD
        from helpers import apply

        a = SGD(model.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                apply(a)  # warning: ACC104
        """,
        files={
            "helpers.py": """
            def apply(optimizer):
                optimizer.step()
                optimizer.zero_grad()
            """,
        },
        no_fix=True,
    ),
    Case(
        "a nested test that leaves out the first batch is shifted like the guard",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 4).backward()
            if i % 4 == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                if i > 0 and i % 1000 == 0:
                    save(model)
                if i % 100 == 0:
                    print(i)
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 4).backward()
            if (i + 1) % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()
                if i > 0 and (i + 1) % 1000 == 0:
                    save(model)
                if (i - 3) % 100 == 0:
                    print(i)
        """,
    ),
)

test_faults_without_a_fix = cases(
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
        "the counter also ends the loop",
        """
        step = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            if step % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                if step == 0:
                    print("first")
                if step == max_steps:
                    break
            step += 1
        """,
        no_fix=True,
    ),
)

test_final_actions = cases(
    Case(
        "a save at the last update may no longer be reached",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                updates += 1
                if updates == total:
                    torch.save(model.state_dict(), path)
        """,
        unsafe="""
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
                if updates == total:
                    torch.save(model.state_dict(), path)
        """,
        obstacle="may no longer reach its end",
    ),
)

test_an_optimizer_that_starts_later = cases(
    Case(
        "after the first epoch",
        """
        import torch

        body = torch.optim.SGD(model.body.parameters(), 0.1)
        head = torch.optim.SGD(model.head.parameters(), 0.1)
        for epoch in range(3):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    head.step()
                    head.zero_grad()
                    if epoch >= 1:
                        body.step()
                    body.zero_grad()
        """,
    ),
    Case(
        "after a setting",
        """
        import torch

        body = torch.optim.SGD(model.body.parameters(), 0.1)
        head = torch.optim.SGD(model.head.parameters(), 0.1)
        for epoch in range(3):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    head.step()
                    head.zero_grad()
                    if epoch >= args.frozen:
                        body.step()
                    body.zero_grad()
        """,
    ),
)


test_a_window_that_grows = cases(
    Case(
        "a warm-up starts with one micro-batch on purpose",
        """
        accumulate = max(round(64 / batch_size), 1)
        for i, (x, y) in enumerate(loader):
            if i <= warmup:
                accumulate = max(1, np.interp(i, [0, warmup], [1, 64 / batch_size]).round())
            (criterion(model(x), y) / accumulate).backward()
            if i % accumulate == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)


test_the_number_of_the_update = cases(
    Case(
        "it still starts at 1",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i > 0 and i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                print(i // accum, total / i)
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                print((i + 1) // accum, total / (i + 1))
        """,
    ),
    Case(
        "a helper works it out",
        """
        def show(k):
            print(total / (k // accum))

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i > 0 and i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                show(i)
        """,
        unsafe="""
        def show(k):
            print(total / (k // accum))

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                show(i)
        """,
        obstacle="may be one less",
    ),
)
