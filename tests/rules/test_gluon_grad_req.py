"""ACC701: a Gluon loop accumulates while `grad_req` is still "write"."""

from .harness import Case, cases

test_near_misses = cases(
    Case(
        "one backward for each device",
        """
        from mxnet import autograd, gluon

        net.initialize(ctx=devices)
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for x, y in loader:
            xs, ys = gluon.utils.split_and_load(x, devices), gluon.utils.split_and_load(y, devices)
            with autograd.record():
                losses = [loss_fn(net(part), target) for part, target in zip(xs, ys)]
            for loss in losses:
                loss.backward()
            trainer.step(batch_size)
        """,
    ),
    Case(
        "the network is initialised out of sight",
        """
        from mxnet import autograd, gluon

        def train(net, loader, accum):
            trainer = gluon.Trainer(net.collect_params(), "sgd")
            for i, (x, y) in enumerate(loader):
                with autograd.record():
                    loss = loss_fn(net(x), y)
                loss.backward()
                if (i + 1) % accum == 0:
                    trainer.step(batch_size * accum)
                    net.collect_params().zero_grad()
        """,
    ),
)

test_faults = cases(
    Case(
        "assigning grad_req to a block does nothing",
        """
        from mxnet import autograd, gluon

        net.initialize()
        net.grad_req = "add"
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for i, (x, y) in enumerate(loader):
            with autograd.record():
                loss = loss_fn(net(x), y)
            loss.backward()  # error: ACC701
            if (i + 1) % accum == 0:
                trainer.step(batch_size * accum)
        """,
        unsafe="""
        from mxnet import autograd, gluon

        net.initialize()
        net.grad_req = "add"
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for parameter in net.collect_params().values():
            if parameter.grad_req != "null":
                parameter.grad_req = "add"
        for i, (x, y) in enumerate(loader):
            with autograd.record():
                loss = loss_fn(net(x), y)
            loss.backward()
            if (i + 1) % accum == 0:
                trainer.step(batch_size * accum)
                for parameter in net.collect_params().values():
                    parameter.zero_grad()
        """,
    ),
)
