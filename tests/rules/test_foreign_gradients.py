"""ACC107: an optimizer steps on gradients that another network's loss has left."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "each network is cleared right before its own backward",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            opt_g.zero_grad()
            critic(generator(z)).mean().backward()
            opt_g.step()
            opt_d.zero_grad()
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()
        """,
    ),
    Case(
        "the critic is frozen for the generator's loss",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            critic.requires_grad_(False)
            critic(generator(z)).mean().backward()
            opt_g.step()
            opt_g.zero_grad()
            critic.requires_grad_(True)
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()
            opt_d.zero_grad()
        """,
    ),
    Case(
        "a helper that cannot be read freezes the critic",
        """
        from mylib import toggle

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            toggle(critic, False)
            critic(generator(z)).mean().backward()
            opt_g.step()
            opt_g.zero_grad()
            toggle(critic, True)
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()
            opt_d.zero_grad()
        """,
    ),
    Case(
        "the backward names its inputs",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            critic(generator(z)).mean().backward(inputs=list(generator.parameters()))
            opt_g.step()
            opt_g.zero_grad()
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()
            opt_d.zero_grad()
        """,
    ),
    Case(
        "the fakes are made without a graph",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            opt_d.zero_grad()
            opt_g.zero_grad()
            with torch.no_grad():
                fake = generator(z)
            (critic(real) - critic(fake)).mean().backward()
            opt_d.step()
            critic(generator(z)).mean().backward()
            opt_g.step()
        """,
    ),
    Case(
        "two heads train a shared trunk",
        """
        opt_trunk = torch.optim.Adam(trunk.parameters())
        opt_head = torch.optim.Adam(head.parameters())
        for x, y in loader:
            criterion(head(trunk(x)), y).backward()
            opt_head.step()
            opt_head.zero_grad()
            trunk(x).pow(2).mean().backward()
            opt_trunk.step()
            opt_trunk.zero_grad()
        """,
    ),
    Case(
        "a joint loss",
        """
        opt_e = torch.optim.Adam(encoder.parameters())
        opt_d = torch.optim.Adam(decoder.parameters())
        for x in loader:
            criterion(decoder(encoder(x)), x).backward()
            opt_e.step()
            opt_d.step()
            opt_e.zero_grad()
            opt_d.zero_grad()
        """,
    ),
    Case(
        "the decoder updates less often on the same losses",
        """
        opt_e = torch.optim.Adam(encoder.parameters())
        opt_d = torch.optim.Adam(decoder.parameters())
        for x, x2 in loader:
            criterion(decoder(encoder(x)), x).backward()
            opt_e.step()
            opt_e.zero_grad()
            criterion(decoder(encoder(x2)), x2).backward()
            opt_e.step()
            opt_e.zero_grad()
            opt_d.step()
            opt_d.zero_grad()
        """,
    ),
    Case(
        "the critic's module is cleared",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            generator.zero_grad()
            critic(generator(z)).mean().backward()
            opt_g.step()
            for p in critic.parameters():
                p.grad = None
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()
        """,
    ),
    Case(
        "the actor's loss passes through a target copy",
        """
        target = copy.deepcopy(critic)
        opt_a = torch.optim.Adam(actor.parameters())
        opt_c = torch.optim.Adam(critic.parameters())
        for state, action, value in loader:
            (-target(state, actor(state)).mean()).backward()
            opt_a.step()
            opt_a.zero_grad()
            criterion(critic(state, action), value).backward()
            opt_c.step()
            opt_c.zero_grad()
        """,
    ),
    Case(
        "the critic only weighs the actor's loss",
        """
        opt_a = torch.optim.Adam(actor.parameters())
        opt_c = torch.optim.Adam(critic.parameters())
        for state, reward in loader:
            log_prob = actor(state)
            value = critic(state)
            advantage = reward - value.detach()
            (-log_prob * advantage).mean().backward()
            opt_a.step()
            opt_a.zero_grad()
            criterion(value, reward).backward()
            opt_c.step()
            opt_c.zero_grad()
        """,
    ),
    Case(
        "two students learn from each other's detached outputs",
        """
        opt_a = torch.optim.Adam(first.parameters())
        opt_b = torch.optim.Adam(second.parameters())
        for x in loader:
            a, b = first(x), second(x)
            criterion(a, b.data).backward()
            opt_a.step()
            opt_a.zero_grad()
            criterion(b, a.argmax(1)).backward()
            opt_b.step()
            opt_b.zero_grad()
        """,
    ),
)

