"""ACC503: the loop over a window's micro-batches never takes new data."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "each pass takes its slice",
        """
        for x, y in loader:
            for k in range(accum):
                (criterion(model(x[k::accum]), y[k::accum]) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "an offset moves through the batch",
        """
        for x, y in loader:
            at = 0
            for _ in range(accum):
                (criterion(model(x[at : at + 8]), y[at : at + 8]) / accum).backward()
                at += 8
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "the next batch is fetched during the pass",
        """
        x, y = get_batch("train")
        for step in range(steps):
            for _ in range(accum):
                loss = criterion(model(x), y) / accum
                x, y = get_batch("train")
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "fresh noise on each pass",
        """
        import torch

        for x in loader:
            for _ in range(accum):
                noise = torch.randn_like(x)
                (criterion(model(x + noise), noise) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a new augmentation on each pass",
        """
        for x, y in loader:
            for _ in range(accum):
                (criterion(model(augment(x)), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "Monte Carlo samples of one batch",
        """
        for x, y in loader:
            for _ in range(num_samples):
                (criterion(model(x), y) / num_samples).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a recurrent state is carried on",
        """
        for x, y in loader:
            state = None
            for _ in range(accum):
                out, state = model(x, state)
                (criterion(out, y) / accum).backward()
                state = state.detach()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a supernet takes another path on each pass",
        """
        for x, y in loader:
            for _ in range(accum):
                model.sample_active_subnet()
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "the model in sight draws its own noise",
        """
        import torch
        import torch.nn.functional as F
        from torch import nn

        class Diffusion(nn.Module):
            def forward(self, x):
                noise = torch.randn_like(x)
                return F.mse_loss(self.net(x + noise), noise)

        model = Diffusion()
        for x in loader:
            for _ in range(accum):
                (model(x) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "the policy's output is sampled on each pass",
        """
        for prompts in loader:
            for _ in range(accum):
                policy = Categorical(logits=model(prompts))
                action = policy.sample()
                (-(policy.log_prob(action) * reward(action)).mean() / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a benchmark runs on one made-up batch",
        """
        import torch

        x, y = torch.randn(8, 4), torch.randn(8, 1)
        for step in range(steps):
            for _ in range(accum):
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
)

test_faults = cases(
    Case(
        "the draw stands before the loop",
        """
        for step in range(steps):
            x, y = next(batches)
            x = x.to(device)
            for _ in range(accum):
                (criterion(model(x), y) / accum).backward()  # warning: ACC503
            optimizer.step()
            optimizer.zero_grad()
        """,
        unsafe="""
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                x = x.to(device)
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "one draw before the loop",
        """
        for step in range(steps):
            x, y = next(batches)
            for _ in range(accum):
                (criterion(model(x), y) / accum).backward()  # warning: ACC503
            optimizer.step()
            optimizer.zero_grad()
        """,
        unsafe="""
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a loop over the loader gives the batch",
        """
        for x, y in loader:
            for _ in range(accum):
                (criterion(model(x), y) / accum).backward()  # warning: ACC503
            optimizer.step()
            optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the draw restarts an exhausted iterator",
        """
        batches = iter(loader)
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                batches = iter(loader)
                x, y = next(batches)
            for _ in range(accum):
                (criterion(model(x), y) / accum).backward()  # warning: ACC503
            optimizer.step()
            optimizer.zero_grad()
        """,
        unsafe="""
        batches = iter(loader)
        for step in range(steps):
            for _ in range(accum):
                try:
                    x, y = next(batches)
                except StopIteration:
                    batches = iter(loader)
                    x, y = next(batches)
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "the batch is used before the loop",
        """
        for step in range(steps):
            x, y = next(batches)
            print(x.shape)
            for _ in range(accum):
                (criterion(model(x), y) / accum).backward()  # warning: ACC503
            optimizer.step()
            optimizer.zero_grad()
        """,
        no_fix=True,
        obstacle="uses the batch before the loop",
    ),
    Case(
        "a break at the data's end would leave another loop",
        """
        for step in range(steps):
            try:
                x, y = next(batches)
            except StopIteration:
                break
            for _ in range(accum):
                (criterion(model(x), y) / accum).backward()  # warning: ACC503
            optimizer.step()
            optimizer.zero_grad()
        """,
        no_fix=True,
    ),
)

test_loaders_that_would_run_out = cases(
    Case(
        "the outer loop counts the batches",
        """
        accum = 3
        it = iter(loader)
        for step in range(len(loader)):
            x, y = next(it)
            for _ in range(accum):
                (F.mse_loss(model(x), y) / accum).backward()  # warning: ACC503
            optimizer.step()
            optimizer.zero_grad()
        """,
        no_fix=True,
    ),
)
