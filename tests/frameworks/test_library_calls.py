"""What the rules mean where a library divides, steps or clears for the loop."""

from rules.harness import Case, cases

test_accelerate = cases(
    Case(
        "prepared objects wait for the window",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the loss is multiplied to cancel the division",
        """
        import torch.nn.functional as F
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                loss = F.cross_entropy(model(x), y, reduction="sum") / window_tokens
                accelerator.backward(loss * accum)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "without N the loop divides and guards",
        """
        from accelerate import Accelerator

        accelerator = Accelerator()
        model, optimizer = accelerator.prepare(model, optimizer)
        for i, (x, y) in enumerate(loader):
            accelerator.backward(criterion(model(x), y) / accum)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "its clip unscales by itself",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(mixed_precision="fp16")
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            accelerator.backward(criterion(model(x), y))
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a length times the number of processes",
        """
        from accelerate import Accelerator
        from torch.optim.lr_scheduler import CosineAnnealingLR

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        scheduler = CosineAnnealingLR(optimizer, len(loader) * accelerator.num_processes)
        model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the clear opens the block and the clip is unguarded",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                optimizer.zero_grad()  # error: ACC101
                accelerator.backward(criterion(model(x), y))
                accelerator.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC301
                optimizer.step()
        """,
        safe="""
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "N is given but nothing waits",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            accelerator.backward(criterion(model(x), y))
            optimizer.step()  # error: ACC103
            optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the loss is divided by hand as well",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y) / accum)  # warning: ACC202
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_deepspeed = cases(
    Case(
        "the engine steps on every micro-batch and clears by itself",
        """
        import deepspeed

        config = {"gradient_accumulation_steps": 4}
        engine, _, _, _ = deepspeed.initialize(model=model, config=config)
        for x, y in loader:
            engine.backward(criterion(engine(x), y))
            engine.step()
        """,
    ),
    Case(
        "N is in another file, so the guard and the division may be right",
        """
        import deepspeed

        engine, _, _, _ = deepspeed.initialize(model=model, config="deepspeed.json")
        for i, (x, y) in enumerate(loader):
            engine.backward(criterion(engine(x), y) / accum)
            if (i + 1) % accum == 0:
                engine.step()
        """,
    ),
    Case(
        "a guard squares the window",
        """
        import deepspeed

        config = {"gradient_accumulation_steps": accum}
        engine, _, _, _ = deepspeed.initialize(model=model, config=config)
        for i, (x, y) in enumerate(loader):
            engine.backward(criterion(engine(x), y))
            if (i + 1) % accum == 0:  # error: ACC105
                engine.step()
        """,
        safe="""
        import deepspeed

        config = {"gradient_accumulation_steps": accum}
        engine, _, _, _ = deepspeed.initialize(model=model, config=config)
        for i, (x, y) in enumerate(loader):
            engine.backward(criterion(engine(x), y))
            engine.step()
        """,
    ),
)

test_lightning = cases(
    Case(
        "manual optimization",
        """
        from lightning import LightningModule

        class Module(LightningModule):
            def training_step(self, batch, batch_idx):
                optimizer = self.optimizers()
                self.manual_backward(self.loss(batch) / self.accum)
                if (batch_idx + 1) % self.accum == 0:
                    self.clip_gradients(optimizer, gradient_clip_val=1.0)
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "nothing clears for a manual step",
        """
        from lightning import LightningModule

        class Module(LightningModule):
            def training_step(self, batch, batch_idx):
                optimizer = self.optimizers()
                self.manual_backward(self.loss(batch))  # error: ACC102
                optimizer.step()
        """,
        safe="""
        from lightning import LightningModule

        class Module(LightningModule):
            def training_step(self, batch, batch_idx):
                optimizer = self.optimizers()
                optimizer.zero_grad()
                self.manual_backward(self.loss(batch))
                optimizer.step()
        """,
    ),
    Case(
        "Fabric's clip unscales by itself",
        """
        from lightning import Fabric

        fabric = Fabric(precision="16-mixed")
        model, optimizer = fabric.setup(model, optimizer)
        for i, (x, y) in enumerate(loader):
            is_accumulating = (i + 1) % accum != 0
            with fabric.no_backward_sync(model, enabled=is_accumulating):
                fabric.backward(criterion(model(x), y) / accum)
            if not is_accumulating:
                fabric.clip_gradients(model, optimizer, max_norm=1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_loss_scalers = cases(
    Case(
        "apex unscales after every backward",
        """
        from torch.nn.utils import clip_grad_norm_
        from apex import amp

        for i, (x, y) in enumerate(loader):
            with amp.scale_loss(criterion(model(x), y) / accum, optimizer) as scaled:
                scaled.backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(amp.master_params(optimizer), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "one call does backward, clip and step",
        """
        for i, (x, y) in enumerate(loader):
            is_update = (i + 1) % accum == 0
            loss = criterion(model(x), y) / accum
            loss_scaler(loss, optimizer, clip_grad=1.0, update_grad=is_update)
            if is_update:
                optimizer.zero_grad()
        """,
    ),
    Case(
        "optimizer.backward(loss) does not make the optimizer an engine",
        """
        for i, (x, y) in enumerate(loader):
            optimizer.backward(criterion(model(x), y) / accum)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_gluon = cases(
    Case(
        "added gradients need clearing even without a window",
        """
        from mxnet import autograd, gluon

        net.initialize()
        net.collect_params().setattr("grad_req", "add")
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for x, y in loader:
            with autograd.record():
                loss = loss_fn(net(x), y)
            loss.backward()  # error: ACC102
            trainer.step(batch_size)
        """,
        safe="""
        from mxnet import autograd, gluon

        net.initialize()
        net.collect_params().setattr("grad_req", "add")
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for x, y in loader:
            with autograd.record():
                loss = loss_fn(net(x), y)
            loss.backward()
            trainer.step(batch_size)
            for parameter in net.collect_params().values():
                parameter.zero_grad()
        """,
    ),
)
