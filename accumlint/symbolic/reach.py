"""What an unread call may do to gradients.

It can touch them only if it can reach the model, its parameters or the optimizer: through an
argument, its receiver, or what either of them was built from.
"""

import sys

from accumlint.program import names
from accumlint.program.effects import Effect
from accumlint.symbolic import roles
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    Class,
    Constant,
    Function,
    Instance,
    Invocation,
    Symbol,
    Value,
    symbols_in,
)
from accumlint.timeline.events import May

# Whatever these are given, they leave gradients alone, but for the calls that a framework knows.
_INERT_PACKAGES = {"torch", "numpy", "tqdm", "mxnet", *sys.stdlib_module_names}
_DEEPEST_HOLDER = 2


def risk(run: Run, call: Invocation) -> May:
    if is_handed_training(run, call):
        callee = call.callee
        effects = run.effects.of_call(callee.definition) if isinstance(callee, Function) else ~0
        return (
            May.ANYTHING if effects & (Effect.STEP | Effect.HANDOFF) else May.ANYTHING & ~May.STEP
        )
    name, receiver = call.name, call.receiver
    namesakes = run.effects.graph.namesakes(call.node) if call.node and not call.path else ()
    if any(run.effects.of_call(function) & Effect.TRAINING for function in namesakes):
        return May.ANYTHING if not is_model_call(run, call) else May.CLEAR
    if call.path.startswith("torch.") or (name == "grad" and not receiver):
        return May(0)
    if names.gradient(name):
        return _risk_by_name(name)
    if is_library(call.callee) or sounds_harmless(call) or _is_plain_method(run, call):
        return May(0)
    if run.is_discarded and any(map(names.callback, _names_in(call))):
        return May.ANYTHING
    arguments = list(symbols_in(call.inputs))
    is_forward = is_model_call(run, call)
    given = [*arguments, receiver] if receiver and not is_forward else arguments
    if any(_holds_optimizer(run, symbol, in_fields=run.is_discarded) for symbol in given):
        return May.ANYTHING
    if run.is_discarded and any(_is_weights(run, symbol) for symbol in given):
        return May.READ | May.SCALE | May.CLEAR
    if receiver and _is_forward_method(run, receiver, call):
        given = arguments
    elif not is_forward and isinstance(call.callee, Symbol) and call.callee.made_by:
        given.append(call.callee)
    may_reach = any(_holds_weights(run, symbol) for symbol in given)
    may_reach = may_reach or _may_hold_anything(run, call) or _runs_a_model_itself(run, call)
    clears = May.CLEAR if may_reach else May(0)
    # An object such as an adversarial attack may keep its model out of sight.
    return clears | May.GLANCE if run.is_discarded else clears


def is_handed_training(run: Run, call: Invocation) -> bool:
    """Whether the callee or an argument is a function that is seen to touch gradients."""
    functions = (value for value in (call.callee, *call.inputs) if isinstance(value, Function))
    touching = Effect.TRAINING | Effect.GRADIENT
    is_alias = call.node and run.effects.graph.bound_methods(call.node)
    return bool(
        is_alias
        or any(run.effects.of_call(function.definition) & touching for function in functions)
        or any(map(_is_training_method, call.inputs))
    )


def is_direct(run: Run, call: Invocation) -> bool:
    """Whether the call is about the gradients, rather than on something that merely holds them."""
    receiver = None if isinstance(call.receiver, Instance) else call.receiver
    given = [*symbols_in(call.inputs), *filter(None, [receiver])]
    if is_handed_training(run, call) or any(roles.optimizer_of(run, symbol) for symbol in given):
        return True
    if any(map(names.callback, _names_in(call))):
        return False
    given += symbols_in(receiver.made_by.inputs) if receiver and receiver.made_by else ()
    is_named = any(map(names.gradient, _names_in(call)))
    return is_named or any(roles.optimizer_of(run, s) or _is_weights(run, s) for s in given)


def is_library(callee: Value) -> bool:
    return isinstance(callee, Symbol) and callee.path.partition(".")[0] in _INERT_PACKAGES


def sounds_harmless(call: Invocation) -> bool:
    return any(map(names.harmless, _names_in(call)))


