"""ACC701: a Gluon loop accumulates while `grad_req` is still "write"."""

from dataclasses import replace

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


def _without_imports(case):
    def stripped(text):
        return text and text.replace("        from mxnet import autograd, gluon\n\n", "")

    return replace(case, code=stripped(case.code), unsafe=stripped(case.unsafe))


test_without_imports = cases(
    *map(_without_imports, (*test_near_misses.cases, *test_faults.cases)),
    Case(
        "the loss and the trainer are Gluon's too",
        """
        net.collect_params().setattr("grad_req", "add")
        loss_fn = mx.gluon.loss.L2Loss()
        updater = mx.gluon.Trainer(net.collect_params(), "sgd")
        for i, (x, y) in enumerate(loader):
            with mx.autograd.record():
                loss = loss_fn(net(x), y)
            loss.backward()  # warning: ACC201
            if (i + 1) % accum == 0:
                updater.step(x.shape[0])
                net.collect_params().zero_grad()
        """,
        unsafe="""
        net.collect_params().setattr("grad_req", "add")
        loss_fn = mx.gluon.loss.L2Loss()
        updater = mx.gluon.Trainer(net.collect_params(), "sgd")
        for i, (x, y) in enumerate(loader):
            with mx.autograd.record():
                loss = loss_fn(net(x), y)
            loss.backward()
            if (i + 1) % accum == 0:
                updater.step(x.shape[0] * accum)
                net.collect_params().zero_grad()
        """,
    ),
    *(
        Case(
            f"PyTorch under {manager}",
            f"""
            {imports}
            model.initialize()
            for i, (x, y) in enumerate(loader):
                with {manager}:
                    loss = criterion(model(x), y)
                (loss / accum).backward()
                if (i + 1) % accum == 0:
                    trainer.step()
                    trainer.zero_grad()
            """,
        )
        for imports, manager in (
            ("", "autograd.profiler.record_function('forward')"),
            ("", "timer.record()"),
            ("import torch; from tracing import autograd", "autograd.record()"),
        )
    ),
)

test_split_batches = cases(
    Case(
        "the pieces go to a device each",
        """
        from mxnet import autograd, gluon

        net = gluon.nn.Dense(1)
        net.initialize(ctx=devices)
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for x in loader:
            for part, device in zip(gluon.utils.split_data(x, 2), devices):
                with autograd.record():
                    loss = net(part.as_in_context(device))
                loss.backward()
            trainer.step(len(x))
        """,
    ),
    Case(
        "the pieces overwrite each other's gradients",
        """
        from mxnet import autograd, gluon

        net = gluon.nn.Dense(1)
        net.initialize()
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for x in loader:
            for part in gluon.utils.split_data(x, 2):
                with autograd.record():
                    loss = net(part)
                loss.backward()  # error: ACC701
            trainer.step(len(x))
        """,
        unsafe="""
        from mxnet import autograd, gluon

        net = gluon.nn.Dense(1)
        net.initialize()
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for parameter in net.collect_params().values():
            if parameter.grad_req != "null":
                parameter.grad_req = "add"
        for x in loader:
            for part in gluon.utils.split_data(x, 2):
                with autograd.record():
                    loss = net(part)
                loss.backward()
            trainer.step(len(x))
            for parameter in net.collect_params().values():
                parameter.zero_grad()
        """,
    ),
)


test_devices_in_turn = cases(
    Case(
        "each device gets one batch of the window",
        """
        from mxnet import autograd, gluon

        net = gluon.nn.Dense(1)
        net.initialize(ctx=devices)
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for i, x in enumerate(loader):
            with autograd.record():
                loss = net(x.as_in_context(devices[i % len(devices)]))
            loss.backward()
            if (i + 1) % len(devices) == 0:
                trainer.step(len(x))
        """,
    ),
    Case(
        "by its number",
        """
        from mxnet import autograd, gluon, gpu

        net = gluon.nn.Dense(1)
        net.initialize(ctx=devices)
        trainer = gluon.Trainer(net.collect_params(), "sgd")
        for i, x in enumerate(loader):
            with autograd.record():
                loss = net(x.as_in_context(gpu(i % gpus)))
            loss.backward()
            if (i + 1) % gpus == 0:
                trainer.step(len(x))
        """,
    ),
)
