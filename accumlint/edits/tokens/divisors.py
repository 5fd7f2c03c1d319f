"""The count in a mean that is written out: `(losses * mask).sum() / mask.sum().clamp(min=1)`."""

from collections.abc import Collection
from dataclasses import dataclass

from accumlint.edits.rewriting import operand
from accumlint.edits.tokens import masks
from accumlint.edits.tokens.restating import MOVES, Restater, without
from accumlint.edits.tokens.weighing import Count
from accumlint.program import flow, names, nodes
from accumlint.program.flow import Flow, Use
from accumlint.program.nodes import Call, Expression, Node, last_name

_CONVERSIONS = (*MOVES, "float", "double", "int", "bool", "type_as", "item", "detach")
_CLAMPS = ("clamp", "clamp_min", "clip")
_SUMS = ("sum", "count_nonzero")
_LARGEST_EPSILON = 1e-3


@dataclass(frozen=True)
class Divisor:
    """It `is_bare` if nothing keeps it from zero."""

    use: Use
    count: Count
    is_bare: bool

    @property
    def floor(self) -> tuple[str, str]:
        """What to put around it, so that a micro-batch without tokens adds 0 and not 0/0."""
        least, expression = "1e-12" if self.count.is_weight else "1", self.use.expression
        if isinstance(expression, Call) and expression.last_name in _SUMS:
            return "", f".clamp(min={least})"
        return "max(", f", {least})"


def read_divisor(
    restater: Restater, values: Flow, divisor: Use, forwards: Collection[Node]
) -> Divisor | None:
    """None unless it counts a micro-batch's tokens, or adds up their weights."""
    count, is_bare = divisor, True
    while True:
        inner = _without_floor(count.expression)
        is_bare &= inner is without(_CONVERSIONS, count.expression)
        count = Use(count.statement, inner)
        value = restater.value_of(count)
        if _without_floor(value.expression) is value.expression:
            break
        count = value
    summed = summed_by(value)
    is_counting = masks.is_from_a_mask(restater, summed) if summed else _is_given(values, count)
    if not is_counting and not (summed and _are_weights(values, summed, forwards)):
        return None
    code = restater.spell(count)
    number = f"{operand(code)}.item()" if summed and value == count else f"float({code})"
    return Divisor(divisor, Count(number, is_weight=not is_counting), is_bare)


def _without_floor(count: Expression) -> Expression:
    """Without conversions, and what keeps it from zero."""
    count = without((*_CONVERSIONS, *_CLAMPS), count)
    match count:
        case nodes.Binary(operator="+", left=inner, right=floor) if _is_epsilon(floor):
            return _without_floor(inner)
        case nodes.Binary(operator="or", left=inner):
            return _without_floor(inner)
        case Call(callee=nodes.Name(name="max" | "float" | "int"), arguments=given):
            inners = [value for value in given if not isinstance(value, nodes.Literal)]
            if len(inners) == 1:
                return _without_floor(inners[0])
    return count


def _is_epsilon(floor: Expression) -> bool:
    value = getattr(floor, "value", None)
    is_small = isinstance(value, float) and value <= _LARGEST_EPSILON
    return is_small or "eps" in last_name(floor).lower()


def summed_by(value: Use) -> Use | None:
    """The `mask` of `mask.sum()` and `torch.sum(mask)`, but not of `mask.sum(dim=1)`."""
    statement, call = value
    if not (isinstance(call, Call) and call.last_name in _SUMS):
        return None
    summed = without(_SUMS, call)
    is_whole = summed is not call and flow.inputs(call) in ([], [summed])
    return Use(statement, summed) if is_whole else None


def _is_given(values: Flow, count: Use) -> bool:
    """Whether it is `batch.ntokens` or the like."""
    return names.tokens(last_name(count.expression)) and _is_of_the_batch(_behind(values, count))


def _are_weights(values: Flow, tensor: Use, forwards: Collection[Node]) -> bool:
    """A sum over the model's output, as in a Dice loss, has a gradient of its own."""
    origins = _behind(values, tensor)
    is_trained = not forwards or any(expression in forwards for _, expression in origins)
    return _is_of_the_batch(origins) and not is_trained


def _behind(values: Flow, value: Use) -> list[Use]:
    return list(values.trace([value], lambda _, found: True))


def _is_of_the_batch(origins: list[Use]) -> bool:
    return any(isinstance(s, nodes.For) or last_name(e) == "next" for s, e in origins)
