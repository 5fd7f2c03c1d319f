"""PyTorch's `GradScaler`, and FSDP's `ShardedGradScaler`, which has the same methods."""

from dataclasses import replace

from accumlint.frameworks import pytorch
from accumlint.symbolic import opaque_calls, roles
from accumlint.symbolic.conditions import condition_of
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import NONE, Constant, Invocation, Symbol, Value
from accumlint.timeline.events import ScalerUpdate, Unscale

# These work on the scaler's own state, even when they are given the optimizer.
_OWN_STATE = ("get_", "set_", "_get_", "_found_inf", "_check_", "state_dict", "load_state_dict")


def interpret(run: Run, call: Invocation) -> Value | None:
    scaler, name = call.receiver, call.name
    is_method = name in ("scale", "unscale_", "step", "update", "is_enabled")
    if not (scaler and (is_method or name.startswith(_OWN_STATE)) and roles.is_scaler(run, scaler)):
        return None
    if not is_method:
        return run.unknown(f"{call.callee.key}()")
    is_off = _is_off(run, scaler)
    if name == "is_enabled":
        return Constant(not is_off)
    if name == "update":
        run.emit(ScalerUpdate(run.here(), is_off))
        return NONE
    subject = call.argument(0, "outputs" if name == "scale" else "optimizer")
    if name == "scale" and subject:
        graph = replace(opaque_calls.as_loss(run, subject), is_scaled=not is_off)
        is_borrowed = scaler.parent is not None and run.uses_package("accelerate")
        graph.scaler = None if is_borrowed and not scaler.made_by else run.spelling(-1)
        return Symbol("?", born=subject.born, graph=graph)
    if not isinstance(subject, Symbol):
        return None
    if name == "unscale_":
        run.emit(Unscale(run.here(), roles.optimizer_of(run, subject, certain=True), is_off))
    else:
        pytorch.run_closure(run, call.argument(1, "closure"))
        pytorch.update(run, subject, run.spelling(0), run.spelling(-1))
    return NONE


def _is_off(run: Run, scaler: Symbol) -> bool:
    maker = scaler.made_by
    if not maker:
        return False
    # `torch.cuda.amp.GradScaler` has no `device` before its other parameters.
    has_device = not maker.path.startswith(("torch.cuda.", "torch.cpu."))
    enabled = maker.argument(4 + has_device, "enabled")
    return enabled is not None and condition_of(run, enabled).value is False
