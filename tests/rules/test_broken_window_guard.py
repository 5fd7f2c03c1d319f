"""ACC105: the guard does not give one update for every N micro-batches."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "a critic ratio",
        """
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for i, real in enumerate(loader):
            opt_d.zero_grad()
            (critic(generator(noise()).detach()).mean() - critic(real).mean()).backward()
            opt_d.step()
            if i % n_critic == 0:
                opt_g.zero_grad()
                (-critic(generator(noise())).mean()).backward()
                opt_g.step()
        """,
    ),
    Case(
        "a delayed policy update",
        """
        import torch.nn.functional as F

        for step in range(steps):
            state, action, target = buffer.sample(batch_size)
            q_optimizer.zero_grad()
            F.mse_loss(q(state, action), target).backward()
            q_optimizer.step()
            if step % policy_delay == 0:
                actor_optimizer.zero_grad()
                (-q(state, actor(state)).mean()).backward()
                actor_optimizer.step()
        """,
    ),
    Case(
        "logging and saving",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if i % log_every:
                print(loss.item())
            if i + 1 % save_every == 0:
                torch.save(optimizer.state_dict(), path)
        """,
    ),
    Case(
        "a budget of tokens",
        """
        tokens = 0
        for batch in loader:
            (model(batch).sum() / budget).backward()
            tokens += batch.numel()
            if tokens >= budget:
                optimizer.step()
                optimizer.zero_grad()
                tokens = 0
        """,
    ),
    Case(
        "an agent that trains on every few steps",
        """
        import torch.nn.functional as F

        for step in range(total):
            action = q(state).argmax()
            state, reward = env.step(action)
            if step > learning_starts and step % train_frequency == 0:
                data = rb.sample(batch_size)
                loss = F.mse_loss(q(data.obs), data.target)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        """,
    ),
    Case(
        "an inherited method may raise the counter",
        """
        from lib import Base
        class T(Base):
            def __init__(self):
                super().__init__()
                self.iteration = 0
            def fit(self):
                for x, y in self.loader:
                    (criterion(self.model(x), y) / self.accum).backward()
                    self.advance()
                    if self.iteration % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()
        """,
    ),
    Case(
        "a bare remainder is right for a window of two",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 2).backward()
            if i % 2:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "some batches are held out",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if i % val_every != 0:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        """,
    ),
    Case(
        "two networks take turns",
        """
        for i, x in enumerate(loader):
            if i % (n_critic + 1):
                opt_d.zero_grad()
                criterion(critic(x)).backward()
                opt_d.step()
            else:
                opt_g.zero_grad()
                criterion(critic(generator(x))).backward()
                opt_g.step()
        """,
    ),
    Case(
        "truncated backpropagation with one loss",
        """
        import torch.nn.functional as F

        for t, (x, y) in enumerate(loader):
            out, hidden = model(x, hidden)
            loss = F.mse_loss(out, y)
            if (t + 1) % k == 0:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                hidden = hidden.detach()
        """,
    ),
    Case(
        "a guard with a literal period of one",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            if i % 1 == 0:
                optimizer.step()
        """,
    ),
)

