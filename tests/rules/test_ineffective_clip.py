"""ACC302: clipping meets only gradients that are cleared or already applied."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "a second call measures the norm after the step",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            print(clip_grad_norm_(model.parameters(), 1e9))
        """,
    ),
    Case(
        "each network is clipped before its own step",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        opt_a = torch.optim.Adam(actor.parameters())
        opt_c = torch.optim.Adam(critic.parameters())
        for batch in loader:
            opt_a.zero_grad()
            opt_c.zero_grad()
            criterion(actor(batch), critic(batch)).backward()
            clip_grad_norm_(actor.parameters(), 1.0)
            opt_a.step()
            clip_grad_norm_(critic.parameters(), 1.0)
            opt_c.step()
        """,
    ),
    Case(
        "the gradients are assigned",
        """
        import torch
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            grads = torch.autograd.grad(criterion(model(x), y), params)
            for p, g in zip(params, grads):
                p.grad = g
            clip_grad_norm_(params, 1.0)
            optimizer.step()
        """,
        unread=True,
    ),
)

test_faults = cases(
    Case(
        "before backward",
        """
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC302
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "after the step, under the guard",
        """
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()
                clip_grad_norm_(model.parameters(), 1.0)  # error: ACC302
                optimizer.zero_grad()
        """,
        safe="""
        from torch.nn.utils import clip_grad_norm_

        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    Case(
        "the same call already stands before the step",
        """
        for x, y in loader:
            optimizer.zero_grad()
            clip_grad_norm_(model.parameters(), 1.0)  # note: ACC302
            criterion(model(x), y).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
    ),
)

