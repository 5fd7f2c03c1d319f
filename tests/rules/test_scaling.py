"""ACC201 to ACC204: the weight of each micro-batch's loss."""

from .harness import Case, cases

test_scaling_that_is_right = cases(
    Case(
        "a criterion that sums",
        """
        import torch

        criterion = torch.nn.CrossEntropyLoss(reduction="sum")
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a loss summed by hand",
        """
        for i, (x, y) in enumerate(loader):
            (model(x) - y).square().sum().backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a loss times its batch size",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) * x.size(0)).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the gradients are divided",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    p.grad /= accum
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the learning rate is divided",
        """
        import torch

        optimizer = torch.optim.SGD(model.parameters(), lr=args.lr / args.accum)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the backwards are terms of one batch",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for head in model.heads:
                criterion(head(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "each backward uses the whole window's cached features",
        """
        import torch

        images, features = [], []
        for i, batch in enumerate(loader):
            with torch.no_grad():
                features.append(model(batch))
            images.append(batch)
            if (i + 1) % accum:
                continue
            optimizer.zero_grad()
            for j in range(accum):
                live = model(images[j])
                criterion(torch.cat([*features[:j], live, *features[j + 1 :]])).backward()
            optimizer.step()
            images, features = [], []
        """,
    ),
    Case(
        "an unknown factor",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) * args.loss_weight).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the loss passes through a helper that cannot be read",
        """
        from elsewhere import rescale

        for i, (x, y) in enumerate(loader):
            rescale(criterion(model(x), y)).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the gradients pass through a helper that cannot be read",
        """
        from elsewhere import average_gradients

        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                average_gradients(model)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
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
        "multiplied by the reciprocal",
        """
        weight = 1.0 / accum
        for i, (x, y) in enumerate(loader):
            (weight * criterion(model(x), y)).backward()
            if (i + 1) % accum == 0:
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
)

test_missing_scaling = cases(
    Case(
        "the logged value is left alone",
        """
        import torch

        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
            print(loss.item())
            if (i + 1) % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        import torch

        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            (loss / 4).backward()
            print(loss.item())
            if (i + 1) % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        says="4",
    ),
    Case(
        "a model's own loss is taken for a mean",
        """
        for i, batch in enumerate(loader):
            scaler.scale(model(**batch).loss).backward()  # warning: ACC201
            if (i + 1) % args.accum == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, batch in enumerate(loader):
            scaler.scale(model(**batch).loss / args.accum).backward()
            if (i + 1) % args.accum == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a sum of terms and a quotient keep their parentheses",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            output = model(x)
            (F.mse_loss(output, y) + F.l1_loss(output, y)).backward()  # warning: ACC201
            if (i + 1) % (total // batch_size) == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            output = model(x)
            ((F.mse_loss(output, y) + F.l1_loss(output, y)) / (total // batch_size)).backward()
            if (i + 1) % (total // batch_size) == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_wrong_scaling = cases(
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
)

test_token_means = cases(
    Case(
        "nothing says that the loss is over tokens",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            (F.cross_entropy(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the Trainer's count is used",
        """
        import torch.nn.functional as F
        from transformers import Trainer

        class Weighted(Trainer):
            def compute_loss(self, model, inputs, num_items_in_batch=None):
                logits = model(inputs["input_ids"]).logits
                total = F.cross_entropy(logits, inputs["labels"], reduction="sum")
                return total / num_items_in_batch
        """,
    ),
    Case(
        "the Trainer's count is ignored",
        """
        import torch.nn.functional as F
        from transformers import Trainer

        class Weighted(Trainer):
            def compute_loss(self, model, inputs, num_items_in_batch=None):  # warning: ACC203
                logits = model(inputs["input_ids"]).logits
                return F.cross_entropy(logits, inputs["labels"])
        """,
        no_fix=True,
    ),
    select=("ACC203",),
)

test_short_window = cases(
    Case(
        "the divisor is computed for each window",
        """
        for i, (x, y) in enumerate(loader):
            length = min(accum, len(loader) - i // accum * accum)
            (criterion(model(x), y) / length).backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the tail is not flushed",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the flushed tail is divided by the full N",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum  # warning: ACC204
            loss.backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / min(accum, len(loader) - i // accum * accum)
            loss.backward()
            if (i + 1) % accum == 0 or i + 1 == len(loader):
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    select=("ACC204",),
)
