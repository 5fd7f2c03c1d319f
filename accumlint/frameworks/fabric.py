"""Lightning Fabric, which neither divides the loss nor gates the step.

Under DeepSpeed's strategy, `backward` is the engine's.
"""

from accumlint.frameworks import deepspeed, pytorch
from accumlint.program import names
from accumlint.symbolic import conditions, roles
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Constant,
    ContextManager,
    DictValue,
    Invocation,
    ListValue,
    Mode,
    Number,
    Symbol,
    Value,
)
from accumlint.timeline.events import May

_HALF_PRECISION = (Constant("16-mixed"), Constant("16"))


def interpret(run: Run, call: Invocation) -> Value | None:
    fabric = call.receiver
    if not (fabric and _is_fabric(fabric)):
        return None
    strategy = fabric.made_by.keywords.get("strategy", NONE) if fabric.made_by else NONE
    kind = _kind_of(strategy)
    if call.name.startswith("setup") and call.arguments:
        run.is_sharded |= "fsdp" in kind
        roles.hand_over(run, call.arguments)
        return call.arguments[0] if len(call.arguments) == 1 else ListValue(call.arguments)
    match call.name:
        case "backward":
            is_scaled = (
                fabric.made_by and fabric.made_by.keywords.get("precision") in _HALF_PRECISION
            )
            loss = call.argument(0, "tensor")
            is_engine = "deepspeed" in kind
            pytorch.backward(
                run, loss, run.spelling(0), is_scaled=bool(is_scaled) and not is_engine
            )
            if is_engine:  # ZeRO takes the gradients away, and clears them in its step
                scales = May.SCALE if _may_divide(strategy) else May(0)
                run.emit_unknown(May.READ | May.CLEAR | scales, reason=deepspeed.unread_config(run))
            return NONE
        case "clip_gradients":
            limit = call.argument(3, "max_norm")
            return pytorch.clip(run, call.argument(1, "optimizer"), limit, unscales=True)
        case "no_backward_sync" if "deepspeed" in kind:  # it only warns
            return ContextManager(Mode.PLAIN)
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


def _kind_of(strategy: Value) -> str:
    """The strategy's registered name or its class's name, in lower case, if that is in sight."""
    if isinstance(strategy, Symbol):
        return strategy.made_by.name.lower() if strategy.made_by else ""
    return str(strategy.value).lower() if isinstance(strategy, Constant) else ""


def _may_divide(strategy: Value) -> bool:
    """Without a config of its own, the strategy loads the one that the environment names."""
    maker = strategy.made_by if isinstance(strategy, Symbol) else None
    config = maker.keywords.get("config") if maker else None
    length = deepspeed.window_length(config) if isinstance(config, DictValue) else None
    return length != Number.literal(1)


def _is_fabric(symbol: Symbol) -> bool:
    is_made = symbol.made_by is not None and symbol.made_by.name == "Fabric"
    return is_made or symbol.annotation == "Fabric" or symbol.is_named(names.fabric)
