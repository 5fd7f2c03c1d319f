"""Lightning Fabric, which neither divides the loss nor gates the step."""

from accumlint.frameworks import pytorch
from accumlint.program import names
from accumlint.symbolic import conditions
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    Constant,
    ContextManager,
    Invocation,
    ListValue,
    Mode,
    Symbol,
    Value,
)

_HALF_PRECISION = (Constant("16-mixed"), Constant("16"))


def interpret(run: Run, call: Invocation) -> Value | None:
    fabric = call.receiver
    if not (fabric and _is_fabric(fabric)):
        return None
    if call.name.startswith("setup") and call.arguments:
        return call.arguments[0] if len(call.arguments) == 1 else ListValue(call.arguments)
    match call.name:
        case "backward":
            is_scaled = (
                fabric.made_by and fabric.made_by.keywords.get("precision") in _HALF_PRECISION
            )
            loss = call.argument(0, "tensor")
            return pytorch.backward(run, loss, run.spelling(0), is_scaled=bool(is_scaled))
        case "clip_gradients":
            limit = call.argument(3, "max_norm")
            return pytorch.clip(run, call.argument(1, "optimizer"), limit, unscales=True)
        case "no_backward_sync":
            skips = conditions.condition_of(
                run, call.argument(1, "enabled") or Constant(True)
            ).value
            run.is_distributed = True
            if skips is None:
                run.sync_switch = None
            return ContextManager(Mode.NO_SYNC if skips else Mode.PLAIN)
        case "to_device":
            return call.argument(0, "obj")
    return None


def _is_fabric(symbol: Symbol) -> bool:
    is_made = symbol.made_by is not None and symbol.made_by.name == "Fabric"
    return is_made or symbol.annotation == "Fabric" or symbol.is_named(names.fabric)
