"""What a fix has to work with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from accumlint.edits.layout import Layout, Unfixable
from accumlint.program import nodes
from accumlint.program.effects import Effects
from accumlint.text.findings import Edit
from accumlint.timeline.timeline import Timeline

Edits = tuple[Edit, ...]


@dataclass(frozen=True)
class Workbench:
    """`timelines` has every replay of the file: a fix must suit all that it touches.

    `refusals` collects the reasons for which candidates could not be built.
    """

    layout: Layout
    effects: Effects
    timelines: list[Timeline]
    refusals: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Go on to the next candidate if this one cannot be built."""
        try:
            yield
        except Unfixable as reason:
            self.refusals.extend(reason.args)

    def statement_of(self, expression: nodes.Node) -> nodes.Statement:
        for statement in self.effects.statements:
            is_augmented = isinstance(statement, nodes.AugmentedAssign)
            if expression in statement.expressions or (
                is_augmented and expression.cst is statement.cst
            ):
                return statement
        raise Unfixable

    def parent_of(self, expression: nodes.Expression) -> nodes.Expression | None:
        """The operation that has this expression as an operand."""
        for candidate in self.statement_of(expression).expressions:
            if isinstance(candidate, nodes.Binary) and expression in (
                candidate.left,
                candidate.right,
            ):
                return candidate
            if isinstance(candidate, nodes.Unary) and expression is candidate.operand:
                return candidate
        return None

    def readers_of(self, name: str, beside: nodes.Statement) -> list[nodes.Statement]:
        """The statements that mention a name, within the function whose variable it is, if any."""
        scope = self.effects.flow.scope_of(name, beside)
        statements = nodes.walk(scope.body) if scope else self.effects.statements
        return [statement for statement in statements if name in nodes.mentioned_names(statement)]

    def binds(self, name: str) -> bool:
        """Whether the file uses the name for a variable, a parameter, a definition or an import."""
        return any(
            name in getattr(statement, "bindings", ())
            or name == getattr(statement, "name", None)
            or any(parameter.name == name for parameter in getattr(statement, "parameters", ()))
            or any(isinstance(e, nodes.Name) and e.name == name for e in statement.expressions)
            for statement in self.effects.statements
        )

    def fresh_name(self, wanted: str) -> str:
        number, name = 1, wanted
        while self.binds(name):
            number += 1
            name = f"{wanted}_{number}"
        return name
