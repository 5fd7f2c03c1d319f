"""The places in PyTorch that are watched, and the record that each of them makes."""

import inspect
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import FrameType
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.amp.grad_scaler import GradScaler
from torch.optim import Optimizer, lr_scheduler
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader, IterableDataset, SequentialSampler
from torch.utils.data.dataloader import _BaseDataLoaderIter

from accumlint.runtime.observing import graphs
from accumlint.runtime.observing.gradients import GRAD, parameters_of, wrapped_by
from accumlint.runtime.observing.patches import Original, Patches, clip_functions
from accumlint.runtime.observing.recording import Recording
from accumlint.runtime.observing.records import Kind
from accumlint.runtime.observing.stacks import callers

_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")
_SCHEDULE_LENGTHS = ("T_max", "total_steps", "total_iters")
_BEYOND_ANY_NORM = 1e6


@contextmanager
def watching(recording: Recording) -> Iterator[None]:
    """Record what PyTorch is asked to do. No hook outlives the block."""
    with Patches(lambda: recording.is_listening) as patches:
        patches.callback(sys.settrace, sys.gettrace())
        steps = _StepHooks(recording)
        for watcher in (
            steps,
            _GradientHooks(recording),
            _ModelHooks(recording),
            _LoaderHooks(recording),
        ):
            watcher.install(patches.hook)
        patches.enter_context(register_optimizer_step_pre_hook(steps.before))
        patches.enter_context(register_optimizer_step_post_hook(steps.after))
        patches.enter_context(patch.object(nn.Parameter, "grad", _watched_grad(recording, steps)))
        yield


def _scaler_classes() -> Iterator[type[GradScaler]]:
    """FSDP's scaler has its own `scale`, `unscale_` and `update`, which never call its base's."""
    yield GradScaler
    if torch.distributed.is_available():
        from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

        yield ShardedGradScaler


def _watched_grad(recording: Recording, steps: "_StepHooks") -> property:
    """`p.grad = None` and `p.grad /= n` call nothing else that could be hooked."""

    def watched(access: Original) -> Original:
        def accessor(*arguments: Any) -> Any:
            if steps.running:
                recording.is_read_by_optimizer |= recording.is_listening
            else:
                recording.touch(sys._getframe(1))
            return access(*arguments)

        return accessor

    return property(watched(GRAD.__get__), watched(GRAD.__set__), watched(GRAD.__delete__))


class _StepHooks:
    """Optimizers, and the schedulers, scalers and weight averages that step with them."""

    def __init__(self, recording: Recording) -> None:
        self.running: list[tuple[Optimizer, list[int]]] = []
        self._recording, self._gradients = recording, recording.gradients
        self._schedulers: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._count = 0

    def install(self, hook: Callable[..., None]) -> None:
        hook(Optimizer, "__init__", self._construct)
        hook(GradScaler, "step", self._scaler_step)
        for scaler in _scaler_classes():
            hook(scaler, "update", partial(self._plain, Kind.SCALER_UPDATE))
        hook(AveragedModel, "update_parameters", partial(self._plain, Kind.AVERAGE_UPDATE))
        for kind in {*filter(inspect.isclass, vars(lr_scheduler).values())}:
            if issubclass(kind, lr_scheduler.LRScheduler) and "step" in vars(kind):
                hook(kind, "step", self._scheduler_step)

    def before(self, optimizer: Optimizer, *_: object) -> None:
        if self._recording.is_listening and not wrapped_by(optimizer):
            # PyTorch calls no hook after a step that raises, so the stack says what still runs.
            wrapper = sys._getframe(1).f_code
            del self.running[sum(frame.f_code is wrapper for frame in callers()) - 1 :]
            self._gradients.serial_of(optimizer)
            if not self.running:
                self._recording.record_manual_changes()
            self.running.append((optimizer, _versions(optimizer)))

    def after(self, optimizer: Optimizer, *_: object) -> None:
        """A closure's backward runs within the step, so the step is recorded when it ends."""
        if self._recording.is_listening and self.running and self.running[-1][0] is optimizer:
            versions = self.running.pop()[1]
            if not (self.running or _skipped_by_subclass(optimizer, versions)):
                self._record(optimizer)

    def _record(self, optimizer: Optimizer, *, is_skipped: bool = False) -> None:
        serial, rate = self._gradients.serial_of(optimizer), optimizer.param_groups[0].get("lr")
        norm, change = self._gradients.norm_of(serial), self._gradients.refresh()
        # A fused optimizer is handed the scaler's state. It unscales, or skips, by itself.
        if (scale := getattr(optimizer, "grad_scale", None)) is not None:
            norm /= float(scale)
        is_skipped |= bool(getattr(optimizer, "found_inf", False))
        self._count += 1
        self._recording.is_read_by_optimizer = False
        # A third-party optimizer may divide or clip the gradients before it uses them.
        if change.altered and not type(optimizer).__module__.startswith("torch."):
            self._recording.add(Kind.CHANGE, optimizers=change.altered)
        self._recording.add(
            Kind.STEP,
            optimizers=(serial,),
            algorithm=type(optimizer).__name__,
            device=next((p.device.type for p in parameters_of(optimizer)), ""),
            rate=float(rate) if isinstance(rate, float | int | Tensor) else None,
            norm=norm,
            is_skipped=is_skipped,
        )
        if change.emptied:
            self._recording.add(Kind.CLEAR, optimizers=change.emptied)

    def _construct(self, original: Original, optimizer: Optimizer, *a: Any, **k: Any) -> None:
        original(optimizer, *a, **k)
        self._gradients.serial_of(optimizer)

    def _scaler_step(
        self, original: Original, scaler: GradScaler, optimizer: Optimizer, *a: Any, **k: Any
    ) -> Any:
        count, serial = self._count, self._gradients.serial_of(optimizer)
        result = original(scaler, optimizer, *a, **k)
        # After an overflow the scaler leaves the step out, but the window ends all the same.
        if count == self._count and math.isinf(self._gradients.norm_of(serial)):
            self._record(optimizer, is_skipped=True)
        return result

    def _scheduler_step(self, original: Original, scheduler: Any, *a: Any, **k: Any) -> Any:
        # An argument is a position or a metric, so such calls are not counted.
        is_counted = all(value is None for value in (*a, *k.values()))
        if is_counted and not any(f.f_code.co_name == "_initial_step" for f in callers()):
            lengths = (getattr(scheduler, name, None) for name in _SCHEDULE_LENGTHS)
            self._recording.add(
                Kind.SCHEDULER_STEP,
                optimizers=(self._gradients.serial_of(scheduler.optimizer),),
                serial=self._schedulers.setdefault(scheduler, next(self._recording.serials)),
                length=next((length for length in lengths if isinstance(length, int)), 0),
            )
        with self._recording.muted():
            return original(scheduler, *a, **k)

    def _plain(self, kind: Kind, original: Original, *a: Any, **k: Any) -> Any:
        self._recording.add(kind)
        with self._recording.muted():
            return original(*a, **k)


