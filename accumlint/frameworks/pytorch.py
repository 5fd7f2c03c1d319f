"""PyTorch's training calls, as events. The other frameworks build on the public functions here."""

from dataclasses import replace

from accumlint.program import flow, names, nodes, tensor_lists
from accumlint.program.effects import Effect, Effects
from accumlint.symbolic import losses, opaque_calls, roles, unread
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    NONE,
    Constant,
    ContextManager,
    Function,
    Instance,
    Invocation,
    ListValue,
    Mode,
    Number,
    Symbol,
    Value,
    symbols_in,
)
from accumlint.timeline.events import (
    Backward,
    Clear,
    Clip,
    Derivative,
    May,
    SchedulerStep,
    Step,
)
from accumlint.timeline.quantity import Quantity

_WRAPPED = "the optimizer has a wrapper or a hook that may"
_BEYOND_ANY_NORM = 1e6
_CLIPS = {"clip_grad_norm_", "clip_grad_norm", "clip_grad_value_", "clip_grads_with_norm_"}
_WRAPPERS = {"DataParallel", "convert_sync_batchnorm", "compile"}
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


class _WindowSpellings(dict[nodes.Statement, dict[Quantity, str]]):
    """Those in reach of each backward, which are slow to find."""


class _UsedGenerators(set[Symbol]):
    pass


class _RegisteredHooks(dict[tuple[Symbol, str], list[Function]]):
    """By optimizer, and by the method that registered them."""


def interpret(run: Run, call: Invocation) -> Value | None:
    name, receiver = call.name, call.receiver
    if name in ("backward", "manual_backward"):
        return _backward(run, call)
    if name in _CLIPS and (call.path.startswith("torch.") or _is_unqualified_utility(call)):
        return clip(run, call.argument(0, "parameters"), call.argument(1, "max_norm"))
    if name in _WRAPPERS and call.path.startswith(("torch.", "apex.")):
        return call.argument(0, "module")
    if name in ("no_grad", "inference_mode", "set_grad_enabled"):
        return _grad_mode(run, call)
    if call.path == "torch.autograd.grad":
        run.emit(Derivative(run.here(), losses.merged(call.inputs[:1], ())))
        return losses.transformed(call.inputs) if "create_graph" in call.keywords else run.unknown()
    if name in ("zero_", "_foreach_zero_", "fill_"):
        run.emit_unknown(May.CLEAR)
    if not receiver:
        return None
    if name in _HOOKS:
        return _register(run, receiver, call)
    if name == "zero_grad":
        return _clear(run, receiver, call)
    if name == "step":
        return _step(run, receiver, call)
    if name in ("parameters", "named_parameters"):
        return opaque_calls.result_of(run, call)
    is_trainer = name == "train" and not roles.is_model(run, receiver)
    return receiver if name in _RETURN_SELF and not is_trainer else None


def overridden_method(run: Run, function: Function) -> Symbol | None:
    """The inherited method that the project's own optimizer class overrides.

    An optimizer's `step` is an event whatever its arithmetic, so its body is not followed.
    """
    owner, name = function.receiver, function.definition.name
    if name in ("step", "zero_grad") and isinstance(owner, Instance):
        is_optimizer = roles.optimizer_of(run, owner)
        return Symbol(f"{owner.key}.{name}", name=name, parent=owner) if is_optimizer else None
    return None


