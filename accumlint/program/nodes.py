"""The lowered syntax. Each node keeps its LibCST node, for positions and text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from libcst import CSTNode

_Fact = TypeVar("_Fact")


@dataclass(eq=False, repr=False)
class Node:
    cst: CSTNode

    @cached_property
    def code(self) -> str:
        """The node's text on one line."""
        from libcst import Module  # rules import this module, and must not cost LibCST's import

        text = Module([]).code_for_node(self.cst).strip()
        return re.sub(r"(?<=[(\[])\s+|,?\s+(?=[)\]])", "", re.sub(r"\s*\\?[\r\n]\s*", " ", text))


class Expression(Node):
    @cached_property
    def last_name(self) -> str:
        match self:
            case Name(name=name) | Attribute(name=name) | Subscript(index=Literal(value=str(name))):
                return name
            case Subscript(owner=inner) | Call(callee=inner) | Starred(value=inner):
                return inner.last_name
        return ""

    @property
    def parentheses(self) -> int:
        return len(getattr(self.cst, "lpar", ()))


@dataclass(eq=False, repr=False)
class Name(Expression):
    name: str


@dataclass(eq=False, repr=False)
class Literal(Expression):
    value: int | float | str | bool | None


@dataclass(eq=False, repr=False)
class Attribute(Expression):
    owner: Expression
    name: str


@dataclass(eq=False, repr=False)
class Subscript(Expression):
    owner: Expression
    index: Expression


@dataclass(eq=False, repr=False)
class Slice(Expression):
    bounds: list[Expression]


@dataclass(eq=False, repr=False)
class Starred(Expression):
    value: Expression


@dataclass(eq=False, repr=False)
class Call(Expression):
    """A keyword without a name stands for `**mapping`."""

    callee: Expression
    arguments: list[Expression]
    keywords: list[tuple[str | None, Expression]]


@dataclass(eq=False, repr=False)
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression


class Comparison(Binary):
    pass


# The comparisons that are exactly `not` of another. `<=` is none, because of NaN.
NEGATED = {"!=": "==", "is not": "is", "not in": "in"}


class Logical(Binary):
    pass


@dataclass(eq=False, repr=False)
class Unary(Expression):
    operator: str
    operand: Expression


@dataclass(eq=False, repr=False)
class Conditional(Expression):
    test: Expression
    then: Expression
    otherwise: Expression


@dataclass(eq=False, repr=False)
class Display(Expression):
    """A list, tuple or set."""

    items: list[Expression]


@dataclass(eq=False, repr=False)
class DictDisplay(Expression):
    """An entry without a key stands for `**mapping`."""

    entries: list[tuple[Expression | None, Expression]]


@dataclass(eq=False, repr=False)
class Comprehension(Expression):
    """`clauses` pairs each target with its iterable. Filters are taken to pass."""

    clauses: list[tuple[Expression, Expression]]
    key: Expression | None
    element: Expression


@dataclass(eq=False, repr=False)
class Lambda(Expression):
    function: Def


@dataclass(eq=False, repr=False)
class Walrus(Expression):
    target: Expression
    value: Expression


@dataclass(eq=False, repr=False)
class Other(Expression):
    """Syntax with no meaning for training, whose parts are still evaluated."""

    parts: list[Expression]


class Yield(Other):
    pass


@dataclass(eq=False, repr=False)
class Statement(Node):
    """`expressions` lists every expression of the statement itself, at any depth."""

    expressions: list[Expression] = field(default_factory=list, kw_only=True)
    parent: Statement | None = field(default=None, kw_only=True)
    siblings: list[Statement] = field(default_factory=list, kw_only=True)
    facts: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def blocks(self) -> list[list[Statement]]:
        return []

    @property
    def targets(self) -> list[Expression]:
        return []

    def is_inside(self, statement: Statement | None) -> bool:
        return any(ancestor is statement for ancestor in self.ancestors())

    def ancestors(self) -> Iterator[Statement]:
        """The enclosing statements within the same function, innermost first."""
        statement = self.parent
        while statement and not isinstance(statement, Def):
            yield statement
            statement = statement.parent

    @property
    def innermost_loop(self) -> Loop | None:
        return next((s for s in self.ancestors() if isinstance(s, Loop)), None)

    @cached_property
    def function(self) -> Def | None:
        parent = self.parent
        return parent if parent is None or isinstance(parent, Def) else parent.function

    @property
    def outermost(self) -> Statement:
        """The statement at the top of the file that holds this one."""
        return self.parent.outermost if self.parent else self

    def following(self) -> list[Statement]:
        return self.siblings[self.siblings.index(self) + 1 :]


@dataclass(eq=False, repr=False)
class Evaluate(Statement):
    value: Expression


