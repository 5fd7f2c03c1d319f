"""Masks, and the number of elements that one selects."""

from collections.abc import Iterator

from accumlint.edits.layout import Unfixable
from accumlint.edits.rewriting import operand
from accumlint.edits.tokens.restating import MOVES, RESHAPES, Restater, without
from accumlint.program import flow, names, nodes
from accumlint.program.flow import Use
from accumlint.program.nodes import Call, last_name

_TESTS = ("ne", "eq", "gt", "ge", "lt", "le", "bool", "isnan", "isfinite", "logical_not")
_ELEMENTWISE = (
    *(*MOVES, *RESHAPES, "float", "double", "half", "type_as", "detach", "clamp"),
    *("abs", "pow", "square", "sqrt", "exp", "log", "neg", "sigmoid", "softmax", "log_softmax"),
)


def is_from_a_mask(restater: Restater, tensor: Use) -> bool:
    """Whether its sum counts something, as that of `(y != PAD).float()` or `mask[:, 1:]` does."""
    parts = _parts_behind(restater, tensor)
    return any(_is_test(part) or names.tokens(last_name(part)) for part in parts)


def count_selected(restater: Restater, tensor: Use) -> str:
    """Code for how much `losses[mask] ** 2` or the like has kept, or "" if nothing selects."""
    counts = {_count(restater, *selection) for selection in _selections(restater, tensor)}
    if len(counts) > 1 and not all(count.startswith("len(") for count in counts):
        raise Unfixable("its operands are selected by different masks")
    return min(counts, default="")


def selecting_mask(restater: Restater, use: Use) -> Use | None:
    """The mask of `values[mask]`. Not of `x[:, mask]`, which keeps every sample."""
    match use.expression:
        case nodes.Subscript(
            index=nodes.Display() | nodes.Slice() | nodes.Literal() | nodes.Other()
        ):
            return None
        case (
            nodes.Subscript(index=index)
            | Call(callee=nodes.Attribute(name="masked_select"), arguments=[*_, index])
        ):
            mask = Use(use.statement, index)
            parts = _parts_behind(restater, mask)
            if any(_is_test(part) or "mask" in last_name(part).lower() for part in parts):
                return mask
    return None


def _selections(restater: Restater, tensor: Use) -> Iterator[tuple[Use, Use]]:
    """Each `values[mask]` from which the tensor is computed element by element, and its mask."""
    statement, expression = tensor.statement, without(_ELEMENTWISE, tensor.expression)
    use = Use(statement, expression)
    if mask := selecting_mask(restater, use):
        yield use, mask
    match expression:
        case nodes.Binary() | nodes.Unary():
            for part in flow.children(expression):
                yield from _selections(restater, Use(statement, part))
        case Call(arguments=[_, labels, *_]) if names.loss_function(expression.last_name):
            yield from _selections(restater, Use(statement, labels))
        case nodes.Name() if (value := restater.value_of(use)) != use:
            yield from _selections(restater, value)


def _count(restater: Restater, selection: Use, mask: Use) -> str:
    """What is only called a mask may hold positions, whose sum would be no count."""
    if _is_boolean(restater, mask):
        return f"{operand(restater.spell(mask))}.sum().item()"
    return f"len({restater.spell(selection)})"


def _parts_behind(restater: Restater, use: Use) -> Iterator[nodes.Expression]:
    return (part for _, value in (use, restater.value_of(use)) for part in flow.parts(value))


def _is_boolean(restater: Restater, mask: Use) -> bool:
    statement, value = restater.value_of(mask)
    value = without((*RESHAPES, "cuda", "cpu", "contiguous"), value)
    if getattr(value, "operator", "") in ("&", "|", "~"):
        return all(_is_boolean(restater, Use(statement, part)) for part in flow.children(value))
    if isinstance(value, nodes.Name) and value is not mask.expression:
        return _is_boolean(restater, Use(statement, value))
    return _is_test(value)


def _is_test(expression: nodes.Expression) -> bool:
    is_method = isinstance(expression, Call) and expression.last_name in _TESTS
    return is_method or isinstance(expression, nodes.Comparison)
