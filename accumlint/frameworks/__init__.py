"""What library calls stand for. Each module's `interpret` returns None for a call not its own."""

from accumlint.frameworks import (
    accelerate,
    apex,
    by_hand,
    colossalai,
    deepspeed,
    distributed,
    fabric,
    gluon,
    grad_scaler,
    lightning,
    loss_scalers,
    python,
    pytorch,
    settings_files,
    tensors,
)
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Invocation, Symbol, Value

# Frameworks come before PyTorch, whose calls they reinterpret.
_MODULES = (
    python.interpret,
    settings_files.interpret,
    accelerate.interpret,
    fabric.interpret,
    lightning.interpret,
    colossalai.interpret,
    deepspeed.interpret,
    gluon.interpret,
    apex.interpret,
    loss_scalers.interpret,
    distributed.interpret,
    grad_scaler.interpret,
    pytorch.interpret,
    by_hand.clipping_helper,
    tensors.interpret,
)
# The others keep count of calls, or track a state that no variable shows.
_STATELESS = {each.interpret for each in (python, apex, grad_scaler, pytorch, tensors)}


def interpret(run: Run, call: Invocation) -> Value | None:
    for module in _MODULES:
        if (result := module(run, call)) is not None:
            if not (module in _STATELESS or accelerate.only_reads(call)):
                run.note_framework_call(call.name)
            return result
    return None


def note_store(run: Run, owner: Value, name: str, value: Value) -> None:
    """The attributes through which a loop steers a framework."""
    if name == "grad_req":
        run.note_framework_call(name)
        gluon.assign_request(run, owner, value)
    elif name == "require_backward_grad_sync":
        run.note_framework_call(name)
        distributed.assign_ddp_switch(run, owner, value)
    elif isinstance(owner, Symbol):
        accelerate.assign(run, owner, name, value)
