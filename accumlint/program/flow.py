"""Reads and writes: where the file's values come from, and who uses them.

A variable is known by its text, such as `loss`, `self.step` or `stats['norm']`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from accumlint.program import nodes
from accumlint.program.nodes import Call, Def, Expression, Statement

_MUTATORS = {"append", "extend", "add", "update", "clear", "pop", "insert", "setattr"}


class Use(NamedTuple):
    statement: Statement
    expression: Expression


class Flow:
    """Only a plain assignment to a local name hides earlier ones. Any other may reach any use."""

    def __init__(self, statements: list[Statement]) -> None:
        self.statements = statements
        self.order = {statement: index for index, statement in enumerate(statements)}
        self._functions: dict[tuple[bool, str], list[Def]] = defaultdict(list)
        for function in (s for s in statements if isinstance(s, Def)):
            is_method = isinstance(function.parent, nodes.ClassDef)
            self._functions[is_method, function.name].append(function)
        self._writers: dict[str, list[Statement]] = defaultdict(list)
        self._callers: dict[Def, list[tuple[Statement, Call]]] = defaultdict(list)
        for statement in self.statements:
            for key in written(statement):
                self._writers[key].append(statement)
            for call in calls(statement):
                for function in self._namesakes(call):
                    self._callers[function].append((statement, call))

    def helper_of(self, call: Call) -> Def | None:
        """The file's only function that `name()` or `self.name()` can mean."""
        is_direct = variable(call.callee).removeprefix("self.").isidentifier()
        found = self._namesakes(call) if is_direct else []
        return found[0] if len(found) == 1 else None

    def helpers(self, statement: Statement) -> list[tuple[Call, Def]]:
        return [(call, helper) for call in calls(statement) if (helper := self.helper_of(call))]

    def within(self, block: Iterable[Statement]) -> list[Statement]:
        """The statements of a block at any depth, and those of the helpers that it calls."""
        found = list(nodes.walk(list(block)))
        entered: set[Def] = set()
        for statement in found:  # grows with each helper
            for _, helper in self.helpers(statement):
                if helper not in entered:
                    entered.add(helper)
                    found += nodes.walk(helper.body)
        return found

    def definitions(self, use: Use) -> list[Use]:
        """The values that a variable may hold. For a function or a call, those that it returns."""
        statement, expression = use
        if isinstance(expression, Call):
            helper = self.helper_of(expression)
            return _returned(helper) if helper else []
        key = variable(expression)
        if not key.isidentifier():
            return [value for writer in self._writers.get(key, ()) for value in _given(writer, key)]
        scope, found = statement.function, list[Use]()
        while True:
            writers = [s for s in self._writers.get(key, ()) if _home(s, key) is scope]
            is_set = False
            if scope is statement.function:
                writers, is_set = _reaching(writers, statement, key)
            found += (value for writer in writers for value in _given(writer, key))
            if not is_set and scope and any(p.name == key for p in scope.parameters):
                return found + self._arguments(scope, key)
            if writers or not scope:
                break
            scope = scope.function
        functions = self._functions.get((False, key), [])
        return found or [value for function in functions for value in _returned(function)]

    def trace(self, roots: Iterable[Use], follows: Callable[[Use, Use], bool]) -> Iterator[Use]:
        """All that the roots are computed from, by way of the definitions that `follows` admits."""
        pending, seen = list(roots), set()
        while pending:
            statement, root = pending.pop()
            for use in (Use(statement, part) for part in parts(root)):
                if use not in seen:
                    seen.add(use)
                    yield use
                    pending += (found for found in self.definitions(use) if follows(use, found))

    def readers(self, key: str, beside: Statement) -> list[Use]:
        """Where the variable that a statement names is read."""
        scope = self.scope_of(key, beside) if key.isidentifier() else None
        return [
            Use(statement, expression)
            for statement in (nodes.walk(scope.body) if scope else self.statements)
            for expression in statement.expressions
            if variable(expression) == key and expression not in statement.targets
        ]

    def writers(self, key: str, beside: Statement) -> list[Statement]:
        """Where the variable that a statement names is set."""
        found = self._writers.get(key, [])
        if not key.isidentifier():
            return found
        return [s for s in found if _home(s, key) is self.scope_of(key, beside)]

    def scope_of(self, name: str, beside: Statement) -> Def | None:
        """The function whose variable a statement means by a name, or None for a global."""
        scope = _home(beside, name)
        while scope and not (
            any(parameter.name == name for parameter in scope.parameters)
            or any(_home(s, name) is scope for s in self._writers.get(name, ()))
        ):
            scope = scope.function
        return scope

    def is_bound(self, name: str, use: Statement) -> bool:
        """Whether a parameter, a definition or an earlier assignment gives the name a value."""
        scope = self.scope_of(name, use)
        if scope and any(parameter.name == name for parameter in scope.parameters):
            return True
        writers = self.writers(name, use)
        if writers:
            is_outer = scope is not use.function
            return is_outer or any(self.order[writer] < self.order[use] for writer in writers)
        return any(
            name in getattr(s, "bindings", ()) or name == getattr(s, "name", None)
            for s in self.statements
        )

    def between(self, first: Statement, second: Statement) -> list[Statement]:
        """The statements that stand between two others in the text."""
        if first not in self.order or second not in self.order:
            return []
        start, end = sorted((self.order[first], self.order[second]))
        return self.statements[start + 1 : end]

    def _namesakes(self, call: Call) -> list[Def]:
        is_method = isinstance(call.callee, nodes.Attribute)
        return self._functions.get((is_method, nodes.last_name(call)), [])

    def _arguments(self, function: Def, name: str) -> list[Use]:
        given = ((s, argument_for(function, call, name)) for s, call in self._callers[function])
        return [Use(statement, argument) for statement, argument in given if argument]