@dataclass(eq=False, repr=False)
class Assign(Statement):
    destinations: list[Expression]
    value: Expression
    annotation: Expression | None = None

    @property
    def targets(self) -> list[Expression]:
        return self.destinations


@dataclass(eq=False, repr=False)
class AugmentedAssign(Statement):
    value: Binary

    @property
    def targets(self) -> list[Expression]:
        return [self.value.left]


@dataclass(eq=False, repr=False)
class If(Statement):
    test: Expression
    then: list[Statement]
    otherwise: list[Statement]

    @property
    def blocks(self) -> list[list[Statement]]:
        return [self.then, self.otherwise]


@dataclass(eq=False, repr=False)
class Loop(Statement):
    body: list[Statement]
    otherwise: list[Statement]

    @property
    def blocks(self) -> list[list[Statement]]:
        return [self.body, self.otherwise]


@dataclass(eq=False, repr=False)
class For(Loop):
    target: Expression
    iterable: Expression

    @property
    def targets(self) -> list[Expression]:
        return [self.target]


@dataclass(eq=False, repr=False)
class While(Loop):
    test: Expression


@dataclass(eq=False, repr=False)
class With(Statement):
    items: list[tuple[Expression, Expression | None]]
    body: list[Statement]

    @property
    def blocks(self) -> list[list[Statement]]:
        return [self.body]

    @property
    def targets(self) -> list[Expression]:
        return [target for _, target in self.items if target]


@dataclass(eq=False, repr=False)
class Try(Statement):
    body: list[Statement]
    handlers: list[list[Statement]]
    otherwise: list[Statement]
    final: list[Statement]

    @property
    def blocks(self) -> list[list[Statement]]:
        return [self.body, *self.handlers, self.otherwise, self.final]


@dataclass(eq=False, repr=False)
class Return(Statement):
    value: Expression | None


class Break(Statement):
    pass


class Continue(Statement):
    pass


class Raise(Statement):
    pass


JUMPS = (Break, Continue, Return, Raise)


class Pass(Statement):
    pass


@dataclass(eq=False, repr=False)
class Import(Statement):
    """Maps each bound name to the dotted path that it stands for. `star` starts all such paths."""

    bindings: dict[str, str]
    star: str = ""


@dataclass(eq=False, repr=False)
class Outer(Statement):
    """A `global` or `nonlocal` declaration."""

    names: list[str]


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Expression | None
    annotation: Expression | None
    star: str


@dataclass(eq=False, repr=False)
class Def(Statement):
    """`decorators` has the last name of each of the `decorations`, outermost first."""

    name: str
    parameters: list[Parameter]
    decorators: list[str]
    body: list[Statement]
    is_generator: bool
    decorations: list[Expression] = field(default_factory=list)

    @property
    def blocks(self) -> list[list[Statement]]:
        return [self.body]


@dataclass(eq=False, repr=False)
class ClassDef(Statement):
    name: str
    bases: list[Expression]
    body: list[Statement]

    @property
    def blocks(self) -> list[list[Statement]]:
        return [self.body]


def kept(work_out: Callable[[Statement], _Fact]) -> Callable[[Statement], _Fact]:
    """Keeps a fact on its statement, which the versions of a file share. Do not change it."""
    name = f"{work_out.__module__}.{work_out.__name__}"

    @wraps(work_out)
    def fact(statement: Statement) -> _Fact:
        known: dict[str, _Fact] = statement.facts
        if name not in known:
            known[name] = work_out(statement)
        return known[name]

    return fact


def walk(block: list[Statement]) -> Iterator[Statement]:
    """Every statement in a block, at any depth, in the order of the text."""
    pending = block[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        for inner in statement.blocks[::-1]:
            pending += inner[::-1]


def last_name(expression: Expression | None) -> str:
    """What a reader would call the value: `b` for `a.b`, `a["b"]`, `b[i]` and `b()`."""
    return expression.last_name if expression else ""


def dotted_name(expression: Expression) -> str:
    """`a.b.c` for a chain of attributes. It starts with a dot if its root is not a name."""
    if isinstance(expression, Attribute):
        return f"{dotted_name(expression.owner)}.{expression.name}"
    return expression.name if isinstance(expression, Name) else ""


@kept
def assigned_names(statement: Statement) -> set[str]:
    """The last name of everything that the statement itself assigns to."""
    names, pending = set(), list(statement.targets)
    while pending:
        target = pending.pop()
        if isinstance(target, Display):
            pending.extend(target.items)
        else:
            names.add(last_name(target))
    names.update(last_name(e.target) for e in statement.expressions if isinstance(e, Walrus))
    return names


@kept
def mentioned_names(statement: Statement) -> set[str]:
    """The variables and attributes that the statement itself reads or writes."""
    return {e.name for e in statement.expressions if isinstance(e, Name | Attribute)}
