"""ACC202: the loss is scaled for the window, but wrongly."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "divided only if N is above one",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if args.accum > 1:
                loss /= args.accum
            loss.backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "also scaled by the world size",
        """
        import torch.distributed as dist

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) * dist.get_world_size() / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "scaled back for the log",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            loss.backward()
            loss = loss * accum
            print(loss.item())
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a mean of two terms in a window of two",
        """
        for i, (x, y) in enumerate(loader):
            loss = (criterion(model(x), y) + criterion(model(x2), y)) / 2
            (loss / 2).backward()
            if (i + 1) % 2 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a mean of two terms is not divided by the window",
        """
        for i, (x, y) in enumerate(loader):
            loss = (criterion(model(x), y) + criterion(model(x2), y)) / 2
            loss.backward()
            if (i + 1) % 8 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_faults = cases(
    Case(
        "divided twice",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            (loss / accum).backward()  # warning: ACC202
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "divided after backward",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()
            loss = loss / accum  # warning: ACC202
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss = loss / accum
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "divided in a copy that backward never sees",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            scaled = loss / accum  # warning: ACC202
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            scaled = loss / accum
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "multiplied",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) * accum).backward()  # warning: ACC202
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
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
        "divided by another literal than the window's",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 4).backward()  # warning: ACC202
            if (i + 1) % 8 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / 8).backward()
            if (i + 1) % 8 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the loop divides by the N that it reads from the engine",
        """
        import deepspeed

        engine, optimizer, _, _ = deepspeed.initialize(args=args, model=model)
        accum = engine.gradient_accumulation_steps()
        for x, y in loader:
            loss = criterion(engine(x), y) / accum  # warning: ACC202
            engine.backward(loss)
            engine.step()
        """,
        unsafe="""
        import deepspeed

        engine, optimizer, _, _ = deepspeed.initialize(args=args, model=model)
        accum = engine.gradient_accumulation_steps()
        for x, y in loader:
            loss = criterion(engine(x), y)
            engine.backward(loss)
            engine.step()
        """,
    ),
)

