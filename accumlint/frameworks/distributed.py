"""DDP and FSDP: when gradients are all-reduced.

DDP reads `require_backward_grad_sync` in the forward pass. FSDP never reads it: FSDP1 has only
`no_sync()`, and FSDP2 only `set_requires_gradient_sync`.
"""

from accumlint.frameworks import pytorch
from accumlint.program import nodes
from accumlint.symbolic import conditions, roles
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import NONE, ContextManager, Invocation, Mode, Symbol, Value
from accumlint.timeline.events import SyncSwitch

_REPLICATED = "DistributedDataParallel"
_FSDP2 = "fully_shard"
_SHARDED = ("FullyShardedDataParallel", _FSDP2)


class _Replicated(set[Symbol]):
    """The models that DDP wraps."""


def interpret(run: Run, call: Invocation) -> Value | None:
    name, receiver = call.name, call.receiver
    if name in (_REPLICATED, *_SHARDED) and call.path.startswith(("torch.", "apex.")):
        model = call.argument(0, "module")
        if call.path.startswith("torch."):  # apex's own DDP has other switches
            _wrap(run, name, model)
        return model
    if not receiver:
        return None
    if name == "no_sync":
        run.is_distributed = True
        return ContextManager(Mode.NO_SYNC)
    if name == "set_requires_gradient_sync" and call.inputs:
        run.is_sharded = True
        _switch_sync(run, call.inputs[0])
        return NONE
    if name == "clip_grad_norm_" and roles.is_model(run, receiver):
        return pytorch.clip(run, _parameters(receiver), call.argument(0, "max_norm"))
    return None


def assign_ddp_switch(run: Run, model: Value, setting: Value) -> None:
    if not run.is_sharded:
        _switch_sync(run, setting)
    elif isinstance(model, Symbol) and model in run.state(_Replicated):
        _switch_sync(run, conditions.ON_DATA)  # one model obeys, and another does not


def _wrap(run: Run, wrapper: str, model: Value | None) -> None:
    run.is_distributed = True
    run.is_sharded |= wrapper in _SHARDED
    if not isinstance(model, Symbol):
        return
    if wrapper == _REPLICATED:
        run.state(_Replicated).add(model)
        # Assigning the attribute does no harm in a run without DDP, but would mislead under FSDP.
        if not _may_shard(run):
            run.switches[None] = SyncSwitch.DDP
    elif wrapper == _FSDP2 and not _is_optional(run):
        # A model that was not itself sharded has no such method.
        run.switches[model] = SyncSwitch.FSDP2


def _may_shard(run: Run) -> bool:
    """Whether the file has FSDP on any path, taken or not."""
    imports = (s for s in run.effects.statements if isinstance(s, nodes.Import))
    imported = {path.rpartition(".")[2] for s in imports for path in s.bindings.values()}
    return run.is_sharded or any(name in imported or name in run.effects.uses for name in _SHARDED)


def _is_optional(run: Run) -> bool:
    """Whether another run may train without making the present call."""
    for statement in run.path:
        if isinstance(statement, nodes.If) and "__name__" in nodes.mentioned_names(statement):
            continue
        has_choice = any(isinstance(e, nodes.Conditional) for e in statement.expressions)
        if has_choice or isinstance(statement, nodes.If | nodes.Try):
            return True
    # `if world_size == 1: return model` in a helper that shards.
    helpers = (s.function for s in run.path[1:] if s.function)
    exits = (
        s for helper in helpers for s in nodes.walk(helper.body) if isinstance(s, nodes.Return)
    )
    return any(isinstance(statement.parent, nodes.If) for statement in exits)


def _switch_sync(run: Run, setting: Value) -> None:
    run.is_distributed = True
    run.sync_switch = conditions.condition_of(run, setting).value


def _parameters(model: Symbol) -> Symbol:
    getter = Symbol(f"{model.key}.parameters", name="parameters", parent=model)
    return Symbol(f"{getter.key}()", made_by=Invocation(getter, [], {}))
