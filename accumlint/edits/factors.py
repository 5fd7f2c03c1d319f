"""Changing an operation that scales a loss."""

from accumlint.edits import relocation, rewriting
from accumlint.edits.layout import Unfixable
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import nodes
from accumlint.timeline.events import Scaling


def undo(bench: Workbench, scaling: Scaling) -> Edits:
    """Leave the loss alone, and delete a statement that then says `loss = loss`."""
    (operation, loss), statement = _parts_of(scaling), scaling.at.statement
    is_whole = getattr(statement, "value", None) is operation
    if is_whole and [target.code for target in statement.targets] == [loss.code]:
        return relocation.delete(bench, scaling)
    if isinstance(loss, nodes.Name):
        return rewriting.replace_with_parentheses(bench, operation, loss.code)
    return rewriting.drop_operand(bench, operation, keep=loss)


def divide_instead(bench: Workbench, scaling: Scaling, divisor: str) -> Edits:
    (operation, loss), statement = _parts_of(scaling), scaling.at.statement
    is_in_place = isinstance(statement, nodes.AugmentedAssign) and operation.cst is statement.cst
    code = f"{loss.code} {'/=' if is_in_place else '/'} {rewriting.operand(divisor)}"
    return rewriting.replace(bench, operation, code)


def _parts_of(scaling: Scaling) -> tuple[nodes.Binary, nodes.Expression]:
    """The operation, and its side that is the loss."""
    operation = scaling.at.node
    if not isinstance(operation, nodes.Binary):
        raise Unfixable
    return operation, operation.right if scaling.operand is operation.left else operation.left
