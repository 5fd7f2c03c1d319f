"""Calls into code that is out of sight: what they may do to gradients, and what they return."""

from dataclasses import replace

from accumlint.program import names
from accumlint.symbolic import losses, reach, roles, tallies
from accumlint.symbolic.state import Run
from accumlint.symbolic.unread import files_with, source_of
from accumlint.symbolic.values import (
    NONE,
    Constant,
    Instance,
    Invocation,
    Mode,
    Number,
    Symbol,
    Value,
    symbols_in,
)
from accumlint.timeline.event_context import stamp
from accumlint.timeline.events import (
    Derivative,
    Fetch,
    Forward,
    GraphStart,
    Loss,
    May,
    Reduction,
    Term,
    Unknown,
)
from accumlint.timeline.quantity import Quantity


def call(run: Run, invocation: Invocation) -> Symbol:
    _note_totals(run, invocation)
    if not (reach.is_library(invocation.callee) or reach.sounds_harmless(invocation)):
        roles.hand_over(run, invocation.inputs)
    if not run.passes:
        return result_of(run, invocation)
    if may := reach.risk(run, invocation):
        is_guess = not reach.is_direct(run, invocation)
        source = None if reach.is_handed_training(run, invocation) else source_of(run, invocation)
        run.emit(Unknown(run.here(), may, is_guess, source=source))
        if may & May.SCALE and names.gradient(invocation.name):
            tallies.note_division(run, [v for v in invocation.inputs if isinstance(v, Number)])
    receiver = invocation.receiver
    draws = invocation.name == "sample" and receiver is not None and receiver.is_named(names.tasks)
    if draws or names.fetch(invocation.name):
        run.emit(Fetch(run.here()))
    if receiver and run.is_discarded:
        roles.note_change(run, receiver)
        for part in () if reach.sounds_harmless(invocation) else _built_around(run, receiver):
            roles.note_change(run, part)  # as an actor fills the buffer that it was given
    has_no_graph = run.is_discarded or Mode.NO_GRAD in run.modes
    graph = None if has_no_graph else _graph(run, invocation)
    count = invocation.keywords.get("num_items_in_batch", NONE)
    if graph and count != NONE:
        graph = replace(graph, terms=_share_of(run, graph, count))
    return result_of(run, invocation, graph)


def _built_around(run: Run, holder: Symbol) -> list[Symbol]:
    """The objects that another was made with, unless they are loaders, or it is a model."""
    maker = None if roles.is_model(run, holder) else holder.made_by
    given = symbols_in(maker.inputs) if maker and maker.name[:1].isupper() else ()
    return [part for part in given if part.made_by and not roles.loader_of(run, part)]


def _share_of(run: Run, graph: Loss, count: Value) -> tuple[Term, ...]:
    """A Hugging Face model that is given a count of tokens sums its loss, and divides by that."""
    is_shared = count.born and not run.varies(count)
    if not is_shared or any(term.reduction is not Reduction.OUTPUT for term in graph.terms):
        return losses.UNREADABLE.terms
    total = Symbol("?", born=run.now, graph=replace(graph, terms=(Term(Reduction.SUM),)))
    return (losses.calculate(run, "/", total, count).graph or losses.UNREADABLE).terms


def result_of(run: Run, invocation: Invocation, graph: Loss | None = None) -> Symbol:
    inputs = invocation.inputs
    key = f"{invocation.callee.key}({','.join(value.key for value in inputs)})"
    is_object = invocation.name[:1].isupper()
    if is_object or run.is_assigned:
        key = run.distinct_key(key)
    born = max(value.born for value in (invocation.callee, *inputs)) or run.now
    result = Symbol(key, born=run.now if graph else born, made_by=invocation, graph=graph)
    result.made_at = run.tick
    if is_object:
        for symbol in symbols_in(inputs):
            symbol.held_by += (result,)
            run.note_unrepeatable(symbol.made)
    return result


def as_loss(run: Run, value: Value | None) -> Loss:
    """The graph of a value that is backpropagated, and so has one, seen or not."""
    if graph := losses.graph_of(value):
        return graph
    if isinstance(value, Number) and value.quantity:
        windows = {origin for window in run.plan.sizes for origin, _ in window.powers}
        powers = tuple(
            (o, power) for o, power in value.quantity.powers if power < 0 or o in windows
        )
        return Loss((Term(Reduction.HIDDEN, Quantity(value.quantity.coefficient, powers)),))
    if not isinstance(value, Symbol):
        return losses.UNREADABLE
    maker = next((symbol.made_by for symbol in value.lineage() if symbol.made_by), None)
    reduction = Reduction.OUTPUT if is_loss_field(run, value) else Reduction.HIDDEN
    has_loss = maker is not None and any(map(losses.is_loss, symbols_in(maker.inputs)))
    source = source_of(run, maker) if maker and not has_loss else None
    settings = frozenset(given.key for given in (maker.inputs if maker else ()))
    return Loss((Term(reduction, source=source),), settings=settings)