def backward(
    run: Run,
    loss: Value | None,
    spelling: nodes.Expression | None,
    *,
    divisor: Quantity | None = None,
    is_scaled: bool = False,
    overwrites: bool = False,
) -> Value:
    match spelling:
        case nodes.Call(callee=nodes.Attribute(name="scale"), arguments=[unscaled]):
            spelling = unscaled
    graph = opaque_calls.as_loss(run, loss)
    graph = replace(graph, is_scaled=True) if is_scaled else graph
    # DDP decides in the forward pass whether to all-reduce, and FSDP in the backward pass.
    at_forward = {forward.syncs for forward in graph.forwards}
    syncs = run.syncs if run.is_sharded else at_forward.pop() if len(at_forward) == 1 else None
    if Mode.FORCED_SYNC in run.modes and syncs is False and not run.is_sharded:
        syncs = True
    known = run.state(_WindowSpellings)
    numbers = known[run.statement] = known.get(run.statement) or _numbers_in_reach(run)
    if run.plan.sizes and not numbers:
        run.note_unrepeatable()  # the guard may yet bring N into sight
    run.emit(Backward(run.here(), spelling, graph, numbers, divisor, overwrites, syncs))
    if run.has_gradient_hooks:
        run.emit_unknown(May.ANYTHING, "a hook on the gradients may", is_guess=True)
    return NONE


def clip(run: Run, subject: Value | None, limit: Value | None, *, unscales: bool = False) -> Value:
    subjects = [subject] if subject else []
    target = next(roles.optimizers_in(run, subjects), None) or roles.parameters_in(subjects)
    makers = [symbol.made_by if symbol.born else None for symbol in symbols_in(subjects)]
    is_data = makers and all(maker and maker.path.startswith("torch.") for maker in makers)
    if not is_infinite(limit) and (target or not is_data):
        run.emit(Clip(run.here(), target, unscales or _allows_for_scale(run), _spent(run, subject)))
    return run.unknown()


def _spent(run: Run, parameters: Value | None) -> nodes.Expression | None:
    """The call that made a generator of parameters which has been gone through before."""
    maker = parameters.made_by if isinstance(parameters, Symbol) else None
    if not (maker and isinstance(parameters, Symbol) and roles.parameters_in([parameters])):
        return None
    if maker.path not in ("builtins.filter", "itertools.chain") and not _is_a_modules(run, maker):
        return None
    run.note_unrepeatable(parameters.made)
    used = run.state(_UsedGenerators)
    was_used = parameters in used
    used.add(parameters)
    return maker.node if was_used else None


def _is_a_modules(run: Run, call: Invocation) -> bool:
    """Whether it is `nn.Module.parameters`. A project's own method may return a list."""
    is_stored = call.name == "parameters" and call.node not in run.statement.expressions
    source = unread.source_of(run, call) if is_stored else None
    return source is not None and not source.candidates


def _allows_for_scale(run: Run) -> bool:
    """Whether the limit of the clip being made is computed from a GradScaler's factor."""
    call = flow.Use(run.statement, run.calls[-1]) if run.calls else None
    return call is not None and run.effects.about(call, _has_scaled_limit)


def _has_scaled_limit(effects: Effects, clip: flow.Use) -> bool:
    statement, call = clip
    assert isinstance(call, nodes.Call)
    limits = (flow.Use(statement, value) for value in flow.inputs(call)[1:])
    is_own = "get_scale" in effects.attributes and statement in effects.flow.order
    behind = effects.flow.trace(limits, lambda *_: True) if is_own else ()
    is_named = "scale" in call.code.partition(",")[2]
    return is_named or any(use.expression.last_name == "get_scale" for use in behind)


def update(
    run: Run,
    symbol: Symbol,
    spelling: nodes.Expression | None,
    scaler: nodes.Expression | None = None,
) -> None:
    optimizer = roles.optimizer_of(run, symbol, certain=True)
    listing = _made_of_tensors(symbol)
    if listing and run.effects.about(listing, tensor_lists.are_unused):
        return
    own_step = symbol.of.find("step") if isinstance(symbol, Instance) else None
    own_effects = run.effects.of_call(own_step.definition) if isinstance(own_step, Function) else 0
    is_wrapper = _is_wrapper(run, symbol)
    if is_wrapper or not optimizer:
        run.emit_unknown(May.SCALE if optimizer else May.ANYTHING, _WRAPPED)
    if optimizer:
        _run_hooks(run, symbol, "register_step_pre_hook")
        is_picked = symbol.is_item and run.varies(symbol)
        run.emit(Step(run.here(), optimizer, spelling, scaler, None, run.rates, is_picked))
        _run_hooks(run, symbol, "register_step_post_hook")
    if is_wrapper or _has_unseen_hook(run, symbol) or own_effects & (Effect.CLEAR | Effect.HANDOFF):
        run.emit_unknown(May.CLEAR, _WRAPPED)
    elif _may_share_tensors(run, symbol):
        run.emit_unknown(May.CLEAR, "other code may clear or fill its tensors' gradients")


