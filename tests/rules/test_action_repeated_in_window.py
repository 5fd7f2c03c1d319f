"""ACC405: saving or evaluating goes by the count of updates, but is tested on every micro-batch."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "the test is under the guard",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
                if updates % 500 == 0:
                    evaluate(model)
        """,
    ),
    Case(
        "a continue skips the rest of the pass",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum:
                continue
            optimizer.step()
            optimizer.zero_grad()
            updates += 1
            if updates % 500 == 0:
                evaluate(model)
        """,
    ),
    Case(
        "the count is of micro-batches",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if (i + 1) % 500 == 0:
                evaluate(model)
        """,
    ),
    Case(
        "the test asks whether the window has closed",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            stepped = (i + 1) % accum == 0
            if stepped:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 500 == 0 and stepped:
                evaluate(model)
        """,
    ),
    Case(
        "the test asks for the window's first pass",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            if updates % 500 == 0:
                if i % accum == 0:
                    evaluate(model)
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
        """,
    ),
    Case(
        "the action notes that it has run",
        """
        updates, saved_at = 0, 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 500 == 0 and updates != saved_at:
                torch.save(model.state_dict(), "last.pt")
                saved_at = updates
        """,
    ),
    Case(
        "the checkpoint is written only if it is missing",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 500 == 0 and not os.path.exists(f"{updates}.pt"):
                torch.save(model.state_dict(), f"{updates}.pt")
        """,
    ),
    Case(
        "it only logs",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 10 == 0:
                writer.add_scalar("loss", loss.item(), updates)
        """,
    ),
    Case(
        "each micro-batch of the window is saved",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if updates % 500 == 0:
                save_image(x, f"batch_{i}.png")
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
        """,
    ),
    Case(
        "each micro-batch of the window is scored",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            logits = model(x)
            (criterion(logits, y) / accum).backward()
            if updates % 50 == 0:
                correct += evaluate_accuracy(logits, y)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
        """,
    ),
    Case(
        "the test follows the inner loop",
        """
        for step in range(steps):
            for _ in range(accum):
                x, y = next(batches)
                (criterion(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
            if step % 500 == 0:
                evaluate(model)
        """,
    ),
)

test_faults = cases(
    Case(
        "saving beside the guard",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if rank == 0 and updates % 500 == 0:  # warning: ACC405
                torch.save(model.state_dict(), "last.pt")
        """,
        unsafe="""
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if (i + 1) % accum == 0 and rank == 0 and updates % 500 == 0:
                torch.save(model.state_dict(), "last.pt")
        """,
        says="`updates` stays the same",
    ),
    Case(
        "the guard also flushes the last window",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 500 == 0:  # warning: ACC405
                evaluate(model)
        """,
        unsafe="""
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            is_update = (i + 1) % accum == 0 or i + 1 == len(loader)
            if is_update and updates % 500 == 0:
                evaluate(model)
        """,
    ),
    Case(
        "beside Accelerate's block",
        """
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        updates = 0
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients:
                updates += 1
            if updates % 500 == 0:  # warning: ACC405
                accelerator.save_state("last")
        """,
        unsafe="""
        from accelerate import Accelerator

        accelerator = Accelerator(gradient_accumulation_steps=accum)
        model, optimizer = accelerator.prepare(model, optimizer)
        updates = 0
        for x, y in loader:
            with accelerator.accumulate(model):
                accelerator.backward(criterion(model(x), y))
                optimizer.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients:
                updates += 1
            if accelerator.sync_gradients and updates % 500 == 0:
                accelerator.save_state("last")
        """,
    ),
    Case(
        "the guard sets its counter back",
        """
        updates = pending = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            pending += 1
            if pending == accum:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
                pending = 0
            if updates % 500 == 0:  # warning: ACC405
                evaluate(model)
        """,
        no_fix=True,
    ),
    Case(
        "the other arm would take over the skipped passes",
        """
        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 500 == 0:  # warning: ACC405
                torch.save(model.state_dict(), f"{updates}.pt")
            elif updates % 100 == 0:  # warning: ACC405
                torch.save(model.state_dict(), "last.pt")
        """,
        no_fix=True,
    ),
)

