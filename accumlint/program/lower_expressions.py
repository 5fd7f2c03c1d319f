"""LibCST expressions to lowered ones, by hand: a LibCST visitor is 25 times slower."""

from collections.abc import Iterator, Sequence

import libcst as cst

from accumlint.program import nodes

_CONSTANTS = {"True": True, "False": False, "None": None}
_OPERATORS = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "BitAnd": "&",
    "BitOr": "|",
    "Minus": "-",
    "Not": "not",
    "And": "and",
    "Or": "or",
    "Equal": "==",
    "NotEqual": "!=",
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
    "Is": "is",
    "IsNot": "is not",
    "In": "in",
    "NotIn": "not in",
}


def operator_of(operator: cst.CSTNode) -> str:
    name = type(operator).__name__.removesuffix("Assign")
    return _OPERATORS.get(name, name)


class ExpressionLowering:
    """Lowers the expressions of one statement, and lists them in `lowered`."""

    def __init__(self) -> None:
        self.lowered: list[nodes.Expression] = []

    def __call__(self, node: cst.CSTNode) -> nodes.Expression:
        expression = self._lower(node)
        self.lowered.append(expression)
        return expression

    def optional(self, node: cst.CSTNode | None) -> nodes.Expression | None:
        return None if node is None else self(node)

    def parameters(self, node: cst.Parameters) -> list[nodes.Parameter]:
        listed = [*node.posonly_params, *node.params, node.star_arg]
        listed += [*node.kwonly_params, node.star_kwarg]  # type: ignore[list-item]
        return [
            nodes.Parameter(
                parameter.name.value,
                self.optional(parameter.default),
                self.optional(parameter.annotation and parameter.annotation.annotation),
                parameter.star if isinstance(parameter.star, str) else "",
            )
            for parameter in listed
            if isinstance(parameter, cst.Param)
        ]

    def _lower(self, node: cst.CSTNode) -> nodes.Expression:
        # LibCST's nodes are abstract base classes, on which `isinstance` and `match` are slow.
        lower = getattr(self, f"_{type(node).__name__.lower()}", None)
        return lower(node) if lower else nodes.Other(node, [])

    def _name(self, node: cst.Name) -> nodes.Expression:
        if node.value in _CONSTANTS:
            return nodes.Literal(node, _CONSTANTS[node.value])
        return nodes.Name(node, node.value)

    def _integer(self, node: cst.Integer) -> nodes.Expression:
        too_long_to_count = len(node.value) > 18
        return (
            nodes.Other(node, []) if too_long_to_count else nodes.Literal(node, int(node.value, 0))
        )

    def _float(self, node: cst.Float) -> nodes.Expression:
        return nodes.Literal(node, float(node.value))

    def _simplestring(self, node: cst.SimpleString) -> nodes.Expression:
        return nodes.Literal(node, node.raw_value)

    def _formattedstring(self, node: cst.FormattedString) -> nodes.Expression:
        fields = [part for part in node.parts if isinstance(part, cst.FormattedStringExpression)]
        return nodes.Other(node, [self(field.expression) for field in fields])

    def _concatenatedstring(self, node: cst.ConcatenatedString) -> nodes.Expression:
        return nodes.Other(node, [self(node.left), self(node.right)])

    def _attribute(self, node: cst.Attribute) -> nodes.Expression:
        return nodes.Attribute(node, self(node.value), node.attr.value)

    def _subscript(self, node: cst.Subscript) -> nodes.Expression:
        owner = self(node.value)
        indexes = [self(element.slice) for element in node.slice]
        return nodes.Subscript(
            node, owner, indexes[0] if len(indexes) == 1 else nodes.Display(node, indexes)
        )

    def _index(self, node: cst.Index) -> nodes.Expression:
        return self._lower(node.value)

    def _slice(self, node: cst.Slice) -> nodes.Expression:
        bounds = (node.lower, node.upper, node.step)
        return nodes.Slice(node, [self(bound) for bound in bounds if bound])

    def _call(self, node: cst.Call) -> nodes.Expression:
        call = nodes.Call(node, self(node.func), [], [])
        for argument in node.args:
            value = self(argument.value)
            if argument.keyword or argument.star == "**":
                call.keywords.append((argument.keyword.value if argument.keyword else None, value))
            else:
                call.arguments.append(nodes.Starred(argument, value) if argument.star else value)
        return call

    def _binaryoperation(self, node: cst.BinaryOperation) -> nodes.Expression:
        return nodes.Binary(node, operator_of(node.operator), self(node.left), self(node.right))

    def _booleanoperation(self, node: cst.BooleanOperation) -> nodes.Expression:
        return nodes.Logical(node, operator_of(node.operator), self(node.left), self(node.right))

    def _unaryoperation(self, node: cst.UnaryOperation) -> nodes.Expression:
        return nodes.Unary(node, operator_of(node.operator), self(node.expression))

    def _comparison(self, node: cst.Comparison) -> nodes.Expression:
        left = self(node.left)
        links: list[nodes.Expression] = []
        for link in node.comparisons:
            right = self(link.comparator)
            links.append(nodes.Comparison(node, operator_of(link.operator), left, right))
            left = right
        chain = links[0]
        for comparison in links[1:]:
            chain = nodes.Logical(node, "and", chain, comparison)
        return chain

    def _ifexp(self, node: cst.IfExp) -> nodes.Expression:
        return nodes.Conditional(node, self(node.test), self(node.body), self(node.orelse))

    def _tuple(self, node: cst.Tuple | cst.List | cst.Set) -> nodes.Expression:
        return nodes.Display(node, [self(element) for element in node.elements])

    _list = _set = _tuple

    def _element(self, node: cst.Element) -> nodes.Expression:
        return self._lower(node.value)

    def _starredelement(self, node: cst.StarredElement) -> nodes.Expression:
        return nodes.Starred(node, self(node.value))

    def _dict(self, node: cst.Dict) -> nodes.Expression:
        return nodes.DictDisplay(node, list(self._entries(node.elements)))

    def _entries(
        self, elements: Sequence[cst.BaseDictElement]
    ) -> Iterator[tuple[nodes.Expression | None, nodes.Expression]]:
        for element in elements:
            key = element.key if isinstance(element, cst.DictElement) else None
            yield self.optional(key), self(element.value)

    def _listcomp(self, node: cst.ListComp | cst.SetComp | cst.GeneratorExp) -> nodes.Expression:
        return nodes.Comprehension(node, self._clauses(node.for_in), None, self(node.elt))

    _setcomp = _generatorexp = _listcomp

    def _dictcomp(self, node: cst.DictComp) -> nodes.Expression:
        clauses = self._clauses(node.for_in)
        return nodes.Comprehension(node, clauses, self(node.key), self(node.value))

    def _clauses(
        self, clause: cst.CompFor | None
    ) -> list[tuple[nodes.Expression, nodes.Expression]]:
        clauses = []
        while clause:
            clauses.append((self(clause.target), self(clause.iter)))
            for condition in clause.ifs:
                self(condition.test)  # never replayed, but fixes must see the names it reads
            clause = clause.inner_for_in
        return clauses

    def _lambda(self, node: cst.Lambda) -> nodes.Expression:
        parameters = self.parameters(node.params)
        first = len(self.lowered)
        result = nodes.Return(node, self(node.body), expressions=self.lowered[first:])
        result.siblings = [result]
        result.parent = nodes.Def(node, "<lambda>", parameters, [], result.siblings, False)
        return nodes.Lambda(node, result.parent)

    def _namedexpr(self, node: cst.NamedExpr) -> nodes.Expression:
        return nodes.Walrus(node, self(node.target), self(node.value))

    def _await(self, node: cst.Await) -> nodes.Expression:
        return self._lower(node.expression)

    def _yield(self, node: cst.Yield) -> nodes.Expression:
        value = node.value.item if isinstance(node.value, cst.From) else node.value
        return nodes.Yield(node, [self(value)] if value else [])
