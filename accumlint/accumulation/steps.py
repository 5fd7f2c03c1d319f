"""Reading the number of steps that the user asks for."""

import ast

from accumlint.accumulation.outcome import Refusal


def parse_steps(steps: str) -> ast.expr:
    """Raises `Refusal` unless it is a whole number above 1, or an expression that may be one."""
    try:
        tree = ast.parse(steps.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Refusal(f"`{steps}` is neither a number nor a Python expression") from None
    has_names = any(isinstance(node, ast.Name) for node in ast.walk(tree))
    is_count = isinstance(tree, ast.Constant) and type(tree.value) is int and tree.value > 1
    kinds = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.IfExp, ast.BoolOp)
    is_plain = "#" not in steps and steps.strip().isprintable()
    if not (is_plain and (is_count or (has_names and isinstance(tree, kinds)))):
        raise Refusal(f"the number of steps must be a whole number of 2 or more, not `{steps}`")
    return tree
