"""ACC103: the loop is written to accumulate, yet the optimizer steps on every micro-batch."""

from .harness import Case, cases

test_near_misses = cases(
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
        "a window of one has its own branch",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            if accum == 1:
                optimizer.zero_grad()
                loss.backward()
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
            else:
                (loss / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "the Accelerator is given a literal one",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=1)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            optimizer.zero_grad()
            accelerator.backward(criterion(model(x), y))
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "a step that only averages the replicas is no optimizer's",
        """
        from accelerate import Accelerator
        accelerator = Accelerator(gradient_accumulation_steps=args.accum)
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        from accelerate.local_sgd import LocalSGD
        with LocalSGD(accelerator=accelerator, model=model, local_sgd_steps=8) as local_sgd:
            for x, y in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(criterion(model(x), y))
                    optimizer.step()
                    optimizer.zero_grad()
                    local_sgd.step()
        """,
    ),
    Case(
        "optimizers are prepared from a list and taken back with pop",
        """
        import torch
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=args.accum)
        optimizer = torch.optim.AdamW(model.parameters())
        items = [model, optimizer]
        items.append(loader)
        rest = list(accelerator.prepare(*items[1:]))
        optimizer = rest.pop(0)
        loader = rest.pop(0)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "an unread test is given the counter",
        """
        from pace import is_due

        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if is_due(i + 1, accum):
                optimizer.step()
        """,
        unread=True,
    ),
)

test_faults = cases(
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
    Case(
        "the only guard marks the window's start",
        """
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            optimizer.step()  # error: ACC103
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
    ),
    Case(
        "the step stands in the loop over micro-batches",
        """
        for step in range(steps):
            for _ in range(accum):
                (criterion(model(next(batches))) / accum).backward()
                optimizer.step()  # error: ACC103
            optimizer.zero_grad()
        """,
        safe="""
        for step in range(steps):
            for _ in range(accum):
                (criterion(model(next(batches))) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "the step and the clear are both inside the loop over micro-batches",
        """
        for step in range(num_steps):
            for _ in range(accumulation_steps):
                loss = model(next(batches))
                (loss / accumulation_steps).backward()
                optimizer.step()  # error: ACC103
                optimizer.zero_grad()
        """,
        safe="""
        for step in range(num_steps):
            for _ in range(accumulation_steps):
                loss = model(next(batches))
                (loss / accumulation_steps).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
)

test_faults_without_a_fix = cases(
    Case(
        "the norm is read after the step",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            norm = clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()  # error: ACC103
            print(norm)
            if (i + 1) % accum == 0:
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the clear's guard does not tell that the last batch ends a window too",
        """
        def is_closing(i):
            return (i + 1) % accum == 0 or i + 1 == len(loader)

        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            optimizer.step()  # error: ACC103
            if is_closing(i):
                save(model)
        """,
        no_fix=True,
    ),
    Case(
        "the call before the step counts its own calls",
        """
        calls = 0

        def prepare():
            global calls
            calls += 1
            if calls % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)

        for i, (x, y) in enumerate(loader):
            if i % accum == 0:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            prepare()
            optimizer.step()  # error: ACC103
        """,
        no_fix=True,
    ),
)

test_what_accelerate_was_not_given = cases(
    Case(
        "the setting reaches it through a plugin",
        """
        from accelerate import Accelerator
        from accelerate.utils import GradientAccumulationPlugin

        plugin = GradientAccumulationPlugin(num_steps=args.accum_steps)
        accelerator = Accelerator(gradient_accumulation_plugin=plugin)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the setting is assigned later",
        """
        from accelerate import Accelerator

        accelerator = Accelerator()
        accelerator.gradient_accumulation_steps = args.accum_steps
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the setting is taken from the Accelerator",
        """
        from accelerate import Accelerator

        accelerator = Accelerator()
        args.accum_steps = accelerator.gradient_accumulation_steps
        print(len(loader) // args.accum_steps)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the setting is about evaluation",
        """
        from accelerate import Accelerator

        accelerator = Accelerator()
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        evaluate(model, args.eval_accumulation_steps)
        """,
    ),
    Case(
        "the setting goes through the environment",
        """
        from accelerate import Accelerator

        os.environ["ACCELERATE_GRADIENT_ACCUMULATION_STEPS"] = str(args.accum_steps)
        accelerator = Accelerator()
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the setting only sizes the run",
        """
        from accelerate import Accelerator

        accelerator = Accelerator()
        print(len(loader) // args.accum_steps)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()  # warning: ACC103
                optimizer.zero_grad()
        """,
        no_fix=True,
        says="never gets `args.accum_steps`",
    ),
    Case(
        "the prepared optimizer has another name",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=4)
        adam = torch.optim.Adam(model.parameters())
        model, optimizer = accelerator.prepare(model, adam)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the unprepared optimizer waits for the window by itself",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=4)
        adam = torch.optim.Adam(model.parameters())
        model, optimizer = accelerator.prepare(model, adam)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                if accelerator.sync_gradients:
                    adam.step()
                    adam.zero_grad()
        """,
    ),
    Case(
        "the unprepared optimizer is stepped",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=4)
        adam = torch.optim.Adam(model.parameters())
        model, optimizer = accelerator.prepare(model, adam)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                adam.step()  # error: ACC103
                adam.zero_grad()
        """,
        no_fix=True,
    ),
)

test_paced_neighbours = cases(
    Case(
        "a block beside the step has a guard of its own",
        """
        class Trainer:
            def tidy(self):
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), 0.05)  # error: ACC302
                self.rate = self.optimizer.param_groups[0]["lr"]

            def opens(self, i):
                return (i - 1) % 4 == 0

            def train_step(self, i, x, y):
                if (i - 1) % 4 == 0:
                    self.optimizer.zero_grad()
                (criterion(self.model(x), y) / 4).backward()
                self.optimizer.step()  # error: ACC103
                if self.opens(i):
                    self.tidy()
                print(self.rate)

            def fit(self):
                for i in range(1, self.steps + 1):
                    self.train_step(i, *next(self.batches))
        """,
        no_fix=True,
    ),
)

test_settings_that_size_the_batch = cases(
    Case(
        "the loader already gives the whole batch",
        """
        from accelerate import Accelerator

        accelerator = Accelerator()
        rows = args.batch_size * args.gradient_accumulation_steps
        loader = DataLoader(data, batch_size=rows)
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_two_ways_to_clear = cases(
    Case(
        "they take turns",
        """
        for i, (x, y) in enumerate(loader):
            if i % 2:
                optimizer.zero_grad(set_to_none=True)
            else:
                optimizer.zero_grad(set_to_none=False)
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
)

test_a_guard_with_an_update_of_its_own = cases(
    Case(
        "its clear says nothing of the other step",
        """
        for i, u in enumerate(unlabelled_loader):
            consistency_loss(model(u)).backward()  # error: ACC102
            optimizer.step()
            if i % 5 == 0:
                for x, y in loader:
                    optimizer.zero_grad()
                    criterion(model(x), y).backward()
                    optimizer.step()
        """,
        safe="""
        for i, u in enumerate(unlabelled_loader):
            optimizer.zero_grad()
            consistency_loss(model(u)).backward()
            optimizer.step()
            if i % 5 == 0:
                for x, y in loader:
                    optimizer.zero_grad()
                    criterion(model(x), y).backward()
                    optimizer.step()
        """,
    ),
)