def is_model_call(run: Run, call: Invocation) -> bool:
    """Whether the callee is itself a model or a criterion, as in `self.net(x)`."""
    callee = call.callee
    if not isinstance(callee, Symbol) or callee.path:
        return False
    if isinstance(callee.parent, Instance) and names.method(callee.name):
        return False  # inherited, as in `self.compute_loss(batch)`
    is_stored = _is_no_method(callee) and any(map(run.varies, call.inputs)) and not run.is_discarded
    return is_stored or roles.is_model(run, callee) or callee.is_named(names.loss_function)


def _is_no_method(attribute: Symbol) -> bool:
    """Whether all the bases of its object's class are in sight, and none has such a method."""
    owner = attribute.parent
    bases = owner.of.ancestry() if isinstance(owner, Instance) else [attribute]
    return all(isinstance(base, Class) or is_library(base) for base in bases)


def _is_plain_method(run: Run, call: Invocation) -> bool:
    """A tensor's method that works in place, or a switch of mode, as in `optimizer.train()`."""
    receiver, name = call.receiver, call.name
    is_switch = name == "train" and receiver and roles.optimizer_of(run, receiver)
    return bool(receiver) and bool(is_switch or (name.endswith("_") and not name.startswith("_")))


def _is_forward_method(run: Run, receiver: Symbol, call: Invocation) -> bool:
    """`model.encode(x)` is one, whereas `model.train_step(x)` may do anything."""
    return not (run.is_discarded or names.method(call.name)) and roles.is_model(run, receiver)


def _risk_by_name(name: str) -> May:
    if names.clearing(name):
        return May.ANYTHING
    if names.penalty(name):
        return May(0)
    if names.measuring(name):
        return May.GLANCE | May.MEASURE
    return May.READ | May.SCALE | (May(0) if names.handling(name) else May.CLEAR)


def _names_in(call: Invocation) -> list[str]:
    owner = call.receiver or call.callee
    return [call.name, *(owner.names if isinstance(owner, Symbol) else ())]


def _is_training_method(value: Value) -> bool:
    """As in `run_hooks(optimizer.zero_grad)`."""
    return isinstance(value, Symbol) and value.name == "zero_grad" and value.parent is not None


def _is_weights(run: Run, symbol: Symbol) -> bool:
    return roles.is_model(run, symbol) or bool(roles.parameters_in([symbol]))


def _holds_weights(run: Run, symbol: Symbol, depth: int = _DEEPEST_HOLDER) -> bool:
    """Whether it is a model, or an object built around one, as `Engine(model)` is."""
    maker = symbol.made_by
    is_data = symbol.born and not (maker and maker.name[:1].isupper())
    if symbol.graph or is_data:
        return False
    if _is_weights(run, symbol):
        return True
    parts = list(symbol.attributes.values()) if isinstance(symbol, Instance) else []
    parts += maker.inputs if maker and not is_library(maker.callee) else ()
    return depth > 0 and any(_holds_weights(run, part, depth - 1) for part in symbols_in(parts))


def _may_hold_anything(run: Run, call: Invocation) -> bool:
    """Whether it is `tidy()` or `helper.tidy()`, on something that an unseen caller handed in.

    A call without data that is made for its effect must act on what it was built around.
    """
    owner = call.receiver or call.callee
    has_data = not all(isinstance(value, Constant) for value in call.inputs)
    if has_data or not (run.is_discarded and isinstance(owner, Symbol)):
        return False
    root = list(owner.lineage())[-1]
    return root.is_argument and not (owner.born or names.reporting(call.name))


def _runs_a_model_itself(run: Run, call: Invocation) -> bool:
    """A loss function that is given no model's output must be given the model, by any name."""
    callee, given = call.callee, list(symbols_in(call.inputs))
    if not (isinstance(callee, Symbol) and callee.is_named(names.loss_function)):
        return False
    others = (s for s in given if not any(each.is_named(names.batches) for each in s.lineage()))
    lasting = (s for s in others if not (s.born or s.path or roles.is_setting(s)))
    return not (roles.is_model(run, callee) or any(s.graph for s in given)) and any(lasting)


def _holds_optimizer(run: Run, symbol: Symbol, *, in_fields: bool) -> bool:
    if roles.optimizer_of(run, symbol):
        return True
    if roles.scheduler_of(run, symbol):
        return False
    if isinstance(symbol, Instance):
        return in_fields or any(roles.optimizers_in(run, list(symbol.attributes.values())))
    maker = symbol.made_by
    if maker is None or (names.harmless(maker.name) and not maker.name[:1].isupper()):
        return False
    return any(roles.optimizers_in(run, maker.inputs))
