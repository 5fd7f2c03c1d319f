"""LibCST statements to lowered ones."""

from collections.abc import Sequence

import libcst as cst
from libcst.helpers import get_full_name_for_node

from accumlint.program import nodes
from accumlint.program.lower_expressions import ExpressionLowering, operator_of

_EXITS = {"exit", "quit", "_exit"}


def lower_block(body: Sequence[cst.CSTNode]) -> list[nodes.Statement]:
    block: list[nodes.Statement] = []
    for line in body:
        for node in line.body if type(line) is cst.SimpleStatementLine else [line]:
            expression = ExpressionLowering()
            statement = _lower(node, expression)
            statement.expressions = expression.lowered
            statement.siblings = block
            block.append(_adopting_children(statement))
    return block


def _adopting_children(statement: nodes.Statement) -> nodes.Statement:
    for block in statement.blocks:
        for child in block:
            child.parent, child.siblings = statement, block
    return statement


def _suite(clause: cst.Else | cst.Finally | None) -> list[nodes.Statement]:
    return lower_block(clause.body.body) if clause else []


def _lower(node: cst.CSTNode, expression: ExpressionLowering) -> nodes.Statement:
    if isinstance(node, cst.BaseSmallStatement):
        return _simple(node, expression)
    return _compound(node, expression)


def _simple(node: cst.BaseSmallStatement, expression: ExpressionLowering) -> nodes.Statement:
    match node:
        case cst.Expr():
            value = expression(node.value)
            exits = isinstance(value, nodes.Call) and nodes.last_name(value) in _EXITS
            return nodes.Raise(node) if exits else nodes.Evaluate(node, value)
        case cst.Assign():
            targets = [expression(target.target) for target in node.targets]
            return nodes.Assign(node, targets, expression(node.value))
        case cst.AugAssign():
            operands = expression(node.target), expression(node.value)
            return nodes.AugmentedAssign(
                node, nodes.Binary(node, operator_of(node.operator), *operands)
            )
        case cst.AnnAssign(value=cst.BaseExpression() as assigned):
            annotation = expression(node.annotation.annotation)
            return nodes.Assign(node, [expression(node.target)], expression(assigned), annotation)
        case cst.Return():
            return nodes.Return(node, expression.optional(node.value))
        case cst.ImportFrom(names=cst.ImportStar()):
            return nodes.Import(node, {}, _prefix(node))
        case cst.Import() | cst.ImportFrom():
            return nodes.Import(node, _bindings(node))
        case cst.Break():
            return nodes.Break(node)
        case cst.Continue():
            return nodes.Continue(node)
        case cst.Raise():
            expression.optional(node.exc)
            return nodes.Raise(node)
        case cst.Global() | cst.Nonlocal():
            return nodes.Outer(node, [item.name.value for item in node.names])
        case cst.Del():
            return nodes.Assign(node, [expression(node.target)], nodes.Literal(node, None))
        case cst.Assert():
            expression(node.test)
    return nodes.Pass(node)


def _compound(node: cst.CSTNode, expression: ExpressionLowering) -> nodes.Statement:
    match node:
        case cst.If():
            orelse = node.orelse
            otherwise = lower_block([orelse]) if isinstance(orelse, cst.If) else _suite(orelse)
            return nodes.If(node, expression(node.test), lower_block(node.body.body), otherwise)
        case cst.FunctionDef():
            return _function(node, expression)
        case cst.For():
            header = expression(node.target), expression(node.iter)
            return nodes.For(node, lower_block(node.body.body), _suite(node.orelse), *header)
        case cst.While():
            test = expression(node.test)
            return nodes.While(node, lower_block(node.body.body), _suite(node.orelse), test)
        case cst.With():
            items = [
                (expression(item.item), expression.optional(item.asname and item.asname.name))
                for item in node.items
            ]
            return nodes.With(node, items, lower_block(node.body.body))
        case cst.Try() | cst.TryStar():
            handlers = [lower_block(handler.body.body) for handler in node.handlers]
            ending = _suite(node.orelse), _suite(node.finalbody)
            return nodes.Try(node, lower_block(node.body.body), handlers, *ending)
        case cst.ClassDef():
            bases = [expression(base.value) for base in node.bases]
            return nodes.ClassDef(node, node.name.value, bases, lower_block(node.body.body))
        case cst.Match():
            return _match(node, expression)
    return nodes.Pass(node)


def _function(node: cst.FunctionDef, expression: ExpressionLowering) -> nodes.Def:
    body = lower_block(node.body.body)
    decorations = [expression(item.decorator) for item in node.decorators]
    yields = any(
        not _is_in_a_function(statement)  # not yet adopted, so only a nested one counts
        for statement in nodes.walk(body)
        for part in statement.expressions
        if type(part) is nodes.Yield
    )
    parameters = expression.parameters(node.params)
    decorators = [decoration.last_name for decoration in decorations]
    return nodes.Def(node, node.name.value, parameters, decorators, body, yields, decorations)


def _is_in_a_function(statement: nodes.Statement) -> bool:
    """`Statement.function` keeps its answer, and must not be asked before the tree is whole."""
    outermost = [statement, *statement.ancestors()][-1]
    return outermost.parent is not None


def _match(node: cst.Match, expression: ExpressionLowering) -> nodes.Statement:
    """A chain of `if`s, each comparing the subject with one pattern."""
    subject = expression(node.subject)
    chain: list[nodes.Statement] = []
    for case in reversed(node.cases):
        pattern = case.pattern
        test: nodes.Expression = nodes.Other(case, [subject])
        if isinstance(pattern, cst.MatchValue | cst.MatchSingleton) and not case.guard:
            test = nodes.Comparison(case, "==", subject, expression(pattern.value))
        elif isinstance(pattern, cst.MatchAs) and not pattern.pattern and not case.guard:
            test = nodes.Literal(case, True)
        chain = [_adopting_children(nodes.If(case, test, lower_block(case.body.body), chain))]
    return chain[0]


def _prefix(node: cst.ImportFrom) -> str:
    module = (get_full_name_for_node(node.module) or "") if node.module else ""
    return "." * len(node.relative) + (f"{module}." if module else "")


def _bindings(node: cst.Import | cst.ImportFrom) -> dict[str, str]:
    if isinstance(node.names, cst.ImportStar):
        return {}
    if isinstance(node, cst.ImportFrom):
        prefix = _prefix(node)
        return {
            alias.evaluated_alias or alias.evaluated_name: prefix + alias.evaluated_name
            for alias in node.names
        }
    bindings = {}
    for alias in node.names:
        package = alias.evaluated_name.partition(".")[0]
        renamed = alias.evaluated_alias
        bindings[renamed or package] = alias.evaluated_name if renamed else package
    return bindings