def _versions(optimizer: Optimizer) -> list[int]:
    return [parameter._version for parameter in parameters_of(optimizer)]


def _skipped_by_subclass(optimizer: Optimizer, versions: list[int]) -> bool:
    """Whether a subclass that accumulates by itself has left the weights alone in this `step`.

    Its `step` has a line such as `if self.calls % n == 0: super().step()`.
    """
    step = getattr(inspect.unwrap(type(optimizer).step), "__code__", None)
    passes_on = step is not None and {"super", "step"} <= set(step.co_names)
    is_fused = any(group.get("fused") for group in optimizer.param_groups)  # counts no versions
    has_gradients = any(GRAD.__get__(p) is not None for p in parameters_of(optimizer))
    return passes_on and has_gradients and not is_fused and versions == _versions(optimizer)


class _GradientHooks:
    """The calls that write gradients."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._gradients = recording, recording.gradients

    def install(self, hook: Callable[..., None]) -> None:
        hook(torch.autograd, "backward", self._backward)
        hook(Optimizer, "zero_grad", self._clear)
        hook(nn.Module, "zero_grad", self._clear)
        for scaler in _scaler_classes():
            hook(scaler, "scale", self._scale)
            hook(scaler, "unscale_", self._unscale)
        for module, name in clip_functions():
            hook(module, name, self._clip)

    def _backward(
        self, original: Original, tensors: Any, grad_tensors: Any = None, *a: Any, **k: Any
    ) -> None:
        self._recording.begin_work()
        self._recording.record_manual_changes()
        is_weighted = any(True for _ in graphs.tensors_in(grad_tensors))
        graph = graphs.read_graph(list(graphs.tensors_in(tensors)), is_weighted=is_weighted)
        try:
            with self._recording.muted():
                original(tensors, grad_tensors, *a, **k)
        finally:  # a backward through a stale graph raises, and is the fault to show
            change = self._gradients.refresh()
            self._recording.add(
                Kind.BACKWARD,
                optimizers=(*change.altered, *change.emptied),
                forwards=graph.forwards,
                addends=graph.addends,
                is_scaled=graph.is_scaled,
            )
        if graph.has_other_leaves:  # an input's gradient may be all that this backward is for
            self._recording.add(Kind.READ)

    def _clear(self, original: Original, owner: Optimizer | nn.Module, *a: Any, **k: Any) -> Any:
        if isinstance(owner, Optimizer):
            self._gradients.serial_of(owner)
        own = parameters_of(owner) if isinstance(owner, Optimizer) else owner.parameters()
        owners = self._gradients.owners(own)
        result = self._writing(original, owner, *a, **k)
        partly = tuple(serial for serial in owners if self._gradients.norm_of(serial))
        wholly = tuple(serial for serial in owners if serial not in partly)
        if wholly or not partly:
            self._recording.add(Kind.CLEAR, optimizers=wholly)
        if partly:
            self._recording.add(Kind.CHANGE, optimizers=partly)
        return result

    def _clip(self, original: Original, parameters: Any, *a: Any, **k: Any) -> Any:
        parameters = [parameters] if isinstance(parameters, Tensor) else list(parameters)
        limit = a[0] if a else k.get("max_norm", k.get("clip_value", 0))
        result = self._writing(original, parameters, *a, **k)
        if float(limit) < _BEYOND_ANY_NORM:  # or else it only measures
            self._recording.add(Kind.CLIP, optimizers=self._gradients.owners(parameters))
        return result

    def _scale(self, original: Original, scaler: GradScaler, outputs: Any) -> Any:
        scaled = original(scaler, outputs)
        if scaler.is_enabled():
            graphs.mark_loss_scale(scaled)
        return scaled

    def _unscale(self, original: Original, scaler: GradScaler, optimizer: Optimizer) -> None:
        self._writing(original, scaler, optimizer)
        step = inspect.unwrap(GradScaler.step).__code__
        if not any(frame.f_code is step for frame in callers()):
            self._recording.add(Kind.UNSCALE, optimizers=(self._gradients.serial_of(optimizer),))

    def _writing(self, original: Original, *a: Any, **k: Any) -> Any:
        self._recording.record_manual_changes()
        try:
            with self._recording.muted():
                return original(*a, **k)
        finally:
            self._gradients.refresh()


class _ModelHooks:
    """Forward passes, and the layers in them that depend on how a batch is cut."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._depth = 0
        self._noted: set[Kind] = set()

    def install(self, hook: Callable[..., None]) -> None:
        hook(nn.Module, "__call__", self._call)
        # These are traced, because TorchScript could not compile a wrapped function.
        on_call = self._recording.stacks.on_call
        on_call[nn.functional.batch_norm.__code__] = partial(self._layer, Kind.BATCH_NORM)
        for name in _DROPOUTS:
            on_call[getattr(nn.functional, name).__code__] = partial(self._layer, Kind.DROPOUT)

    def _call(self, original: Original, module: nn.Module, /, *a: Any, **k: Any) -> Any:
        serial = 0 if self._depth else self._begin(module, (a, k))
        has_own_dropout = isinstance(module, nn.MultiheadAttention) or (
            isinstance(module, nn.RNNBase) and module.num_layers > 1
        )
        if has_own_dropout and module.training and module.dropout:
            self._note(Kind.DROPOUT)
        self._depth += 1
        try:
            outputs = original(module, *a, **k)
        finally:
            self._depth -= 1
        if serial:
            graphs.mark_forward(outputs, serial)
        return outputs

    def _begin(self, module: nn.Module, inputs: object) -> int:
        """Record a forward pass that builds a graph, and return its serial number."""
        trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if trained:
            self._recording.begin_work()
        if not (trained and torch.is_grad_enabled()):
            return 0
        serial, owners = next(self._recording.serials), self._recording.gradients.owners(trained)
        self._recording.add(Kind.FORWARD, optimizers=owners, serial=serial, data=_digest(inputs))
        return serial

    def _layer(self, kind: Kind, frame: FrameType) -> None:
        if kind not in self._noted and frame.f_locals["training"] and frame.f_locals.get("p", 1):
            self._note(kind)

    def _note(self, kind: Kind) -> None:
        if kind not in self._noted and self._recording.is_listening and torch.is_grad_enabled():
            self._noted.add(kind)
            self._recording.add(kind)


