"""ACC305: a GradScaler scales the loss, but is left out of the step or misses its `update`."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "the scaler is switched off",
        """
        import torch

        scaler = torch.amp.GradScaler(enabled=False)
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "one flag chooses both the backward and the step",
        """
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            (scaler.scale(loss) if args.amp else loss).backward()
            if args.amp:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
        """,
    ),
    Case(
        "unscaled, and stepped only on a finite norm",
        """
        import torch

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            if torch.isfinite(clip_grad_norm_(model.parameters(), 1.0)):
                optimizer.step()
            scaler.update()
        """,
    ),
    Case(
        "unscaled by hand",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            for p in model.parameters():
                p.grad.div_(scaler.get_scale())
            optimizer.step()
        """,
    ),
    Case(
        "the optimizer is told the scale",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            optimizer.step(grad_scaler=scaler)
            scaler.update()
        """,
        unread=True,
    ),
    Case(
        "one update after two steps",
        """
        for x, y in loader:
            encoder_optimizer.zero_grad()
            decoder_optimizer.zero_grad()
            scaler.scale(criterion(decoder(encoder(x)), y)).backward()
            scaler.step(encoder_optimizer)
            scaler.step(decoder_optimizer)
            scaler.update()
        """,
    ),
    Case(
        "a batch is skipped before the scaler meets it",
        """
        import torch

        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            if not torch.isfinite(loss):
                continue
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "a skipped batch has its own update",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            norm = clip_grad_norm_(model.parameters(), 1.0)
            if not norm.isfinite():
                scaler.update()
                continue
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "a helper updates for the skipped batch",
        """
        def drop_batch():
            optimizer.zero_grad()
            scaler.update()

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            norm = clip_grad_norm_(model.parameters(), 1.0)
            if not norm.isfinite():
                drop_batch()
                continue
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "an overflow ends the run",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            norm = clip_grad_norm_(model.parameters(), 1.0)
            if norm.isfinite():
                scaler.step(optimizer)
                scaler.update()
            else:
                sys.exit("diverged")
        """,
    ),
    Case(
        "batches are skipped only while the scaler is off",
        """
        import torch

        scaler = torch.amp.GradScaler(enabled=args.amp)
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            norm = clip_grad_norm_(model.parameters(), 1.0)
            if not args.amp and not norm.isfinite():
                continue
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "the caller updates",
        """
        def train_steps(model, loader, optimizer, scaler):
            for x, y in loader:
                optimizer.zero_grad()
                scaler.scale(criterion(model(x), y)).backward()
                scaler.step(optimizer)
                yield
        """,
    ),
    Case(
        "a hook that cannot be read is given the scaler",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.step(optimizer)
            hooks.after_step(scaler)
        """,
    ),
    Case(
        "Paddle's minimize steps and updates",
        """
        for x, y in loader:
            scaled = scaler.scale(criterion(model(x), y))
            scaled.backward()
            scaler.minimize(optimizer, scaled)
            optimizer.clear_grad()
        """,
        unread=True,
    ),
    Case(
        "Megatron's optimizer unscales in its step",
        """
        for x, y in loader:
            optimizer.zero_grad()
            optimizer.scale_loss(criterion(model(x), y)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a scaler of the project's own balances the loss",
        """
        class LossScaler:
            def scale(self, loss):
                return loss * 0.5

        scaler = LossScaler()
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a wrapper of the optimizer was given the scaler",
        """
        import torch
        from mylib import MixedPrecisionOptimizer

        scaler = torch.amp.GradScaler()
        optimizer = MixedPrecisionOptimizer(torch.optim.Adam(model.parameters()), scaler)
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "Accelerate's optimizer steps through its scaler",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(mixed_precision="fp16")
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            optimizer.zero_grad()
            accelerator.scaler.scale(criterion(model(x), y)).backward()
            optimizer.step()
        """,
    ),
)

test_faults = cases(
    Case(
        "a plain step",
        """
        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()  # error: ACC305
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            scaler.scale(criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """,
        says="still scaled",
    ),
    Case(
        "a plain step before an update that is there",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            optimizer.step()  # error: ACC305
            scaler.update()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "the scaler and the optimizer are fields",
        """
        class Trainer:
            def fit(self, loader):
                for x, y in loader:
                    self.optimizer.zero_grad()
                    self.scaler.scale(self.criterion(self.model(x), y)).backward()
                    self.optimizer.step()  # error: ACC305
        """,
        safe="""
        class Trainer:
            def fit(self, loader):
                for x, y in loader:
                    self.optimizer.zero_grad()
                    self.scaler.scale(self.criterion(self.model(x), y)).backward()
                    self.scaler.step(self.optimizer)
                    self.scaler.update()
        """,
    ),
    Case(
        "the second optimizer is left out",
        """
        for x, y in loader:
            encoder_optimizer.zero_grad()
            decoder_optimizer.zero_grad()
            scaler.scale(criterion(decoder(encoder(x)), y)).backward()
            scaler.step(encoder_optimizer)
            decoder_optimizer.step()  # error: ACC305
            scaler.update()
        """,
        unsafe="""
        for x, y in loader:
            encoder_optimizer.zero_grad()
            decoder_optimizer.zero_grad()
            scaler.scale(criterion(decoder(encoder(x)), y)).backward()
            scaler.step(encoder_optimizer)
            scaler.step(decoder_optimizer)
            scaler.update()
        """,
    ),
    Case(
        "the second optimizer steps after the update",
        """
        for x, y in loader:
            encoder_optimizer.zero_grad()
            decoder_optimizer.zero_grad()
            scaler.scale(criterion(decoder(encoder(x)), y)).backward()
            scaler.step(encoder_optimizer)
            scaler.update()
            decoder_optimizer.step()  # error: ACC305
        """,
        no_fix=True,
    ),
    Case(
        "the step is in a helper that has no scaler",
        """
        def apply(optimizer):
            optimizer.step()  # error: ACC305
            optimizer.zero_grad()

        def train(model, loader, optimizer, scaler):
            for x, y in loader:
                scaler.scale(criterion(model(x), y)).backward()
                apply(optimizer)
        """,
        no_fix=True,
    ),
    Case(
        "no update at all",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.step(optimizer)  # error: ACC305
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
        says="no `update` follows",
    ),
    Case(
        "an overflow continues past the update",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)  # error: ACC305
            norm = clip_grad_norm_(model.parameters(), 1.0)
            if not norm.isfinite():
                continue
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            norm = clip_grad_norm_(model.parameters(), 1.0)
            if not norm.isfinite():
                scaler.update()
                continue
            scaler.step(optimizer)
            scaler.update()
        """,
        says="a batch that is skipped",
    ),
    Case(
        "the update is under the test of the norm",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)  # error: ACC305
            norm = clip_grad_norm_(model.parameters(), 1.0)
            if norm < 100:
                scaler.step(optimizer)
                scaler.update()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            norm = clip_grad_norm_(model.parameters(), 1.0)
            if norm < 100:
                scaler.step(optimizer)
                scaler.update()
            else:
                scaler.update()
        """,
    ),
)

test_steps_that_the_scaler_cannot_take = cases(
    Case(
        "an unscaled loop shares the helper",
        """
        scaler = torch.amp.GradScaler("cpu")
        def apply(opt):
            opt.step()  # error: ACC305
            opt.zero_grad()
        for x, y in loader:
            F.mse_loss(model(x), y).backward()
            apply(optimizer)
        for x, y in loader:
            scaler.scale(F.mse_loss(model(x), y)).backward()
            apply(optimizer)
        """,
        no_fix=True,
    ),
    Case(
        "a batch may have no backward",
        """
        scaler = torch.amp.GradScaler("cpu")
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            loss = F.mse_loss(model(x), y)
            if y.mean() > 0:
                scaler.scale(loss).backward()
            optimizer.step()  # error: ACC305
        """,
        no_fix=True,
    ),
    Case(
        "the rate allows for the scale",
        """
        scaler = torch.amp.GradScaler("cpu")
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(F.mse_loss(model(x), y)).backward()
            for g in optimizer.param_groups:
                g["lr"] = 0.05 / scaler.get_scale()
            optimizer.step()
        """,
    ),
)


test_a_second_optimizer = cases(
    Case(
        "it may have no gradients yet",
        """
        for x, y in loader:
            model.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.step(head_optimizer)
            body_optimizer.step()  # error: ACC305
            scaler.update()
        """,
        unsafe="""
        for x, y in loader:
            model.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.step(head_optimizer)
            scaler.step(body_optimizer)
            scaler.update()
        """,
        obstacle="no gradients",
    ),
)


test_one_update_for_all = cases(
    Case(
        "its lack is one finding",
        """
        for x, y in loader:
            model.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.step(head_optimizer)  # error: ACC305
            scaler.step(body_optimizer)
        """,
        no_fix=True,
    ),
)
