"""What a loss's autograd graph shows: its factor, its reduction and its forward passes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from torch import Tensor, nn

from accumlint.runtime.observing.records import Addend

_FORWARD, _LOSS_SCALE, _MEAN = "accumlint.forward", "accumlint.loss_scale", "accumlint.mean"
_MOST_ADDENDS = 16
_LONGEST_CHAIN = 64
_UNREADABLE = Addend("", ())
_REDUCTIONS = {1: "mean", 2: "sum"}  # the values of at::Reduction
_SAME_VALUE = {"ToCopy", "Clone", "View", "Squeeze", "Unsqueeze", "Alias", "ReshapeAlias", "Neg"}
# These may gather the losses of several batches, each with a factor of its own.
_GATHERS = {"Stack", "Cat"}


@dataclass(frozen=True)
class Graph:
    """A graph `has_other_leaves` if it gives gradients to tensors that are not parameters."""

    addends: tuple[Addend, ...]
    forwards: tuple[int, ...]
    is_scaled: bool
    has_other_leaves: bool


def tensors_in(value: object, depth: int = 3) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif depth and isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item, depth - 1)


def mark_forward(outputs: object, serial: int) -> None:
    _mark(outputs, _FORWARD, serial)


def mark_loss_scale(scaled: object) -> None:
    _mark(scaled, _LOSS_SCALE, 1)


def mark_mean(loss: object) -> None:
    """With label smoothing, a mean is built of sums and counts, and its graph does not show it."""
    _mark(loss, _MEAN, 1)


def _mark(outputs: object, key: str, value: int) -> None:
    for output in tensors_in(outputs):
        node: Any = output.grad_fn
        if node is not None:
            node.metadata.setdefault(key, value)


def read_graph(losses: list[Tensor], *, is_weighted: bool) -> Graph:
    """Call it before backward, which frees the factors. Weights and hooks may hold any factor."""
    nodes = _reachable(losses)
    leaves = [node.variable for node in nodes if hasattr(node, "variable")]
    has_hooks = any(
        tensor._backward_hooks or getattr(tensor, "_post_accumulate_grad_hooks", None)
        for tensor in (*losses, *leaves)
    )
    found = (addend for loss in losses for addend in _addends(loss.grad_fn, Addend("", ())))
    addends = tuple(islice(found, _MOST_ADDENDS + 1))
    is_readable = len(addends) <= _MOST_ADDENDS and not (is_weighted or has_hooks)
    return Graph(
        addends if is_readable else (_UNREADABLE,),
        tuple(sorted({node.metadata[_FORWARD] for node in nodes if _FORWARD in node.metadata})),
        any(_LOSS_SCALE in node.metadata for node in nodes),
        not all(isinstance(leaf, nn.Parameter) for leaf in leaves),
    )


def _reachable(losses: list[Tensor]) -> set[Any]:
    nodes: set[Any] = set()
    pending: list[Any] = [loss.grad_fn for loss in losses]
    while pending:
        node = pending.pop()
        if node is not None and node not in nodes:
            nodes.add(node)
            pending += (following for following, _ in node.next_functions)
    return nodes


def _addends(node: Any, above: Addend, depth: int = 0) -> Iterator[Addend]:
    """Follow sums, means and constant factors down to the first operation that is not linear."""
    name, inputs = _operation(node), _inputs(node)
    if depth > _LONGEST_CHAIN or node is None or name in _GATHERS:
        yield _UNREADABLE
    elif _MEAN in node.metadata:
        yield _reduced(above, "mean")
    elif name in _SAME_VALUE or _LOSS_SCALE in node.metadata or _has_one_value(node):
        yield from _addends(inputs[0], above, depth + 1)
    elif name in ("Add", "Sub") and node._saved_alpha == 1:
        for following in inputs:
            yield from _addends(following, above, depth + 1)
    elif name in ("Mul", "Div") and len(inputs) == 1:
        if factor := _factor(node):
            scaled = above._replace(factors=(factor, *above.factors))
            yield from _addends(inputs[0], scaled, depth + 1)
        else:  # weights or a mask, which may hold any factor
            yield _UNREADABLE
    elif name in ("Mean", "Sum"):
        yield from _addends(inputs[0], _reduced(above, name.lower()), depth + 1)
    else:
        reduction = _REDUCTIONS.get(getattr(node, "_saved_reduction", 0), "")
        yield _reduced(above, reduction)._replace(targets=_targets(node, reduction))


def _targets(node: Any, reduction: str) -> float:
    try:
        return float(node._saved_total_weight) if reduction == "sum" else 0
    except (AttributeError, RuntimeError):  # no class loss, or freed by an earlier backward
        return 0


def _reduced(above: Addend, reduction: str) -> Addend:
    """The outermost reduction is the one over the batch."""
    return above._replace(reduction=above.reduction or reduction)


def _operation(node: Any) -> str:
    return type(node).__name__.partition("Backward")[0]


def _inputs(node: Any) -> list[Any]:
    return [each for each, _ in getattr(node, "next_functions", ()) if each is not None]


def _has_one_value(node: Any) -> bool:
    """`loss.mean()` of a loss that is already a number, as code for `DataParallel` has it."""
    is_reduction = _operation(node) in ("Mean", "Sum")
    return is_reduction and all(size == 1 for size in getattr(node, "_saved_self_sym_sizes", [0]))


def _factor(node: Any) -> float | None:
    is_left = node.next_functions[0][0] is not None
    is_division = _operation(node) == "Div"
    try:
        number = float(node._saved_other if is_left else node._saved_self)
    except (RuntimeError, TypeError, ValueError):  # freed by an earlier backward, or many numbers
        return None
    if is_division:
        return 1 / number if is_left and number else None
    return number
