"""ACC601 to ACC603: how long a graph lives."""

from .harness import Case, cases

test_sums_that_need_their_graphs = cases(
    Case(
        "terms of one batch",
        """
        import torch.nn.functional as F

        for x, y in loader:
            loss = 0
            for output in model(x):
                loss += F.mse_loss(output, y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    ),
    Case(
        "time steps",
        """
        import torch.nn.functional as F

        for x, y in loader:
            loss, hidden = 0, None
            for t in range(length):
                output, hidden = model(x[t], hidden)
                loss += F.mse_loss(output, y[t])
            optimizer.zero_grad()
            (loss / length).backward()
            optimizer.step()
        """,
    ),
    Case(
        "an episode",
        """
        import torch

        for episode in range(episodes):
            state, losses = env.reset(), []
            for t in range(horizon):
                action, log_prob = policy(state)
                state, reward = env.step(action)
                losses.append(-log_prob * reward)
            optimizer.zero_grad()
            torch.stack(losses).sum().backward()
            optimizer.step()
        """,
    ),
    Case(
        "a loss for each device",
        """
        import torch.nn.functional as F

        for x, y in loader:
            losses = [F.mse_loss(replica(x), y) for replica in replicas]
            optimizer.zero_grad()
            sum(losses).backward()
            optimizer.step()
        """,
    ),
)

test_graphs_held_across_the_window = cases(
    Case(
        "summed until the guard",
        """
        total = 0
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            total += loss  # warning: ACC601
            if (i + 1) % accum == 0:
                (total / accum).backward()
                optimizer.step()
                optimizer.zero_grad()
                total = 0
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "summed in an inner loop",
        """
        import torch.nn.functional as F

        for step in range(steps):
            optimizer.zero_grad()
            total = 0
            for _ in range(accum):
                x, y = next(batches)
                total = total + F.mse_loss(model(x), y) / accum  # warning: ACC601
            total.backward()
            optimizer.step()
        """,
        unsafe="""
        import torch.nn.functional as F

        for step in range(steps):
            optimizer.zero_grad()
            for _ in range(accum):
                x, y = next(batches)
                (F.mse_loss(model(x), y) / accum).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the window clears on each micro-batch",
        """
        total = 0
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            total += loss  # warning: ACC601
            if (i + 1) % accum == 0:
                (total / accum).backward()
                optimizer.step()
                total = 0
        """,
        no_fix=True,
    ),
)

test_totals_without_graphs = cases(
    Case(
        "detached in several ways",
        """
        total, history = 0, []
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss.item() + float(loss) + loss.data
            loss = loss.detach()
            history.append(loss)
        """,
    ),
    Case(
        "the forward runs without gradients",
        """
        import torch
        import torch.nn.functional as F

        total = 0
        with torch.no_grad():
            for x, y in val_loader:
                total += F.mse_loss(model(x), y)

        @torch.inference_mode()
        def evaluate(model, loader):
            total = 0
            for x, y in loader:
                total += F.mse_loss(model(x), y)
            return total
        """,
    ),
)

test_running_total = cases(
    Case(
        "a total after backward",
        """
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss  # note: ACC602
        """,
        safe="""
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss.detach()
        """,
    ),
    Case(
        "a list in validation",
        """
        import torch.nn.functional as F

        history = []
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in val_loader:
                history.append(F.mse_loss(model(x), y))  # warning: ACC602
        """,
        safe="""
        import torch.nn.functional as F

        history = []
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in val_loader:
                history.append(F.mse_loss(model(x), y).detach())
        """,
    ),
)

test_stale_graph = cases(
    Case(
        "the reused output is detached",
        """
        import torch

        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x, y in loader:
            optimizer.zero_grad()
            output = model(x)
            criterion(output, y).backward()
            optimizer.step()
            optimizer.zero_grad()
            criterion(model(x), output.detach()).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the step touched other weights",
        """
        import torch

        head_optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
        body_optimizer = torch.optim.SGD(body.parameters(), lr=0.1)
        for x, y in loader:
            features = body(x)
            head_optimizer.zero_grad()
            criterion(head(features.detach()), y).backward()
            head_optimizer.step()
            body_optimizer.zero_grad()
            criterion(head(features), y).backward()
            body_optimizer.step()
        """,
    ),
    Case(
        "the generator reuses the critic's score after its step",
        """
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real in loader:
            score = critic(generator(noise()))
            opt_d.zero_grad()
            criterion(score, zeros).backward(retain_graph=True)
            opt_d.step()
            opt_g.zero_grad()
            criterion(score, ones).backward()  # error: ACC603
            opt_g.step()
        """,
        no_fix=True,
    ),
)
