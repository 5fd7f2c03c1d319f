"""ACC103 to ACC106: when the update happens."""

from .harness import Case, cases

test_guards_that_pace_something_else = cases(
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
        "a periodic clear beside one on every batch",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            if i % eval_every == 0:
                model.zero_grad()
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
)

test_step_on_every_micro_batch = cases(
    Case(
        "the clear is guarded, and is not reported as missing",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            optimizer.step()  # error: ACC103
            if (i + 1) % accum == 0:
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
        "the scaler's calls go with the step",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)  # error: ACC103
            scaler.update()
            if (i + 1) % accum == 0:
                optimizer.zero_grad()
        """,
        safe="""
        import torch

        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "only the clip is guarded",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()  # error: ACC103
            optimizer.zero_grad()
        """,
        safe="""
        import torch

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_off_by_one = cases(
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
)

test_broken_guard = cases(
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
)

test_tail = cases(
    Case(
        "flushed in the guard",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "flushed after the loop",
        """
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            if (i + 1) % accum:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the counter runs on across epochs",
        """
        seen = 0
        for epoch in range(epochs):
            for x, y in loader:
                (criterion(model(x), y) / accum).backward()
                seen += 1
                if seen % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "it leaks into the next epoch",
        """
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()  # warning: ACC106
                    optimizer.zero_grad()
        """,
        unsafe="""
        for epoch in range(epochs):
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0 or i + 1 == len(loader):
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    select=("ACC106",),
)