def _digest(inputs: object) -> str:
    sums = []
    for tensor in graphs.tensors_in(inputs):
        with suppress(RuntimeError, TypeError):  # a meta, traced or batched tensor has no values
            sums.append(complex(tensor.detach().sum().item()))
    return str(hash(tuple(sums)))


class _LoaderHooks:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._serials: WeakKeyDictionary[object, int] = WeakKeyDictionary()

    def install(self, hook: Callable[..., None]) -> None:
        hook(DataLoader, "__iter__", self._start)
        hook(_BaseDataLoaderIter, "__next__", self._fetch)

    def _start(self, original: Original, loader: DataLoader[Any]) -> Any:
        with self._recording.muted():
            iterator = original(loader)
        length = 0
        if not isinstance(loader.dataset, IterableDataset):  # which may resume where it stopped
            with suppress(TypeError, NotImplementedError):
                length = len(loader)
        batches = loader if loader.batch_sampler is None else loader.batch_sampler
        sampler = getattr(batches, "sampler", None)
        # Persistent workers bring back the same object, which then starts again.
        self._serials[iterator] = next(self._recording.serials)
        self._recording.add(
            Kind.NEW_ITERATOR,
            serial=self._serials[iterator],
            loader=self._serials.setdefault(loader, next(self._recording.serials)),
            length=length,
            is_unshuffled=type(sampler) is SequentialSampler,
        )
        return iterator

    def _fetch(self, original: Original, iterator: object) -> Any:
        self._recording.begin_work()
        with self._recording.muted():
            batch = original(iterator)
        self._recording.add(Kind.FETCH, serial=self._serials.get(iterator, 0))
        return batch
