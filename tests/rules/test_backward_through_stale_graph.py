"""ACC603: a backward uses a forward pass that was made before a step changed its weights."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "the reused output is detached",
        """
        import torch

        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x, y in loader:
            optimizer.zero_grad()
            output = model(x)
            criterion(output, y).backward()
            optimizer.step()
            optimizer.zero_grad()
            criterion(model(x), output.detach()).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the step touched other weights",
        """
        import torch

        head_optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
        body_optimizer = torch.optim.SGD(body.parameters(), lr=0.1)
        for x, y in loader:
            features = body(x)
            head_optimizer.zero_grad()
            criterion(head(features.detach()), y).backward()
            head_optimizer.step()
            body_optimizer.zero_grad()
            criterion(head(features), y).backward()
            body_optimizer.step()
        """,
    ),
    Case(
        "the hidden state is detached part by part",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        hidden = model.init_hidden()
        for x, y in loader:
            hidden = tuple(h.data for h in hidden)
            out, hidden = model(x, hidden)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "the model may detach its own memory",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        mems = None
        for x, y in loader:
            loss, mems = model(x, y, mems)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    ),
    Case(
        "only labels and a mask come from the earlier forward",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        for x, y in loader:
            out = model(x)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
            mask = (out > 0.5).float()
            _, labels = torch.max(out, 1)
            optimizer.zero_grad()
            (criterion(model(x), labels) * mask).mean().backward()
            optimizer.step()
        """,
    ),
    Case(
        "labels are made like the earlier score",
        """
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real in loader:
            fake = generator(noise())
            score = critic(fake.detach())
            opt_d.zero_grad()
            criterion(score, torch.zeros_like(score)).backward()
            opt_d.step()
            opt_g.zero_grad()
            criterion(critic(fake), torch.ones_like(score)).backward()
            opt_g.step()
        """,
    ),
    Case(
        "the target is computed under no_grad",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        for x, y in loader:
            out = model(x)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
            with torch.no_grad():
                target = out.softmax(-1) * 2
            optimizer.zero_grad()
            criterion(model(x), target).backward()
            optimizer.step()
        """,
    ),
    Case(
        "an action is sampled from the earlier output",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        for x, y in loader:
            out = model(x)
            optimizer.zero_grad()
            criterion(out, y).backward()
            optimizer.step()
            action = torch.multinomial(out, 1)
            optimizer.zero_grad()
            criterion(model(x), action).backward()
            optimizer.step()
        """,
    ),
    Case(
        "a module only returns its parameter",
        """
        import torch

        temperature_optimizer = torch.optim.Adam(log_alpha.parameters())
        optimizer = torch.optim.Adam(model.parameters())
        for x in loader:
            alpha_loss = (log_alpha() * entropy).mean()
            loss = (log_alpha().exp() * model(x)).mean()
            temperature_optimizer.zero_grad()
            alpha_loss.backward()
            temperature_optimizer.step()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
    ),
    Case(
        "the model yields a loss for each segment",
        """
        import torch

        optimizer = torch.optim.Adam(model.parameters())
        for x in loader:
            for loss in model(x):
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
)

test_faults_without_a_fix = cases(
    Case(
        "the generator reuses the critic's score after its step",
        """
        import torch

        opt_g = torch.optim.Adam(generator.parameters())
        opt_d = torch.optim.Adam(critic.parameters())
        for real in loader:
            score = critic(generator(noise()))
            opt_d.zero_grad()
            criterion(score, zeros).backward(retain_graph=True)
            opt_d.step()
            opt_g.zero_grad()
            criterion(score, ones).backward()  # error: ACC603
            opt_g.step()
        """,
        no_fix=True,
    ),
)

test_old_ways_to_detach = cases(
    Case(
        "Variable takes its tensor off the graph",
        """
        import torch
        from torch.autograd import Variable

        first_optimizer = torch.optim.SGD(first.parameters(), lr=0.1)
        second_optimizer = torch.optim.SGD(second.parameters(), lr=0.1)
        for x, y in loader:
            one, two = first(x), second(x)
            first_optimizer.zero_grad()
            criterion(one, Variable(two)).backward()
            first_optimizer.step()
            second_optimizer.zero_grad()
            criterion(two, Variable(one)).backward()
            second_optimizer.step()
        """,
    ),
)

test_several_results = cases(
    Case(
        "one of them may be the clean input",
        """
        import torch

        g_optimizer = torch.optim.Adam(generator.parameters())
        d_optimizer = torch.optim.Adam(critic.parameters())
        for x in loader:
            clean, fake = generator(x)
            g_optimizer.zero_grad()
            criterion(critic(fake), 1).backward()
            g_optimizer.step()
            d_optimizer.zero_grad()
            criterion(critic(clean), 1).backward()
            d_optimizer.step()
        """,
    ),
)

test_graphs_that_are_not_entered = cases(
    Case(
        "labels take only the shape of a prediction",
        """
        import torch

        opt_g, opt_d = torch.optim.Adam(gen.parameters()), torch.optim.Adam(critic.parameters())
        for x in loader:
            fake = gen(x)
            score = critic(x)
            opt_d.zero_grad()
            score.mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            torch.nn.functional.mse_loss(critic(fake), score.new(score.size()).fill_(1)).backward()
            opt_g.step()
        """,
    ),
    Case(
        "the backward names its weights",
        """
        import torch

        opt_g, opt_d = torch.optim.Adam(gen.parameters()), torch.optim.Adam(critic.parameters())
        for x in loader:
            fake = gen(x)
            opt_g.zero_grad()
            (-critic(fake).mean()).backward(retain_graph=True)
            opt_g.step()
            opt_d.zero_grad()
            critic(fake).mean().backward(inputs=list(critic.parameters()))
            opt_d.step()
        """,
    ),
)


test_networks_that_share_an_optimizer = cases(
    Case(
        "the first step has no gradient for the second network",
        """
        first, second = torch.nn.Linear(4, 1), torch.nn.Linear(4, 1)
        optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()])
        for x, y in loader:
            first_loss = criterion(first(x), y)
            second_loss = criterion(second(x), y)
            optimizer.zero_grad()
            first_loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            second_loss.backward()
            optimizer.step()
        """,
    ),
)