test_faults = cases(
    Case(
        "the critic is cleared after its step",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            critic(generator(z)).mean().backward()
            opt_g.step()
            opt_g.zero_grad()
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()  # warning: ACC107
            opt_d.zero_grad()
        """,
        unsafe="""
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            critic(generator(z)).mean().backward()
            opt_g.step()
            opt_g.zero_grad()
            opt_d.zero_grad()
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()
        """,
    ),
    Case(
        "both are cleared at the top",
        """
        opt_a = torch.optim.Adam(actor.parameters())
        opt_c = torch.optim.Adam(critic.parameters())
        for state, action, value in loader:
            opt_a.zero_grad()
            opt_c.zero_grad()
            (-critic(state, actor(state)).mean()).backward()
            opt_a.step()
            criterion(critic(state, action), value).backward()
            opt_c.step()  # warning: ACC107
        """,
        unsafe="""
        opt_a = torch.optim.Adam(actor.parameters())
        opt_c = torch.optim.Adam(critic.parameters())
        for state, action, value in loader:
            opt_a.zero_grad()
            (-critic(state, actor(state)).mean()).backward()
            opt_a.step()
            opt_c.zero_grad()
            criterion(critic(state, action), value).backward()
            opt_c.step()
        """,
    ),
    Case(
        "the fakes are not detached",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            opt_g.zero_grad()
            opt_d.zero_grad()
            (critic(real) - critic(generator(z))).mean().backward()
            opt_d.step()
            critic(generator(z)).mean().backward()
            opt_g.step()  # warning: ACC107
        """,
        unsafe="""
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            opt_d.zero_grad()
            (critic(real) - critic(generator(z))).mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            critic(generator(z)).mean().backward()
            opt_g.step()
        """,
    ),
    Case(
        "both accumulate over one window",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for i, (real, z) in enumerate(loader):
            (critic(generator(z)).mean() / accum).backward()
            if (i + 1) % accum == 0:
                opt_g.step()
                opt_g.zero_grad()
            ((critic(real) - critic(generator(z).detach())).mean() / accum).backward()
            if (i + 1) % accum == 0:
                opt_d.step()  # warning: ACC107
                opt_d.zero_grad()
        """,
        no_fix=True,
    ),
)

test_gradients_that_are_meant_or_absent = cases(
    Case(
        "gradient reversal trains the encoder against the discriminator",
        """
        opt_e = torch.optim.Adam(encoder.parameters())
        opt_d = torch.optim.Adam(discriminator.parameters())
        for x, y in loader:
            opt_e.zero_grad()
            opt_d.zero_grad()
            criterion(discriminator(reverse(encoder(x))), y).backward()
            opt_d.step()
            encoder(x).pow(2).mean().backward()
            opt_e.step()
        """,
    ),
    Case(
        "each of the critic's parameters is frozen",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            for p in critic.parameters():
                p.requires_grad = False
            critic(generator(z)).mean().backward()
            opt_g.step()
            opt_g.zero_grad()
            for p in critic.parameters():
                p.requires_grad = True
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()
            opt_d.zero_grad()
        """,
    ),
    Case(
        "the critic's own method freezes it",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            critic.freeze()
            critic(generator(z)).mean().backward()
            opt_g.step()
            opt_g.zero_grad()
            critic.unfreeze()
            (critic(real) - critic(generator(z).detach())).mean().backward()
            opt_d.step()
            opt_d.zero_grad()
        """,
    ),
    Case(
        "a replay buffer hands back the fakes without their graph",
        """
        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real, z in loader:
            opt_g.zero_grad()
            opt_d.zero_grad()
            fake = pool.query(generator(z))
            (critic(real) - critic(fake)).mean().backward()
            opt_d.step()
            critic(generator(z)).mean().backward()
            opt_g.step()
        """,
    ),
    Case(
        "the temperature only weighs the actor's loss",
        """
        opt_a = torch.optim.Adam(actor.parameters())
        opt_t = torch.optim.Adam(temperature.parameters())
        for state in loader:
            log_prob = actor(state)
            (temperature().item() * log_prob).mean().backward()
            opt_a.step()
            opt_a.zero_grad()
            (-temperature() * log_prob.detach()).mean().backward()
            opt_t.step()
            opt_t.zero_grad()
        """,
    ),
    Case(
        "co-teaching picks samples by the other's loss",
        """
        opt_a = torch.optim.Adam(first.parameters())
        opt_b = torch.optim.Adam(second.parameters())
        for x, y in loader:
            a, b = first(x), second(x)
            by_a, by_b = torch.argsort(a)[:8], torch.argsort(b)[:8]
            criterion(a[by_b], y[by_b]).backward()
            opt_a.step()
            opt_a.zero_grad()
            criterion(b[by_a], y[by_a]).backward()
            opt_b.step()
            opt_b.zero_grad()
        """,
    ),
    Case(
        "each network's mask comes from the other",
        """
        opt_a = torch.optim.Adam(first.parameters())
        opt_b = torch.optim.Adam(second.parameters())
        for x in loader:
            a, b = first(x), second(x)
            criterion(a, (b > 0.5).float()).backward()
            opt_a.step()
            opt_a.zero_grad()
            criterion(b, torch.max(a, 1)[1]).backward()
            opt_b.step()
            opt_b.zero_grad()
        """,
    ),
    Case(
        "one helper computes both losses",
        """
        from mylib import co_teaching

        opt_a = torch.optim.Adam(first.parameters())
        opt_b = torch.optim.Adam(second.parameters())
        for x, y in loader:
            loss_a, loss_b = co_teaching(first(x), second(x), y)
            loss_a.backward()
            opt_a.step()
            opt_a.zero_grad()
            loss_b.backward()
            opt_b.step()
            opt_b.zero_grad()
        """,
    ),
)

test_models_of_one_class = cases(
    Case(
        "two models of one class train side by side",
        """
        from torch import nn

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.last = nn.Linear(4, 8), nn.Linear(8, 1)

            def forward(self, x):
                return self.last(self.first(x))

        reference, tested = Net(), Net()
        reference_optimizer = torch.optim.Adam(reference.parameters())
        optimizer = torch.optim.SGD(tested.parameters())
        for x, y in loader:
            ((y - reference(x)) ** 2).mean().backward()
            reference_optimizer.step()
            ((y - tested(x)) ** 2).mean().backward()
            optimizer.step()
            reference_optimizer.zero_grad()
            optimizer.zero_grad()
        """,
    ),
)

test_two_models_of_one_class = cases(
    Case(
        "a helper makes a layer of each",
        """
        import torch


        def head():
            return torch.nn.Linear(8, 2)


        class Net(torch.nn.Module):
            def __init__(self):
                self.body = torch.nn.Linear(8, 8)
                self.head = head()

            def forward(self, x):
                return self.head(self.body(x))


        model = Net()
        outer = torch.optim.Adam(model.parameters())
        for support, query in loader:
            outer.zero_grad()
            copy = Net()
            inner = torch.optim.SGD(copy.parameters(), 0.1)
            inner.zero_grad()
            copy(support).mean().backward()
            inner.step()
            model(query).mean().backward()
            outer.step()
        """,
    ),
)


test_one_loss_for_both = cases(
    Case(
        "it is backpropagated before each step",
        """
        generator, critic = Generator(), Critic()
        first, second = SGD(generator.parameters()), SGD(critic.parameters())
        for x in loader:
            first.zero_grad()
            second.zero_grad()
            loss = criterion(critic(generator(x)), x)
            loss.backward(retain_graph=True)
            first.step()
            loss.backward()  # error: ACC603
            second.step()
        """,
        no_fix=True,
    ),
)
