"""A part of a loop is replayed from the file that holds the rest."""

from rules.harness import Case, cases

test_hosts = cases(
    Case(
        "the loop is in a caller's file",
        """
        def backpropagate(loss, accum):
            (loss / accum).backward()


        def update(optimizer, i, accum):
            if (i + 1) % accum == 0:
                optimizer.step()
            optimizer.zero_grad()  # error: ACC101
        """,
        path="steps.py",
        files={
            "loop.py": """
            from steps import backpropagate, update

            for i, batch in enumerate(loader):
                backpropagate(model(batch), accum)
                update(optimizer, i, accum)
            """,
        },
        obstacle="loop.py calls `update` too",
        unsafe="""
        def backpropagate(loss, accum):
            (loss / accum).backward()


        def update(optimizer, i, accum):
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the loop's file reports the fault too",
        """
        from steps import backpropagate, update

        for i, batch in enumerate(loader):
            backpropagate(model(batch), accum)
            update(optimizer, i, accum)  # error: ACC101
        """,
        files={
            "steps.py": """
            def backpropagate(loss, accum):
                (loss / accum).backward()


            def update(optimizer, i, accum):
                if (i + 1) % accum == 0:
                    optimizer.step()
                optimizer.zero_grad()
            """,
        },
        obstacle="in another file",
        no_fix=True,
    ),
    Case(
        "the caller clears",
        """
        def update(loss, optimizer):
            loss.backward()
            optimizer.step()
        """,
        path="steps.py",
        files={
            "loop.py": """
            from steps import update

            for batch in loader:
                optimizer.zero_grad()
                update(model(batch), optimizer)
            """,
        },
    ),
    Case(
        "the caller does not clear",
        """
        def update(loss, optimizer):
            loss.backward()  # error: ACC102
            optimizer.step()
        """,
        path="steps.py",
        files={
            "loop.py": """
            from steps import update

            for batch in loader:
                update(model(batch), optimizer)
            """,
        },
        unsafe="""
        def update(loss, optimizer):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    ),
    Case(
        "a test is no caller",
        """
        def update(loss, optimizer):
            loss.backward()
            optimizer.step()
        """,
        path="steps.py",
        files={
            "tests/test_steps.py": """
            from steps import update

            for batch in loader:
                update(model(batch), optimizer)
            """,
            "pyproject.toml": """
            # The root.
            """,
        },
    ),
    Case(
        "another module's function has the same name",
        """
        def update(loss, optimizer):
            loss.backward()
            optimizer.step()
        """,
        path="steps.py",
        files={
            "loop.py": """
            from vendor import update

            for batch in loader:
                update(model(batch), optimizer)
            """,
        },
    ),
    Case(
        "the guard is a flag, two callers up",
        """
        class Updater:
            def backward_and_step(self, loss, stepping):
                (loss / self.accum).backward()
                if stepping:
                    self.optimizer.step()
                self.optimizer.zero_grad()  # error: ACC101
        """,
        path="lib/updater.py",
        files={
            "pyproject.toml": """
            # The root.
            """,
            "trainer.py": """
            from lib.updater import Updater


            class Trainer:
                def __init__(self, model, updater: Updater):
                    self.model, self.updater = model, updater

                def train_step(self, batch, stepping):
                    self.updater.backward_and_step(self.model(batch), stepping)
            """,
            "main.py": """
            from trainer import Trainer


            def main(trainer, loader, args):
                for i, batch in enumerate(loader):
                    trainer.train_step(batch, (i + 1) % args.accum == 0)
            """,
        },
        unsafe="""
        class Updater:
            def backward_and_step(self, loss, stepping):
                (loss / self.accum).backward()
                if stepping:
                    self.optimizer.step()
                    self.optimizer.zero_grad()
        """,
    ),
    Case(
        "an override runs in its base's loop",
        """
        from base import Base


        class Mine(Base):
            def before_batch(self):
                self.optimizer.zero_grad()  # error: ACC101
        """,
        files={
            "base.py": """
            class Base:
                def fit(self, loader):
                    for i, batch in enumerate(loader):
                        self.before_batch()
                        (self.model(batch) / self.accum).backward()
                        if (i + 1) % self.accum == 0:
                            self.optimizer.step()
                            self.optimizer.zero_grad()

                def before_batch(self):
                    pass
            """,
        },
        no_fix=True,
    ),
    Case(
        "a subclass fills in the loop's abstract step",
        """
        class Base:
            def fit(self, loader):
                self.optimizer = make_optimizer()
                for i, batch in enumerate(loader):
                    self.optimizer.zero_grad()  # error: ACC101
                    self.learn(batch)
                    if (i + 1) % self.accum == 0:
                        self.optimizer.step()

            def learn(self, batch):
                raise NotImplementedError
        """,
        path="base.py",
        files={
            "mine.py": """
            from base import Base


            class Mine(Base):
                def learn(self, batch):
                    (self.model(batch) / self.accum).backward()
            """,
        },
        unsafe="""
        class Base:
            def fit(self, loader):
                self.optimizer = make_optimizer()
                for i, batch in enumerate(loader):
                    self.learn(batch)
                    if (i + 1) % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()

            def learn(self, batch):
                raise NotImplementedError
        """,
    ),
    Case(
        "a collaborator that no import names runs the backward",
        """
        class Trainer:
            def fit(self, loader):
                for samples in loader:
                    for micro_batch in samples:
                        self.optimizer.zero_grad()  # error: ACC101
                        self.task.train_step(micro_batch, self.model, self.optimizer)
                    self.optimizer.step()
        """,
        files={
            "tasks.py": """
            class Task:
                def train_step(self, batch, model, optimizer):
                    model(batch).sum().backward()
            """,
        },
        unsafe="""
        class Trainer:
            def fit(self, loader):
                for samples in loader:
                    for micro_batch in samples:
                        self.task.train_step(micro_batch, self.model, self.optimizer)
                    self.optimizer.step()
                    self.optimizer.zero_grad()
        """,
    ),
)

test_clears_around_a_host = cases(
    Case(
        "the host's caller registers a hook that clears",
        """
        def advance(optimizer):
            optimizer.step()
        """,
        path="steps.py",
        files={
            "loop.py": """
            from steps import advance

            def run(model, loader, optimizer):
                for batch in loader:
                    model(batch).backward()
                    advance(optimizer)

            def main(model, loader, optimizer):
                optimizer.register_step_post_hook(lambda *_: optimizer.zero_grad())
                run(model, loader, optimizer)
            """,
        },
    ),
    Case(
        "the host is decorated by a function of the checked file that clears",
        """
        def advance(optimizer):
            optimizer.step()

        def tidy(method):
            def wrapper(self):
                method(self)
                self.model.zero_grad()
            return wrapper
        """,
        path="steps.py",
        files={
            "loop.py": """
            import steps

            class Trainer:
                @steps.tidy
                def update(self):
                    steps.advance(self.optimizer)

                def fit(self):
                    for batch in self.loader:
                        self.model(batch).backward()
                        self.update()
            """,
        },
    ),
)