def argument_for(function: Def, call: Call, name: str) -> Expression | None:
    names = [parameter.name for parameter in function.parameters]
    if isinstance(function.parent, nodes.ClassDef) and "staticmethod" not in function.decorators:
        names = names[1:]
    return dict([*zip(names, call.arguments, strict=False), *call.keywords]).get(name)


def variable(expression: Expression | None) -> str:
    """`a`, `a.b` or `a['b']`, and "" for anything that is not a variable."""
    match expression:
        case nodes.Name(name=name):
            return name
        case nodes.Attribute(owner=owner, name=name):
            return variable(owner) and f"{variable(owner)}.{name}"
        case nodes.Subscript(owner=owner, index=nodes.Literal(value=index)):
            return variable(owner) and f"{variable(owner)}[{index!r}]"
    return ""


def parts(expression: Expression) -> Iterator[Expression]:
    """The expression and all that is inside it, outermost first."""
    yield expression
    for child in children(expression):
        yield from parts(child)


def children(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, nodes.Lambda):
        return (value for _, value in _returned(expression.function))
    return _expressions_in(list(vars(expression).values()))


def conjuncts(test: Expression) -> list[Expression]:
    """The conditions that `and` joins."""
    if isinstance(test, nodes.Logical) and test.operator == "and":
        return [*conjuncts(test.left), *conjuncts(test.right)]
    return [test]


def earlier_in_pass(statement: Statement) -> list[Statement]:
    """What stands above it, and above the blocks around it, within its innermost loop."""
    loop = statement.innermost_loop
    way = takewhile(lambda s: s is not loop, (statement, *statement.ancestors()))
    return [s for each in way for s in each.siblings[: each.siblings.index(each)]]


def is_set_in_pass(use: Use) -> bool:
    key = variable(use.expression)
    return any(_surely_sets(earlier, key) for earlier in earlier_in_pass(use.statement))


def parent_of(use: Use) -> Expression | None:
    return next((e for e in use.statement.expressions if use.expression in children(e)), None)


@nodes.kept
def uses(statement: Statement) -> list[Use]:
    """The outermost expressions that the statement itself reads."""
    inner = {child for expression in statement.expressions for child in children(expression)}
    is_augmented = isinstance(statement, nodes.AugmentedAssign)
    return [
        Use(statement, expression)
        for expression in statement.expressions
        if expression not in inner and (is_augmented or expression not in statement.targets)
    ]


@nodes.kept
def calls(statement: Statement) -> list[Call]:
    return [expression for expression in statement.expressions if isinstance(expression, Call)]


def inputs(call: Call) -> list[Expression]:
    return [*call.arguments, *(value for _, value in call.keywords)]