test_generators_of_parameters = cases(
    Case(
        "a list can be gone through again",
        """
        params = list(model.parameters())
        optimizer = torch.optim.Adam(params)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(params, 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "a new generator for each step",
        """
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            params = filter(lambda p: p.requires_grad, model.parameters())
            clip_grad_norm_(params, 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "a property makes a new one each time",
        """
        class Trainer:
            @property
            def params(self):
                return self.model.parameters()

            def fit(self, loader):
                for x, y in loader:
                    self.optimizer.zero_grad()
                    criterion(self.model(x), y).backward()
                    clip_grad_norm_(self.params, 1.0)
                    self.optimizer.step()
        """,
    ),
    Case(
        "the model's own method returns a list",
        """
        from torch import nn

        class Adapter(nn.Module):
            def parameters(self):
                return [self.up, self.down]

        model = Adapter()
        params = model.parameters()
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(params, 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "the optimizer has emptied it",
        """
        params = model.parameters()
        optimizer = torch.optim.Adam(params)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(params, 1.0)  # error: ACC302
            optimizer.step()
        """,
        safe="""
        params = list(model.parameters())
        optimizer = torch.optim.Adam(params)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(params, 1.0)
            optimizer.step()
        """,
        says="already exhausted",
    ),
    Case(
        "the first clip empties a chain",
        """
        import itertools

        params = itertools.chain(encoder.parameters(), decoder.parameters())
        for x, y in loader:
            optimizer.zero_grad()
            criterion(decoder(encoder(x)), y).backward()
            clip_grad_norm_(params, 1.0)  # error: ACC302
            optimizer.step()
        """,
        unsafe="""
        import itertools

        params = list(itertools.chain(encoder.parameters(), decoder.parameters()))
        for x, y in loader:
            optimizer.zero_grad()
            criterion(decoder(encoder(x)), y).backward()
            clip_grad_norm_(params, 1.0)
            optimizer.step()
        """,
    ),
    Case(
        "a filter",
        """
        params = filter(lambda p: p.requires_grad, model.parameters())
        optimizer = torch.optim.Adam(params)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(params, 1.0)  # error: ACC302
            optimizer.step()
        """,
        unsafe="""
        params = list(filter(lambda p: p.requires_grad, model.parameters()))
        optimizer = torch.optim.Adam(params)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(params, 1.0)
            optimizer.step()
        """,
    ),
)

test_parameters_of_the_projects_own = cases(
    Case(
        "a method of that name may return a list",
        """
        class Groups:
            def parameters(self):
                return [p for group in self.groups for p in group]

        def train(model, loader, optimizer):
            trained = model.groups.parameters()
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                torch.nn.utils.clip_grad_norm_(trained, 1.0)
                optimizer.step()
        """,
    ),
)

test_generators_that_stay = cases(
    Case(
        "its first item is taken",
        """
        params = model.parameters()
        device = next(params).device
        for x, y in loader:
            optimizer.zero_grad()
            F.mse_loss(model(x.to(device)), y).backward()
            nn.utils.clip_grad_norm_(params, 0.1)  # error: ACC302
            optimizer.step()
        """,
        no_fix=True,
    ),
)

test_skipped_steps = cases(
    Case(
        "a bad batch is clipped, and then a helper trains instead",
        """
        def recover():
            for x, y in warm_up_loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()

        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            if not torch.isfinite(norm):
                recover()
            else:
                optimizer.step()
        """,
    ),
)

test_helpers_that_only_sound_like_clips = cases(
    Case(
        "it clamps the weights",
        """
        from utils import clip_grads

        for x, y in loader:
            optimizer.zero_grad()
            clip_grads(model, 0.01)
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        files={
            "utils.py": """
            def clip_grads(model, limit):
                for p in model.parameters():
                    p.data.clamp_(-limit, limit)
            """
        },
    ),
)

test_where_a_list_is_not_enough = cases(
    Case(
        "the clip is early too",
        """
        import torch

        params = model.parameters()
        optimizer = torch.optim.SGD(params, 0.1)
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.utils.clip_grad_norm_(params, 1.0)  # error: ACC302
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        no_fix=True,
    ),
    Case(
        "another loop goes over them",
        """
        import torch

        params = model.parameters()
        optimizer = torch.optim.SGD(params, 0.1)
        for x, y in loader:
            optimizer.zero_grad()
            for p in params:
                decay(p.data)
            criterion(model(x), y).backward()
            torch.nn.utils.clip_grad_norm_(params, 1.0)  # error: ACC302
            optimizer.step()
        """,
        unsafe="""
        import torch

        params = list(model.parameters())
        optimizer = torch.optim.SGD(params, 0.1)
        for x, y in loader:
            optimizer.zero_grad()
            for p in params:
                decay(p.data)
            criterion(model(x), y).backward()
            torch.nn.utils.clip_grad_norm_(params, 1.0)
            optimizer.step()
        """,
        obstacle="no longer be empty",
    ),
)

test_two_updates_in_a_pass = cases(
    Case(
        "each has its clip after the step",
        """
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC302
            optimizer.zero_grad()
            penalty(model(x)).backward()
            optimizer.step()
            clip_grad_norm_(model.parameters(), 1.0)  # error: ACC302
        """,
        no_fix=True,
        obstacle="any of the pass's updates",
    ),
    Case(
        "each optimizer has its own weights",
        """
        optimizer_d = Adam(critic.parameters())
        optimizer_g = Adam(generator.parameters())
        for x, z in loader:
            optimizer_d.zero_grad()
            critic(x).mean().backward()
            optimizer_d.step()
            optimizer_g.zero_grad()
            critic(generator(z)).mean().backward()
            optimizer_g.step()
            clip_grad_norm_(generator.parameters(), 1.0)  # error: ACC302
        """,
        safe="""
        optimizer_d = Adam(critic.parameters())
        optimizer_g = Adam(generator.parameters())
        for x, z in loader:
            optimizer_d.zero_grad()
            critic(x).mean().backward()
            optimizer_d.step()
            optimizer_g.zero_grad()
            critic(generator(z)).mean().backward()
            clip_grad_norm_(generator.parameters(), 1.0)
            optimizer_g.step()
        """,
    ),
)


test_sparse_gradients = cases(
    Case(
        "a clip that met them would raise",
        """
        model = torch.nn.Embedding(10, 3, sparse=True)
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC302
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        unsafe="""
        model = torch.nn.Embedding(10, 3, sparse=True)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
        obstacle="sparse",
    ),
)


test_what_moves_with_the_clip = cases(
    Case(
        "an `unscale_` that is as early",
        """
        for x, y in loader:
            optimizer.zero_grad()
            if limit:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), limit)  # error: ACC302
            scaler.scale(criterion(model(x), y)).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if limit:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), limit)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "or as late, although its scaler is off here",
        """
        scaler = torch.amp.GradScaler(enabled=False)
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            scaler.step(optimizer)
            if limit:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), limit)  # error: ACC302
            scaler.update()
        """,
        safe="""
        scaler = torch.amp.GradScaler(enabled=False)
        for x, y in loader:
            optimizer.zero_grad()
            scaler.scale(criterion(model(x), y)).backward()
            if limit:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), limit)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    Case(
        "the other arm's clip, which sets the same norm",
        """
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            if is_sharded:
                norm = model.clip_grad_norm_(1.0)  # error: ACC302
            else:
                norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: ACC302
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            if is_sharded:
                norm = model.clip_grad_norm_(1.0)
            else:
                norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """,
    ),
)


test_a_step_in_the_clips_other_arm = cases(
    Case(
        "the clip is for that step",
        """
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            if limit > 0:
                torch.nn.utils.clip_grad_norm_(embedding.parameters(), limit)  # error: ACC302
            else:
                embedding_optimizer.step()
                embedding_optimizer.zero_grad()
        """,
        no_fix=True,
        obstacle="any of the pass's updates",
    ),
)


test_gradients_that_are_filled_in = cases(
    Case(
        "a client's change of the weights is clipped",
        """
        for loader in loaders:
            start = [p.data.clone() for p in model.parameters()]
            for x, y in loader:
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
            for p, old in zip(model.parameters(), start):
                p.grad = old - p.data
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.01)
        """,
    ),
)


test_a_limit_that_means_off = cases(
    Case(
        "0 is not tested",
        """
        parser.add_argument("--max-norm", type=float, default=0)
        for x, y in loader:
            optimizer.zero_grad()
            clip_grad_norm_(model.parameters(), args.max_norm)  # error: ACC302
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        unsafe="""
        parser.add_argument("--max-norm", type=float, default=0)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(model.parameters(), args.max_norm)
            optimizer.step()
        """,
        obstacle="0 or less",
    ),
    Case(
        "-1 passes the test",
        """
        parser.add_argument("--max-norm", type=float, default=-1)
        for x, y in loader:
            optimizer.zero_grad()
            if args.max_norm:
                clip_grad_norm_(model.parameters(), args.max_norm)  # error: ACC302
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        unsafe="""
        parser.add_argument("--max-norm", type=float, default=-1)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            if args.max_norm:
                clip_grad_norm_(model.parameters(), args.max_norm)
            optimizer.step()
        """,
        obstacle="0 or less",
    ),
    Case(
        "0 fails the test",
        """
        parser.add_argument("--max-norm", type=float, default=0)
        for x, y in loader:
            optimizer.zero_grad()
            if args.max_norm:
                clip_grad_norm_(model.parameters(), args.max_norm)  # error: ACC302
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        safe="""
        parser.add_argument("--max-norm", type=float, default=0)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            if args.max_norm:
                clip_grad_norm_(model.parameters(), args.max_norm)
            optimizer.step()
        """,
    ),
    Case(
        "-1 fails the test",
        """
        parser.add_argument("--max-norm", type=float, default=-1)
        for x, y in loader:
            optimizer.zero_grad()
            if args.max_norm > 0:
                clip_grad_norm_(model.parameters(), args.max_norm)  # error: ACC302
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        safe="""
        parser.add_argument("--max-norm", type=float, default=-1)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            if args.max_norm > 0:
                clip_grad_norm_(model.parameters(), args.max_norm)
            optimizer.step()
        """,
    ),
    Case(
        "a small limit is one",
        """
        parser.add_argument("--max-norm", type=float, default=0.05)
        for x, y in loader:
            optimizer.zero_grad()
            clip_grad_norm_(model.parameters(), args.max_norm)  # error: ACC302
            criterion(model(x), y).backward()
            optimizer.step()
        """,
        safe="""
        parser.add_argument("--max-norm", type=float, default=0.05)
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            clip_grad_norm_(model.parameters(), args.max_norm)
            optimizer.step()
        """,
    ),
)


test_a_gauge = cases(
    Case(
        "a large limit after the step only measures",
        """
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
            norm = clip_grad_norm_(model.parameters(), 1e4)
            print(norm)
        """,
    ),
)
