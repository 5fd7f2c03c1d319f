"""Edits within one expression."""

from accumlint.edits.layout import Unfixable
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import nodes
from accumlint.text.findings import Edit, Span

_ATOMS = (nodes.Name, nodes.Attribute, nodes.Subscript, nodes.Call, nodes.Literal)
_EVALUATED_LATER = (nodes.Lambda, nodes.Comprehension, nodes.Conditional, nodes.Logical)
_LONGEST_LINE = 100
_OPPOSITES = nodes.NEGATED | {plain: negated for negated, plain in nodes.NEGATED.items()}


def replace(bench: Workbench, node: nodes.Node, code: str) -> Edits:
    """Replace a node, and keep any parentheses around it."""
    return (Edit(bench.layout.span(node), code),)


def append(bench: Workbench, node: nodes.Node, code: str) -> Edits:
    end = bench.layout.span(node).end
    return (Edit(Span(end, end), code),)


def wrap(bench: Workbench, node: nodes.Node, before: str, after: str) -> Edits:
    """Put code around a node, which leaves room for edits within it."""
    span = bench.layout.span(node)
    return Edit(Span(span.start, span.start), before), Edit(Span(span.end, span.end), after)


def without_import(bench: Workbench, statement: nodes.Import, name: str) -> Edits:
    """Take a name out of an import, if that is written on one line of its own."""
    if len(statement.bindings) == 1:
        has_comment = bench.layout.comments(statement)
        return () if has_comment else (bench.layout.remove(statement),)
    head, keyword, listed = bench.layout.text(statement).partition("import ")
    kept = [item.strip() for item in listed.split(",") if item.split()[-1:] != [name]]
    return (
        ()
        if "(" in listed or "\\" in listed
        else replace(bench, statement, head + keyword + ", ".join(kept))
    )


def operand(code: str) -> str:
    """The code in a form that any operator may be applied to."""
    if "#" in code:
        raise Unfixable
    depth = 0
    for character in code:
        depth += (character in "([") - (character in ")]")
        if not depth and not (character.isalnum() or character in "_.)]"):
            return f"({code})"
    return code


def takes_a_factor(expression: nodes.Expression) -> bool:
    """Whether `* k` or `/ k` after it, without parentheses, applies to the whole."""
    is_product = type(expression) is nodes.Binary and expression.operator in ("*", "/")
    return is_product or isinstance(expression, _ATOMS)


def around_for(
    expression: nodes.Expression, parent: nodes.Expression | None, factors: str
) -> tuple[str, str]:
    """What to put before and after an expression to append `factors`, such as ` / n`."""
    before, after = ("", factors) if takes_a_factor(expression) else ("(", f"){factors}")
    if isinstance(parent, nodes.Attribute) and not expression.parentheses:
        return f"({before}", f"{after})"
    return before, after


def merged(edits: list[Edit]) -> Edits:
    """Without repeats, and with the edits that start at one place joined in their order."""
    joined: dict[int, Edit] = {}
    for edit in dict.fromkeys(edits):
        first = joined.get(edit.span.start, Edit(edit.span, ""))
        joined[edit.span.start] = Edit(max(first.span, edit.span), first.text + edit.text)
    return tuple(joined.values())


def scale(
    bench: Workbench, expression: nodes.Expression | None, operator: str, number: str
) -> Edits:
    """Multiply or divide an expression where it stands."""
    if expression is None:
        raise Unfixable
    text = bench.layout.text(expression)
    text = text if takes_a_factor(expression) else f"({text})"
    return replace_grouped(bench, expression, f"{text} {operator} {operand(number)}")


def replace_grouped(bench: Workbench, expression: nodes.Expression, code: str) -> Edits:
    """Replace an expression by an operation, in parentheses where its surroundings bind tighter."""
    statement = bench.statement_of(expression)
    is_owner = any(getattr(other, "owner", None) is expression for other in statement.expressions)
    parent = bench.parent_of(expression)
    is_operand = parent is not None and not isinstance(parent, nodes.Logical | nodes.Comparison)
    needs_group = (is_owner or is_operand) and not expression.parentheses
    return replace(bench, expression, f"({code})" if needs_group else code)


def replace_or_name(
    bench: Workbench, expressions: list[nodes.Expression], code: str, name: str
) -> Edits:
    """Replace equal expressions by an operation, which gets a variable if that reads better."""
    statement = bench.statement_of(expressions[0])
    is_short = fits(bench, expressions[0], code)
    is_lazy = any(isinstance(e, _EVALUATED_LATER) for e in statement.expressions)
    if is_lazy or statement.blocks or (len(expressions) == 1 and is_short):
        put = replace if operand(code) == code else replace_grouped
        return tuple(edit for e in expressions for edit in put(bench, e, code))
    name = bench.fresh_name(name)
    naming = bench.layout.insert_before(statement, [f"{name} = {code}"])
    return naming, *(edit for e in expressions for edit in replace(bench, e, name))


def fits(bench: Workbench, node: nodes.Node, code: str) -> bool:
    """Whether the node's line is still short with this code in its place."""
    source = bench.layout.source
    line = source.line(source.position(bench.layout.span(node).start)[0])
    return len(line) + len(code) - len(node.code) <= _LONGEST_LINE


def replace_with_parentheses(bench: Workbench, expression: nodes.Expression, atom: str) -> Edits:
    """Replace an expression, together with one pair of parentheses right around it."""
    span, text = bench.layout.span(expression), bench.layout.source.text
    is_grouped = expression.parentheses and text[span.start - 1] + text[span.end] == "()"
    return (Edit(Span(span.start - 1, span.end + 1) if is_grouped else span, atom),)


def drop_operand(bench: Workbench, operation: nodes.Binary, *, keep: nodes.Expression) -> Edits:
    """Reduce an operation to one of its operands."""
    whole, kept = bench.layout.span(operation), bench.layout.span(keep)
    groups = keep.parentheses
    if keep is operation.left:
        return (Edit(Span(kept.end + groups, whole.end), ""),)
    return (Edit(Span(whole.start, kept.start - groups), ""),)


def opposite(test: nodes.Expression) -> str:
    if isinstance(test, nodes.Unary) and test.operator == "not":
        return test.operand.code
    if isinstance(test, nodes.Comparison) and test.operator in _OPPOSITES:
        return f"{test.left.code} {_OPPOSITES[test.operator]} {test.right.code}"
    return f"not {operand(test.code)}"


def shifted(counter: nodes.Expression, by: int) -> str:
    """The counter plus a small number, as an operand: `(i + 1)` for `i`, and `i` for `(i + 1)`."""
    match counter:
        case nodes.Binary(operator="+" | "-" as sign, right=nodes.Literal(value=int(offset))):
            counter, by = counter.left, by + (offset if sign == "+" else -offset)
    code = counter.code
    is_sum = type(counter) is nodes.Binary and counter.operator in "+-*"
    if not by:
        return operand(code)
    if is_sum and counter.parentheses:
        code = code[1:-1]
    return f"({code} {'+' if by > 0 else '-'} {abs(by)})"
