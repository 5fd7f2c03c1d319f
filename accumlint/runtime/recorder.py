"""Watches a training loop through PyTorch's hooks, without the loop's cooperation."""

from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from accumlint.runtime.history import History, ParameterUpdate, Values, values_of, weights_of

# Far above what any fixture needs. A wrong fix can leave a step budget that is never reached.
MAX_FORWARDS = 2000
UNKNOWN_SAMPLE = -1


class _ForwardLimitReached(BaseException):
    """Not an `Exception`, which the loop under watch might catch."""


def record(train: Callable[[], object], model: nn.Module, inputs: Tensor) -> History:
    """Call `train` and return what it did to `model`. No hook outlives the call.

    `inputs` holds the dataset's rows, by which samples are recognised at the model's first layer.
    A loop that keeps a weight average returns it from `train`, as a copy of the model.
    """
    watcher = _Watcher(model, inputs)
    returned = error = None
    with ExitStack() as hooks:
        hooks.enter_context(first_layer(model).register_forward_pre_hook(watcher.before_forward))
        hooks.enter_context(register_optimizer_step_pre_hook(watcher.before_step))
        hooks.enter_context(register_optimizer_step_post_hook(watcher.after_step))
        try:
            returned = train()
        except _ForwardLimitReached:
            error = f"still running after {MAX_FORWARDS} forward passes"
        except Exception as exception:
            error = f"{type(exception).__name__}: {exception}".removesuffix(": ")
    average = weights_of(returned) if isinstance(returned, nn.Module) else {}
    return History(watcher.updates, weights_of(model), error, average)


def first_layer(model: nn.Module) -> nn.Module:
    return next(module for module in model.modules() if not list(module.children()))


class _Watcher:
    def __init__(self, model: nn.Module, inputs: Tensor) -> None:
        self.updates: dict[str, tuple[ParameterUpdate, ...]] = {}
        self._names: dict[Tensor, str] = {value: name for name, value in model.named_parameters()}
        self._sample_of_row = {values_of(row): index for index, row in enumerate(inputs)}
        self._samples_since_step: dict[Tensor, list[int]] = {key: [] for key in self._names}
        self._stepping: dict[Tensor, tuple[Values, float]] = {}
        self._forwards = 0

    def before_forward(self, layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        self._forwards += 1
        if self._forwards > MAX_FORWARDS:
            raise _ForwardLimitReached
        if layer.training and torch.is_grad_enabled():
            # A batch of sequences has one sample for each token.
            rows = arguments[0].flatten(end_dim=-2).tolist()
            samples = [self._sample_of_row.get(tuple(row), UNKNOWN_SAMPLE) for row in rows]
            for seen in self._samples_since_step.values():
                seen.extend(samples)

    def before_step(self, optimizer: Optimizer, *_: object) -> None:
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                # Optimizers skip a parameter without a gradient, so that is no update.
                if parameter in self._names and parameter.grad is not None:
                    self._stepping[parameter] = values_of(parameter.grad), float(group["lr"])

    def after_step(self, *_: object) -> None:
        # The hooks fire twice for a subclass that calls `super().step()`. Emptying
        # `_stepping` makes that one update.
        while self._stepping:
            parameter, (gradient, rate) = self._stepping.popitem()
            seen = self._samples_since_step[parameter]
            update = ParameterUpdate(tuple(sorted(seen)), gradient, rate, values_of(parameter))
            seen.clear()
            name = self._names[parameter]
            self.updates[name] = (*self.updates.get(name, ()), update)