test_faults = cases(
    Case(
        "a checkpoint that counts the windows, and is met from the first batch on",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum != 0:
                optimizer.step()  # error: ACC105
                optimizer.zero_grad()
                if (i + 1) // accum % 2 == 0:
                    save(model)
        """,
        no_fix=True,
        obstacle="may no longer be met in a short epoch",
    ),
    Case(
        "parentheses are missing",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i + 1 % accum == 0:  # error: ACC105
                optimizer.step()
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
        "a bare remainder",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum:
                optimizer.step()  # error: ACC105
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
        "an inverted flag",
        """
        for i, (x, y) in enumerate(loader):
            is_accumulating = (i + 1) % accum != 0
            (criterion(model(x), y) / accum).backward()
            if is_accumulating:
                optimizer.step()  # error: ACC105
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            is_accumulating = (i + 1) % accum != 0
            (criterion(model(x), y) / accum).backward()
            if not is_accumulating:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a counter that is never raised",
        """
        seen = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            if (seen + 1) % accum == 0:  # error: ACC105
                optimizer.step()
                optimizer.zero_grad()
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
        "a counter that is never reset",
        """
        pending = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            pending += 1
            if pending >= accum:
                optimizer.step()  # error: ACC105
                optimizer.zero_grad()
        """,
        safe="""
        pending = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            pending += 1
            if pending >= accum:
                optimizer.step()
                optimizer.zero_grad()
                pending = 0
        """,
    ),
    Case(
        "backward inside the guard",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if (i + 1) % accum == 0:
                loss.backward()  # error: ACC105
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "parentheses are missing beside a flush",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i + 1 % accum == 0 or i + 1 == len(loader):  # error: ACC105
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a guard on the count of updates, which a checkpoint may restore",
        """
        class Trainer:
            def __init__(self, accum=1):
                self.accum, self.updates = accum, 0

            def fit(self, model, optimizer, loader, path):
                if path:
                    self.updates = load(path).pop("updates")
                for x, y in loader:
                    criterion(model(x), y).div(self.accum).backward()
                    should_step = self.updates % self.accum == 0
                    if should_step:  # error: ACC105
                        optimizer.step()
                        optimizer.zero_grad()
                    self.updates += int(should_step)
        """,
        no_fix=True,
    ),
    Case(
        "a bare remainder beside a flush",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum or i + 1 == len(loader):
                optimizer.step()  # error: ACC105
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_faults_without_a_fix = cases(
    Case(
        "each precision has its own backward under the guard",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if (i + 1) % accum == 0:
                if args.amp:
                    scaler.scale(loss).backward()  # error: ACC105
                    scaler.step(optimizer)
                    scaler.update()
                else:
                    loss.backward()
                    optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the guard also tests the phase",
        """
        import torch

        for phase in ["train", "val"]:
            for i, (x, y) in enumerate(loaders[phase]):
                with torch.set_grad_enabled(phase == "train"):
                    loss = criterion(model(x), y) / accum
                if phase == "train" and (i + 1) % accum == 0:
                    loss.backward()  # error: ACC105
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the guard also tests a training flag",
        """
        def run(model, loader, optimizer, accum, training):
            for i, (x, y) in enumerate(loader):
                loss = criterion(model(x), y) / accum
                if training and (i + 1) % accum == 0:
                    loss.backward()  # error: ACC105
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        no_fix=True,
    ),
)


def _engine(length, inner, *, backward="loss", after="engine.step()"):
    return f"""
        import deepspeed

        config = {{"gradient_accumulation_steps": {length}}}
        engine, _, _, _ = deepspeed.initialize(model=model, config=config)
        for _ in range(steps):
            for k in range({inner}):
                loss = engine(next(batches))
                engine.backward({backward})
            {after}
        """


test_an_engine_after_an_inner_loop = cases(
    Case("the step is in the loop", _engine("n", "n", after="    engine.step()")),
    Case("the engine leaves the window to the loop", _engine(1, "accum", backward="loss / accum")),
    Case("the loop goes over parts", _engine("n", "views")),
    Case("the loop averages its parts", _engine("n", "micro_steps", backward="loss / micro_steps")),
    Case(
        "only the last step waits for the loop's end",
        _engine("n", "n", after="    if k < n - 1: engine.step()\n            engine.step()"),
    ),
    *(
        Case(
            f"N is {length} and the loop has {inner} passes",
            _engine(length, inner, after="engine.step()  # error: ACC105"),
            no_fix=True,
            says="one call for each window",
        )
        for length, inner in (("n", "n"), (8, "args.accum_steps"))
    ),
)

test_steps_that_accelerate_holds_back = cases(
    Case(
        "the guard agrees with the block",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        for i, (x, y) in enumerate(loader):
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "one block has both models",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=2)
        opt_a, opt_b = torch.optim.Adam(a.parameters()), torch.optim.Adam(b.parameters())
        a, b, opt_a, opt_b = accelerator.prepare(a, b, opt_a, opt_b)
        for x, y in loader:
            with accelerator.accumulate(a, b):
                accelerator.backward(criterion(a(x), y) + criterion(b(x), y))
                opt_a.step()
                opt_b.step()
                opt_a.zero_grad()
                opt_b.zero_grad()
        """,
    ),
    Case(
        "each model has its own Accelerator",
        """
        from accelerate import Accelerator

        first = Accelerator(gradient_accumulation_steps=2)
        second = Accelerator(gradient_accumulation_steps=2)
        a, opt_a = first.prepare(a, torch.optim.Adam(a.parameters()))
        b, opt_b = second.prepare(b, torch.optim.Adam(b.parameters()))
        for x, y in loader:
            with first.accumulate(a):
                first.backward(criterion(a(x), y))
                opt_a.step()
                opt_a.zero_grad()
            with second.accumulate(b):
                second.backward(criterion(b(x), y))
                opt_b.step()
                opt_b.zero_grad()
        """,
    ),
    Case(
        "two blocks feed one optimizer",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=2)
        model, optimizer = accelerator.prepare(model, optimizer)
        for source, target in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(source))
                optimizer.step()
                optimizer.zero_grad()
            with accelerator.accumulate(model):
                accelerator.backward(model(target))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the guard opens a pass after the block",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        for i, (x, y) in enumerate(loader):
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                if i % accum == 0:
                    optimizer.step()  # error: ACC105
                    optimizer.zero_grad()
        """,
        no_fix=True,
        says="never called as the",
    ),
    Case(
        "two blocks take turns at one counter",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=2)
        opt_a, opt_b = torch.optim.Adam(a.parameters()), torch.optim.Adam(b.parameters())
        a, b, opt_a, opt_b = accelerator.prepare(a, b, opt_a, opt_b)
        for x, y in loader:
            with accelerator.accumulate(a):
                accelerator.backward(criterion(a(x), y))
                opt_a.step()  # error: ACC105
                opt_a.zero_grad()
            with accelerator.accumulate(b):
                accelerator.backward(criterion(b(x), y))
                opt_b.step()
                opt_b.zero_grad()
        """,
        no_fix=True,
        obstacle="give it all the models",
    ),
)