def is_loss_field(run: Run, value: Symbol) -> bool:
    """`output.loss` of whatever was called, or `model.last_loss`, whose graph was not seen."""
    holder = value.parent if names.loss(value.name) and not (value.is_item or value.graph) else None
    return holder is not None and (bool(holder.made_by) or roles.is_model(run, holder))


def _note_totals(run: Run, invocation: Invocation) -> None:
    """A total of losses that is handed on may be backpropagated there."""
    totals: list[Value] = [s for s in symbols_in(invocation.inputs) if s.graph and s.graph.totals]
    if not totals or reach.is_library(invocation.callee):
        return
    if not (reach.sounds_harmless(invocation) or names.reporting(invocation.name)):
        run.emit(Derivative(run.here(), losses.merged(totals, ())))


def _graph(run: Run, invocation: Invocation) -> Loss | None:
    """The graph of the result, if the call may be a forward pass."""
    callee, receiver, name = invocation.callee, invocation.receiver, invocation.name
    given = list(symbols_in(invocation.inputs))
    has_graph = any(symbol.graph for symbol in given)
    is_object = isinstance(callee, Symbol) and callee.made_by is not None
    is_constructor = name[:1].isupper() and not (is_object or has_graph)
    if is_constructor or names.loader(name) or names.optimizer(name) or names.scheduler(name):
        return None
    is_criterion = names.loss_function(name) or (
        isinstance(callee, Symbol) and callee.is_named(names.loss_function)
    )
    is_called = isinstance(callee, Symbol) and (roles.is_model(run, callee) or is_object)
    running = (
        callee if is_called else receiver if receiver and roles.is_model(run, receiver) else None
    )
    models = [symbol for symbol in given if roles.is_model(run, symbol)]
    if not (running or models or is_criterion or has_graph):
        return None

    is_inherited = isinstance(receiver, Instance) and not reach.is_model_call(run, invocation)
    is_plain = (
        (running or is_criterion) and not is_inherited and not any(map(losses.is_loss, given))
    )
    is_mean = is_plain and not _may_be_summing(run, invocation)
    source = None if any(map(losses.is_loss, given)) else source_of(run, invocation)
    reduction = Reduction.OUTPUT if is_mean else Reduction.HIDDEN
    asks_for_sum = is_plain and invocation.keywords.get("reduction") == Constant("sum")
    term = Term(Reduction.SUM) if asks_for_sum else Term(reduction, source=source)
    graph = losses.merged(invocation.inputs, [term])
    settings = {
        value.key
        for value in invocation.inputs
        if isinstance(value, Symbol | Number) and not value.born and value not in models
    }
    maker = callee.made_by if is_criterion and isinstance(callee, Symbol) else None
    for value in maker.inputs if maker else ():
        if isinstance(value, Number) and value.quantity:
            settings.update(origin.key for origin, _ in value.quantity.powers)
        elif isinstance(value, Symbol) and value.is_named(names.window):
            settings.add(value.key)
    # An unreadable helper may detach what it is given.
    forwards = graph.forwards if is_plain else frozenset()
    if isinstance(running, Symbol) and not is_criterion:
        models = [running]
        forwards |= {_forward(run, running, invocation.inputs, is_called=is_called)}
    return replace(
        graph,
        models=graph.models | roles.parameters_of(models),
        settings=graph.settings | settings,
        forwards=forwards,
        sources=frozenset([GraphStart((stamp(),))]),
        is_finished=is_criterion,
    )


def _may_be_summing(run: Run, invocation: Invocation) -> bool:
    for method in run.effects.summing_forwards:
        required = sum(not (p.default or p.star) for p in method.parameters) - 1
        if required <= len(invocation.inputs) < len(method.parameters):
            return True
    return False


def _forward(run: Run, model: Symbol, inputs: list[Value], *, is_called: bool) -> Forward:
    spelling = run.calls[-1].callee if run.calls and is_called else None
    is_doubtful = Mode.UNKNOWN in run.modes or not is_called
    event = Forward(run.here(), roles.parameters_of([model]), spelling, is_doubtful, run.syncs)
    event.switch = run.switches.get(model) or run.switches.get(None)
    event.may_be_frozen = run.effects.may_freeze
    event.volatile_code = run.effects.about("volatile=", files_with)
    event.reuses_data = bool(inputs) and all(_is_from_before(run, value) for value in inputs)
    run.emit(event)
    return event


def _is_from_before(run: Run, value: Value) -> bool:
    """Whether it is the same object on each pass of the innermost loop, or a fixed part of one."""
    if run.varies(value) or (isinstance(value, Number) and value.loop):
        return False
    is_part = isinstance(value, Symbol) and value.parent and not value.made_by
    whole = value.parent if isinstance(value, Symbol) and is_part else None
    is_old = run.loop is not None and max(value.made, value.changed) < run.loop.made
    return is_old or (whole is not None and _is_from_before(run, whole))
