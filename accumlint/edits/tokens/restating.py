"""Spelling a value at another statement than the one that uses it.

    def masked_loss(logits, labels):
        mask = labels != PAD

After `loss = masked_loss(model(x), y)`, the helper's `mask` is spelt `y != PAD`.
"""

import re
from collections.abc import Iterator

from accumlint.edits.layout import Layout, Unfixable
from accumlint.edits.rewriting import operand
from accumlint.program import flow, names, nodes
from accumlint.program.flow import Flow, Use
from accumlint.program.nodes import Call, Def, Expression, Name, Statement

MOVES = ("to", "cuda", "cpu", "contiguous", "long")
RESHAPES = ("view", "reshape", "flatten", "ravel", "squeeze", "unsqueeze")
# Calls that give the same again, and change nothing. `pop` and `rand` are the kind to keep out.
_REPEATABLE = {
    *MOVES,
    *RESHAPES,
    *("float", "bool", "int", "type", "type_as", "clone", "detach", "item", "get", "len", "size"),
    *("t", "transpose", "permute", "expand_as", "ne", "eq", "gt", "ge", "lt", "logical_not"),
    *("sum", "count_nonzero", "numel", "masked_fill", "where", "masked_select", "le"),
}


class Restater:
    """`links` has the call by which each helper was entered from the function of `place`."""

    def __init__(self, layout: Layout, values: Flow, place: Statement) -> None:
        self._layout, self._flow, self._place = layout, values, place
        self.links: dict[Def, Use] = {}

    def spell(self, use: Use) -> str:
        """Code with the same value just before `place`. Raises `Unfixable` if there is none."""
        statement, expression = use
        if any(_is_unrepeatable(part) for part in flow.parts(expression)):
            raise Unfixable(f"`{expression.code}` cannot be computed a second time")
        if isinstance(expression, Name):
            return self._variable(statement, expression)
        span, text = self._layout.span(expression), self._layout.text(expression)
        for name in sorted(_variables_in(expression), key=self._layout.span, reverse=True):
            at = self._layout.span(name)
            code = operand(self._variable(statement, name))
            text = text[: at.start - span.start] + code + text[at.end - span.start :]
        if "#" in text:
            raise Unfixable(f"there is a comment within `{expression.code}`")
        return re.sub(r"\s*\\?[\r\n]\s*", " ", text)

    def origins(self, use: Use) -> list[Use]:
        """What a variable may hold. A helper's parameter holds what its one call gives it."""
        function, found = use.statement.function, self._flow.definitions(use)
        name = use.expression.name if isinstance(use.expression, Name) else ""
        if function not in self.links or name not in (p.name for p in function.parameters):
            return found
        own = [each for each in found if each.statement.function is function]
        return own if own and own == found else [*own, *self._argument(function, name)]

    def assignments(self, use: Use) -> list[Use]:
        """The `origins` that compute the value. A loop's target is not made from its loader."""
        found = [
            Use(s, s.value) if isinstance(s, nodes.AugmentedAssign) else Use(s, value)
            for s, value in self.origins(use)
            if not isinstance(s, nodes.For | nodes.With) and s is not use.statement
        ]
        onward = {use.statement, *use.statement.ancestors()}
        for last in found[-1:]:
            is_sure = onward.intersection(last.statement.following())
            if is_sure and isinstance(last.statement, nodes.AugmentedAssign):
                return [last]  # `loss /= n` stands for all that came before it
        return list(dict.fromkeys(found))

    def value_of(self, use: Use) -> Use:
        """What a variable was set to, if that is one thing. Otherwise the use itself."""
        is_plain = isinstance(use.expression, Name) and len(self.origins(use)) == 1
        for origin in self.assignments(use) if is_plain else ():
            if unpacked_at(origin, use.expression.code) is None:
                return origin
        return use

    def makers(self, value: Use) -> list[Use]:
        """The calls that made an object. A wrapper, such as `DDP(model)`, is looked into."""
        pending, calls = [value], []
        for use in pending:  # grows along assignments, arguments and wrappers
            statement, expression = use.statement, without(MOVES, use.expression)
            if expression is not use.expression:
                found = [Use(statement, expression)]
            elif isinstance(expression, Call) and not self._flow.helper_of(expression):
                calls.append(use)
                wrapped = (a for a in expression.arguments[:1] if names.model(nodes.last_name(a)))
                found = [Use(statement, model) for model in wrapped]
            else:
                found = self.origins(use)
            pending += (each for each in found if each not in pending)
        return calls

    def _argument(self, function: Def, name: str) -> Iterator[Use]:
        caller, call = self.links[function]
        assert isinstance(call, Call)
        parameter = next(p for p in function.parameters if p.name == name)
        is_receiver = parameter is function.parameters[0] and name == "self"
        if is_receiver and isinstance(call.callee, nodes.Attribute):
            if call.callee.name == function.name:  # `self.model(x)` is no call on `self`
                yield Use(caller, call.callee.owner)
        elif given := flow.argument_for(function, call, name):
            yield Use(caller, given)
        elif parameter.default and all(keyword for keyword, _ in call.keywords):
            yield Use(function, parameter.default)

    def _variable(self, statement: Statement, variable: Name) -> str:
        name, function = variable.name, statement.function
        scope = self._flow.scope_of(name, statement)
        if function is self._place.function or scope is not function or not function:
            loops = [s for s in statement.ancestors() if isinstance(s, nodes.Loop)]
            repeated = nodes.walk([loop for loop in loops if not self._place.is_inside(loop)])
            stretch = [statement, *self._flow.between(statement, self._place), *repeated]
            is_local = function is self._place.function and statement is not self._place
            if is_local and any(_changes(s, name) for s in stretch):
                raise Unfixable(f"`{name}` changes between the loss and its backward pass")
            if scope is self._flow.scope_of(name, self._place):
                return name
        elif value := self._only_value(Use(statement, variable), function):
            return value
        raise Unfixable(f"`{name}` is out of reach at the backward pass")

    def _only_value(self, use: Use, helper: Def) -> str:
        name, origins = flow.variable(use.expression), self.origins(use)
        changes = [s for s in nodes.walk(helper.body) if _changes(s, name)]
        if len(origins) != 1 or not all(_rebinds(s, name) for s in changes):
            return ""
        (origin,) = origins
        if origin.statement not in changes:
            return self.spell(origin)
        position = unpacked_at(origin, name)
        code = self.spell(Use(origin.statement, _without_moves(origin.expression)))
        return code if position is None else f"{operand(code)}[{position}]"