test_token_counts = cases(
    Case(
        "a count in a tensor is zeroed in place",
        """
        import torch
        import torch.nn.functional as F

        tokens = torch.zeros(())
        for i, (x, y) in enumerate(loader):
            tokens += (y != -100).sum()
            F.cross_entropy(model(x), y, reduction="sum").backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad /= tokens
                optimizer.step()
                optimizer.zero_grad()
                tokens.zero_()
        """,
    ),
    Case(
        "the count is reset as a window opens",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                tokens = 0
            tokens += (y != -100).sum()
            F.cross_entropy(model(x), y, reduction="sum").backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad /= tokens
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the window's count is the growth of the run's",
        """
        import torch.nn.functional as F

        seen = mark = 0
        for i, (x, y) in enumerate(loader):
            seen += (y != -100).sum()
            F.cross_entropy(model(x), y, reduction="sum").backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad /= seen - mark
                mark = seen
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a running average of the counts",
        """
        import torch.nn.functional as F

        seen = batches = 0
        for i, (x, y) in enumerate(loader):
            seen += (y != -100).sum()
            batches += 1
            (F.cross_entropy(model(x), y, reduction="sum") / (seen / batches) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a moving average of the counts",
        """
        import torch.nn.functional as F

        normaliser = 100
        for i, (x, y) in enumerate(loader):
            normaliser = 0.9 * normaliser + 0.1 * (y != -100).sum()
            (F.cross_entropy(model(x), y, reduction="sum") / normaliser / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "each micro-batch is divided by its own count",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            tokens = (y != -100).sum()
            (F.cross_entropy(model(x), y, reduction="sum") / tokens / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a micro-batch's count is added up over its heads",
        """
        import torch.nn.functional as F

        for i, (x, targets) in enumerate(loader):
            loss, tokens = 0, 0
            for logits, y in zip(model(x), targets):
                loss += F.cross_entropy(logits, y, reduction="sum")
                tokens += (y != -100).sum()
            (loss / tokens / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the sum of the class weights is no count of tokens",
        """
        import torch.nn.functional as F

        total = class_weights.sum()
        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x), y, weight=class_weights, reduction="sum") / total
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a fixed mask has the count of one micro-batch",
        """
        import torch.nn.functional as F

        pixels = mask.sum()
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                (F.mse_loss(model(x) * mask, y * mask, reduction="sum") / pixels / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "the last count stands for equal micro-batches, times N",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            tokens = (y != -100).sum()
            (F.cross_entropy(model(x), y, reduction="sum") / accum).backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad /= tokens
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "N before the count is cancelled in the gradients",
        """
        import torch.nn.functional as F

        tokens = 0
        for i, (x, y) in enumerate(loader):
            tokens += (y != -100).sum()
            (F.cross_entropy(model(x), y, reduction="sum") / accum).backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad *= accum / tokens
                optimizer.step()
                optimizer.zero_grad()
                tokens = 0
        """,
    ),
    Case(
        "never reset",
        """
        import torch.nn.functional as F

        tokens = 0
        for i, (x, y) in enumerate(loader):
            tokens += (y != -100).sum()
            F.cross_entropy(model(x), y, reduction="sum").backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad.div_(tokens)  # warning: ACC202
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        import torch.nn.functional as F

        tokens = 0
        for i, (x, y) in enumerate(loader):
            tokens += (y != -100).sum()
            F.cross_entropy(model(x), y, reduction="sum").backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad.div_(tokens)
                optimizer.step()
                tokens = 0
                optimizer.zero_grad()
        """,
        says="is never reset",
    ),
    Case(
        "never reset, and the run's budget goes by it",
        """
        import torch.nn.functional as F

        tokens = 0
        for i, (x, y) in enumerate(loader):
            tokens += (y != -100).sum()
            F.cross_entropy(model(x), y, reduction="sum").backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad.div_(tokens)  # warning: ACC202
                optimizer.step()
                optimizer.zero_grad()
            if tokens > budget:
                break
        """,
        no_fix=True,
    ),
    Case(
        "overwritten by each micro-batch",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            tokens = (y != -100).sum()
            F.cross_entropy(model(x), y, reduction="sum").backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad /= tokens  # warning: ACC202
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
        says="only the last micro-batch's",
    ),
    Case(
        "counted afterwards, and divided by N too",
        """
        import torch.nn.functional as F

        tokens = 0
        for i, (x, y) in enumerate(loader):
            tokens += (y != -100).sum()
            loss = F.cross_entropy(model(x), y, reduction="sum")
            (loss / accum).backward()  # warning: ACC202
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad /= tokens
                optimizer.step()
                optimizer.zero_grad()
                tokens = 0
        """,
        unsafe="""
        import torch.nn.functional as F

        tokens = 0
        for i, (x, y) in enumerate(loader):
            tokens += (y != -100).sum()
            loss = F.cross_entropy(model(x), y, reduction="sum")
            loss.backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad /= tokens
                optimizer.step()
                optimizer.zero_grad()
                tokens = 0
        """,
    ),
    Case(
        "a mask's count is taken once a window, but is one micro-batch's",
        """
        import torch.nn.functional as F

        for step in range(steps):
            x, y = next(batches)
            pixels = mask.sum()
            for xs, ys in zip(x.chunk(accum), y.chunk(accum)):
                loss = F.mse_loss(model(xs) * mask, ys * mask, reduction="sum") / pixels
                (loss / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "still growing",
        """
        import torch.nn.functional as F

        tokens = 0
        for i, (x, y) in enumerate(loader):
            tokens += (y != -100).sum()
            loss = F.cross_entropy(model(x), y, reduction="sum") / tokens  # warning: ACC202
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                tokens = 0
        """,
        no_fix=True,
        says="is still growing",
    ),
    Case(
        "counted ahead, and divided by N too",
        """
        import torch.nn.functional as F

        for step in range(steps):
            window = [next(batches) for _ in range(accum)]
            tokens = sum((y != -100).sum() for _, y in window)
            for x, y in window:
                loss = F.cross_entropy(model(x), y, reduction="sum") / tokens
                (loss / accum).backward()  # warning: ACC202
            optimizer.step()
            optimizer.zero_grad()
        """,
        unsafe="""
        import torch.nn.functional as F

        for step in range(steps):
            window = [next(batches) for _ in range(accum)]
            tokens = sum((y != -100).sum() for _, y in window)
            for x, y in window:
                loss = F.cross_entropy(model(x), y, reduction="sum") / tokens
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
        says="again by `accum`",
    ),
    Case(
        "counted ahead, and Accelerate divides too",
        """
        import torch.nn.functional as F
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        for step in range(steps):
            window = [next(batches) for _ in range(accum)]
            tokens = sum((y != -100).sum() for _, y in window)
            for x, y in window:
                with accelerator.accumulate(model):
                    loss = F.cross_entropy(model(x), y, reduction="sum") / tokens
                    accelerator.backward(loss)  # warning: ACC202
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        no_fix=True,
        obstacle="multiply the loss by",
    ),
)

test_lightnings_own_division = cases(
    Case(
        "only the logged value is divided",
        """
        import torch.nn.functional as F
        from lightning import LightningModule

        class Net(LightningModule):
            def training_step(self, batch, index):
                loss = F.mse_loss(self.layers(batch.x), batch.y)
                self.log("share", loss / self.trainer.accumulate_grad_batches)
                return loss
        """,
    ),
    Case(
        "a sum over the window is wanted",
        """
        import torch.nn.functional as F
        from lightning import LightningModule

        class Net(LightningModule):
            def training_step(self, batch, index):
                loss = F.mse_loss(self.layers(batch.x), batch.y, reduction="sum")
                return loss * self.trainer.accumulate_grad_batches
        """,
    ),
    Case(
        "the step divides as well",
        """
        import torch.nn.functional as F
        from lightning import LightningModule

        class Net(LightningModule):
            def training_step(self, batch, index):
                loss = F.mse_loss(self.layers(batch.x), batch.y)
                return loss / self.trainer.accumulate_grad_batches  # warning: ACC202
        """,
        unsafe="""
        import torch.nn.functional as F
        from lightning import LightningModule

        class Net(LightningModule):
            def training_step(self, batch, index):
                loss = F.mse_loss(self.layers(batch.x), batch.y)
                return loss
        """,
    ),
)

test_gluons_step = cases(
    Case(
        "a mean loss needs the number of batches",
        """
        from mxnet import autograd, gluon

        net.collect_params().setattr("grad_req", "add")
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        l2 = gluon.loss.L2Loss()
        for i, (x, y) in enumerate(gluon.data.DataLoader(dataset, batch_size=16)):
            with autograd.record():
                loss = l2(net(x), y).mean()
            loss.backward()
            if (i + 1) % accum == 0:
                trainer.step(accum)
                net.collect_params().zero_grad()
        """,
    ),
    Case(
        "each batch is one sample",
        """
        from mxnet import autograd, gluon

        net.collect_params().setattr("grad_req", "add")
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        l2 = gluon.loss.L2Loss()
        for i, (x, y) in enumerate(gluon.data.DataLoader(dataset, batch_size=1)):
            with autograd.record():
                loss = l2(net(x), y)
            loss.backward()
            if (i + 1) % accum == 0:
                trainer.step(accum)
                net.collect_params().zero_grad()
        """,
    ),
    Case(
        "a loss for each sample needs their number",
        """
        from mxnet import autograd, gluon

        net.collect_params().setattr("grad_req", "add")
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        l2 = gluon.loss.L2Loss()
        for i, (x, y) in enumerate(gluon.data.DataLoader(dataset, batch_size=16)):
            with autograd.record():
                loss = l2(net(x), y)
            loss.backward()
            if (i + 1) % accum == 0:
                trainer.step(accum)  # warning: ACC202
                net.collect_params().zero_grad()
        """,
        no_fix=True,
        says="too large by the batch size",
    ),
)

test_running_counts = cases(
    Case(
        "an average count of tokens for each batch",
        """
        import torch.nn.functional as F

        seen_tokens = seen_batches = 0
        for i, (x, y) in enumerate(loader):
            seen_tokens += (y != -100).sum().item()
            seen_batches += 1
            loss = F.cross_entropy(model(x), y, reduction="sum")
            (loss / seen_tokens * seen_batches / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the gradients are rescaled as the count grows",
        """
        import torch.nn.functional as F

        tokens = 0
        for i, (x, y) in enumerate(loader):
            previous = tokens
            tokens += (y != -100).sum().item()
            if previous:
                for p in model.parameters():
                    p.grad.mul_(previous / tokens)
            (F.cross_entropy(model(x), y, reduction="sum") / tokens).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                tokens = 0
        """,
    ),
)


test_counts_of_each_micro_batch = cases(
    Case(
        "each loss is divided by its own running count",
        """
        for i, (images, targets) in enumerate(loader):
            boxes = 0
            for target in targets:
                boxes += target.sum().item()
            loss = (model(images) - targets).abs().sum() / max(boxes, 1)
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)
