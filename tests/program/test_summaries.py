"""What an unfollowed call may do is read from its source, wherever in the project that is."""

from rules.harness import Case, cases

test_summaries = cases(
    Case(
        "a helper that is given the optimizer only reads its rate",
        """
        from report import note

        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
            note(optimizer)
        """,
        files={
            "report.py": """
            def note(optimizer):
                print(optimizer.param_groups)
            """,
        },
        safe="""
        from report import note

        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            note(optimizer)
        """,
    ),
    Case(
        "a helper clears by way of another file",
        """
        from report import note

        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            note(optimizer)
        """,
        files={
            "report.py": """
            from deep import wipe


            def note(o):
                wipe(o)
            """,
            "deep.py": """
            def wipe(o):
                o.zero_grad()
            """,
        },
    ),
    Case(
        "a star import brings the helper that clears",
        """
        from report import *

        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            note(optimizer)
        """,
        files={
            "report.py": """
            def note(o):
                o.zero_grad()
            """,
        },
    ),
    Case(
        "a helper calls hooks that it was handed",
        """
        from report import note

        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            note(hooks, optimizer)
        """,
        files={
            "report.py": """
            def note(hooks, o):
                for hook in hooks:
                    hook(o)
            """,
        },
    ),
    Case(
        "no method of that name in the project clears",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
            tracker.note_rates(optimizer)
        """,
        files={
            "a.py": """
            class Tracker:
                class Config:
                    def load(self):
                        pass

                def note_rates(self, o):
                    print(o.param_groups)
            """,
        },
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            tracker.note_rates(optimizer)
        """,
    ),
    Case(
        "one method of that name in the project clears",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            tracker.note_rates(optimizer)
        """,
        files={
            "a.py": """
            class Tracker:
                def note_rates(self, o):
                    print(o.param_groups)


            class Other:
                def note_rates(self, o):
                    o.zero_grad()
            """,
        },
    ),
    Case(
        "a common name may be a library's method",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            tracker.update(optimizer)
        """,
        files={
            "a.py": """
            class Meter:
                def update(self, value):
                    self.last = value
            """,
        },
    ),
    Case(
        "a list of hooks is called by name, and one clears too often",
        """
        from hooks import Clearing


        class Runner:
            def __init__(self):
                self.hooks = [Clearing()]

            def call(self, event):
                for hook in self.hooks:
                    getattr(hook, event)(self)  # error: ACC101

            def fit(self, loader):
                for i, batch in enumerate(loader):
                    self.call("before_batch")
                    (self.model(batch) / self.accum).backward()
                    if (i + 1) % self.accum == 0:
                        self.optimizer.step()
        """,
        files={
            "hooks.py": """
            class Clearing:
                def before_batch(self, runner):
                    runner.optimizer.zero_grad()
            """,
        },
        no_fix=True,
    ),
    Case(
        "the project's implementations of the loss do not divide",
        """
        class Base:
            def compute_loss(self, batch):
                raise NotImplementedError

            def fit(self, loader):
                for i, batch in enumerate(loader):
                    self.compute_loss(batch).backward()  # warning: ACC201
                    if (i + 1) % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()
        """,
        path="base.py",
        files={
            "mine.py": """
            class Mine:
                def compute_loss(self, batch):
                    return self.model(batch).mean()
            """,
        },
        unsafe="""
        class Base:
            def compute_loss(self, batch):
                raise NotImplementedError

            def fit(self, loader):
                for i, batch in enumerate(loader):
                    (self.compute_loss(batch) / self.accum).backward()
                    if (i + 1) % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()
        """,
    ),
    Case(
        "the project's implementation of the loss divides",
        """
        class Base:
            def compute_loss(self, batch):
                raise NotImplementedError

            def fit(self, loader):
                for i, batch in enumerate(loader):
                    self.compute_loss(batch).backward()
                    if (i + 1) % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()
        """,
        path="base.py",
        files={
            "mine.py": """
            class Mine:
                def compute_loss(self, batch):
                    return self.model(batch).mean() / self.accum
            """,
        },
    ),
    Case(
        "the model that a factory makes sums its loss",
        """
        from zoo import build

        model = build()
        for i, (x, y) in enumerate(loader):
            model(x, y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        files={
            "zoo.py": """
            def build():
                return Net()


            class Net:
                def forward(self, x, y):
                    return F.cross_entropy(x, y, reduction="sum")
            """,
        },
    ),
    Case(
        "the guard is in a mixin, and its count in another object",
        """
        from timing import Timed, Unit


        class Trainer(Timed):
            def fit(self, loader, progress):
                for batch in loader:
                    self.optimizer.zero_grad()  # error: ACC101
                    (self.model(batch) / self.accum).backward()
                    if self.is_due(self.accum, Unit.STEP, progress):
                        self.optimizer.step()
                    progress.advance()
        """,
        files={
            "timing.py": """
            from units import Unit


            class Timed:
                def is_due(self, every, unit, progress):
                    return (progress.step + 1) % every == 0
            """,
        },
        safe="""
        from timing import Timed, Unit


        class Trainer(Timed):
            def fit(self, loader, progress):
                for batch in loader:
                    (self.model(batch) / self.accum).backward()
                    if self.is_due(self.accum, Unit.STEP, progress):
                        self.optimizer.step()
                        self.optimizer.zero_grad()
                    progress.advance()
        """,
    ),
    Case(
        "an imported decorator paces the update",
        """
        from pacing import every


        @every(accum)
        def update():
            optimizer.step()
            optimizer.zero_grad()


        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            update()
        """,
        files={
            "pacing.py": """
            def every(period):
                def decorate(function):
                    def wrapper():
                        wrapper.calls += 1
                        if wrapper.calls % period == 0:
                            function()

                    wrapper.calls = 0
                    return wrapper

                return decorate
            """,
        },
    ),
    Case(
        "an imported meter keeps the loss's graph",
        """
        from meters import Meter

        meter = Meter()
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            meter.update(loss)  # note: ACC602
            loss.backward()
            optimizer.step()
        """,
        files={
            "meters.py": """
            class Meter:
                def __init__(self):
                    self.total = 0

                def update(self, value):
                    self.total += value
            """,
        },
        no_fix=True,
    ),
    Case(
        "a method that clears has a second name",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            tracker.note_rates(optimizer)
        """,
        files={
            "a.py": """
            class Tracker:
                def note_rates(self, o):
                    pass


            class Other:
                def wipe(self, o):
                    o.zero_grad()

                note_rates = wipe
            """,
        },
    ),
)

_AROUND_A_METHOD = """
def train(model, loader, optimizer, reporter):
    for x, y in loader:
        criterion(model(x), y).backward(){}
        optimizer.step()
        reporter.remark(optimizer)
"""


def _reporters(count):
    method = "class Reporter:\n    def remark(self, optimizer):\n        print(1)\n"
    return {f"reporter_{number}.py": method for number in range(count)}


test_common_methods = cases(
    Case(
        "a few files define the method, and none clears",
        _AROUND_A_METHOD.format("  # error: ACC102"),
        files=_reporters(3),
        safe=_AROUND_A_METHOD.format("").replace(
            "        criterion", "        optimizer.zero_grad()\n        criterion"
        ),
    ),
    Case("too many define it to read them all", _AROUND_A_METHOD.format(""), files=_reporters(101)),
)