def _may_share_tensors(run: Run, optimizer: Symbol) -> bool:
    call = optimizer.made_by.node if optimizer.made_by else None
    return call is not None and run.effects.about(call, tensor_lists.may_be_shared)


def _made_of_tensors(optimizer: Symbol) -> nodes.Call | None:
    """Its constructor's call, if that is given a list of tensors that were made in sight."""
    maker = optimizer.made_by
    given = maker.argument(0, "params") if maker else None
    if not (maker and isinstance(given, ListValue)):
        return None
    makers = (item.made_by if isinstance(item, Symbol) else None for item in given.items)
    return maker.node if all(each and each.path.startswith("torch.") for each in makers) else None


def run_closure(run: Run, closure: Value | None) -> bool:
    if isinstance(closure, Function):
        run.emit_unknown(May.READ)
        run.invoke(Invocation(closure, [], {}))
    return isinstance(closure, Function)


def is_infinite(limit: Value | None) -> bool:
    match limit:
        case Constant(value=str(text)):  # `float("inf")`
            return text.lower().lstrip("+").startswith("inf")
        case Symbol():
            return limit.name.lower() == "inf"
        case Number():
            return (limit.value or 0) >= _BEYOND_ANY_NORM
    return False


def _backward(run: Run, call: Invocation) -> Value:
    is_function = call.path.startswith("torch.autograd")
    loss = call.argument(0, "tensors") if is_function else call.receiver
    weights = call.argument(1, "grad_tensors") if is_function else call.argument(0, "gradient")
    if call.arguments and call.receiver and roles.optimizer_of(run, call.receiver):
        return backward(run, call.arguments[0], run.spelling(0))  # apex's `FP16_Optimizer`
    if call.receiver and "loss" in call.keywords and not call.receiver.graph:
        # Some plugin's `backward(loss=...)`, which may divide.
        backward(run, call.keywords["loss"], None)
        run.emit_unknown(May.SCALE)
        return NONE
    is_engine = call.arguments or (call.receiver and call.receiver.is_named(names.model))
    if is_engine and not (is_function or losses.graph_of(loss)):
        # Some engine's `backward(loss)`, which may divide, step and clear by itself.
        backward(run, losses.transformed(call.arguments[:1]), None)
        run.emit_unknown(May.ANYTHING)
        return NONE
    if loss and (weights not in (None, NONE) or "inputs" in call.keywords):
        loss = losses.tensor([loss], *losses.UNREADABLE.terms)
    if isinstance(loss, Symbol) and loss.graph and "inputs" in call.keywords:
        # It only goes through the models on the way to those weights.
        wanted = roles.parameters_in([call.keywords["inputs"]])
        passed = frozenset(f for f in loss.graph.forwards if f.model.overlaps(wanted))
        loss.graph = replace(loss.graph, forwards=passed)
    return backward(run, loss, run.spelling(0 if is_function else -1))


def _register(run: Run, owner: Symbol, call: Invocation) -> Value:
    hook = call.argument(0, "hook")
    if isinstance(hook, Function) and "_step_" in call.name:
        run.state(_RegisteredHooks).setdefault((owner, call.name), []).append(hook)
    else:
        run.has_gradient_hooks = True
    return run.unknown()


def _has_unseen_hook(run: Run, optimizer: Symbol) -> bool:
    """Whether a file registers a hook after the step, in code that this replay has not run."""
    hooked = {owner for owner, _ in run.state(_RegisteredHooks)}
    is_known = optimizer in hooked or bool(hooked and optimizer.made_by)
    return not is_known and run.effects.about(None, _mentions_a_hook)


