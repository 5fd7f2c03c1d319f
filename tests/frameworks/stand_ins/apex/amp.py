"""The loss scaling of `apex.amp`, with a fixed scale and no half precision."""

from contextlib import contextmanager

LOSS_SCALE = 2.0**16


def initialize(model, optimizer, opt_level):
    return model, optimizer


def master_params(optimizer):
    for group in optimizer.param_groups:
        yield from group["params"]


@contextmanager
def scale_loss(loss, optimizer):
    """On leaving, unscale what the block added, and only that."""
    earlier = {parameter: parameter.grad for parameter in master_params(optimizer)}
    optimizer.zero_grad(set_to_none=True)
    yield loss * LOSS_SCALE
    for parameter, gradient in earlier.items():
        parameter.grad /= LOSS_SCALE
        if gradient is not None:
            parameter.grad += gradient