test_names_like_the_engines = cases(
    Case(
        "a flag of the loop's own is called a boundary",
        """
        def train(accelerator, model, optimizer, loader, accum):
            for i, batch in enumerate(loader):
                accelerator.backward(model(batch) / accum)
                is_accumulation_boundary = (i + 1) % accum == 0
                if is_accumulation_boundary:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
)

test_counters_that_others_read = cases(
    Case(
        "nothing else reads it",
        """
        class Trainer:
            def __init__(self):
                self.seen = 0

            def epoch(self):
                for x, y in loader:
                    (criterion(model(x), y) / self.accum).backward()
                    self.seen += 1
                    if self.seen >= self.accum:
                        optimizer.step()  # error: ACC105
                        optimizer.zero_grad()
        """,
        safe="""
        class Trainer:
            def __init__(self):
                self.seen = 0

            def epoch(self):
                for x, y in loader:
                    (criterion(model(x), y) / self.accum).backward()
                    self.seen += 1
                    if self.seen >= self.accum:
                        optimizer.step()
                        optimizer.zero_grad()
                        self.seen = 0
        """,
    ),
    Case(
        "another method does",
        """
        class Trainer:
            def __init__(self):
                self.seen = 0

            def epoch(self):
                for x, y in loader:
                    (criterion(model(x), y) / self.accum).backward()
                    self.seen += 1
                    if self.seen >= self.accum:
                        optimizer.step()  # error: ACC105
                        optimizer.zero_grad()

            def save(self):
                torch.save(model, f"{self.seen}.pt")
        """,
        no_fix=True,
    ),
    Case(
        "another file does",
        """
        class Trainer:
            def __init__(self):
                self.seen = 0

            def epoch(self):
                for x, y in loader:
                    (criterion(model(x), y) / self.accum).backward()
                    self.seen += 1
                    if self.seen >= self.accum:
                        optimizer.step()  # error: ACC105
                        optimizer.zero_grad()
        """,
        files={"main.py": "print(trainer.seen)"},
        no_fix=True,
    ),
)

test_a_step_that_is_left_out_on_purpose = cases(
    Case(
        "every fourth gradient prunes",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            if (i + 1) % 4 == 0:
                mask = model.weight.grad.abs() > 0.01
            else:
                optimizer.step()
        """,
    ),
)


test_copies_of_a_broken_guard = cases(
    Case(
        "the clip's test is mended with the step's",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if i + 1 % accum == 0:
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            if i + 1 % accum == 0:  # error: ACC105
                optimizer.step()
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "and the schedule's",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum:
                optimizer.step()  # error: ACC105
                optimizer.zero_grad()
            if (i + 1) % accum:
                scheduler.step()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if (i + 1) % accum == 0:
                scheduler.step()
        """,
    ),
)


test_another_kind_of_update = cases(
    Case(
        "it takes the place of every Nth step",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            if (i + 1) % update_frequency == 0:
                search_nearby(x, y)
            else:
                optimizer.step()
        """,
    ),
)
