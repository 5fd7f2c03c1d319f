"""ACC101 and ACC102: where gradients are cleared."""

from .harness import Case, cases

test_clearing_that_loses_nothing = cases(
    Case(
        "a batch with a NaN loss is skipped",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if torch.isnan(loss):
                optimizer.zero_grad()
                continue
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "an update that overflowed is skipped",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                if not torch.isfinite(norm):
                    optimizer.zero_grad()
                    continue
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a batch that ran out of memory is skipped",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            try:
                (criterion(model(x), y) / accum).backward()
            except torch.cuda.OutOfMemoryError:
                optimizer.zero_grad()
                continue
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a GAN clears what the generator's loss left on the critic",
        """
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real in loader:
            fake = generator(noise())
            critic.zero_grad()
            criterion(critic(real), ones).backward()
            criterion(critic(fake.detach()), zeros).backward()
            opt_d.step()
            generator.zero_grad()
            criterion(critic(fake), ones).backward()
            opt_g.step()
        """,
    ),
    Case(
        "sharpness-aware training reads the first gradient",
        """
        import torch

        for x, y in loader:
            criterion(model(x), y).backward()
            with torch.no_grad():
                for p in model.parameters():
                    p.add_(rho * p.grad)
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "the first backward is for the input's gradient",
        """
        for x, y in loader:
            x.requires_grad_()
            criterion(model(x), y).backward()
            adversarial = x.detach() + epsilon * x.grad.sign()
            optimizer.zero_grad()
            criterion(model(adversarial), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a reset at the start of an epoch drops only a short tail",
        """
        for epoch in range(epochs):
            optimizer.zero_grad()
            for i, (x, y) in enumerate(loader):
                (criterion(model(x), y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "an optimizer is frozen on purpose",
        """
        import torch

        body_optimizer = torch.optim.SGD(body.parameters(), lr=0.1)
        head_optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
        for x, y in loader:
            criterion(head(body(x)), y).backward()
            if args.freeze_body:
                body_optimizer.zero_grad()
            else:
                body_optimizer.step()
                body_optimizer.zero_grad()
            head_optimizer.step()
            head_optimizer.zero_grad()
        """,
    ),
    Case(
        "each window starts with the clear",
        """
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
    ),
    Case(
        "without accumulation the clear may stand between forward and backward",
        """
        for x, y in loader:
            loss = criterion(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    ),
)

test_clearing_inside_the_window = cases(
    Case(
        "the clear moves with its comments and arguments",
        """
        for i, (x, y) in enumerate(loader):
            x = x.to(device)
            # Start afresh.
            optimizer.zero_grad(set_to_none=True)  # saves memory  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            x = x.to(device)
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                # Start afresh.
                optimizer.zero_grad(set_to_none=True)  # saves memory
        """,
        says="all but the last micro-batch",
    ),
    Case(
        "a duplicate is deleted",
        """
        for i, (x, y) in enumerate(loader):
            model.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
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
        "between backward and step",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.zero_grad()  # error: ACC101
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
        says="nothing is learned",
    ),
    Case(
        "dedented out of the guard",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
            optimizer.zero_grad()  # error: ACC101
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
        "in an inner counted loop",
        """
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                optimizer.zero_grad()  # error: ACC101
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
        """,
        safe="""
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a skip after backward relies on the clear",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if torch.isnan(loss):
                continue
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "later code reads the gradients",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # error: ACC101
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                writer.add_histogram("head", model.head.weight.grad, i)
        """,
    ),
)

test_clearing_by_other_means = cases(
    Case(
        "gradients are set to None",
        """
        for x, y in loader:
            for p in model.parameters():
                p.grad = None
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "gradients are zeroed in place",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            for p in model.parameters():
                p.grad.data.zero_()
        """,
    ),
    Case(
        "the model clears for its optimizer",
        """
        import torch

        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x, y in loader:
            model.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a helper that cannot be read is given the optimizer",
        """
        from elsewhere import finish

        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            finish(optimizer)
        """,
    ),
    Case(
        "a caller that is not in sight may clear",
        """
        def train_step(model, optimizer, x, y):
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a callback may clear",
        """
        class Trainer:
            def fit(self):
                for x, y in self.loader:
                    self.criterion(self.model(x), y).backward()
                    self.optimizer.step()
                    self.call_hooks("after_step")
        """,
    ),
    Case(
        "the closure of L-BFGS clears",
        """
        import torch

        optimizer = torch.optim.LBFGS(model.parameters())
        for x, y in loader:

            def closure():
                optimizer.zero_grad()
                loss = criterion(model(x), y)
                loss.backward()
                return loss

            optimizer.step(closure)
        """,
    ),
)

test_missing_clear = cases(
    Case(
        "never cleared",
        """
        for x, y in loader:
            loss = criterion(model(x), y)
            loss.backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            loss = criterion(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    ),
    Case(
        "never cleared in a loop that accumulates",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()  # error: ACC102
            if (i + 1) % accum == 0:
                optimizer.step()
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
        "cleared once an epoch",
        """
        for epoch in range(epochs):
            optimizer.zero_grad()
            for x, y in loader:
                criterion(model(x), y).backward()  # error: ACC102
                optimizer.step()
        """,
        safe="""
        for epoch in range(epochs):
            optimizer.zero_grad()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "the wrong optimizer is cleared",
        """
        import torch

        encoder_optimizer = torch.optim.Adam(encoder.parameters())
        decoder_optimizer = torch.optim.Adam(decoder.parameters())
        for x in loader:
            encoder_optimizer.zero_grad()
            criterion(decoder(encoder(x)), x).backward()  # error: ACC102
            encoder_optimizer.step()
            decoder_optimizer.step()
        """,
        safe="""
        import torch

        encoder_optimizer = torch.optim.Adam(encoder.parameters())
        decoder_optimizer = torch.optim.Adam(decoder.parameters())
        for x in loader:
            encoder_optimizer.zero_grad()
            decoder_optimizer.zero_grad()
            criterion(decoder(encoder(x)), x).backward()
            encoder_optimizer.step()
            decoder_optimizer.step()
        """,
    ),
    Case(
        "only one branch clears",
        """
        for x, y in loader:
            loss = criterion(model(x), y)
            if args.amp:
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
            else:
                loss.backward()  # error: ACC102
                optimizer.step()
        """,
        safe="""
        for x, y in loader:
            loss = criterion(model(x), y)
            if args.amp:
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
            else:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        """,
    ),
    Case(
        "the parentheses are missing",
        """
        for x, y in loader:
            optimizer.zero_grad
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a critic is cleared after the generator's backward has reached it",
        """
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real in loader:
            fake = generator(noise())
            criterion(critic(real), ones).backward()  # error: ACC102
            criterion(critic(fake.detach()), zeros).backward()
            opt_d.step()
            opt_g.zero_grad()
            criterion(critic(fake), ones).backward()
            opt_g.step()
        """,
        safe="""
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real in loader:
            fake = generator(noise())
            opt_d.zero_grad()
            criterion(critic(real), ones).backward()
            criterion(critic(fake.detach()), zeros).backward()
            opt_d.step()
            opt_g.zero_grad()
            criterion(critic(fake), ones).backward()
            opt_g.step()
        """,
    ),
)
