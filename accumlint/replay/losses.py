"""Following a loss's reduction and factor from the forward pass to the backward call."""

from dataclasses import replace

from accumlint import names
from accumlint.quantity import Origin, Quantity
from accumlint.replay.numbers import as_number
from accumlint.replay.state import Run
from accumlint.replay.values import Graph, Symbol, Value, symbols_in
from accumlint.timeline import Reduction, Term

_MOST_TERMS = 16
_UNKNOWN_FACTOR = Quantity.of(Origin("?"))


def graph_of(value: Value) -> Graph | None:
    return value.graph if isinstance(value, Symbol) else None


def is_loss(value: Value) -> bool:
    """Whether the value is a finished loss, rather than an activation on the way to one."""
    if not (isinstance(value, Symbol) and value.graph):
        return False
    reductions = {term.reduction for term in value.graph.terms}
    return value.is_named(names.loss) or bool(reductions & {Reduction.MEAN, Reduction.SUM})


def tensor(inputs: list[Value], *terms: Term, born: int = 0) -> Symbol:
    """A tensor with these terms that was computed from `inputs`."""
    graphs = [symbol.graph for symbol in symbols_in(inputs) if symbol.graph]
    graph = Graph(
        tuple(dict.fromkeys(terms))[:_MOST_TERMS],
        frozenset().union(*(graph.models for graph in graphs)),
        frozenset().union(*(graph.settings for graph in graphs)),
    )
    return Symbol("?", born=max(born, *(value.born for value in inputs), 0), graph=graph)


def transformed(inputs: list[Value]) -> Symbol:
    """The result of an operation that is not linear, or not known to be."""
    hidden = any(map(is_loss, symbols_in(inputs)))
    return tensor(inputs, Term(Reduction.HIDDEN if hidden else Reduction.OTHER))


def reduced(value: Value, reduction: Reduction) -> Symbol:
    """The result of `mean` or `sum`; OTHER for a sum over some dimensions only."""
    graph = graph_of(value)
    terms = graph.terms if graph else (Term(Reduction.OTHER),)
    kept = (Reduction.SUM, Reduction.HIDDEN)
    return tensor(
        [value], *(t if t.reduction in kept else replace(t, reduction=reduction) for t in terms)
    )


def calculate(run: Run, operator: str, left: Value, right: Value) -> Symbol:
    """Arithmetic in which at least one side is a tensor with a graph."""
    inputs = [left, right]
    first, second = graph_of(left), graph_of(right)
    if operator in ("+", "-"):
        return tensor(inputs, *(t for graph in (first, second) if graph for t in graph.terms))
    if operator == "*" and not first:
        return calculate(run, operator, right, left)
    if not first or operator not in ("*", "/"):
        return transformed(inputs)
    if operator == "/" and _is_own_count(left, right):
        return tensor(inputs, *(replace(t, reduction=Reduction.MEAN) for t in first.terms))
    number = as_number(run, right)
    if second or (number.born and not number.loop and not run.size_of(number.quantity)):
        if not (is_loss(left) or is_loss(right)):  # weights or masks, element by element
            return tensor(inputs, *(replace(t, reduction=Reduction.OTHER) for t in first.terms))
    factor = _UNKNOWN_FACTOR if second else number.quantity or _UNKNOWN_FACTOR
    factor = factor if operator == "*" else Quantity() / factor
    return tensor(inputs, *(replace(t, factor=t.factor * factor) for t in first.terms))


def _is_own_count(total: Value, count: Value) -> bool:
    """Whether a sum is divided by a count from its own micro-batch, which makes it a mean."""
    graph = graph_of(total)
    is_sum = graph is not None and all(term.reduction is Reduction.SUM for term in graph.terms)
    return is_sum and isinstance(count, Symbol) and 0 < count.born == total.born
