"""PyTorch's training calls, as events."""

from accumlint.program import nodes
from accumlint.program.effects import Effect, is_none_test_of_gradient
from accumlint.quantity import Quantity
from accumlint.replay import losses, roles, unreadable
from accumlint.replay.state import Run
from accumlint.replay.values import (
    NONE,
    Constant,
    Function,
    Instance,
    Invocation,
    Items,
    Number,
    Symbol,
    Value,
)
from accumlint.timeline import (
    Backward,
    Clear,
    Clip,
    May,
    Optimizer,
    Parameters,
    Reduction,
    ScalerUpdate,
    SchedulerStep,
    Step,
    Term,
    Unscale,
)

_BEYOND_ANY_NORM = 1e6
_CLIPS = {"clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "clip_grads_with_norm_"}
_WRAPPERS = {"DataParallel", "DistributedDataParallel", "convert_sync_batchnorm", "compile"}
_HOOKS = {
    "register_hook",
    "register_backward_hook",
    "register_full_backward_hook",
    "register_post_accumulate_grad_hook",
    "register_step_pre_hook",
    "register_step_post_hook",
}
_RETURN_SELF = {
    *("to", "cuda", "cpu", "float", "double", "half", "bfloat16", "type", "contiguous"),
    *("train", "eval", "requires_grad_", "share_memory"),
}


def interpret(run: Run, call: Invocation) -> Value | None:
    name, receiver = call.name, call.receiver
    if name in ("backward", "manual_backward"):
        return _backward(run, call)
    if name in _CLIPS and (call.path.startswith("torch.") or _is_unqualified_utility(call)):
        return _clip(run, call)
    if name in _WRAPPERS and call.path.startswith(("torch.", "apex.")):
        return call.argument(0, "module")
    if name in ("zero_", "_foreach_zero_", "fill_"):
        run.emit_unknown(May.CLEAR)
    if not receiver:
        return None
    run.has_gradient_hooks |= name in _HOOKS
    if name == "zero_grad":
        return _clear(run, receiver, call)
    if name in ("scale", "unscale_", "step", "update") and roles.is_scaler(run, receiver):
        return _scaler(run, call)
    if name == "step":
        return _step(run, receiver, call)
    if name in ("parameters", "named_parameters"):
        return unreadable.result_of(run, call)
    is_trainer = name == "train" and not roles.is_model(run, receiver)
    return receiver if name in _RETURN_SELF and not is_trainer else None


def overridden_method(run: Run, function: Function) -> Symbol | None:
    """The inherited method that the file's own optimizer class overrides.

    An optimizer's `step` is an event whatever its arithmetic, so its body is not followed.
    """
    owner, name = function.receiver, function.definition.name
    if name in ("step", "zero_grad") and isinstance(owner, Instance):
        if roles.optimizer_of(run, owner):
            return Symbol(f"{owner.key}.{name}", name=name, parent=owner)
    return None


def gradient(run: Run) -> Value:
    """The value of `p.grad`, after noting that the code uses gradients itself."""
    statement = run.statement
    if is_none_test_of_gradient(statement):
        return Items([run.unknown()], complete=False)  # something, and so not None
    overwrites = any(nodes.last_name(target) in ("grad", "data") for target in statement.targets)
    run.emit_unknown(May.READ | May.SCALE | (May.CLEAR if overwrites else May(0)))
    return run.unknown()


def clear_by_hand(run: Run, parameter: Value) -> None:
    owners = roles.parameters_in([parameter])
    # Under a test, as of the parameter's name, only some gradients are dropped, and on purpose.
    parent = run.statement.parent
    is_selective = isinstance(parent, nodes.If) and "grad" not in nodes.mentioned_names(parent)
    if owners and not is_selective:
        run.emit(Clear(run.here(), owners))
    else:
        run.emit_unknown(May.CLEAR)


def _backward(run: Run, call: Invocation) -> Value:
    is_function = call.path.startswith("torch.autograd")
    loss = call.argument(0, "tensors") if is_function else call.receiver
    graph = losses.graph_of(loss) if loss else None
    weights = call.argument(1, "grad_tensors") if is_function else call.argument(0, "gradient")
    # `accelerator.backward(loss)` and its kin may divide, step and clear by themselves.
    is_delegated = not is_function and not graph and bool(call.arguments)
    spelling = run.spelling(0 if is_function else -1)
    match spelling:
        case nodes.Call(callee=nodes.Attribute(name="scale"), arguments=[unscaled]):
            spelling = unscaled
    is_plain = graph is not None and weights in (None, NONE) and "inputs" not in call.keywords
    run.emit(
        Backward(
            run.here(),
            spelling,
            graph.terms if graph and is_plain else (Term(Reduction.HIDDEN),),
            roles.parameters_of(list(graph.models)) if graph else Parameters(),
            graph.settings if graph else frozenset(),
            _numbers_in_reach(run),
            is_delegated,
        )
    )
    if is_delegated or run.has_gradient_hooks:
        run.emit_unknown(May.ANYTHING)
    return NONE


def _numbers_in_reach(run: Run) -> dict[Quantity, str]:
    """Spellings for the window lengths, among the current function's variables and their fields."""
    spellings: dict[Quantity, str] = {}
    keys = {str(window): window for window in run.plan.sizes}
    for name, value in run.frame.variables.items() if keys else ():
        fields = value.attributes.items() if isinstance(value, Instance) else ()
        for spelling, candidate in [(name, value), *((f"{name}.{k}", v) for k, v in fields)]:
            if candidate.key in keys:
                spellings.setdefault(keys[candidate.key], spelling)
    return spellings


def _clip(run: Run, call: Invocation) -> Value:
    parameters = call.argument(0, "parameters") or NONE
    limit = call.argument(1, "max_norm")
    if not _is_infinite(limit):
        target = next(roles.optimizers_in(run, [parameters]), None)
        run.emit(Clip(run.here(), target or roles.parameters_in([parameters])))
    return run.unknown()


def _is_infinite(limit: Value | None) -> bool:
    match limit:
        case Constant(value=str(text)):  # `float("inf")`
            return text.lower().lstrip("+").startswith("inf")
        case Symbol():
            return limit.name.lower() == "inf"
        case Number():
            return (limit.value or 0) >= _BEYOND_ANY_NORM
    return False


def _clear(run: Run, receiver: Symbol, call: Invocation) -> Value | None:
    if any(isinstance(argument, Symbol | Items) for argument in call.arguments):
        return None  # a strategy object that is told what to clear
    target: Optimizer | Parameters | None = roles.optimizer_of(run, receiver)
    if target and _is_wrapper(run, receiver):
        run.emit_unknown(May.CLEAR)
    else:
        run.emit(Clear(run.here(), target or roles.parameters_of([receiver])))
    return NONE


def _scaler(run: Run, call: Invocation) -> Value | None:
    subject = call.argument(0, "outputs" if call.name == "scale" else "optimizer")
    if call.name == "scale":
        return subject
    if call.name == "update":
        run.emit(ScalerUpdate(run.here()))
    elif call.name == "unscale_":
        run.emit(Unscale(run.here()))
    elif isinstance(subject, Symbol) and (role := roles.optimizer_of(run, subject, certain=True)):
        _update(run, subject, role, run.spelling(0))
    else:
        return None
    return NONE


def _step(run: Run, receiver: Symbol, call: Invocation) -> Value | None:
    if optimizer := roles.optimizer_of(run, receiver):
        closure = call.argument(0, "closure")
        if isinstance(closure, Function):
            run.emit_unknown(May.READ)
            run.invoke(Invocation(closure, [], {}))
        elif any(value != NONE for value in call.inputs):
            return None
        _update(run, receiver, optimizer, run.spelling(-1))
    elif scheduler := roles.scheduler_of(run, receiver):
        if not call.inputs:  # an argument is an explicit position, or a metric
            run.emit(SchedulerStep(run.here(), scheduler))
    else:
        return None
    return run.unknown()


def _update(
    run: Run, symbol: Symbol, optimizer: Optimizer, spelling: nodes.Expression | None
) -> None:
    own_step = symbol.of.find("step") if isinstance(symbol, Instance) else None
    touches = isinstance(own_step, Function) and _clears(run, own_step.definition)
    if _is_wrapper(run, symbol):
        run.emit_unknown(May.SCALE)
    run.emit(Step(run.here(), optimizer, spelling))
    if touches or _is_wrapper(run, symbol):
        run.emit_unknown(May.CLEAR)


def _clears(run: Run, function: nodes.Def) -> bool:
    return bool(run.effects.of_call(function) & (Effect.CLEAR | Effect.HANDOFF))


def _is_wrapper(run: Run, optimizer: Symbol) -> bool:
    """Whether the optimizer was built around another, so that its calls may mean anything."""
    maker = roles.maker_of(optimizer)
    return maker is not None and any(roles.optimizers_in(run, maker.inputs))


def _is_unqualified_utility(call: Invocation) -> bool:
    """`nn.utils.clip_grad_norm_` or the bare name, where a star import hides the origin."""
    return not call.path and (call.receiver is None or call.receiver.name == "utils")
