"""Following a loss's graph, reduction and factor from the forward pass to the backward call."""

import re
from collections.abc import Iterable
from dataclasses import replace

from accumlint.program import names, nodes
from accumlint.symbolic import tallies
from accumlint.symbolic.numbers import as_number
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import Condition, Mode, Symbol, Value, symbols_in
from accumlint.timeline.event_context import stamp
from accumlint.timeline.events import GraphStart, Keep, Loss, Reduction, Scaling, Term
from accumlint.timeline.quantity import Origin, OriginKind, Quantity
from accumlint.timeline.subjects import Parameters

_MOST_TERMS = 16
_UNKNOWN_FACTOR = Quantity.of(Origin("?", kind=OriginKind.UNKNOWN))
_FINISHED = {Reduction.MEAN, Reduction.TOKEN_MEAN, Reduction.SUM, Reduction.PER_SAMPLE}
UNREADABLE = Loss((Term(Reduction.HIDDEN),))


def graph_of(value: Value | None) -> Loss | None:
    return value.graph if isinstance(value, Symbol) else None


def is_loss(value: Value) -> bool:
    """Whether the value is a finished loss, rather than an activation on the way to one."""
    if not (isinstance(value, Symbol) and value.graph):
        return False
    is_reduced = any(term.reduction in _FINISHED for term in value.graph.terms)
    return is_reduced or value.graph.is_finished or value.is_named(names.loss)


def merged(inputs: list[Value], terms: Iterable[Term]) -> Loss:
    """The graph of a tensor with these terms that was computed from `inputs`."""
    graphs = [symbol.graph for symbol in symbols_in(inputs) if symbol.graph]
    kept = tuple(dict.fromkeys(terms))[:_MOST_TERMS]
    if len(graphs) == 1:
        return replace(graphs[0], terms=kept)
    models = Parameters()
    for graph in graphs:
        models |= graph.models
    return Loss(
        kept,
        models,
        frozenset().union(*(graph.settings for graph in graphs)),
        frozenset().union(*(graph.forwards for graph in graphs)),
        frozenset().union(*(graph.totals for graph in graphs)),
        frozenset().union(*(graph.sources for graph in graphs)),
        any(graph.is_scaled for graph in graphs),
    )


def tensor(inputs: list[Value], *terms: Term, born: int = 0, is_new: bool = False) -> Symbol:
    """A tensor computed from `inputs`. Unless it `is_new`, it is linear in them."""
    graph = merged(inputs, terms)
    graph.is_finished = not is_new and any(map(is_loss, inputs))
    if is_new:
        graph.sources = frozenset([GraphStart((stamp(),))])
    return Symbol("?", born=max([born, *(value.born for value in inputs)]), graph=graph)


def transformed(inputs: list[Value]) -> Symbol:
    """The result of an operation that is not linear, or not known to be."""
    hidden = any(map(is_loss, symbols_in(inputs)))
    return tensor(inputs, Term(Reduction.HIDDEN if hidden else Reduction.OTHER), is_new=True)


def reduced(value: Value, reduction: Reduction) -> Symbol:
    """The result of `mean` or `sum`; OTHER for a sum over some dimensions only."""
    graph = graph_of(value)
    terms = graph.terms if graph else (Term(Reduction.OTHER),)
    if reduction is Reduction.MEAN:
        terms = tuple(map(_without_element_weights, terms))
    kept = (Reduction.SUM, Reduction.HIDDEN, Reduction.TOKEN_MEAN)
    new_terms = (t if t.reduction in kept else replace(t, reduction=reduction) for t in terms)
    return tensor([value], *new_terms, is_new=not is_loss(value))


def calculate(
    run: Run, operator: str, left: Value, right: Value, node: nodes.Binary | None = None
) -> Symbol:
    """Arithmetic in which at least one side is a tensor with a graph."""
    inputs = [left, right]
    first, second = graph_of(left), graph_of(right)
    if operator in ("+", "-"):
        return tensor(inputs, *(t for graph in (first, second) if graph for t in graph.terms))
    operand = node.right if node else None
    if operator == "*" and not first:
        left, right, first, second, operand = right, left, second, first, node and node.left
    if not first or operator not in ("*", "/"):
        return transformed(inputs)
    if operator == "/" and _is_own_count(left, right) and tallies.shares_data(run, node):
        is_tokens = any(map(names.tokens, re.findall(r"\w+", operand.code if operand else "")))
        mean = Reduction.TOKEN_MEAN if is_tokens else Reduction.MEAN
        return tensor(inputs, *(replace(t, reduction=mean) for t in first.terms))
    number = as_number(run, right)
    is_data = second or (number.born and not number.loop and not run.size_of(number.quantity))
    is_data = is_data or (isinstance(right, Condition) and right.value is None and not right.flag)
    is_unreduced = all(term.reduction is Reduction.OTHER for term in first.terms)
    is_data = is_data or (is_unreduced and (number.quantity or Quantity()).has(OriginKind.TENSOR))
    # Weights or masks, element by element.
    if is_data and (is_unreduced or not (is_loss(left) or is_loss(right))):
        return tensor(inputs, *(replace(t, reduction=Reduction.OTHER) for t in first.terms))
    factor = _UNKNOWN_FACTOR if second else number.quantity or _UNKNOWN_FACTOR
    factor = factor if operator == "*" else Quantity() / factor
    scaling = Scaling(run.here(node), factor, operand, first.sources)
    run.emit(scaling)
    tallies.note_division(run, [right] if operator == "/" else [], scaling.at.node)
    scaled = (
        replace(t, factor=t.factor * factor, scalings=(*t.scalings, scaling)) for t in first.terms
    )
    return tensor(inputs, *scaled)


def keep(
    run: Run, value: Value, holder: Iterable[Value], operand: nodes.Expression | None
) -> Value:
    """Note that a loss joins a total or a list, and mark it so that a backward can tell."""
    graph = graph_of(value)
    is_unrecorded = run.uses_package("mxnet") and Mode.RECORDING not in run.modes
    if is_unrecorded or not (graph and run.passes and is_loss(value)):
        return value
    held = [k for other in holder if (g := graph_of(other)) for k in g.totals]
    earlier = [k for k in held if k.at.statement is run.statement]
    previous = max(earlier, key=lambda k: k.at.passes[-1].serial, default=None)
    event = Keep(run.here(run.statement), graph, operand, previous)
    run.emit(event)
    marked = Symbol("?", born=value.born, graph=replace(graph, totals=graph.totals | {event}))
    marked.names = list(value.names) if isinstance(value, Symbol) else []
    return marked


def _without_element_weights(term: Term) -> Term:
    """A weighted mean is still a mean."""
    for scaling in term.scalings:
        is_product = getattr(scaling.at.node, "operator", "") == "*"
        if is_product and names.weights(nodes.last_name(scaling.operand)):
            others = tuple(other for other in term.scalings if other is not scaling)
            term = replace(term, factor=term.factor / scaling.factor, scalings=others)
    return term


def _is_own_count(total: Value, count: Value) -> bool:
    """Whether a sum is divided by a count from its own micro-batch, which makes it a mean."""
    graph = graph_of(total)
    is_sum = graph is not None and all(term.reduction is Reduction.SUM for term in graph.terms)
    return is_sum and isinstance(count, Symbol) and 0 < count.born == total.born
