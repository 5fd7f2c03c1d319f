"""ACC602: a total or a list that is kept for logging holds a live loss."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "detached in several ways",
        """
        total, history = 0, []
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss.item() + float(loss) + loss.data
            loss = loss.detach()
            history.append(loss)
        """,
    ),
    Case(
        "the forward runs without gradients",
        """
        import torch
        import torch.nn.functional as F

        total = 0
        with torch.no_grad():
            for x, y in val_loader:
                total += F.mse_loss(model(x), y)

        @torch.inference_mode()
        def evaluate(model, loader):
            total = 0
            for x, y in loader:
                total += F.mse_loss(model(x), y)
            return total
        """,
    ),
    Case(
        "the caller may backpropagate the total",
        """
        import torch.nn.functional as F

        def epoch_loss(model, loader):
            total = 0
            for x, y in loader:
                loss = F.mse_loss(model(x), y)
                total += loss
            return total
        """,
    ),
    Case(
        "another method backpropagates the list",
        """
        import torch
        import torch.nn.functional as F

        class A:
            def collect(self):
                for x, y in self.loader:
                    loss = F.mse_loss(self.model(x), y)
                    self.losses.append(loss)
            def finish(self):
                torch.stack(self.losses).mean().backward()
                self.optimizer.step()
        """,
    ),
    Case(
        "the total is handed to code that cannot be read",
        """
        import torch.nn.functional as F

        for it in range(iters):
            meta_loss = 0
            for x, y in loader:
                optimizer.zero_grad()
                loss = F.mse_loss(model(x), y)
                loss.backward(retain_graph=True)
                optimizer.step()
                meta_loss += loss
            meta_learner.adapt(meta_loss)
        """,
    ),
    Case(
        "an accuracy has no graph",
        """
        import torch.nn.functional as F

        accs = []
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        for x, y in val_loader:
            _, pred = model(x).topk(1)
            accs.append(pred.eq(y).float().mean())
        """,
    ),
    Case(
        "total under no_grad after backward",
        """
        import torch
        import torch.nn.functional as F

        total = 0
        for x, y in loader:
            loss = F.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            with torch.no_grad():
                total += loss
        """,
    ),
    Case(
        "Gluon records nothing outside `record()`",
        """
        from mxnet import autograd

        total = 0
        for x, y in loader:
            with autograd.record():
                loss = criterion(net(x), y).mean()
            loss.backward()
            total += loss
            trainer.step(1)
        """,
    ),
)

test_faults = cases(
    Case(
        "a total after backward",
        """
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss  # note: ACC602
        """,
        safe="""
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss.detach()
        """,
    ),
    Case(
        "a list in validation",
        """
        import torch.nn.functional as F

        history = []
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in val_loader:
                history.append(F.mse_loss(model(x), y))  # warning: ACC602
        """,
        safe="""
        import torch.nn.functional as F

        history = []
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in val_loader:
                history.append(F.mse_loss(model(x), y).detach())
        """,
    ),
    Case(
        "a total of the loss times the batch size",
        """
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += loss * len(x)  # note: ACC602
        """,
        safe="""
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total += (loss * len(x)).detach()
        """,
    ),
    Case(
        "a list in validation, with a criterion of unknown origin",
        """
        history = []
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in val_loader:
                history.append(criterion(model(x), y))  # warning: ACC602
        """,
        safe="""
        history = []
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for x, y in val_loader:
                history.append(criterion(model(x), y).detach())
        """,
    ),
    Case(
        "the total is reset when it is logged",
        """
        total = 0
        for step, batch in enumerate(loader):
            output = model(**batch)
            total += output.loss  # note: ACC602
            output.loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if step % log_every == 0:
                total = train_loss = 0
        """,
        safe="""
        total = 0
        for step, batch in enumerate(loader):
            output = model(**batch)
            total += output.loss.detach()
            output.loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if step % log_every == 0:
                total = train_loss = 0
        """,
    ),
)

test_losses_without_a_graph = cases(
    Case(
        "PyTorch's own criterion is called under no_grad",
        """
        import torch

        criterion = torch.nn.CrossEntropyLoss()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        total = 0
        for x, y in validation_loader:
            with torch.no_grad():
                loss = criterion(model(x), y)
            total += loss
        """,
    ),
)

test_lists_that_are_differentiated_later = cases(
    Case(
        "the losses reach autograd.grad outside any loop",
        """
        import torch

        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        losses = []
        for x, y in loader:
            losses.append(criterion(model(x), y))
        fisher = torch.autograd.grad(torch.stack(losses).mean(), model.parameters())
        """,
    ),
)

test_volatile_inputs = cases(
    Case(
        "a helper in another file makes them",
        """
        import torch
        from data import to_variables

        criterion = torch.nn.MSELoss()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        total = 0
        for batch in test_loader:
            x, y = to_variables(batch, True)
            total += criterion(model(x), y)
        """,
        files={
            "data.py": "def to_variables(batch, test):\n    return wrap(batch, volatile=test)\n"
        },
    ),
)

test_what_is_no_total_of_losses = cases(
    Case(
        "a criterion's second result",
        """
        kept = []
        for x, y in loader:
            optimizer.zero_grad()
            loss, count = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            kept.append(count)
        """,
    ),
    Case(
        "a term is added to each batch's own loss",
        """
        import torch

        criterion = torch.nn.CrossEntropyLoss()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        for x, y in test_loader:
            scores, alphas = model(x)
            loss = criterion(scores, y)
            loss += weight * ((1.0 - alphas.sum(dim=1)) ** 2).mean()
            meter.update(loss.item())
        """,
    ),
)

test_a_second_result_that_is_called_a_loss = cases(
    Case(
        "it may be a float",
        """
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss, aux_loss = criterion(model(x), y)
            (loss + aux_loss).backward()
            optimizer.step()
            total += aux_loss  # note: ACC602
        """,
        unsafe="""
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss, aux_loss = criterion(model(x), y)
            (loss + aux_loss).backward()
            optimizer.step()
            total += aux_loss.detach()
        """,
        obstacle="may be a plain number",
    ),
)

test_modules_without_weights = cases(
    Case(
        "they start no graph",
        """
        import torch

        criterion, softmax = torch.nn.NLLLoss(), torch.nn.LogSoftmax(dim=1)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(softmax(model(x)), y).backward()
            optimizer.step()
        total = 0
        for x, y in test_loader:
            with torch.no_grad():
                logits = model(x)
            total += criterion(softmax(logits), y)
        """,
    ),
)

test_models_that_may_record_no_graph = cases(
    Case(
        "all weights are frozen",
        """
        import torch

        criterion = torch.nn.MSELoss()
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
        model.requires_grad_(False)
        total = 0
        for x, y in test_loader:
            total += criterion(model(x), y)
        """,
    ),
    Case(
        "it is not the one that is trained",
        """
        import torch

        criterion = torch.nn.MSELoss()
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
        total = 0
        for x, y in test_loader:
            total += criterion(teacher_model(x), y)
        """,
    ),
)

test_helpers_that_may_return_a_number = cases(
    Case(
        "a subclass overrides it",
        """
        class Trainer:
            def train_step(self, x, y):
                optimizer.zero_grad()
                loss = criterion(model(x), y)
                loss.backward()
                optimizer.step()
                return loss

            def fit(self):
                total = 0
                for x, y in loader:
                    loss = self.train_step(x, y)
                    total += loss  # note: ACC602
        """,
        unsafe="""
        class Trainer:
            def train_step(self, x, y):
                optimizer.zero_grad()
                loss = criterion(model(x), y)
                loss.backward()
                optimizer.step()
                return loss

            def fit(self):
                total = 0
                for x, y in loader:
                    loss = self.train_step(x, y)
                    total += loss.detach()
        """,
        files={
            "other.py": "class Other(Trainer):\n    def train_step(self, x, y):\n        return 0"
        },
        obstacle="may be a plain number",
    ),
)

test_a_number_in_sight = cases(
    Case(
        "a decorated helper returns one on some path",
        """
        @timed
        def train_step(x, y):
            if is_empty(x):
                return 0
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            return loss


        total = 0
        for x, y in loader:
            total += train_step(x, y)  # note: ACC602
        """,
        no_fix=True,
    ),
)


test_terms_that_may_be_switched_off = cases(
    Case(
        "an entry keeps the number that its dict was made with",
        """
        total = 0
        for x, y in loader:
            out = model(x)
            losses = {"main": criterion(out, y), "kd": 0}
            if distils:
                losses["kd"] = out.pow(2).mean()
            optimizer.zero_grad()
            sum(losses.values()).backward()
            optimizer.step()
            total += losses["kd"]  # note: ACC602
        """,
        unsafe="""
        total = 0
        for x, y in loader:
            out = model(x)
            losses = {"main": criterion(out, y), "kd": 0}
            if distils:
                losses["kd"] = out.pow(2).mean()
            optimizer.zero_grad()
            sum(losses.values()).backward()
            optimizer.step()
            total += losses["kd"].detach()
        """,
        obstacle="may be a plain number",
    ),
    Case(
        "one of the file's criteria returns a number",
        """
        class NoPenalty:
            def __call__(self, out):
                return 0.0

        def train(model, loader, criterion, reg_criterion, optimizer):
            total = 0
            for x, y in loader:
                out = model(x)
                reg_loss = reg_criterion(out)
                optimizer.zero_grad()
                (criterion(out, y) + reg_loss).backward()
                optimizer.step()
                total += reg_loss  # note: ACC602
        """,
        unsafe="""
        class NoPenalty:
            def __call__(self, out):
                return 0.0

        def train(model, loader, criterion, reg_criterion, optimizer):
            total = 0
            for x, y in loader:
                out = model(x)
                reg_loss = reg_criterion(out)
                optimizer.zero_grad()
                (criterion(out, y) + reg_loss).backward()
                optimizer.step()
                total += reg_loss.detach()
        """,
        obstacle="may be a plain number",
    ),
)


test_a_term_from_another_file = cases(
    Case(
        "no term may be added",
        """
        from losses import pair_loss

        total = 0
        for x, y in loader:
            out = model(x)
            extra = pair_loss(out, y)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra  # note: ACC602
        """,
        files={
            "losses.py": """
            def pair_loss(a, y):
                loss = 0
                for p in pairs(y):
                    loss += a[p]
                return loss
            """
        },
        unsafe="""
        from losses import pair_loss

        total = 0
        for x, y in loader:
            out = model(x)
            extra = pair_loss(out, y)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra.detach()
        """,
    ),
    Case(
        "a method is switched off",
        """
        from losses import Net

        total = 0
        for x, y in loader:
            out = model(x)
            extra = model.decay_loss(out)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra  # note: ACC602
        """,
        files={"losses.py": "class Net:\n    def decay_loss(self, a):\n        return 0.0"},
        unsafe="""
        from losses import Net

        total = 0
        for x, y in loader:
            out = model(x)
            extra = model.decay_loss(out)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra.detach()
        """,
    ),
    Case(
        "a criterion out of sight may be that one",
        """
        from losses import BoxLoss

        total = 0
        for x, y in loader:
            out = model(x)
            extra = criterion(out, y)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra  # note: ACC602
        """,
        files={"losses.py": "class BoxLoss:\n    def forward(self, a, y):\n        return 0"},
        unsafe="""
        from losses import BoxLoss

        total = 0
        for x, y in loader:
            out = model(x)
            extra = criterion(out, y)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra.detach()
        """,
    ),
    Case(
        "a product starts with a number",
        """
        from losses import pair_loss

        total = 0
        for x, y in loader:
            out = model(x)
            extra = pair_loss(out, y)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra  # note: ACC602
        """,
        files={"losses.py": "def pair_loss(a, y):\n    return 0.5 * a.mean()"},
        safe="""
        from losses import pair_loss

        total = 0
        for x, y in loader:
            out = model(x)
            extra = pair_loss(out, y)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra.detach()
        """,
    ),
)


test_a_sum_from_another_file = cases(
    Case(
        "it may have no term",
        """
        from losses import expert_loss

        total = 0
        for x, y in loader:
            out = model(x)
            extra = expert_loss(out)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra  # note: ACC602
        """,
        files={"losses.py": "def expert_loss(out):\n    return sum(e.mean() for e in out)"},
        unsafe="""
        from losses import expert_loss

        total = 0
        for x, y in loader:
            out = model(x)
            extra = expert_loss(out)
            optimizer.zero_grad()
            (F.cross_entropy(out, y) + extra).backward()
            optimizer.step()
            total += extra.detach()
        """,
    ),
)