def unpacked_at(origin: Use, name: str) -> int | None:
    """1 for `loss` in `logits, loss = model(x, y)`."""
    match origin.statement:
        case nodes.Assign(destinations=[nodes.Display(items=items)], value=value):
            variables = list(map(flow.variable, items))
            if value is origin.expression and name in variables:
                is_late = any(isinstance(i, nodes.Starred) for i in items[: variables.index(name)])
                return variables.index(name) - (len(items) if is_late else 0)
    return None


def without(methods: tuple[str, ...], expression: Expression) -> Expression:
    """`y` for `y.to(device).view(-1)`, if those are among the methods."""
    match expression:
        case Call(callee=nodes.Attribute(owner=Name(name="torch"), name=name), arguments=[x, *_]):
            return without(methods, x) if name in methods else expression
        case Call(callee=nodes.Attribute(owner=owner, name=name)) if name in methods:
            return without(methods, owner)
    return expression


def _without_moves(expression: Expression) -> Expression:
    """`batch` for `{k: v.to(device) for k, v in batch.items()}`."""
    match expression:
        case nodes.Comprehension(
            clauses=[
                (
                    nodes.Display(items=[key, value]),
                    Call(callee=nodes.Attribute(owner=batch, name="items")),
                )
            ],
            key=Name(name=same),
        ) if same == key.code and without(MOVES, expression.element).code == value.code:
            return batch
    return expression


def spell_mapping(restater: Restater, use: Use) -> str:
    """The dictionary behind `**batch`, wherever its tensors are."""
    return restater.spell(Use(use.statement, _without_moves(without(MOVES, use.expression))))


def _is_unrepeatable(part: Expression) -> bool:
    if isinstance(part, Call):
        return part.last_name not in _REPEATABLE
    return isinstance(part, nodes.Comprehension | nodes.Walrus | nodes.Lambda | nodes.Yield)


def _variables_in(expression: Expression) -> list[Name]:
    return [part for part in flow.parts(expression) if isinstance(part, Name)]


def _changes(statement: Statement, name: str) -> bool:
    """Of `self`, only the attributes that are read matter, and those are settings."""
    roots = {re.split(r"[.\[]", key)[0] for key in flow.mutated(statement)}
    return name != "self" and name in roots


def _rebinds(statement: Statement, name: str) -> bool:
    if not isinstance(statement, nodes.Assign):
        return False
    targets = statement.targets
    items = (i for t in targets for i in (t.items if isinstance(t, nodes.Display) else [t]))
    return name in map(flow.variable, items)
