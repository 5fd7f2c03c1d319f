"""Refusing a loss that cannot be put together from those of smaller batches."""

from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.edits.tokens.restating import unpacked_at
from accumlint.program import nodes
from accumlint.program.flow import Use, children, inputs
from accumlint.program.nodes import Call, Expression, Statement, last_name
from accumlint.timeline.events import Backward

_NOT_ADDITIVE = ("sqrt", "norm", "log", "log10", "exp", "max", "min", "median", "std", "var")
_SIZES = ("len", "size", "shape", "numel", "nelement", "device", "dtype")


def require_additive(loop: PlainLoop, cadence: Cadence, counts: set[Expression]) -> None:
    """Only a mean or a sum is. `counts` are the divisors that make a mean over tokens."""
    for backward in loop.backwards:
        _require_scalar(loop, backward)

    forwards = {f.at.node for backward in loop.backwards for f in backward.loss.forwards}

    def leaves(statement: Statement, operand: Expression) -> list[Use]:
        values = _arithmetic(loop, [Use(statement, operand)], counts)
        ends = (use for use in values if not _operands(loop, use))
        return [use for use in ends if last_name(use.expression) not in _SIZES]

    def is_trained(statement: Statement, operand: Expression) -> bool:
        behind = loop.flow.trace(leaves(statement, operand), lambda _, f: f.statement in loop.scope)
        return any(expression in forwards for _, expression in behind)

    for at, value in _arithmetic(loop, loop.losses, counts):
        match value:
            case Call(last_name=name) if name in _NOT_ADDITIVE and cadence.is_data(
                [Use(at, value)]
            ):
                what = f"`{name}` of a batch"
            case nodes.Binary(operator="**") if is_trained(at, value):
                what = "a power of a batch's loss"
            case nodes.Binary(operator="*") if all(is_trained(at, f) for f in children(value)):
                what = "a product of a batch's losses"
            case nodes.Binary(operator="/", right=right) if right in counts:
                if _is_sum_of_data(loop, cadence, Use(at, value.left)):
                    continue
                what = f"a mean or a penalty that is divided by `{right.code}`"
            case nodes.Binary(operator="/", right=right) if cadence.is_data(leaves(at, right)):
                what = f"a loss that is divided by the batch's `{right.code}`"
            case _:
                continue
        raise loop.refusal(at, f"{what} cannot be put together from its parts")


def _is_sum_of_data(loop: PlainLoop, cadence: Cadence, dividend: Use) -> bool:
    """Whether it grows with the batch: it has no mean, and no addend such as a penalty."""
    for statement, value in _arithmetic(loop, [dividend], set()):
        addends = children(value) if getattr(value, "operator", "") == "+" else ()
        is_mean = isinstance(value, Call) and value.last_name == "mean"
        if is_mean or not all(cadence.is_data([Use(statement, each)]) for each in addends):
            return False
    return True


def _arithmetic(loop: PlainLoop, roots: list[Use], skipped: set[Expression]) -> list[Use]:
    """The roots, and all from which they are computed by arithmetic alone."""
    found = [root for root in roots if root.expression not in skipped]
    for use in found:  # grows along operands, variables and helpers
        operands = _operands(loop, use)
        found += (each for each in operands if each not in found and each.expression not in skipped)
    return found


def _operands(loop: PlainLoop, use: Use) -> list[Use]:
    statement, expression = use
    if isinstance(expression, nodes.Binary | nodes.Unary):
        return [Use(statement, operand) for operand in children(expression)]
    if isinstance(expression, Call) and expression.callee.code in ("float", "int"):
        return [Use(statement, operand) for operand in expression.arguments]
    found = (each for each in loop.flow.definitions(use) if each.statement in loop.scope)
    return [value for origin in found for value in _values_from(loop, origin, expression.code)]


def _values_from(loop: PlainLoop, origin: Use, name: str) -> list[Use]:
    statement, position = origin.statement, unpacked_at(origin, name)
    if isinstance(statement, nodes.AugmentedAssign):
        return [Use(statement, statement.value)]
    if isinstance(statement, nodes.For):
        return []
    results = loop.flow.definitions(origin)
    rows = [(s, row.items) for s, row in results if isinstance(row, nodes.Display)]
    if position is None or not rows:
        return [origin]
    return [Use(s, items[position]) for s, items in rows if -len(items) <= position < len(items)]


def _require_scalar(loop: PlainLoop, backward: Backward) -> None:
    call = backward.at.node
    if isinstance(call, Call) and isinstance(backward.spelling, nodes.Display):
        raise loop.refusal(call, "the backward pass starts from several tensors")
    if isinstance(call, Call) and last_name(call) == "backward":
        keywords = {name for name, _ in call.keywords} - {"retain_graph", "create_graph"}
        is_method = getattr(call.callee, "owner", None) is backward.spelling
        if keywords or (is_method and call.arguments) or inputs(call)[1 + len(call.keywords) :]:
            raise loop.refusal(call, "the backward pass is given gradients of its own")
