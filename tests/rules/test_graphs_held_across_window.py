"""ACC601: micro-batch losses are summed, and backward runs once for the window."""

from .harness import Case, cases

test_near_misses = cases(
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
    Case(
        "a hidden state links the micro-batches",
        """
        import torch.nn.functional as F

        loss = 0
        for t, (x, y) in enumerate(loader):
            out, hidden = model(x, hidden)
            loss += F.mse_loss(out, y)
            if (t + 1) % k == 0:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                hidden = hidden.detach()
                loss = 0
        """,
    ),
    Case(
        "a contrastive loss over the window",
        """
        import torch

        features = []
        for i, x in enumerate(loader):
            features.append(model(x))
            if (i + 1) % accum == 0:
                contrastive_loss(torch.cat(features)).backward()
                optimizer.step()
                optimizer.zero_grad()
                features = []
        """,
    ),
    Case(
        "a last term needs every micro-batch's output",
        """
        import torch

        for step in range(steps):
            total, outputs = 0, []
            for _ in range(accum):
                x, y = next(batches)
                outputs.append(model(x))
                total += criterion(outputs[-1], y)
            total += contrastive_loss(torch.cat(outputs))
            optimizer.zero_grad()
            total.backward()
            optimizer.step()
        """,
    ),
)

test_faults = cases(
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
        "summed until the guard, with no name for the loss",
        """
        total = 0
        for i, (x, y) in enumerate(loader):
            total += criterion(model(x), y)  # warning: ACC601
            if (i + 1) % accum == 0:
                (total / accum).backward()
                optimizer.step()
                optimizer.zero_grad()
                total = 0
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "summed in an inner loop, with a criterion of unknown origin",
        """
        for step in range(steps):
            optimizer.zero_grad()
            total = 0
            for _ in range(accum):
                x, y = next(batches)
                total = total + criterion(model(x), y) / accum  # warning: ACC601
            total.backward()
            optimizer.step()
        """,
        unsafe="""
        for step in range(steps):
            optimizer.zero_grad()
            for _ in range(accum):
                x, y = next(batches)
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
        """,
    ),
)

test_faults_without_a_fix = cases(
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
    Case(
        "the total decides whether to update",
        """
        import torch
        import torch.nn.functional as F

        total = 0
        for i, (x, y) in enumerate(loader):
            loss = F.mse_loss(model(x), y)
            total += loss  # warning: ACC601
            if (i + 1) % accum == 0:
                if not torch.isnan(total):
                    total.backward()
                    optimizer.step()
                optimizer.zero_grad()
                total = 0
        """,
        no_fix=True,
    ),
    Case(
        "a penalty joins the total before its backward",
        """
        total = 0
        for i, (x, y) in enumerate(loader):
            total += criterion(model(x), y) / accum  # warning: ACC601
            if (i + 1) % accum == 0:
                total += decay * weight_norm
                total.backward()
                optimizer.step()
                optimizer.zero_grad()
                total = 0
        """,
        obstacle="something else is added to `total`",
        no_fix=True,
    ),
)

test_pairs_under_any_name = cases(
    Case(
        "each pair has its own network",
        """
        import torch.nn.functional as F

        for x, y in loader:
            total = 0
            for head, target in pairs:
                total += F.mse_loss(head(x), target)
            optimizer.zero_grad()
            total.backward()
            optimizer.step()
        """,
    ),
    Case(
        "a state links the pairs",
        """
        import torch.nn.functional as F

        for sequence in loader:
            total, state = 0, None
            for x, y in sequence:
                out, state = model(x, state)
                total += F.mse_loss(out, y)
            optimizer.zero_grad()
            total.backward()
            optimizer.step()
        """,
    ),
    Case(
        "the pairs are one forward's features",
        """
        import torch.nn.functional as F

        for images in loader:
            total = 0
            pairs = backbone(images)
            for feature, target in pairs:
                total += F.mse_loss(head(feature), target)
            optimizer.zero_grad()
            total.backward()
            optimizer.step()
        """,
    ),
    Case(
        "the second of each pair is a weight",
        """
        import torch.nn.functional as F

        for x, y in loader:
            total = 0
            for scale, weight in [(0.5, 0.3), (1.0, 0.7)]:
                total += weight * F.mse_loss(model(x, scale), y)
            optimizer.zero_grad()
            total.backward()
            optimizer.step()
        """,
    ),
    Case(
        "inputs and targets",
        """
        for epoch in range(epochs):
            optimizer.zero_grad()
            total = 0
            for x, y in examples:
                loss = criterion(model(x), y)
                total += loss  # warning: ACC601
            total.backward()
            optimizer.step()
        """,
        unsafe="""
        for epoch in range(epochs):
            optimizer.zero_grad()
            for x, y in examples:
                loss = criterion(model(x), y)
                loss.backward()
            optimizer.step()
        """,
    ),
)

test_chunks_of_time_steps = cases(
    Case(
        "a range of time steps is cut into chunks",
        """
        for images in loader:
            optimizer.zero_grad()
            total = 0
            for t in range(steps):
                total = total + model(images, t)
                if (t + 1) % chunk == 0:
                    (total / chunk).backward()
                    total = 0
            optimizer.step()
        """,
    ),
)

test_a_nonlocal_total = cases(
    Case(
        "it keeps its binding",
        """
        def train():
            total = 0

            def step(i, x, y):
                nonlocal total
                total = total + criterion(model(x), y) / accum  # warning: ACC601
                if (i + 1) % accum == 0:
                    total.backward()
                    optimizer.step()
                    optimizer.zero_grad()
                    total = 0

            for i, (x, y) in enumerate(loader):
                step(i, x, y)
        """,
        unsafe="""
        def train():
            total = 0

            def step(i, x, y):
                nonlocal total
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()

            for i, (x, y) in enumerate(loader):
                step(i, x, y)
        """,
    ),
)

test_terms_of_one_batch = cases(
    Case(
        "a method adds two views to the loss",
        """
        class Agent:
            def rollout(self, x, y):
                self.loss += F.cross_entropy(model(x), y)

            def train(self):
                for x, y in loader:
                    optimizer.zero_grad()
                    self.loss = 0
                    self.rollout(x, y)
                    self.rollout(flip(x), y)
                    self.loss.backward()
                    optimizer.step()
        """,
    ),
)
