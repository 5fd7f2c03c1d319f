"""Calls into code that is out of sight: what they may do to gradients, and what they return."""

from accumlint import names
from accumlint.program.effects import Effect
from accumlint.replay import losses, roles
from accumlint.replay.state import Run
from accumlint.replay.values import (
    Function,
    Graph,
    Instance,
    Invocation,
    Number,
    Symbol,
    Value,
    symbols_in,
)
from accumlint.timeline import Fetch, May, Reduction, Term

_INERT_PACKAGES = ("builtins.", "torch.", "math.", "numpy.", "os.", "time.", "logging.", "tqdm.")


def call(run: Run, invocation: Invocation) -> Value:
    if run.passes:
        run.emit_unknown(_risk(run, invocation))
        if names.fetch(invocation.name):
            run.emit(Fetch(run.here()))
        if invocation.receiver and run.is_discarded:
            roles.note_change(run, invocation.receiver)
    return result_of(run, invocation, _graph(run, invocation) if run.passes else None)


def result_of(run: Run, invocation: Invocation, graph: Graph | None = None) -> Symbol:
    inputs = invocation.inputs
    key = f"{invocation.callee.key}({','.join(value.key for value in inputs)})"
    is_object = invocation.name[:1].isupper()
    if is_object or run.is_assigned:
        key = run.distinct_key(key)
    born = max(value.born for value in (invocation.callee, *inputs)) or run.now
    result = Symbol(key, born=run.now if graph else born, made_by=invocation, graph=graph)
    if is_object:
        for symbol in symbols_in(inputs):
            symbol.held_by.append(result)
    return result


def _risk(run: Run, invocation: Invocation) -> May:
    functions = [v for v in (invocation.callee, *invocation.inputs) if isinstance(v, Function)]
    if any(
        run.effects.of_call(f.definition) & (Effect.TRAINING | Effect.GRADIENT) for f in functions
    ):
        return May.ANYTHING
    name = invocation.name
    if names.gradient(name) and not invocation.path.startswith("torch.autograd"):
        if names.clearing(name):
            return May.ANYTHING
        return May.READ if names.measuring(name) else May.READ | May.SCALE | May.CLEAR
    spelled = [name, *(invocation.receiver.names if invocation.receiver else ())]
    if invocation.path.startswith(_INERT_PACKAGES) or any(map(names.harmless, spelled)):
        return May(0)
    if run.is_discarded and any(map(names.callback, spelled)):
        return May.ANYTHING
    given = list(symbols_in(invocation.inputs))
    if invocation.receiver and not _is_model_call(run, invocation):
        given.append(invocation.receiver)
    if any(_holds_optimizer(run, symbol, in_fields=run.is_discarded) for symbol in given):
        return May.ANYTHING
    if not run.is_discarded:
        return May(0)
    if any(roles.is_model(run, s) or roles.parameters_in([s]) for s in given):
        return May.READ | May.SCALE | May.CLEAR
    # An object such as an adversarial attack keeps the model that it works on out of sight.
    return May.GLANCE


def _holds_optimizer(run: Run, symbol: Symbol, *, in_fields: bool) -> bool:
    if roles.optimizer_of(run, symbol):
        return True
    if roles.scheduler_of(run, symbol):
        return False
    if isinstance(symbol, Instance):
        return in_fields or any(roles.optimizers_in(run, list(symbol.attributes.values())))
    return symbol.made_by is not None and any(roles.optimizers_in(run, symbol.made_by.inputs))


def _is_model_call(run: Run, invocation: Invocation) -> bool:
    """Whether the callee is itself a model or a criterion, as in `self.net(x)`."""
    callee = invocation.callee
    if not isinstance(callee, Symbol) or callee.path:
        return False
    is_field = not (isinstance(callee.parent, Instance) and "_" in callee.name)
    return roles.is_model(run, callee) or (is_field and callee.is_named(names.loss_function))


def _graph(run: Run, invocation: Invocation) -> Graph | None:
    """The graph of the result, if the call may be a forward pass."""
    callee, receiver = invocation.callee, invocation.receiver
    inputs = losses.tensor(invocation.inputs).graph
    assert inputs
    is_criterion = names.loss_function(invocation.name) or (
        isinstance(callee, Symbol) and callee.is_named(names.loss_function)
    )
    models = [
        symbol
        for symbol in symbols_in([callee, *([receiver] if receiver else []), *invocation.inputs])
        if roles.is_model(run, symbol)
    ]
    if isinstance(callee, Symbol) and callee in models:
        models = [callee]
    has_graph = any(symbol.graph for symbol in symbols_in(invocation.inputs))
    is_object = isinstance(callee, Symbol) and callee.made_by is not None
    is_loader = names.loader(invocation.name) or names.optimizer(invocation.name)
    if is_loader or invocation.name[:1].isupper() and not is_object and not has_graph:
        return None
    if invocation.name in ("parameters", "named_parameters"):
        return None
    if not (models or is_criterion or has_graph or is_object):
        return None
    is_forward = callee in models or is_criterion or is_object or receiver in models
    is_inherited = isinstance(receiver, Instance) and not _is_model_call(run, invocation)
    passes_loss = any(map(losses.is_loss, symbols_in(invocation.inputs)))
    readable = is_forward and not is_inherited and not passes_loss
    settings = {
        value.key
        for value in invocation.inputs
        if isinstance(value, Symbol | Number) and not value.born and value not in models
    }
    return Graph(
        (Term(Reduction.OUTPUT if readable else Reduction.HIDDEN),),
        inputs.models | frozenset(models),
        inputs.settings | settings,
    )
