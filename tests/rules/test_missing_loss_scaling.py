"""ACC201: the mean losses of N micro-batches are summed, and nothing divides by N."""

from .harness import Case, cases

test_near_misses = cases(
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
        "each part by its share of the batch",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for xs, ys in zip(x.split(micro), y.split(micro)):
                (criterion(model(xs), ys) * len(xs) / len(x)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "by the number of chunks",
        """
        for x, y in loader:
            optimizer.zero_grad()
            parts = list(zip(x.chunk(accum), y.chunk(accum)))
            for xs, ys in parts:
                (criterion(model(xs), ys) / len(parts)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "in place, by N as a float",
        """
        n = float(args.accum)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).div_(n).backward()
            if (i + 1) % int(args.accum) == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "through the argument of backward",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward(torch.tensor(1.0 / accum))
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "by a decimal",
        """
        for i, (x, y) in enumerate(loader):
            (0.25 * criterion(model(x), y)).backward()
            if (i + 1) % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a mean of two views",
        """
        for i, (x, y) in enumerate(loader):
            loss = (criterion(model(x), y) + criterion(model(x.flip(3)), y)) / 2
            (loss / 8).backward()
            if (i + 1) % 8 == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a penalty has one backward in each window",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                l2 = sum(p.pow(2).mean() for p in model.parameters())
                (1e-4 * l2).backward()
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the gradients are divided all at once",
        """
        import torch

        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                torch._foreach_div_([p.grad for p in model.parameters()], accum)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the caller's criterion sums",
        """
        from torch import nn

        def train(model, loader, criterion, optimizer, accum):
            for i, (x, y) in enumerate(loader):
                criterion(model(x), y).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        def main():
            train(model, loader, nn.MSELoss(reduction="sum"), optimizer, 4)
        """,
    ),
    Case(
        "lr divided in groups",
        """
        for i, (x, y) in enumerate(loader):
            for g in optimizer.param_groups:
                g["lr"] = lr_at(i) / accum
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "lr divided in group dicts",
        """
        import torch

        optimizer = torch.optim.SGD([{"params": model.parameters(), "lr": args.lr / args.accum}])
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the model is given the count of the window",
        """
        for i, batch in enumerate(loader):
            model(**batch, num_items_in_batch=counts[i // accum]).loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "criterion constructed with N",
        """
        criterion = ScaledLoss(scale=1 / accum)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "multi task, each loader one batch",
        """
        for step in range(steps):
            optimizer.zero_grad()
            for name, it in iterators.items():
                x, y = next(it)
                criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the file's own model returns a sum",
        """
        class Tagger(nn.Module):
            def forward(self, words, tags):
                return -self.crf(self.encode(words), tags).sum()

        def train(model, optimizer):
            for i, (x, y) in enumerate(loader):
                model(x, y).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a slice's share of a batch that may be the whole",
        """
        size = args.slice if args.slice > 0 else args.batch
        for x, y in loader:
            optimizer.zero_grad()
            for at in range(0, len(x), size):
                loss = criterion(model(x[at : at + size]), y[at : at + size])
                (loss * size / args.batch).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the gradients are averaged by way of a variable",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                for p in model.parameters():
                    mean = p.grad / accum
                    p.grad = mean
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the optimizer collects each gradient, and averages them itself",
        """
        class Sampled(SGD):
            def collect_grads(self):
                self.samples.append([p.grad.clone() for p in self.params])


        def fit(model, optimizer, batches, draws):
            for update in range(updates):
                for _ in range(draws):
                    optimizer.zero_grad()
                    model(next(batches)).backward()
                    optimizer.collect_grads()
                optimizer.step()
        """,
    ),
)

test_faults = cases(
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
    Case(
        "the loss comes from a function that is handed to the loop",
        """
        def squared_error(model, x, y):
            error = (model(x) - y).square().mean()
            return error

        def train(measure):
            for i, (x, y) in enumerate(loader):
                measure(model, x, y).backward()  # warning: ACC201
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()

        train(squared_error)
        """,
        unsafe="""
        def squared_error(model, x, y):
            error = (model(x) - y).square().mean()
            return error

        def train(measure):
            for i, (x, y) in enumerate(loader):
                (measure(model, x, y) / accum).backward()
                if (i + 1) % accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()

        train(squared_error)
        """,
    ),
    Case(
        "N is set to 1 for now",
        """
        accum = 1
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        accum = 1
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a setting named after Adam is no optimizer",
        """
        import torch

        optimizer = torch.optim.AdamW(optimizer_grouped_parameters, eps=args.adam_epsilon)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        import torch

        optimizer = torch.optim.AdamW(optimizer_grouped_parameters, eps=args.adam_epsilon)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the terms have literal weights",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            out = model(x)
            (0.05 * F.mse_loss(out, y) + 0.7 * F.l1_loss(out, y)).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            out = model(x)
            ((0.05 * F.mse_loss(out, y) + 0.7 * F.l1_loss(out, y)) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "an optional call on the model refutes nothing",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if args.average:
                loss_weight = model.refresh()
                model.shadow()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
            if args.average:
                loss_weight = model.refresh()
                model.shadow()
        """,
    ),
    Case(
        "Adam with coupled weight decay does not cancel the factor",
        """
        import torch
        optimizer = torch.optim.Adam(model.parameters(), weight_decay=0.01)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        says="weight decay",
        unsafe="""
        import torch
        optimizer = torch.optim.Adam(model.parameters(), weight_decay=0.01)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "another method raises the counter of a per-batch method",
        """
        import torch.nn.functional as F

        class Trainer:
            def __init__(self, model, optimizer, accum):
                self.model, self.optimizer, self.accum = model, optimizer, accum
                self.iteration = 0

            def train_step(self, x, y):
                F.cross_entropy(self.model(x), y).backward()  # warning: ACC201
                if (self.iteration + 1) % self.accum == 0:
                    self.optimizer.step()
                    self.optimizer.zero_grad()

            def end_iteration(self):
                self.iteration += 1
        """,
        unsafe="""
        import torch.nn.functional as F

        class Trainer:
            def __init__(self, model, optimizer, accum):
                self.model, self.optimizer, self.accum = model, optimizer, accum
                self.iteration = 0

            def train_step(self, x, y):
                (F.cross_entropy(self.model(x), y) / self.accum).backward()
                if (self.iteration + 1) % self.accum == 0:
                    self.optimizer.step()
                    self.optimizer.zero_grad()

            def end_iteration(self):
                self.iteration += 1
        """,
    ),
    Case(
        "a detector's losses are summed",
        """
        for i, (x, y) in enumerate(loader):
            loss_dict = model(x, y)
            loss = sum(part for part in loss_dict.values())
            loss.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss_dict = model(x, y)
            loss = sum(part for part in loss_dict.values())
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "two means are blended",
        """
        for i, (x, y) in enumerate(loader):
            loss = alpha * F.mse_loss(model(x), y) + (1 - alpha) * criterion(model(x), y)
            loss.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            loss = alpha * F.mse_loss(model(x), y) + (1 - alpha) * criterion(model(x), y)
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "per-sample weights, then a mean",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            each = F.mse_loss(model(x), y, reduction="none").mean(dim=[1, 2, 3])
            loss = (each * snr_weights).mean()
            loss.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            each = F.mse_loss(model(x), y, reduction="none").mean(dim=[1, 2, 3])
            loss = (each * snr_weights).mean()
            (loss / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a perturbation is computed from the gradients, which stay as they are",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            nudge = epsilon * model.embedding.weight.grad / length
            model.embedding.weight.data.add_(nudge)
            adversarial = criterion(model(x), y)
            adversarial.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            nudge = epsilon * model.embedding.weight.grad / length
            model.embedding.weight.data.add_(nudge)
            adversarial = criterion(model(x), y)
            (adversarial / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_faults_without_a_fix = cases(
    Case(
        "N is assigned after the backward",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
            n = max(1, round(64 / batch_size))
            if (i + 1) % n == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "N may be None",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
            if args.accum is None or (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the helper does not know N",
        """
        def fb(model, x, y):
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
        def train(model, n):
            for i, (x, y) in enumerate(loader):
                fb(model, x, y)
                if (i + 1) % n == 0:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "zero switches accumulation off",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y)
            loss.backward()  # warning: ACC201
            if args.accum > 0:
                if (i + 1) % args.accum == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            else:
                optimizer.step()
                optimizer.zero_grad()
        """,
        no_fix=True,
    ),
    Case(
        "the counter runs down from what a function returns",
        """
        def size():
            return 4

        left = size()
        for x, y in loader:
            criterion(model(x), y).backward()  # warning: ACC201
            left -= 1
            if left == 0:
                optimizer.step()
                optimizer.zero_grad()
                left = size()
        """,
        no_fix=True,
    ),
)

test_windows_without_a_named_length = cases(
    Case(
        "slices weighed by their rows",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for at in range(0, len(x), rows):
                part = x[at : at + rows]
                (criterion(model(part), y[at : at + rows]) * len(part) / len(x)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "slices of which the last may be short",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for at in range(0, len(x), rows):
                loss = criterion(model(x[at : at + rows]), y[at : at + rows])
                loss.backward()  # warning: ACC201
            optimizer.step()
        """,
        unsafe="""
        for x, y in loader:
            optimizer.zero_grad()
            for at in range(0, len(x), rows):
                loss = criterion(model(x[at : at + rows]), y[at : at + rows])
                (loss * (min(rows, len(x) - at) / len(x))).backward()
            optimizer.step()
        """,
    ),
    Case(
        "chunks are listed to be counted",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for xs, ys in zip(x.split(8), y.split(8)):
                loss = criterion(model(xs), ys)
                loss.backward()  # warning: ACC201
            optimizer.step()
        """,
        unsafe="""
        for x, y in loader:
            optimizer.zero_grad()
            micro_batches = list(zip(x.split(8), y.split(8)))
            for xs, ys in micro_batches:
                loss = criterion(model(xs), ys)
                (loss / len(micro_batches)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a generator of micro-batches",
        """
        for batch in loader:
            optimizer.zero_grad()
            for x, y in split_micro_batches(batch):
                loss = criterion(model(x), y)
                loss.backward()  # warning: ACC201
            optimizer.step()
        """,
        unsafe="""
        for batch in loader:
            optimizer.zero_grad()
            micro_batches = list(split_micro_batches(batch))
            for x, y in micro_batches:
                loss = criterion(model(x), y)
                (loss / len(micro_batches)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a generator that switches the all-reduce off must stay lazy",
        """
        def micro_batches(batch):
            for k, part in enumerate(batch.split(8)):
                model.require_backward_grad_sync = k == 3
                yield part

        for batch in loader:
            optimizer.zero_grad()
            for x in micro_batches(batch):
                model(x).backward()  # warning: ACC201
            optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "the slice's start is overwritten",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for at in range(0, len(x), rows):
                at = slice(at, at + rows)
                loss = criterion(model(x[at]), y[at])
                loss.backward()  # warning: ACC201
            optimizer.step()
        """,
        unsafe="""
        for x, y in loader:
            optimizer.zero_grad()
            micro_batches = list(range(0, len(x), rows))
            for at in micro_batches:
                at = slice(at, at + rows)
                loss = criterion(model(x[at]), y[at])
                (loss / len(micro_batches)).backward()
            optimizer.step()
        """,
    ),
    Case(
        "some slices are skipped",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for at in range(0, len(x), rows):
                loss = criterion(model(x[at : at + rows]), y[at : at + rows])
                if loss.isnan():
                    continue
                loss.backward()  # warning: ACC201
            optimizer.step()
        """,
        no_fix=True,
        obstacle="not every pass",
    ),
)

test_overrides_of_the_trainers_loss = cases(
    Case(
        "the sum is divided by the window's count",
        """
        import torch.nn.functional as F
        from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

        class Tuner(Trainer):
            def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
                logits = model(inputs["input_ids"]).logits
                total = F.cross_entropy(logits, inputs["labels"], reduction="sum")
                return total / num_items_in_batch

        args = TrainingArguments(gradient_accumulation_steps=8)
        Tuner(AutoModelForCausalLM.from_pretrained(name), args).train()
        """,
    ),
    Case(
        "the count is passed on to the model",
        """
        from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

        class Tuner(Trainer):
            def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
                return model(inputs["input_ids"], labels=inputs["labels"], **kwargs).loss

        args = TrainingArguments(gradient_accumulation_steps=8)
        Tuner(AutoModelForCausalLM.from_pretrained(name), args).train()
        """,
    ),
    Case(
        "the override divides its mean by N",
        """
        import torch.nn.functional as F
        from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

        class Tuner(Trainer):
            def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
                loss = F.cross_entropy(model(inputs["input_ids"]).logits, inputs["labels"])
                return loss / self.args.gradient_accumulation_steps

        args = TrainingArguments(gradient_accumulation_steps=8)
        Tuner(AutoModelForCausalLM.from_pretrained(name), args).train()
        """,
    ),
    Case(
        "the Trainer is told to divide",
        """
        import torch.nn.functional as F
        from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

        class Tuner(Trainer):
            def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
                return F.cross_entropy(model(inputs["input_ids"]).logits, inputs["labels"])

        args = TrainingArguments(gradient_accumulation_steps=8)
        trainer = Tuner(AutoModelForCausalLM.from_pretrained(name), args)
        trainer.model_accepts_loss_kwargs = False
        trainer.train()
        """,
    ),
    Case(
        "an override from before the count was passed",
        """
        import torch.nn.functional as F
        from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

        class Tuner(Trainer):
            def compute_loss(self, model, inputs, return_outputs=False):
                return F.cross_entropy(model(inputs["input_ids"]).logits, inputs["labels"])

        args = TrainingArguments(gradient_accumulation_steps=8)
        Tuner(AutoModelForCausalLM.from_pretrained(name), args).train()
        """,
    ),
    Case(
        "preference pairs have no key called labels",
        """
        import torch.nn.functional as F
        from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

        class Tuner(Trainer):
            def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
                return F.cross_entropy(model(inputs["chosen_ids"]).logits, inputs["chosen_labels"])

        args = TrainingArguments(gradient_accumulation_steps=8)
        Tuner(AutoModelForCausalLM.from_pretrained(name), args).train()
        """,
    ),
    Case(
        "a plain mean for a causal model",
        """
        import torch.nn.functional as F
        from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

        class Tuner(Trainer):
            def compute_loss(self, model, inputs, num_items_in_batch=None):  # warning: ACC201
                return F.cross_entropy(model(inputs["input_ids"]).logits, inputs["labels"])

        args = TrainingArguments(gradient_accumulation_steps=8)
        Tuner(AutoModelForCausalLM.from_pretrained(name), args).train()
        """,
        no_fix=True,
        says="the Trainer does not divide",
    ),
)

test_loss_fields = cases(
    Case(
        "the loss is a field of what an unknown call returns",
        """
        class Strategy:
            def run(self, loader):
                for i, batch in enumerate(loader):
                    output = self.tower(**batch)
                    output.loss.backward()  # warning: ACC201
                    if (i + 1) % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()
        """,
        unsafe="""
        class Strategy:
            def run(self, loader):
                for i, batch in enumerate(loader):
                    output = self.tower(**batch)
                    (output.loss / self.accum).backward()
                    if (i + 1) % self.accum == 0:
                        self.optimizer.step()
                        self.optimizer.zero_grad()
        """,
    ),
)

test_counts_of_the_whole_window = cases(
    Case(
        "it is taken as the window opens",
        """
        import torch.nn.functional as F

        batches = list(loader)
        for i, (x, y) in enumerate(batches):
            if i % accum == 0:
                num_tokens = sum((b[1] != -100).sum() for b in batches[i:i + accum])
            loss = F.cross_entropy(model(x), y, reduction="sum")
            (loss / num_tokens).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "it is of all the rows, and the loss of one",
        """
        import torch.nn.functional as F

        for labels, inputs in zip(Y.view(3, accum, 4, 6), X.view(3, accum, 4, 6)):
            for k in range(accum):
                loss = F.cross_entropy(model(inputs[k]), labels[k], reduction="sum")
                (loss / (labels != -100).sum()).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "it is of other data than the loss",
        """
        import torch.nn.functional as F

        for i, (x, y) in enumerate(loader):
            start = i // accum * accum * 4
            window_labels = Y[start:start + accum * 4]
            loss = F.cross_entropy(model(x), y, reduction="sum")
            (loss / window_labels.ne(-100).sum()).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_reductions_that_a_setting_picks = cases(
    Case(
        "the loss is summed where the batch is split",
        """
        import torch

        reduction = "mean"
        if args.splits != 1:
            reduction = "sum"
        distance = torch.nn.MSELoss(reduction=reduction)
        for rows in loader:
            for start in range(0, len(rows), args.size):
                x = rows[start : start + args.size]
                distance(model(x), x).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
)

test_parts_along_another_dimension = cases(
    Case(
        "the bands of one batch",
        """
        for x, y in loader:
            optimizer.zero_grad()
            for band, target in zip(x.split(1, 1), y.split(1, dim=1)):
                criterion(model(band), target).backward()
            optimizer.step()
        """,
    ),
)

test_inner_trainings = cases(
    Case(
        "another optimizer steps on each of the tasks",
        """
        for episode in range(episodes):
            for x, y in task_loader:
                criterion(model(x), y).backward()
                head_optimizer.step()
                head_optimizer.zero_grad()
                criterion(model(x), y).backward()
            meta_optimizer.step()
            meta_optimizer.zero_grad()
        """,
    ),
)

test_dicts_of_losses_and_rates_per_sample = cases(
    Case(
        "a loop divides each entry",
        """
        for i, batch in enumerate(loader):
            losses = model(batch)
            for name, value in losses.items():
                losses[name] = value / args.accum
            losses["total"].backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a loop divides each entry by its key",
        """
        for i, batch in enumerate(loader):
            losses = criterion(model(batch))
            for name in losses:
                losses[name] /= args.accum
            losses["total"].backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a loop only averages each entry over the devices",
        """
        for i, batch in enumerate(loader):
            losses = model(batch)
            for name in names:
                losses[name] = losses[name].mean()
            losses["total"].backward()  # warning: ACC201
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, batch in enumerate(loader):
            losses = model(batch)
            for name in names:
                losses[name] = losses[name].mean()
            (losses["total"] / args.accum).backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the rate is divided by the whole batch's size",
        """
        optimizer = torch.optim.SGD(model.parameters(), lr=args.lr / args.batch_size)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % args.accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_rates_out_of_sight = cases(
    Case(
        "another file divides the rate by the batch size",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        files={"cfg.py": "optimizer = torch.optim.SGD(net.parameters(), lr=1e-3 / cfg.batch_size)"},
    ),
    Case(
        "another file divides the rate by something else",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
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
        files={"cfg.py": "optimizer = torch.optim.SGD(net.parameters(), lr=1e-3 / cfg.decay)"},
    ),
    Case(
        "this optimizer's own rate is in sight",
        """
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        files={"cfg.py": "optimizer = torch.optim.SGD(net.parameters(), lr=1e-3 / cfg.batch_size)"},
    ),
)

test_scales_that_are_set_aside = cases(
    Case(
        "a decaying rate is divided",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - i / total) ** 0.9 / accum
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the rate only counts updates",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # warning: ACC201
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - i / accum / total)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - i / accum / total)
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the reduction is changed later",
        """
        import torch

        criterion = torch.nn.MSELoss()
        criterion.reduction = "sum"
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "a weight is looked up by a key out of sight",
        """
        accum = 4
        cfg = {"accum": accum, "weight": 0.5}
        weight = cfg[key] / accum
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) * weight).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_probes_of_memory = cases(
    Case(
        "a loop of trials clears after each",
        """
        for i, (x, y) in enumerate(loader):
            for size in sizes:
                probe(trial(size)).mean().backward()
                probe.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)
