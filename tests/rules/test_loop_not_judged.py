"""ACC003."""

from rules.harness import Case, cases

test_near_misses = cases(
    Case(
        "every aspect is judged",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a loop without a window needs no division",
        """
        for x, y in loader:
            optimizer.zero_grad()
            mystery(model, x).backward()
            optimizer.step()
        """,
    ),
    Case(
        "an unread call cannot undo what is in sight",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            monitor.on_batch_end(model)
        """,
    ),
    Case(
        "a sum is divided by a count that is known ahead",
        """
        for window in loader:
            tokens = sum(batch.mask.sum() for batch in window)
            for batch in window:
                (model(batch).loss / tokens).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a saliency map trains nothing",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            maps.append(x.grad)
        """,
        unread=True,
    ),
    Case(
        "a test for NaN is no window",
        """
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            if torch.isfinite(loss):
                optimizer.step()
        """,
    ),
    Case(
        "a comment suppresses the gap",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            tidy(optimizer)  # noqa: ACC003
        """,
    ),
    select=("ACC003",),
)

test_faults_without_a_fix = cases(
    Case(
        "an unread call may clear",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            tidy(optimizer)  # note: ACC003
        """,
        says="clearing was not judged",
        obstacle="`roles`",
        no_fix=True,
    ),
    Case(
        "the loss comes from unread code that was given N",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y, accum).backward()  # note: ACC003
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        says="scaling was not judged",
        no_fix=True,
    ),
    Case(
        "the guard is a flag of a caller that is out of sight",
        """
        def update(loss, optimizer, stepping):
            optimizer.zero_grad()
            loss.backward()
            if stepping:  # note: ACC003
                optimizer.step()
        """,
        says="how often `stepping` lets the step run",
        no_fix=True,
    ),
    Case(
        "the count starts out of sight",
        """
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            if state.step % accum == 0:  # note: ACC003
                optimizer.step()
                optimizer.zero_grad()
        """,
        says="if this count starts at 0",
        no_fix=True,
    ),
    Case(
        "the passes may be the terms of one loss",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for view in views(x):  # note: ACC003
                criterion(model(view), y).backward()
            optimizer.step()
        """,
        says="window was not judged",
        no_fix=True,
    ),
    Case(
        "a backward belongs to no loop",
        """
        def accumulate(model, optimizer, x):  # note: ACC003
            optimizer.train()
            model(x).backward()
        """,
        unread=True,
        says="no optimizer step is in sight",
        no_fix=True,
    ),
    Case(
        "a step has no backward",
        """
        for x, y in loader:  # note: ACC003
            fill_gradients(model, x, y)
            optimizer.step()
        """,
        unread=True,
        says="no backward is in sight",
        no_fix=True,
    ),
    Case(
        "the settings file is missing",
        """
        import deepspeed

        engine, *_ = deepspeed.initialize(model=model, config="absent.json")
        for i, batch in enumerate(loader):
            engine.backward(engine(batch))  # note: ACC003
            if (i + 1) % accum == 0:
                engine.step()
        """,
        files={
            "pyproject.toml": """
            # root
            """,
        },
        says="`absent.json` was not found",
        no_fix=True,
    ),
    Case(
        "JAX",
        """
        import optax

        for batch in loader:  # note: ACC003
            updates, state = tx.update(gradients(params, batch), state)
            params = optax.apply_updates(params, updates)
        """,
        unread=True,
        says="JAX code is not checked",
        no_fix=True,
    ),
    Case(
        "TensorFlow",
        """
        import tensorflow as tf

        for x, y in dataset:  # note: ACC003
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        """,
        unread=True,
        says="TensorFlow code is not checked",
        no_fix=True,
    ),
    Case(
        "Keras",
        """
        import keras

        model.compile(optimizer="adam")
        model.fit(x, y)  # note: ACC003
        """,
        unread=True,
        says="Keras code is not checked",
        no_fix=True,
    ),
    Case(
        "the one batch of a new iterator may be what is trained on",
        """
        for update in range(updates):
            rollout = sample(next(iter(loader)))  # note: ACC003
            for start in range(0, size, micro):
                optimizer.zero_grad()
                model(rollout[start : start + micro]).backward()
                optimizer.step()
        """,
        says="loader was not judged",
        no_fix=True,
    ),
    Case(
        "an evaluation clears, and may fall within a window",
        """
        def evaluate():
            model.zero_grad()


        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if i % every == 0:  # note: ACC003
                evaluate()
        """,
        no_fix=True,
    ),
    Case(
        "the loss is divided, and so are the gradients",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad /= count  # note: ACC003
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    select=("ACC003",),
)

test_excuses_that_may_not_hold = cases(
    Case(
        "a scheduler above the training waits for a count",
        """
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for epoch in range(epochs):
            if epoch >= warm_up:
                scheduler.step()  # note: ACC003
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        says="schedule was not judged",
        no_fix=True,
    ),
    Case(
        "a scheduler above the training is the other arm of a warm-up",
        """
        for epoch in range(epochs):
            if epoch < warm_up:
                optimizer.param_groups[0]["lr"] = rate * (epoch + 1)
            else:
                scheduler.step()  # note: ACC003
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
        says="schedule was not judged",
        no_fix=True,
    ),
    Case(
        "the rate may be the one that another file divides",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()  # note: ACC003
                optimizer.zero_grad()
        """,
        files={"cfg.py": "optimizer = torch.optim.SGD(weights, lr=1e-3 / batch_size)"},
        says="divides a learning rate",
        no_fix=True,
    ),
    select=("ACC003",),
)


test_a_remainder_behind_a_flag = cases(
    Case(
        "its count is out of sight, and may stay as it is",
        """
        class Trainer:
            def resume(self, state):
                self.updates = state.pop("updates")

            def fit(self, state):
                self.resume(state)
                for x, y in self.loader:
                    is_due = self.updates % self.accum == 0
                    if is_due:
                        criterion(self.model(x), y).backward()
                        self.optimizer.step()  # note: ACC003
                        self.optimizer.zero_grad()
        """,
        no_fix=True,
        says="does to the step is unknown",
        select=("ACC003",),
    ),
)


test_a_unit_test = cases(
    Case(
        "its fault is named, and may be meant",
        """
        def test_nothing_is_learned():
            for x, y in loader:
                criterion(model(x), y).backward()
                optimizer.zero_grad()  # note: ACC003
                optimizer.step()
            assert is_unchanged(model)
        """,
        no_fix=True,
        says="it would get ACC101, but a unit test may mean that",
        select=("ACC003",),
    ),
)
