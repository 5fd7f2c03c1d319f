"""DDP and FSDP: when gradients are all-reduced."""

from accumlint.frameworks import pytorch
from accumlint.symbolic import conditions, roles
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import NONE, ContextManager, Invocation, Mode, Symbol, Value

_REPLICATED = "DistributedDataParallel"
_SHARDED = ("FullyShardedDataParallel", "fully_shard")


def interpret(run: Run, call: Invocation) -> Value | None:
    name, receiver = call.name, call.receiver
    if name in (_REPLICATED, *_SHARDED) and call.path.startswith(("torch.", "apex.")):
        # apex's own DDP has other switches.
        run.is_distributed |= call.path.startswith("torch.")
        run.is_sharded |= name in _SHARDED
        return call.argument(0, "module")
    if not receiver:
        return None
    if name == "no_sync":
        run.is_distributed = True
        return ContextManager(Mode.NO_SYNC)
    if name == "set_requires_gradient_sync" and call.inputs:
        run.is_sharded = True
        switch_sync(run, call.inputs[0])
        return NONE
    if name == "clip_grad_norm_" and run.is_sharded and roles.is_model(run, receiver):
        return pytorch.clip(run, _parameters(receiver), call.argument(0, "max_norm"))
    return None


def switch_sync(run: Run, setting: Value) -> None:
    run.is_distributed = True
    run.sync_switch = conditions.condition_of(run, setting).value


def _parameters(model: Symbol) -> Symbol:
    getter = Symbol(f"{model.key}.parameters", name="parameters", parent=model)
    return Symbol(f"{getter.key}()", made_by=Invocation(getter, [], {}))
