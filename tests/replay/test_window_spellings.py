"""Each spelling of a window, as it is and then without its division by N.

ACC201 needs the window's length, so the faulty twin shows that the loop was understood.
"""

import re
from dataclasses import replace

from rules.harness import Case, cases


def undivided(case):
    code = re.sub(r"\(loss / .*\)\.backward\(\)", "loss.backward()  # warning: ACC201", case.code)
    assert code != case.code
    if case.reason == "countdown":
        return replace(case, code=code, no_fix=True)
    if case.reason == "inner loop over a strided range":
        # The last slice may be short, so each is weighed by its rows.
        weighed = "loss * (min(micro_size, batch_size - start) / batch_size)"
        return replace(case, code=code, unsafe=case.code.replace("loss / accum", weighed))
    return replace(case, code=code, unsafe=case.code)


test_correct = cases(
    Case(
        "index plus one",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / n).backward()
            if (i + 1) % n == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "index from one through a progress bar",
        """
        from tqdm import tqdm

        for i, (x, y) in enumerate(tqdm(loader), start=1):
            loss = criterion(model(x), y)
            (loss / args.update_freq).backward()
            if not i % args.update_freq:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "remainder of N minus one",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / config["iter_size"]).backward()
            if i % config["iter_size"] == config["iter_size"] - 1:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "counter raised before the test",
        """
        seen = 0
        for epoch in range(epochs):
            for x, y in loader:
                loss = criterion(model(x), y)
                (loss / subdivisions).backward()
                seen += 1
                if seen % subdivisions == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "counter reset by the update",
        """
        pending = 0
        for x, y in loader:
            loss = criterion(model(x), y)
            (loss / accum).backward()
            pending += 1
            if pending >= accum:
                optimizer.step()
                optimizer.zero_grad()
                pending = 0
        """,
    ),
    Case(
        "countdown",
        """
        left = accum
        for x, y in loader:
            loss = criterion(model(x), y)
            (loss / accum).backward()
            left -= 1
            if left == 0:
                optimizer.step()
                optimizer.zero_grad()
                left = accum
        """,
    ),
    Case(
        "distance since the last update",
        """
        last_update = -1
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if i - last_update >= accum:
                optimizer.step()
                optimizer.zero_grad()
                last_update = i
        """,
    ),
    Case(
        "inner counted loop",
        """
        batches = iter(loader)
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                loss = criterion(model(x), y)
                (loss / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "inner loop over chunks",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for part, target in zip(x.chunk(accum), y.chunk(accum)):
                loss = criterion(model(part), target)
                (loss / accum).backward()
            optimizer.step()
        """,
    ),
    Case(
        "inner loop over a strided range",
        """
        accum = batch_size // micro_size
        for x, y in loader:
            optimizer.zero_grad()
            for start in range(0, batch_size, micro_size):
                part = slice(start, start + micro_size)
                loss = criterion(model(x[part]), y[part])
                (loss / accum).backward()
            optimizer.step()
        """,
    ),
    Case(
        "named flag",
        """
        for i, (x, y) in enumerate(loader):
            is_update = (i + 1) % accum == 0
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if is_update:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "named flag of the other polarity",
        """
        for i, (x, y) in enumerate(loader):
            is_accumulating = (i + 1) % accum != 0
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if not is_accumulating:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "flag handed to a helper that steps",
        """
        def finish(optimizer, ready):
            if ready:
                optimizer.step()
                optimizer.zero_grad()

        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / accum).backward()
            finish(optimizer, ready=(i + 1) % accum == 0)
        """,
    ),
    Case(
        "or the last batch",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum == 0 or i == len(loader) - 1:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "early continue",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum:
                continue
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "flush after the loop",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        if len(loader) % accum:
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "while loop with a budget of steps",
        """
        updates = seen = 0
        while updates < max_updates:
            x, y = get_batch()
            loss = criterion(model(x), y)
            (loss / accum).backward()
            seen += 1
            if seen % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
        """,
    ),
    Case(
        "a large literal",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / 256).backward()
            if (i + 1) % 256 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a default of one",
        """
        def train(model, loader, optimizer, accum=1):
            for i, (x, y) in enumerate(loader):
                loss = criterion(model(x), y)
                (loss / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a method gives N",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / plan.window()).backward()
            if (i + 1) % plan.window() == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a quotient of batch sizes gives N",
        """
        ratio = args.total_batch_size // args.batch_size
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / ratio).backward()
            if (i + 1) % ratio == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "per-batch method with a counter and an early return",
        """
        class Trainer:
            def __init__(self, model, optimizer, accum):
                self.model, self.optimizer, self.accum = model, optimizer, accum
                self.seen = 0

            def train_step(self, x, y):
                loss = criterion(self.model(x), y)
                (loss / self.accum).backward()
                self.seen += 1
                if self.seen % self.accum:
                    return
                self.optimizer.step()
                self.optimizer.zero_grad()
        """,
    ),
    Case(
        "Ignite callback",
        """
        from ignite.engine import Engine

        def update(engine, batch):
            loss = criterion(model(batch[0]), batch[1])
            (loss / accum).backward()
            if engine.state.iteration % accum == 0:
                optimizer.step()
                optimizer.zero_grad()

        Engine(update).run(loader)
        """,
    ),
    Case(
        "other things that have a step",
        """
        for i, (x, y) in enumerate(loader):
            env.step(action)
            noise = noise_scheduler.step(x)
            loss = criterion(model(noise), y)
            (loss / accum).backward()
            profiler.step()
            if (i + 1) % accum == 0:
                clipper.step()
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_undivided = cases(*map(undivided, test_correct.cases))