def _mentions_a_hook(effects: Effects, _: None) -> bool:
    method = "register_step_post_hook"
    return method in effects.attributes or effects.project.has_a_file_with(method)


def _run_hooks(run: Run, optimizer: Symbol, kind: str) -> None:
    for hook in run.state(_RegisteredHooks).get((optimizer, kind), ()):
        run.invoke(Invocation(hook, [optimizer, run.unknown(), run.unknown()], {}))


def _numbers_in_reach(run: Run) -> dict[Quantity, str]:
    """Spellings for the window lengths, among the variables in scope and their fields."""
    spellings: dict[Quantity, str] = {}
    keys = {str(window): window for window in run.plan.sizes}
    for frame in (run.frame, run.frame.enclosing) if keys else ():
        for name, value in frame.variables.items() if frame else ():
            for spelling, candidate in [(name, value), *value.fields(name)]:
                if candidate.key in keys:
                    spellings.setdefault(keys[candidate.key], spelling)
    return spellings


def _grad_mode(run: Run, call: Invocation) -> Value:
    setting = call.argument(0, "mode")
    if call.name != "set_grad_enabled":
        return ContextManager(Mode.NO_GRAD)
    is_on = setting.value if isinstance(setting, Constant) else getattr(setting, "value", None)
    mode = Mode.UNKNOWN if is_on is None else Mode.PLAIN if is_on else Mode.NO_GRAD
    if run.is_discarded:  # it holds from here on, which the replay does not track
        run.modes.insert(0, Mode.UNKNOWN)
    return ContextManager(mode)


def _clear(run: Run, receiver: Symbol, call: Invocation) -> Value | None:
    if any(isinstance(argument, Symbol | ListValue) for argument in call.arguments):
        return None  # a strategy object that is told what to clear
    optimizer = roles.optimizer_of(run, receiver)
    # A wrapper may hold its calls back to accumulate, unless the loop has a window of its own.
    if optimizer and _is_wrapper(run, receiver) and not _has_own_window(run):
        run.emit_unknown(May.CLEAR, _WRAPPED)
    else:
        run.emit(Clear(run.here(), optimizer or roles.parameters_of([receiver])))
    return NONE


def _step(run: Run, receiver: Symbol, call: Invocation) -> Value | None:
    if roles.optimizer_of(run, receiver):
        has_closure = run_closure(run, call.argument(0, "closure"))
        if not has_closure and any(value != NONE for value in call.inputs):
            return None
        update(run, receiver, run.spelling(-1))
    elif scheduler := roles.scheduler_of(run, receiver):
        # An argument is an explicit position, or a metric. One made in this pass counts nothing.
        if not (call.inputs or (receiver.made_by and _was_made_in_this_pass(run, receiver))):
            was_placed = isinstance(receiver.attributes.get("last_epoch"), Number)
            run.emit(SchedulerStep(run.here(), scheduler, was_placed))
    else:
        return None
    return run.unknown()


def _was_made_in_this_pass(run: Run, symbol: Symbol) -> bool:
    loop, node = run.statement.innermost_loop, symbol.made_by and symbol.made_by.node
    return loop is not None and any(node in statement.expressions for statement in loop.body)


def _has_own_window(run: Run) -> bool:
    return bool(run.plan.sizes) or run.effects.has_accumulating_loop


def _is_wrapper(run: Run, optimizer: Symbol) -> bool:
    """Whether the optimizer was built around another, so that its calls may mean anything."""
    maker = roles.maker_of(optimizer)
    given = symbols_in(maker.inputs) if maker else ()
    # `config.optimizer` only says which one to make.
    return any(roles.optimizer_of(run, s) for s in given if not roles.is_setting(s))


def _is_unqualified_utility(call: Invocation) -> bool:
    """`nn.utils.clip_grad_norm_` or the bare name, where a star import hides the origin."""
    return not call.path and (call.receiver is None or call.receiver.name == "utils")
