"""A trial within its process: it saves the gradient that one step is given, and stops there."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp.grad_scaler import GradScaler
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from accumlint.runtime.comparing import stillness
from accumlint.runtime.comparing.dealing import Dealer
from accumlint.runtime.comparing.tally import Tally
from accumlint.runtime.comparing.trials import Outcome, Sightings, Trial
from accumlint.runtime.observing.gradients import GRAD, Gradients, local, parameters_of, wrapped_by
from accumlint.runtime.observing.patches import Original, Patches, clip_functions
from accumlint.runtime.observing.records import Kind, Record


def outcome_file(folder: str, rank: int) -> Path:
    return Path(folder, f"rank-{rank}.pt")


class Capture:
    """It is shown each record of the run. `stop` does not return."""

    def __init__(self, trial: Trial, gradients: Gradients, stop: Callable[[], None]) -> None:
        self._trial, self._gradients, self._stop = trial, gradients, stop
        deal = trial.deals[_rank()] if trial.deals else {}
        self._dealer = Dealer(trial.slots, deal, lambda: self._iterators)
        self._sightings, self._tally, self._awaits_batch = Sightings(), Tally(), True
        self._steps = self._backwards = self._iterators = 0
        self._summed, self._scale = 0.0, 1.0
        self._clip: tuple[float, float] | None = None
        self._random_state: object = None
        self._marker = Path(trial.folder, "collated at random")

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Install it beneath the recording's hooks, which then see the script's own calls."""
        freezes = self._trial.freezes_batch_norm
        with (
            self._hooks(),
            register_optimizer_step_pre_hook(self._before_step),
            register_module_forward_pre_hook(stillness.without_own_dropout),
            register_module_forward_pre_hook(self._before_forward),
            self._dealer.installed(),
            stillness.seeded_samples(self._marker),
            stillness.StillMode(self._sightings, freezes_batch_norm=freezes),
        ):
            # Each trial must start from the same weights, and shuffle alike.
            torch.manual_seed(_rank())
            stillness.seed(_rank())
            yield

    def note(self, record: Record) -> None:
        if record.kind is Kind.STEP:
            self._steps += 1
            self._backwards = 0 if self._trial.optimizer in record.optimizers else self._backwards
        elif record.kind is Kind.BACKWARD and self._is_open:
            self._backwards += 1
            self._summed = self._gradients.norm_of(self._trial.optimizer) / self._scale
        elif record.kind is Kind.NEW_ITERATOR:
            self._iterators += 1
        elif record.kind is Kind.FETCH and self._is_open:
            self._random_state = stillness.random_state()

    def _hooks(self) -> Patches:
        patches = Patches()
        patches.hook(torch.autograd, "backward", self._backward)
        patches.hook(GradScaler, "scale", self._scaled)
        patches.hook(Optimizer, "zero_grad", self._clear)
        patches.hook(nn.Module, "zero_grad", self._clear)
        for module, name in clip_functions():
            patches.hook(module, name, self._clipped)
        return patches

    @property
    def _is_open(self) -> bool:
        return self._steps >= self._trial.steps_before

    def _before_forward(self, _: nn.Module, arguments: tuple[object, ...]) -> None:
        """A micro-batch is the first tensor that a module is given after a backward."""
        is_wanted = self._awaits_batch and self._is_open and torch.is_grad_enabled()
        if is_wanted and arguments and type(arguments[0]) is Tensor:
            self._awaits_batch = False
            self._tally.add(arguments[0])

    def _backward(self, original: Original, *arguments: Any, **keywords: Any) -> Any:
        self._awaits_batch = True
        if self._is_open and self._random_state not in (None, stillness.random_state()):
            self._sightings.draws_random_numbers = True
        if self._is_open and self._trial.clears_first and not self._backwards:
            for parameter in self._gradients.parameters(self._trial.optimizer):
                GRAD.__set__(parameter, None)
        return original(*arguments, **keywords)

    def _scaled(self, original: Original, scaler: GradScaler, outputs: Any) -> Any:
        scaled = original(scaler, outputs)
        self._scale = scaler.get_scale()
        return scaled

    def _clear(self, original: Original, *arguments: Any, **keywords: Any) -> Any:
        is_ignored = self._trial.ignores_clears and self._backwards
        return None if is_ignored else original(*arguments, **keywords)

    def _clipped(
        self, original: Original, parameters: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        """Gradients are compared before they are clipped, which would hide their size."""
        if not self._is_open or self._backwards < self._trial.clips_until:
            return original(parameters, *arguments, **keywords)
        limit = arguments[0] if arguments else keywords.pop("max_norm", None)
        if "value" in original.__name__:
            return None
        norm = original(parameters, math.inf, *arguments[1:], **keywords)
        # `clip_grads_with_norm_` is given the norm, and returns none.
        measured = keywords.get("total_norm", *arguments[1:2]) if norm is None else norm
        self._clip = float(measured), float(limit or math.inf)
        return norm

    def _before_step(self, optimizer: Optimizer, arguments: Any, keywords: Any) -> Any:
        is_ours = self._gradients.serial_of(optimizer) == self._trial.optimizer
        if not (is_ours and self._is_open) or wrapped_by(optimizer):
            return None
        closure = keywords.get("closure") or next(iter(arguments[1:]), None)
        if not callable(closure):
            self._save(optimizer)
            return None

        def closure_then_save() -> Any:
            """Lightning runs the window's last backward within the step."""
            loss = closure()
            self._save(optimizer)
            return loss

        return arguments[:1], {**keywords, "closure": closure_then_save}

    def _save(self, optimizer: Optimizer) -> None:
        # A fused optimizer is handed the scale, and unscales as it steps.
        scale = getattr(optimizer, "grad_scale", None)
        parameters = parameters_of(optimizer)
        gradient = [_on_cpu(GRAD.__get__(each), scale) for each in parameters]
        norm = math.hypot(*(float(each.double().norm()) for each in gradient if each is not None))
        if not math.isfinite(norm):
            return  # the scaler skips this step, and the next is taken
        self._sightings.draws_random_numbers |= self._marker.exists()
        outcome = Outcome(
            gradient,
            sum(float(local(each).sum(dtype=torch.float64)) for each in parameters),
            norm / self._summed if self._summed else 1,
            self._clip,
            self._dealer.given,
            self._sightings,
            self._tally,
        )
        torch.save(outcome, outcome_file(self._trial.folder, _rank()))
        self._stop()


def _rank() -> int:
    return int(os.environ.get("RANK", "0"))


def _on_cpu(gradient: Tensor | None, scale: Tensor | None) -> Tensor | None:
    if gradient is None:
        return None
    values = local(gradient.to_dense() if gradient.is_sparse else gradient).cpu()
    return values if scale is None else values / float(scale)
