"""Nothing is missing while a call that can reach the gradients is unread, and wrappers are read."""

from rules.harness import Case, cases

test_code_that_clears = cases(
    Case(
        "an object built around the model",
        """
        keeper = Keeper(model)
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            keeper.tidy()
        """,
    ),
    Case(
        "a partial of the method",
        """
        import functools
        wipe = functools.partial(model.zero_grad, True)
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            wipe()
        """,
    ),
    Case(
        "a lambda",
        """
        wipe = lambda: optimizer.zero_grad()
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            wipe()
        """,
    ),
    Case(
        "the bound method",
        """
        wipe = optimizer.zero_grad
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            wipe()
        """,
    ),
    Case(
        "a helper that hands the model on",
        """
        def finish():
            housekeeping(model)
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            finish()
        """,
    ),
    Case(
        "an unread call whose result is used",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            status = housekeeping(model)
        """,
    ),
    Case(
        "the method is handed on",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            defer(optimizer.zero_grad)
        """,
    ),
    Case(
        "setattr",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            for p in model.parameters():
                setattr(p, "grad", None)
        """,
    ),
    Case(
        "a hook after the step",
        """
        optimizer.register_step_post_hook(lambda *_: model.zero_grad())
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            pass
        """,
    ),
    Case(
        "a decorator out of sight",
        """
        from training_utils import managed

        @managed
        def train_step(x, y):
            criterion(model(x), y).backward()
            optimizer.step()

        for x, y in loader:
            train_step(x, y)
        """,
    ),
    Case(
        "a decorator on a method",
        """
        def fresh(method):
            def wrapper(self, *args):
                self.optimizer.zero_grad()
                return method(self, *args)
            return wrapper

        class Trainer:
            @fresh
            def train_step(self, x, y):
                self.criterion(self.model(x), y).backward()
                self.optimizer.step()

            def fit(self):
                for x, y in self.loader:
                    self.train_step(x, y)
        """,
    ),
    Case(
        "a decorator that lets every Nth call through",
        """
        def once_in(n):
            def decorate(function):
                calls = 0
                def wrapper():
                    nonlocal calls
                    calls += 1
                    if calls % n == 0:
                        function()
                return wrapper
            return decorate

        @once_in(accum)
        def update():
            optimizer.step()

        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            update()
        """,
    ),
    Case(
        "an unseen caller hands in a function",
        """
        def train(model, optimizer, tidy):
            for x, y in loader:
                tidy()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "an unknown object has a method of a class in the file",
        """
        class Keeper:
            def forget(self, fully):
                self.model.zero_grad(fully)

        def train(model, optimizer, keeper):
            for x, y in loader:
                keeper.forget(True)
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "a generator's consumer",
        """
        def steps():
            for x, y in loader:
                criterion(model(x), y).backward()
                optimizer.step()
                yield

        for _ in steps():
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a generator whose consumer is out of sight",
        """
        def steps():
            for x, y in loader:
                criterion(model(x), y).backward()
                optimizer.step()
                yield
        """,
    ),
    Case(
        "a hook that code out of the replay registers",
        """
        def prepare(optimizer):
            optimizer.register_step_post_hook(lambda *_: optimizer.zero_grad())

        def train(model, optimizer):
            for x, y in loader:
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
)

test_code_that_cannot_clear = cases(
    Case(
        "an object that was not given the model",
        """
        keeper = Keeper(directory)
        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
            keeper.tidy()
        """,
        safe="""
        keeper = Keeper(directory)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            keeper.tidy()
        """,
    ),
    Case(
        "a lambda that does something else",
        """
        announce = lambda: print(model)
        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
            announce()
        """,
        safe="""
        announce = lambda: print(model)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            announce()
        """,
    ),
    Case(
        "a hook that does not clear",
        """
        optimizer.register_step_post_hook(lambda *_: print(1))
        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
            pass
        """,
        safe="""
        optimizer.register_step_post_hook(lambda *_: print(1))
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            pass
        """,
    ),
    Case(
        "an imported helper that is given the model is read",
        """
        from predicting import predict

        for x, y in loader:
            criterion(predict(model, x), y).backward()  # error: ACC102
            optimizer.step()
        """,
        files={
            "predicting.py": """
            def predict(model, x):
                return model(x)
            """,
        },
        safe="""
        from predicting import predict

        for x, y in loader:
            optimizer.zero_grad()
            criterion(predict(model, x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a model's other forward method",
        """
        for x, y in loader:
            criterion(model.decode(model.encode(x)), y).backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model.decode(model.encode(x)), y).backward()
            optimizer.step()
        """,
    ),
)
