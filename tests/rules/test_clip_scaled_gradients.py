"""ACC303: gradients are clipped while a GradScaler's factor is still on them."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "one precision setting is tested twice",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            if args.fp16:
                scaler.scale(loss).backward()
            else:
                loss.backward()
            if scaler is not None:
                scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
            if args.fp16:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
        """,
    ),
    Case(
        "the limit allows for the scale",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            clip_grad_norm_(model.parameters(), limit * scaler.get_scale())
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "the scaler is switched off",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        scaler = torch.amp.GradScaler(enabled=False)
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "one setting enables the scaler and the unscaling",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        scaler = torch.amp.GradScaler(enabled=args.amp)
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if args.amp:
                scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "unscale runs if the scaler is enabled",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if scaler.is_enabled():
                scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "a scaler of values",
        """
        import torch.nn.functional as F
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            value = value_scaler.scale(model(x))
            F.mse_loss(value, y).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "the limit is computed from the scale",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            limit = 0.2 * scaler.get_scale()
            clip_grad_norm_(model.parameters(), limit)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
)

test_faults = cases(
    Case(
        "unscale is missing",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if args.clip:
                clip_grad_norm_(model.parameters(), args.clip)  # error: ACC303
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if args.clip:
                scaler.unscale_(optimizer)
                clip_grad_norm_(model.parameters(), args.clip)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "unscale must not run once for each group",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            for group in optimizer.param_groups:
                clip_grad_norm_(group["params"], 1.0)  # error: ACC303
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            for group in optimizer.param_groups:
                clip_grad_norm_(group["params"], 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "unscale must not run once for each parameter",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            for p in model.parameters():
                clip_grad_norm_(p, 1.0)  # error: ACC303
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            for p in model.parameters():
                clip_grad_norm_(p, 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "unscale comes after the clip",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC303
            scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "two optional clips are one fault, and share one unscale",
        """
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if args.clip_body:
                clip_grad_norm_(model.body.parameters(), 1.0)  # error: ACC303
            if args.clip_head:
                clip_grad_norm_(model.head.parameters(), 0.1)
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            if args.clip_body:
                clip_grad_norm_(model.body.parameters(), 1.0)
            if args.clip_head:
                clip_grad_norm_(model.head.parameters(), 0.1)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "the scaler's step goes by another name",
        """
        class Trainer:
            def __init__(self):
                self.scaler = GradScaler()
                self.advance = self.scaler.step

            def fit(self):
                for x, y in self.loader:
                    self.optimizer.zero_grad()
                    self.scaler.scale(criterion(self.model(x), y)).backward()
                    clip_grad_norm_(self.model.parameters(), 1.0)  # error: ACC303
                    self.advance(self.optimizer)
                    self.scaler.update()
        """,
        no_fix=True,
    ),
)

test_faults_without_a_fix = cases(
    Case(
        "the clip covers two optimizers",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            opt_a.zero_grad()
            opt_b.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC303
            scaler.step(opt_a)
            scaler.step(opt_b)
            scaler.update()
        """,
        no_fix=True,
    ),
    Case(
        "an overflow skips the update of the scaler",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            norm = clip_grad_norm_(model.parameters(), 1.0)  # error: ACC303
            if not torch.isfinite(norm):
                continue
            scaler.step(optimizer)
            scaler.update()
        """,
        no_fix=True,
    ),
)

test_lightnings_scaler = cases(
    Case(
        "bfloat16 has no scaler",
        """
        from lightning import LightningModule, Trainer

        class Net(LightningModule):
            def __init__(self):
                self.automatic_optimization = False

            def training_step(self, batch, index):
                optimizer = self.optimizers()
                self.manual_backward(self.layers(batch).mean())
                clip_grad_norm_(self.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()

        Trainer(precision="bf16-mixed").fit(Net(), loader)
        """,
    ),
    Case(
        "the step unscales by hand",
        """
        from lightning import LightningModule, Trainer

        class Net(LightningModule):
            def __init__(self):
                self.automatic_optimization = False

            def training_step(self, batch, index):
                optimizer = self.optimizers()
                self.manual_backward(self.layers(batch).mean())
                self.trainer.precision_plugin.scaler.unscale_(optimizer)
                clip_grad_norm_(self.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()

        Trainer(precision="16-mixed").fit(Net(), loader)
        """,
    ),
    Case(
        "half precision scales a manual backward",
        """
        from lightning import LightningModule, Trainer

        class Net(LightningModule):
            def __init__(self):
                self.automatic_optimization = False

            def training_step(self, batch, index):
                optimizer = self.optimizers()
                self.manual_backward(self.layers(batch).mean())
                clip_grad_norm_(self.parameters(), 1.0)  # error: ACC303
                optimizer.step()
                optimizer.zero_grad()

        Trainer(precision="16-mixed").fit(Net(), loader)
        """,
        no_fix=True,
        obstacle="in its hook before the step",
    ),
)

test_optional_scalers_and_several_optimizers = cases(
    Case(
        "the scaler may be None",
        """
        scaler = torch.amp.GradScaler() if args.fp16 else None
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            if scaler is None:
                loss.backward()
            else:
                scaler.scale(loss).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC303
            if scaler is None:
                optimizer.step()
            else:
                scaler.step(optimizer)
                scaler.update()
        """,
        safe="""
        scaler = torch.amp.GradScaler() if args.fp16 else None
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            if scaler is None:
                loss.backward()
            else:
                scaler.scale(loss).backward()
            if scaler is not None:
                scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            if scaler is None:
                optimizer.step()
            else:
                scaler.step(optimizer)
                scaler.update()
        """,
    ),
    Case(
        "one call would unscale only the last of a list of optimizers",
        """
        for x, y in loader:
            for optimizer in optimizers:
                optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC303
            for optimizer in optimizers:
                scaler.step(optimizer)
            scaler.update()
        """,
        no_fix=True,
        obstacle="only the last of several",
    ),
    Case(
        "an index picks the optimizer to unscale and to step",
        """
        for x, y in loader:
            scaler.scale(criterion(model(x), y)).backward()
            for index, optimizer in enumerate(optimizers):
                if index != args.turn:
                    continue
                scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            for index, optimizer in enumerate(optimizers):
                if index != args.turn:
                    continue
                scaler.step(optimizer)
                scaler.update()
            model.zero_grad()
        """,
    ),
)


test_an_unscale_that_is_not_enough = cases(
    Case(
        "the optimizer has a part of the clipped model",
        """
        model = Net()
        optimizer = torch.optim.SGD(model.head.parameters())
        for x, y in loader:
            model.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC303
            scaler.step(optimizer)
            scaler.update()
        """,
        unsafe="""
        model = Net()
        optimizer = torch.optim.SGD(model.head.parameters())
        for x, y in loader:
            model.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
        """,
        obstacle="stay scaled",
    ),
    Case(
        "a clip that raises skips the update of the scaler",
        """
        for x, y in loader:
            try:
                optimizer.zero_grad()
                scaler.scale(criterion(model(x), y)).backward()
                clip_grad_norm_(weights, 1.0, error_if_nonfinite=True)  # error: ACC303
                scaler.step(optimizer)
                scaler.update()
            except RuntimeError:
                pass
        """,
        no_fix=True,
        obstacle="may raise",
    ),
)
