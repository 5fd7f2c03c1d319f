"""ACC102: gradients that a step has applied are still there at the next backward."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "a clear on the first pass, and a step on what may be the last",
        """
        def train_on(model, optimizer, x, y, options):
            parts = count_parts(options)
            for k in range(parts):
                is_last = is_final(options, x[k])
                if k == 0:
                    optimizer.zero_grad()
                criterion(model(x[k]), y).backward()
                if is_last:
                    optimizer.step()
        """,
    ),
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
    Case(
        "each batch has a new variable and optimizer",
        """
        import torch

        for x, y in loader:
            delta = torch.zeros_like(x, requires_grad=True)
            opt = torch.optim.SGD([delta], lr=0.01)
            criterion(model(x + delta), y).backward()
            opt.step()
        """,
    ),
    Case(
        "in a comprehension",
        """
        for x, y in loader:
            [o.zero_grad() for o in optimizers]
            criterion(model(x), y).backward()
            for o in optimizers:
                o.step()
        """,
    ),
    Case(
        "through an alias",
        """
        clear = optimizer.zero_grad
        for x, y in loader:
            clear()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "in a finally clause",
        """
        for x, y in loader:
            try:
                criterion(model(x), y).backward()
                optimizer.step()
            finally:
                optimizer.zero_grad()
        """,
    ),
    Case(
        "through another optimizer of the same weights",
        """
        import torch

        adam = torch.optim.Adam(model.parameters())
        sgd = torch.optim.SGD(model.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            adam.zero_grad()
            criterion(model(x), y).backward()
            if epoch < 10:
                adam.step()
            else:
                sgd.step()
        """,
    ),
    Case(
        "generator clears",
        """
        def batches(loader, optimizer):
            for b in loader:
                optimizer.zero_grad()
                yield b
        for x, y in batches(loader, optimizer):
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a network without autograd",
        """
        for x, y in loader:
            loss = criterion(model.forward(x), y)
            model.backward()
            optimizer.step()
        """,
    ),
    Case(
        "optimizers that are stepped in a loop keep their identity from pass to pass",
        """
        class Trainer:
            def head_optimizers(self):
                for name in self.model.head_names():
                    yield name, getattr(self, f"optimizer_{name}")

            def train_step(self):
                for _ in range(self.accum):
                    (self.model(next(self.batches)) / self.accum).backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
                self.optimizer.step()
                self.optimizer.zero_grad()
                for name, head_optimizer in self.head_optimizers():
                    head_optimizer.zero_grad()
                for _ in range(self.accum):
                    (self.model(next(self.batches), heads=True) / self.accum).backward()
                torch.nn.utils.clip_grad_norm_(self.model.heads.parameters(), 1.0)
                for name, head_optimizer in self.head_optimizers():
                    head_optimizer.step()
        """,
    ),
    Case(
        "a loop over a list of one optimizer is no window",
        """
        import torch
        optimizers = [torch.optim.AdamW(model.parameters())]
        for x, y in loader:
            criterion(model(x), y).backward()
            for optimizer in optimizers:
                optimizer.step()
            for optimizer in optimizers:
                optimizer.zero_grad()
        """,
    ),
    Case(
        "another function calls its own variable of the same name",
        """
        def train(net, loader, trainer):
            for x, y in loader:
                trainer.zero_grad()
                criterion(net(x), y).backward()
                trainer.step()

        def search(trainer, config):
            return trainer(config)
        """,
    ),
    Case(
        "the clear spells N as a literal, and the step by its name",
        """
        accum = 4
        for i, (x, y) in enumerate(loader):
            if i % 4 == 0:
                optimizer.zero_grad()
            loss = criterion(model(x), y)
            if accum > 1:
                loss = loss / accum
            loss.backward()
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
    ),
)