def read(statement: Statement) -> set[str]:
    return {variable(part) for _, root in uses(statement) for part in parts(root)} - {"", "self"}


@nodes.kept
def written(statement: Statement) -> set[str]:
    """The variables that the statement itself sets, or stores into."""
    walruses = [e.target for e in statement.expressions if isinstance(e, nodes.Walrus)]
    return {key for target in (*statement.targets, *walruses) for key in stored_in(target)}


def stored_in(target: Expression) -> list[str]:
    if isinstance(target, nodes.Display | nodes.Starred):
        return [key for item in children(target) for key in stored_in(item)]
    if not variable(target) and isinstance(target, nodes.Subscript | nodes.Attribute):
        return stored_in(target.owner)
    return [variable(target)]


def changed(statement: Statement) -> set[str]:
    """What is `written`, and the object whose method the statement calls for its effect."""
    match statement:
        case nodes.Evaluate(value=Call(callee=nodes.Attribute(owner=owner))):
            return set(stored_in(owner)) - {"", "self"}
    return written(statement)


@nodes.kept
def mutated(statement: Statement) -> set[str]:
    """What is `written`, and the container or tensor that the statement changes in place."""
    method = nodes.last_name(statement.value) if isinstance(statement, nodes.Evaluate) else ""
    return changed(statement) if method in _MUTATORS or method.endswith("_") else written(statement)


def last_part(key: str) -> str:
    """`step` for `step`, `self.step` and `state['step']`."""
    return key if key.isidentifier() else "".join(re.findall(r"[^\W\d]\w*", key)[-1:])


@nodes.kept
def yields(statement: Statement) -> bool:
    return any(isinstance(expression, nodes.Yield) for expression in statement.expressions)


def addend(statement: Statement) -> Expression | None:
    """The `k` of `x += k` and `x = x + k`."""
    match statement:
        case nodes.AugmentedAssign(value=nodes.Binary(operator="+", right=amount)):
            return amount
        case nodes.Assign(destinations=[total], value=nodes.Binary(operator="+") as value):
            return value.right if value.left.code == total.code else None
    return None


def _expressions_in(value: object) -> Iterator[Expression]:
    if isinstance(value, Expression):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _expressions_in(item)


def _returned(function: Def) -> list[Use]:
    exits = (s for s in nodes.walk(function.body) if isinstance(s, nodes.Return))
    return [Use(s, s.value) for s in exits if s.value and s.function is function]


def _reaching(writers: list[Statement], use: Statement, name: str) -> tuple[list[Statement], bool]:
    """The writers whose value may reach a statement, and whether one of them surely has run."""
    passed: set[Statement] = {s for s in writers if s.function is not use.function}
    for statement in (use, *use.ancestors()):
        if statement is not use and name in written(statement):
            return [s for s in writers if s in passed or s is statement], True
        if isinstance(statement, nodes.While) or (
            statement is not use and isinstance(statement, nodes.For)
        ):
            passed.update(nodes.walk([statement]))
        for earlier in reversed(statement.siblings[: statement.siblings.index(statement)]):
            passed.update(nodes.walk([earlier]))
            if _surely_sets(earlier, name):
                return [s for s in writers if s in passed], True
    return [s for s in writers if s in passed], False


def _surely_sets(statement: Statement, name: str) -> bool:
    if isinstance(statement, nodes.If | nodes.With):
        return all(any(_surely_sets(s, name) for s in block) for block in statement.blocks)
    targets = statement.targets if isinstance(statement, nodes.Assign) else []
    items = (item for t in targets for item in (t.items if isinstance(t, nodes.Display) else [t]))
    return name in map(variable, items)


def _given(writer: Statement, key: str) -> list[Use]:
    match writer:
        case nodes.Assign(destinations=[nodes.Display(items=names)], value=nodes.Display() as row):
            pairs = zip(names, row.items, strict=False)
            if len(names) == len(row.items):
                return [Use(writer, value) for name, value in pairs if key in stored_in(name)]
    return uses(writer)


def _home(statement: Statement, name: str) -> Def | None:
    """The function to which a name belongs that the statement assigns to."""
    function = statement.function
    declarations = (s for s in (function.body if function else ()) if isinstance(s, nodes.Outer))
    if function and any(name in declaration.names for declaration in declarations):
        return function.function
    return function