test_other_spellings = cases(
    Case(
        "the count is a quotient of the index",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if (i + 1) // accum % 500 == 0:  # warning: ACC405
                evaluate(model)
        """,
        no_fix=True,
    ),
    Case(
        "DeepSpeed is asked for the boundary",
        """
        import deepspeed

        config = {"gradient_accumulation_steps": 4}
        engine, _, _, _ = deepspeed.initialize(model=model, config=config)
        updates = 0
        for x, y in loader:
            engine.backward(criterion(engine(x), y))
            closes = engine.is_gradient_accumulation_boundary()
            engine.step()
            if closes:
                updates += 1
            if updates % 500 == 0 and closes:
                engine.save_checkpoint("last")
        """,
    ),
)

test_records_and_counters = cases(
    Case(
        "the helper notes that it has run",
        """
        def save_checkpoint(count):
            if count in saved:
                return
            saved.add(count)
            torch.save(model.state_dict(), "last.pt")

        updates = 0
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 500 == 0:
                save_checkpoint(updates)
        """,
    ),
    Case(
        "the guard's counter has moved on by then",
        """
        updates = seen = 0
        for x, y in loader:
            (criterion(model(x), y) / accum).backward()
            if (seen + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            seen += 1
            if updates % 500 == 0:  # warning: ACC405
                evaluate(model)
        """,
        no_fix=True,
    ),
)

test_backward_out_of_sight = cases(
    Case(
        "the backward is in code that cannot be read",
        """
        updates = 0
        for i, batch in enumerate(loader):
            agent.learn(batch)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 500 == 0:
                evaluate(model)
        """,
    ),
)

test_helpers_and_results = cases(
    Case(
        "the helper asks for the file",
        """
        accum, updates, out = 4, 0, tempfile.mkdtemp(dir=".")
        def save_checkpoint(n):
            path = f"{out}/{n}.pt"
            if os.path.exists(path):
                return
            torch.save(model.state_dict(), path)
            print("saved", n)
        for i, (x, y) in enumerate(loader):
            (F.mse_loss(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 2 == 0:
                save_checkpoint(updates)
        """,
    ),
    Case(
        "the method keeps a record",
        """
        class T:
            def __init__(self):
                self.updates, self.seen = 0, set()
            def save(self):
                if self.updates not in self.seen:
                    self.seen.add(self.updates)
                    torch.save(model.state_dict(), io.BytesIO())
                    print("saved", self.updates)
            def fit(self, accum):
                for i, (x, y) in enumerate(loader):
                    (F.mse_loss(model(x), y) / accum).backward()
                    if (i + 1) % accum == 0:
                        optimizer.step()
                        optimizer.zero_grad()
                        self.updates += 1
                    if self.updates % 2 == 0:
                        self.save()
        T().fit(4)
        """,
    ),
    Case(
        "each call takes another batch",
        """
        accum, updates = 4, 0
        def validate_batch():
            x, y = next(val_iter)
            with torch.no_grad():
                scores.append(F.mse_loss(model(x), y).item())
        val_iter, scores = iter(loader), []
        for i, (x, y) in enumerate(loader):
            (F.mse_loss(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 2 == 0:
                validate_batch()
        print(len(set(scores)), len(scores))
        """,
    ),
    Case(
        "its result is needed from the start",
        """
        def evaluate():
            with torch.no_grad():
                return F.mse_loss(model(X), Y).item()
        accum, updates = 4, 0
        for i, (x, y) in enumerate(loader):
            (F.mse_loss(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
            if updates % 2 == 0:  # warning: ACC405
                val_loss = evaluate()
            print(f"{i} {val_loss:.2f}")
        """,
        no_fix=True,
    ),
)
