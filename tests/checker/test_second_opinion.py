"""A faulty function is replayed from its callers, and its fix must suit them."""

from rules.harness import Case, cases

test_callers = cases(
    Case(
        "the caller's optimizer clears in its step",
        """
        def train(model, optimizer, loader, accum, helper):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
        """,
        path="engine.py",
        files={
            "main.py": """
            from engine import train
            import torch
            class Tidy(torch.optim.SGD):
                def step(self):
                    super().step()
                    self.zero_grad()
            train(model, Tidy(model.parameters()), loader, 4, None)
            """,
        },
    ),
    Case(
        "the caller's optimizer is a plain one",
        """
        def train(model, optimizer, loader, accum, helper):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()  # error: ACC102
                if (i + 1) % accum == 0:
                    optimizer.step()
        """,
        path="engine.py",
        files={
            "main.py": """
            from engine import train
            import torch
            train(model, torch.optim.SGD(model.parameters()), loader, 4, None)
            """,
        },
        safe="""
        def train(model, optimizer, loader, accum, helper):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "the caller hands in a callback that clears",
        """
        def train(model, optimizer, loader, accum, helper):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    helper.on_step_end()
        """,
        path="engine.py",
        files={
            "hooks.py": """
            class Callback:
                def on_step_end(self):
                    pass
            """,
            "main.py": """
            from engine import train
            train(model, optimizer, loader, 4, Hooks(on_step_end=lambda: optimizer.zero_grad()))
            """,
        },
    ),
    Case(
        "a mixin in the caller's class clears",
        """
        class Base:
            def finish(self):
                self.optimizer.step()

            def fit(self, loader):
                for x, y in loader:
                    criterion(self.model(x), y).backward()
                    self.finish()
        """,
        path="base.py",
        files={
            "main.py": """
            from base import Base


            class Tidy:
                def finish(self):
                    super().finish()
                    self.optimizer.zero_grad()


            class Trainer(Tidy, Base):
                pass
            """,
        },
    ),
    Case(
        "the caller's buffer keeps the sum",
        """
        def train(model, optimizer, loader, accum, buffer):
            for i, (x, y) in enumerate(loader):
                optimizer.zero_grad()
                (criterion(model(x), y) / accum).backward()
                buffer.add()
                if (i + 1) % accum == 0:
                    buffer.write()
                    optimizer.step()
        """,
        path="engine.py",
        files={
            "main.py": """
            from engine import train
            class Buffer:
                def add(self):
                    for total, p in zip(self.totals, self.params):
                        total += p.grad
                def write(self):
                    for total, p in zip(self.totals, self.params):
                        p.grad = total
            train(model, optimizer, loader, 4, Buffer())
            """,
        },
    ),
    Case(
        "the caller leaves N at 1 today",
        """
        def train(model, optimizer, loader, total, size):
            accum = total // size
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        path="engine.py",
        files={
            "main.py": """
            from engine import train

            train(model, optimizer, loader, size, size)
            """,
        },
        safe="""
        def train(model, optimizer, loader, total, size):
            accum = total // size
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
)

test_fixes = cases(
    Case(
        "another file relies on the clear in a helper",
        """
        def learn(model, optimizer, x, accum):
            optimizer.zero_grad()  # error: ACC101
            (model(x) / accum).backward()


        def train(model, optimizer, loader, accum):
            for i, x in enumerate(loader):
                learn(model, optimizer, x, accum)
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        path="engine.py",
        obstacle="tune.py calls `learn` too",
        files={
            "tune.py": """
            from engine import learn

            for x in loader:
                learn(model, optimizer, x, 1)
                optimizer.step()
            """,
        },
        unsafe="""
        def learn(model, optimizer, x, accum):
            (model(x) / accum).backward()


        def train(model, optimizer, loader, accum):
            for i, x in enumerate(loader):
                learn(model, optimizer, x, accum)
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "the caller reads the gradients afterwards",
        """
        def train(model, optimizer, loader, accum):
            for i, x in enumerate(loader):
                optimizer.zero_grad()  # error: ACC101
                (model(x) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
        """,
        path="engine.py",
        files={
            "main.py": """
            from engine import train
            train(model, optimizer, loader, 4)
            print(model.weight.grad.norm())
            """,
        },
        safe="""
        def train(model, optimizer, loader, accum):
            for i, x in enumerate(loader):
                if i % accum == 0:
                    optimizer.zero_grad()
                (model(x) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
        """,
    ),
    Case(
        "an imported helper under a shifted guard tests the counter",
        """
        from saving import maybe_save

        for i, x in enumerate(loader):
            (model(x) / accum).backward()
            if i % accum == 0:
                optimizer.step()  # warning: ACC104
                optimizer.zero_grad()
                maybe_save(model, i)
        """,
        obstacle="may test the counter too",
        files={
            "saving.py": """
            def maybe_save(model, i):
                if i % 8 == 0:
                    save(model)
            """,
        },
        unsafe="""
        from saving import maybe_save

        for i, x in enumerate(loader):
            (model(x) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                maybe_save(model, i)
        """,
    ),
    Case(
        "a hook under a shifted guard tests the counter",
        """
        class Trainer:
            def fit(self, loader, hook):
                self.step = 0
                for x in loader:
                    (self.model(x) / self.accum).backward()
                    if self.step % self.accum == 0:
                        self.optimizer.step()  # warning: ACC104
                        self.optimizer.zero_grad()
                        hook.save_if_due(self)
                    self.step += 1
        """,
        obstacle="may test the counter too",
        files={
            "hooks.py": """
            class Saver:
                def save_if_due(self, trainer):
                    if trainer.step % 8 == 0:
                        save(trainer)
            """,
        },
        unsafe="""
        class Trainer:
            def fit(self, loader, hook):
                self.step = 0
                for x in loader:
                    (self.model(x) / self.accum).backward()
                    if (self.step + 1) % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()
                        hook.save_if_due(self)
                    self.step += 1
        """,
    ),
)

test_modules_that_a_package_hands_on = cases(
    Case(
        "the caller sizes the schedule in micro-batches",
        """
        def train(model, optimizer, scheduler, loader, accum):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                scheduler.step()
        """,
        path="kit/utils/engine.py",
        files={
            "kit/__init__.py": "from .utils import engine",
            "main.py": """
            import torch
            import kit
            loader = torch.utils.data.DataLoader(data)
            scheduler = torch.optim.lr_scheduler.StepLR(optimizer, len(loader))
            kit.engine.train(model, optimizer, scheduler, loader, 4)
            """,
        },
    ),
)