test_faults = cases(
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
    Case(
        "the first backward is conditional",
        """
        for x, y in loader:
            out = model(x)
            if y.any():
                criterion(out, y).backward(retain_graph=True)  # error: ACC102
            reg(out).backward()
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            out = model(x)
            optimizer.zero_grad()
            if y.any():
                criterion(out, y).backward(retain_graph=True)
            reg(out).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the backward stands in a loop over heads",
        """
        for x, y in loader:
            for head in heads:
                criterion(head(model(x)), y).backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            for head in heads:
                criterion(head(model(x)), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
    Case(
        "a budget of tokens makes the window",
        """
        tokens = 0
        for x, y in loader:
            model(x).sum().backward()  # error: ACC102
            tokens += x.numel()
            if tokens >= budget:
                optimizer.step()
                tokens = 0
        """,
        safe="""
        tokens = 0
        for x, y in loader:
            model(x).sum().backward()
            tokens += x.numel()
            if tokens >= budget:
                optimizer.step()
                optimizer.zero_grad()
                tokens = 0
        """,
    ),
    Case(
        "a gradient penalty clears nothing",
        """
        from torch import autograd

        for x, y in loader:
            penalty = autograd.grad(model(x).sum(), x, create_graph=True)[0].norm()
            (criterion(model(x), y) + penalty).backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        from torch import autograd

        for x, y in loader:
            penalty = autograd.grad(model(x).sum(), x, create_graph=True)[0].norm()
            optimizer.zero_grad()
            (criterion(model(x), y) + penalty).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the clear goes into the arm that lacks one",
        """
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if scaler is not None:
                scaler.scale(loss).backward()  # error: ACC102
            else:
                loss.backward()
            if (i + 1) % accum == 0:
                if scaler is not None:
                    scaler.step(optimizer)
                    scaler.update()
                else:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            loss = criterion(model(x), y) / accum
            if scaler is not None:
                scaler.scale(loss).backward()
            else:
                loss.backward()
            if (i + 1) % accum == 0:
                if scaler is not None:
                    scaler.step(optimizer)
                    scaler.update()
                    optimizer.zero_grad()
                else:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a switch that a comparison of data turns on hides a loop without clearing",
        """
        import torch
        def tune(model, loader):
            optimizer = torch.optim.AdamW(model.parameters())
            for x, y in loader:
                loss = criterion(model(x), y)
                if model.is_tuned:
                    loss.backward()  # error: ACC102
                    optimizer.step()

        def main():
            model = build_model()
            for epoch in range(epochs):
                is_tuned, total = False, 0.0
                for name in scores:
                    total += scores[name]
                if total > 0.5:
                    is_tuned = True
                model.is_tuned = is_tuned
                tune(model, loader)

        main()
        """,
        safe="""
        import torch
        def tune(model, loader):
            optimizer = torch.optim.AdamW(model.parameters())
            for x, y in loader:
                loss = criterion(model(x), y)
                if model.is_tuned:
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()

        def main():
            model = build_model()
            for epoch in range(epochs):
                is_tuned, total = False, 0.0
                for name in scores:
                    total += scores[name]
                if total > 0.5:
                    is_tuned = True
                model.is_tuned = is_tuned
                tune(model, loader)

        main()
        """,
    ),
    Case(
        "the batch says when to step",
        """
        def train(loader):
            for x, y, do_step in loader:
                criterion(model(x), y).backward()  # error: ACC102
                if do_step:
                    optimizer.step()
        """,
        unsafe="""
        def train(loader):
            for x, y, do_step in loader:
                criterion(model(x), y).backward()
                if do_step:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
    Case(
        "a call says when to step",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            if should_update():
                optimizer.step()
        """,
        unsafe="""
        for x, y in loader:
            criterion(model(x), y).backward()
            if should_update():
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the optimizer may be None",
        """
        def run(model, loader, optimizer=None):
            for x, y in loader:
                loss = criterion(model(x), y)
                loss.backward()  # error: ACC102
                if optimizer is not None:
                    optimizer.step()
        """,
        unsafe="""
        def run(model, loader, optimizer=None):
            for x, y in loader:
                loss = criterion(model(x), y)
                loss.backward()
                if optimizer is not None:
                    optimizer.step()
                    optimizer.zero_grad()
        """,
    ),
)

test_losses_that_run_the_model = cases(
    Case(
        "a loss function is given the networks, and so may clear them",
        """
        def train(critic_loss, D, G, optimizer, loader):
            for real in loader:
                critic_loss(D, G, real).backward()
                optimizer.step()
        """,
    ),
)

test_clears_under_a_count = cases(
    Case(
        "every update but the last is cleared",
        """
        def train(model, tasks, optimizer, accum):
            optimizer.zero_grad()
            for i, task in enumerate(tasks):
                (model(task) / accum).backward()
                closes = (i + 1) % accum == 0
                is_last = i + 1 == len(tasks)
                if closes or is_last:
                    optimizer.step()
                    if not is_last:
                        optimizer.zero_grad()
        """,
    ),
    Case(
        "every update after some count is cleared",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            optimizer.step()
            if i >= first:
                optimizer.zero_grad()
        """,
    ),
)

test_several_backwards_in_a_pass = cases(
    Case(
        "the first may only be an attack's",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            attack = x + 0.1 * x.grad.sign()
            criterion(model(attack), y).backward()
            optimizer.step()
        """,
        unsafe="""
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            attack = x + 0.1 * x.grad.sign()
            criterion(model(attack), y).backward()
            optimizer.step()
        """,
        obstacle="as for an attack",
    ),
    Case(
        "two heads train one trunk",
        """
        trunk_optimizer = torch.optim.SGD(trunk.parameters(), lr=0.1)
        head_optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
        for x, y in loader:
            head_optimizer.zero_grad()
            features = trunk(x)
            criterion(head(features), y).backward(retain_graph=True)
            head_optimizer.step()
            features.square().mean().backward()  # error: ACC102
            trunk_optimizer.step()
        """,
        unsafe="""
        trunk_optimizer = torch.optim.SGD(trunk.parameters(), lr=0.1)
        head_optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
        for x, y in loader:
            head_optimizer.zero_grad()
            features = trunk(x)
            criterion(head(features), y).backward(retain_graph=True)
            head_optimizer.step()
            trunk_optimizer.zero_grad()
            features.square().mean().backward()
            trunk_optimizer.step()
        """,
        obstacle="an earlier loss",
    ),
)

test_lists_of_optimizers_and_conditional_steps = cases(
    Case(
        "all are cleared ahead of the loop that steps each",
        """
        for x, y in loader:
            for optimizer in optimizers:
                optimizer.zero_grad()
            for k in range(count):
                criterion(models[k](x), y).backward()
                optimizers[k].step()
        """,
    ),
    Case(
        "a phase without a step still has its backward",
        """
        for phase in ("train", "val"):
            for x, y in loader:
                criterion(model(x), y).backward()  # error: ACC102
                if phase == "train":
                    optimizer.step()
        """,
        unsafe="""
        for phase in ("train", "val"):
            for x, y in loader:
                criterion(model(x), y).backward()
                if phase == "train":
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        obstacle="does not step",
    ),
)

test_objects_behind_holders = cases(
    Case(
        "a scheduler's holder has the same field as an optimizer's",
        """
        for x, y in loader:
            optimizer_of_model.instance.zero_grad()
            criterion(model(x), y).backward()
            optimizer_of_model.instance.step()
            scheduler_of_model.instance.step()
        """,
    ),
    Case(
        "the optimizer is named only by the loop that steps",
        """
        def train(model, loader):
            for entry in model.entries:
                print(entry)
            for x, y in loader:
                criterion(model(x), y).backward()  # error: ACC102
                for entry in model.entries:
                    entry["optimizer"].step()
        """,
        safe="""
        def train(model, loader):
            for entry in model.entries:
                print(entry)
            for x, y in loader:
                criterion(model(x), y).backward()
                for entry in model.entries:
                    entry["optimizer"].step()
                    entry["optimizer"].zero_grad()
        """,
    ),
)

test_an_inner_loop_of_steps = cases(
    Case(
        "it is set to run once",
        """
        rounds = 1
        for x, y in loader:
            optimizer.zero_grad()
            for _ in range(rounds):
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "it is set to run twice",
        """
        rounds = 2
        for x, y in loader:
            optimizer.zero_grad()
            for _ in range(rounds):
                criterion(model(x), y).backward()  # error: ACC102
                optimizer.step()
        """,
        no_fix=True,
    ),
)

test_times_zero = cases(
    Case(
        "p.grad *= 0",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            for p in model.parameters():
                p.grad *= 0
        """,
    ),
    Case(
        "p.grad.data.mul_(0)",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            for p in model.parameters():
                p.grad.data.mul_(0)
        """,
    ),
)

test_a_step_that_may_not_run = cases(
    Case(
        "a rejected gradient must not stay",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # error: ACC102
            norm = clip_grad_norm_(model.parameters(), 200.0)
            if norm < 50:
                optimizer.step()
        """,
        unsafe="""
        for x, y in loader:
            criterion(model(x), y).backward()
            norm = clip_grad_norm_(model.parameters(), 200.0)
            if norm < 50:
                optimizer.step()
                optimizer.zero_grad()
        """,
        obstacle="does not step",
    ),
    Case(
        "an optimizer that a setting starts late",
        """
        encoder_optimizer = None
        optimizer = SGD(head.parameters(), lr=0.1)
        for epoch in range(epochs):
            if epoch == args.tune_from:
                encoder_optimizer = SGD(encoder.parameters(), lr=0.1)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(head(encoder(x)), y).backward()  # error: ACC102
                optimizer.step()
                if epoch >= args.tune_from:
                    encoder_optimizer.step()
        """,
        unsafe="""
        encoder_optimizer = None
        optimizer = SGD(head.parameters(), lr=0.1)
        for epoch in range(epochs):
            if epoch == args.tune_from:
                encoder_optimizer = SGD(encoder.parameters(), lr=0.1)
            for x, y in loader:
                optimizer.zero_grad()
                criterion(head(encoder(x)), y).backward()
                optimizer.step()
                if epoch >= args.tune_from:
                    encoder_optimizer.step()
                    encoder_optimizer.zero_grad()
        """,
    ),
)


test_clears_in_disguise = cases(
    Case(
        "the gradient is cleared under another name",
        """
        for x, y in loader:
            criterion(model(x), y).backward()
            optimizer.step()
            for p in model.parameters():
                g = p.grad
                if g is not None:
                    g.detach_()
                    g.zero_()
        """,
    ),
    Case(
        "one clear an epoch is enough for a loader of one batch",
        """
        loader = DataLoader(dataset, batch_size=len(dataset))
        for epoch in range(epochs):
            optimizer.zero_grad()
            for x, y in loader:
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
    Case(
        "but none is not",
        """
        loader = DataLoader(dataset, batch_size=len(dataset))
        for epoch in range(epochs):
            for x, y in loader:
                criterion(model(x), y).backward()  # error: ACC102
                optimizer.step()
        """,
        safe="""
        loader = DataLoader(dataset, batch_size=len(dataset))
        for epoch in range(epochs):
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        """,
    ),
)


test_a_trial_step = cases(
    Case(
        "the weights are set back, and both losses make the update",
        """
        for x, y in loader:
            weights = copy.deepcopy(model.state_dict())
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            with torch.no_grad():
                ahead = model(anchors)
            model.load_state_dict(weights)
            (ahead - model(anchors)).square().mean().backward()
            optimizer.step()
        """,
    ),
    Case(
        "they are not",
        """
        for x, y in loader:
            weights = copy.deepcopy(model.state_dict())
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            with torch.no_grad():
                ahead = model(anchors)
            (ahead - model(anchors)).square().mean().backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            weights = copy.deepcopy(model.state_dict())
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            with torch.no_grad():
                ahead = model(anchors)
            optimizer.zero_grad()
            (ahead - model(anchors)).square().mean().backward()
            optimizer.step()
        """,
    ),
)


test_a_cycling_index = cases(
    Case(
        "it is 1 again as each window opens",
        """
        from itertools import cycle

        for (x, y), k in zip(loader, cycle(range(1, accum + 1))):
            if k == 1:
                optimizer.zero_grad()
            (criterion(model(x), y) / accum).backward()
            if k % accum == 0:
                optimizer.step()
        """,
    ),
)


test_methods_that_use_the_gradients = cases(
    Case(
        "they decay in place, as momentum",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            optimizer.step()
            for p in model.parameters():
                p.grad.mul_(0.9)
        """,
    ),
    Case(
        "but a division before the step is no clear",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # error: ACC102
            for p in model.parameters():
                p.grad.mul_(0.9)
            optimizer.step()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            for p in model.parameters():
                p.grad.mul_(0.9)
            optimizer.step()
        """,
    ),
    Case(
        "a trial step is taken back after the second backward",
        """
        for (x, y), (u, v) in zip(source_loader, target_loader):
            weights = copy.deepcopy(model.state_dict())
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            criterion(model(u), v).backward()
            model.load_state_dict(weights)
            optimizer.step()
        """,
    ),
    Case(
        "a batch that prunes in place of a step is no inverted guard",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # error: ACC102
            if (i + 1) % every == 0:
                masks = [p.grad.abs() > limit for p in model.parameters()]
            else:
                optimizer.step()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()
            if (i + 1) % every == 0:
                masks = [p.grad.abs() > limit for p in model.parameters()]
            else:
                optimizer.step()
                optimizer.zero_grad()
        """,
        obstacle="does not step",
    ),
    Case(
        "nor is a clear after pruning a window",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
            if (i + 1) % every == 0:
                masks = [p.grad.abs() > limit for p in model.parameters()]
                optimizer.zero_grad()
        """,
        safe="""
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            if (i + 1) % every == 0:
                masks = [p.grad.abs() > limit for p in model.parameters()]
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the memory's last backward would still count",
        """
        memory = []
        for loader in loaders:
            for x, y in loader:
                for old_x, old_y in memory:
                    model.zero_grad()
                    criterion(model(old_x), old_y).backward()
                    references.append([p.grad.clone() for p in model.parameters()])
                criterion(model(x), y).backward()  # error: ACC102
                optimizer.step()
            memory.append((x, y))
        """,
        unsafe="""
        memory = []
        for loader in loaders:
            for x, y in loader:
                for old_x, old_y in memory:
                    model.zero_grad()
                    criterion(model(old_x), old_y).backward()
                    references.append([p.grad.clone() for p in model.parameters()])
                criterion(model(x), y).backward()
                optimizer.step()
                optimizer.zero_grad()
            memory.append((x, y))
        """,
        obstacle="inner loop clears",
    ),
)


test_clears_out_of_the_ordinary = cases(
    Case(
        "a key that is out of sight may pick any of the optimizers",
        """
        optimizers = {"g": SGD(body.parameters()), "c": SGD(head.parameters())}
        for x, y in loader:
            for name in trained:
                optimizers[name].zero_grad()
            criterion(head(body(x)), y).backward()
            optimizers["g"].step()
            optimizers["c"].step()
        """,
    ),
    Case(
        "each pass corrects the whole gradient by hand",
        """
        for epoch in range(epochs):
            optimizer.zero_grad()
            for x, y in loader:
                (criterion(model(x), y) / len(loader)).backward()
            for x, y in loader:
                old = derivatives(x, y)
                optimizer.step()
                criterion(model(x), y).backward()
                for p, g in zip(model.parameters(), old):
                    p.grad.sub_(g)
        """,
    ),
)


test_an_optimizer_that_never_steps = cases(
    Case(
        "its backward leaves nothing on the other model",
        """
        coder, model = Coder(), Net()
        coder_optimizer, optimizer = SGD(coder.parameters()), SGD(model.parameters())
        for x, y in loader:
            coder_optimizer.zero_grad()
            criterion(coder(x), x).backward()
            optimizer.step()
            criterion(model(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
    ),
)


test_an_optimizer_for_a_schedule = cases(
    Case(
        "no loss uses its tensor",
        """
        import torch

        weight = torch.tensor(0.1, requires_grad=True)
        carrier = torch.optim.SGD([weight], lr=0.1)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            carrier.step()
        """,
    ),
    Case(
        "its tensor has no name",
        """
        import torch

        weight = torch.tensor(0.1, requires_grad=True)
        carrier = torch.optim.SGD([torch.zeros(1)], lr=0.1)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            carrier.step()
        """,
    ),
    Case(
        "a loss uses its tensor",
        """
        import torch

        weight = torch.tensor(0.1, requires_grad=True)
        carrier = torch.optim.SGD([weight], lr=0.1)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y, weight).backward()  # error: ACC102
            optimizer.step()
            carrier.step()
        """,
        safe="""
        import torch

        weight = torch.tensor(0.1, requires_grad=True)
        carrier = torch.optim.SGD([weight], lr=0.1)
        for x, y in loader:
            optimizer.zero_grad()
            carrier.zero_grad()
            criterion(model(x), y, weight).backward()
            optimizer.step()
            carrier.step()
        """,
    ),
)


test_an_optimizer_of_tensors = cases(
    Case(
        "an attribute only carries a schedule",
        """
        import torch

        state.p = torch.zeros(1)
        second = torch.optim.SGD([state.p])
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            second.step()
        """,
    ),
    Case(
        "a loop has a variable of the same name",
        """
        import torch

        p = torch.zeros(1)
        print([p.shape for p in weights])
        second = torch.optim.SGD([p])
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            second.step()
        """,
    ),
    Case(
        "the main optimizer lists it too",
        """
        import torch

        t = torch.ones(1)
        optimizer = torch.optim.SGD([*model.parameters(), t])
        second = torch.optim.SGD([t])
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y, t).backward()
            optimizer.step()
            second.step()
        """,
    ),
    Case(
        "it is one of the weights of the model",
        """
        import torch

        optimizer = torch.optim.SGD(model.parameters())
        second = torch.optim.SGD([model.t])
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y, model.t).backward()
            optimizer.step()
            second.step()
        """,
    ),
    Case(
        "its gradient is filled by hand",
        """
        import torch

        t = torch.ones(1)
        t.grad = estimate
        second = torch.optim.SGD([t])
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y, t).backward()
            optimizer.step()
            second.step()
        """,
    ),
)


test_optimizers_in_turn = cases(
    Case(
        "the other arm has another",
        """
        model = Net()
        warm, full = SGD(model.head.parameters()), SGD(model.parameters())
        for epoch in range(epochs):
            for x, y in loader:
                criterion(model(x), y).backward()  # error: ACC102
                if epoch < 20:
                    warm.step()
                else:
                    full.step()
        """,
        unsafe="""
        model = Net()
        warm, full = SGD(model.head.parameters()), SGD(model.parameters())
        for epoch in range(epochs):
            for x, y in loader:
                warm.zero_grad()
                criterion(model(x), y).backward()
                if epoch < 20:
                    warm.step()
                else:
                    full.step()
        """,
        obstacle="the other arm",
    ),
    Case(
        "the epoch picks one",
        """
        model = Net()
        warm, full = SGD(model.head.parameters()), SGD(model.parameters())
        for epoch in range(epochs):
            for x, y in loader:
                criterion(model(x), y).backward()  # error: ACC102
                optimizer = warm if epoch < 20 else full
                optimizer.step()
        """,
        unsafe="""
        model = Net()
        warm, full = SGD(model.head.parameters()), SGD(model.parameters())
        for epoch in range(epochs):
            for x, y in loader:
                criterion(model(x), y).backward()
                optimizer = warm if epoch < 20 else full
                optimizer.step()
                optimizer.zero_grad()
        """,
        obstacle="old gradients",
    ),
    Case(
        "they share a trunk",
        """
        first = SGD([*trunk.parameters(), *decoder.parameters()])
        second = SGD([*trunk.parameters(), *head.parameters()])
        for x, y in loader:
            criterion(head(trunk(x)), decoder(trunk(x))).backward()  # error: ACC102
            for optimizer in (first, second):
                optimizer.step()
        """,
        unsafe="""
        first = SGD([*trunk.parameters(), *decoder.parameters()])
        second = SGD([*trunk.parameters(), *head.parameters()])
        for x, y in loader:
            criterion(head(trunk(x)), decoder(trunk(x))).backward()
            for optimizer in (first, second):
                optimizer.step()
                optimizer.zero_grad()
        """,
        obstacle="shares some",
    ),
    Case(
        "one needs no clear while it is frozen",
        """
        model = Net()
        body, head = SGD(model.body.parameters()), SGD(model.head.parameters())
        for epoch in range(epochs):
            model.body.requires_grad_(epoch >= 1)
            for x, y in loader:
                head.zero_grad()
                if epoch >= 1:
                    body.zero_grad()
                criterion(model(x), y).backward()
                head.step()
                body.step()
        """,
    ),
)


test_an_optimized_input = cases(
    Case(
        "a method in the list returns the tensor that the loss uses",
        """
        import torch

        image = torch.randn(3, 8, 8)
        optimizer = torch.optim.Adam([image.requires_grad_()])
        for step in range(steps):
            criterion(model(image), target).backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        import torch

        image = torch.randn(3, 8, 8)
        optimizer = torch.optim.Adam([image.requires_grad_()])
        for step in range(steps):
            optimizer.zero_grad()
            criterion(model(image), target).backward()
            optimizer.step()
        """,
    ),
)
