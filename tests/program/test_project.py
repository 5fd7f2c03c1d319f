"""What the rest of a project says about a loop: its own imports, and configured roles."""

from rules.harness import Case, cases

test_imports = cases(
    Case(
        "the loss is a sum",
        """
        from losses import token_loss

        for i, (x, y) in enumerate(loader):
            token_loss(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        files={
            "losses.py": """
            import torch.nn.functional as F

            def token_loss(logits, labels):
                return F.cross_entropy(logits, labels, reduction="sum")
            """,
        },
    ),
    Case(
        "the loss is a mean",
        """
        from losses import token_loss

        for i, (x, y) in enumerate(loader):
            token_loss(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        files={
            "losses.py": """
            import torch.nn.functional as F

            def token_loss(logits, labels):
                return F.cross_entropy(logits, labels)
            """,
        },
        unsafe="""
        from losses import token_loss

        for i, (x, y) in enumerate(loader):
            (token_loss(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a helper steps and clears",
        """
        from .steps import update

        for x, y in loader:
            criterion(model(x), y).backward()
            update(optimizer)
        """,
        path="lab/train.py",
        files={
            "lab/steps.py": """
            def update(optimizer):
                optimizer.step()
                optimizer.zero_grad()
            """,
        },
    ),
    Case(
        "a helper that is exported by its package only steps",
        """
        from lab import update

        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            update(optimizer)
        """,
        path="scripts/train.py",
        files={
            "src/lab/__init__.py": """
            from .steps import update
            """,
            "src/lab/steps.py": """
            def update(optimizer):
                optimizer.step()
            """,
        },
        safe="""
        from lab import update

        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            update(optimizer)
        """,
    ),
    Case(
        "a fault in a helper stands at the call that leads there",
        """
        import steps

        for i, (x, y) in enumerate(loader):
            steps.begin(optimizer)  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        no_fix=True,
        files={
            "steps.py": """
            def begin(optimizer):
                optimizer.zero_grad()
            """,
        },
    ),
    Case(
        "a helper that does not parse may clear",
        """
        from steps import finish

        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            finish(optimizer)
        """,
        files={
            "steps.py": """
            def finish(optimizer:
            """,
        },
    ),
    Case(
        "a factory sizes the schedule in micro-batches",
        """
        from factories import make_scheduler

        scheduler = make_scheduler(optimizer, loader)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()
        """,
        files={
            "factories.py": """
            from torch.optim.lr_scheduler import CosineAnnealingLR

            def make_scheduler(optimizer, loader):
                return CosineAnnealingLR(optimizer, len(loader))
            """,
        },
    ),
    Case(
        "a factory gives N to the Accelerator",
        """
        from factories import make_accelerator

        accelerator = make_accelerator(accum)
        for i, (x, y) in enumerate(loader):
            accelerator.backward(criterion(model(x), y) / accum)  # warning: ACC202
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        files={
            "factories.py": """
            from accelerate import Accelerator

            def make_accelerator(accum):
                return Accelerator(gradient_accumulation_steps=accum)
            """,
        },
        unsafe="""
        from factories import make_accelerator

        accelerator = make_accelerator(accum)
        for i, (x, y) in enumerate(loader):
            accelerator.backward(criterion(model(x), y))
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a base class steps without clearing",
        """
        from base import Base

        class Trainer(Base):
            def fit(self):
                for x, y in self.loader:
                    criterion(self.model(x), y).backward()  # error: ACC102
                    self.update()
        """,
        files={
            "base.py": """
            class Base:
                def update(self):
                    self.optimizer.step()
            """,
        },
        safe="""
        from base import Base

        class Trainer(Base):
            def fit(self):
                for x, y in self.loader:
                    self.optimizer.zero_grad()
                    criterion(self.model(x), y).backward()
                    self.update()
        """,
    ),
)

test_roles = cases(
    Case(
        "a wrapper clears",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            runner.wipe()
        """,
        roles={"wipe": "clear"},
    ),
    Case(
        "every call is a wrapper",
        """
        for i, (x, y) in enumerate(loader):
            runner.wipe()  # error: ACC101
            runner.propagate(criterion(model(x), y) / accum)
            if (i + 1) % accum == 0:
                runner.advance()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            runner.propagate(criterion(model(x), y) / accum)
            if (i + 1) % accum == 0:
                runner.advance()
                runner.wipe()
        """,
        roles={"runner.propagate": "backward", "runner.advance": "step", "runner.wipe": "clear"},
    ),
    Case(
        "a wrapper clips",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            self.runner.limit()  # error: ACC301
            other_runner.limit()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        roles={"runner.limit": "clip"},
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            other_runner.limit()
            if (i + 1) % accum == 0:
                self.runner.limit()
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)
