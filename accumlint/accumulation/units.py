"""Keeping the numbers that steer training in updates.

With batches N times smaller, the loop's index and the loader's length grow N times. Wherever they,
or the batch size, reach a schedule, a budget or a periodic test, they are converted back.
"""

from collections.abc import Iterable
from enum import Enum, auto

from accumlint.accumulation import vocabulary
from accumlint.accumulation.batches import BatchSource, is_loader_length
from accumlint.accumulation.cadence import Cadence, is_handoff
from accumlint.accumulation.guards import GuardPlan
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.program import names, nodes
from accumlint.program.flow import (
    Use,
    calls,
    children,
    inputs,
    parent_of,
    parts,
    uses,
    variable,
)
from accumlint.program.nodes import Call, Expression, Statement, last_name
from accumlint.timeline.events import Step, only

_PRODUCTS = ("*", "/", "//")


class Unit(Enum):
    INDEX = auto()
    LENGTH = auto()
    BATCH_SIZE = auto()


class Units:
    """`converted` has the expressions to rewrite, and `reached` all that steers training."""

    def __init__(
        self, loop: PlainLoop, batches: BatchSource, cadence: Cadence, plan: GuardPlan
    ) -> None:
        self._loop, self._batches, self._cadence, self._flow = loop, batches, cadence, loop.flow
        self.converted: dict[Use, Unit] = {}
        self.reached: set[Use] = set()
        self._loaders = self._aliases_of_loader()
        header = loop.statement
        for outer in (*([header] if batches.has_own_fetch else []), *header.ancestors()):
            self.convert(uses(outer) if isinstance(outer, nodes.Loop) else [])
        for step in only(Step, loop.all_events):
            if step.spelling and step.at.statement in loop.scope:
                self.convert([Use(step.at.statement, step.spelling)])
        guarded = {s for guard in plan.guards for s in guard.statements}
        for statement in loop.scope:
            self._convert_in(statement, is_guarded=statement in guarded)

    def convert(self, roots: Iterable[Use]) -> None:
        pending = list(roots)
        while pending:
            use = pending.pop()
            if use in self.reached:
                continue
            self.reached.add(use)
            if unit := self._unit_of(use):
                self.converted[use] = unit
            elif not self._counts_samples(use):
                pending += (Use(use.statement, child) for child in children(use.expression))
                pending += self._definitions(use)

    def is_length(self, use: Use) -> bool:
        """Whether it is the loader's length, or a variable that holds just that."""
        expression, batches = use.expression, self._batches
        if isinstance(expression, Call):
            is_own = last_name(expression) == "len" and any(
                value.code in self._loaders for value in expression.arguments
            )
            return is_own or is_loader_length(expression) or expression.code == batches.length
        if not variable(expression) or expression in use.statement.targets:
            return False
        found = self._flow.definitions(use)
        is_alias = bool(found) and all(
            isinstance(value.expression, Call) and self.is_length(value) for value in found
        )
        return is_alias or variable(expression) == batches.length

    def _convert_in(self, statement: Statement, *, is_guarded: bool) -> None:
        cadence, batches = self._cadence, self._batches
        picks_data = not batches.has_own_fetch and batches.index in batches.targets
        if cadence.is_paced(statement):
            if not (picks_data and batches.feeding.intersection(nodes.walk([statement]))):
                self.convert(uses(statement))
        elif cadence.steers(statement) or (is_guarded and cadence.is_unread_call(statement)):
            self._require_known_unit(statement)
            self.convert(uses(statement))
        elif statement in batches.feeding and not picks_data and not batches.has_own_fetch:
            self._convert_in_loss(statement)
        elif _saves_or_evaluates(statement) and not batches.has_own_fetch:
            indexes = (Use(statement, e) for e in statement.expressions)
            self.convert(use for use in indexes if cadence.is_index(use) and is_guarded)

    def _convert_in_loss(self, statement: Statement) -> None:
        """A weight that warms up is converted. What else a loss does with the index is unknown."""
        cadence = self._cadence
        own = [Use(statement, expression) for expression in statement.expressions]
        if not cadence.reads_data(statement):
            behind = list(cadence.numbers_behind(own))
            if any(map(cadence.is_index, behind)) or cadence.counts_updates(own):
                self._require_known_unit(statement)
                self.convert(uses(statement))
        elif statement not in self._loop.carriers:
            for use in own:
                if cadence.is_index(use) or self.is_length(use):
                    raise self._loop.refusal(
                        statement, f"the loss depends on `{use.expression.code}`, which would grow"
                    )

    def _require_known_unit(self, statement: Statement) -> None:
        """A table or an unread function may itself have been sized by the loader."""
        loop, cadence = self._loop, self._cadence
        for use in cadence.numbers_behind(uses(statement)):
            expression = use.expression
            if isinstance(expression, nodes.Subscript):
                given = [expression.index]
            elif isinstance(expression, Call) and is_handoff(expression):
                given = [] if self._flow.helper_of(expression) else inputs(expression)
            else:
                continue
            behind = list(cadence.numbers_behind(Use(use.statement, value) for value in given))
            is_saved = "save" in last_name(expression) or "checkpoint" in last_name(expression)
            if any(map(cadence.is_index, behind)) and not (
                is_saved or self._is_relative(behind, given)
            ):
                raise loop.refusal(
                    use.statement,
                    f"`{last_name(expression)}` is given the batch's number,"
                    " and whether it expects batches or updates is not in sight",
                )

    def _is_relative(self, behind: list[Use], given: list[Expression]) -> bool:
        """Whether the index comes as a fraction of the epoch, or together with its length."""
        for statement, expression in behind:
            if isinstance(expression, nodes.Binary) and expression.operator == "/":
                if any(self.is_length(Use(statement, part)) for part in parts(expression.right)):
                    return True
            elif expression in given and self.is_length(Use(statement, expression)):
                return True
        return False

    def _unit_of(self, use: Use) -> Unit | None:
        if self._cadence.is_index(use) and not self._batches.has_own_fetch:
            return Unit.INDEX
        if self.is_length(use):
            return Unit.LENGTH
        if variable(use.expression) and vocabulary.batch_size(last_name(use.expression)):
            parent = parent_of(use)
            is_factor = isinstance(parent, nodes.Binary) and parent.operator in _PRODUCTS
            return Unit.BATCH_SIZE if is_factor else None
        return None

    def _counts_samples(self, use: Use) -> bool:
        """The index times the batch size stays what it was."""
        statement, product = use
        if self._batches.has_own_fetch or getattr(product, "operator", "") != "*":
            return False
        inner = [Use(statement, part) for part in parts(product)]
        spelled = (last_name(part) for _, part in inner if not self.is_length(Use(statement, part)))
        has_size = any(vocabulary.batch_size(name) or vocabulary.size(name) for name in spelled)
        lengths = any(map(self.is_length, inner))
        return has_size and not lengths and any(map(self._cadence.is_index, inner))

    def _definitions(self, use: Use) -> list[Use]:
        name = last_name(use.expression)
        kinds = (names.model, names.loader, names.loaders, names.dataset, vocabulary.batch_size)
        if variable(use.expression) and any(is_kind(name) for is_kind in kinds):
            return []
        if self._counts_what_it_sees(use):
            return []
        found = self._flow.definitions(use)
        if not found and variable(use.expression) and vocabulary.batches_per_epoch(name):
            self._require_in_sight(use)
        header = self._loop.statement
        return [f for f in found if f.statement is not header and not self._cadence.is_data([f])]

    def _counts_what_it_sees(self, use: Use) -> bool:
        """Whether it is a count of samples that each micro-batch raises."""
        found = self._flow.definitions(use) if variable(use.expression) else []
        return any(
            s in self._loop.scope
            and isinstance(s, nodes.AugmentedAssign)
            and s not in self._cadence.state
            for s, _ in found
        )

    def _require_in_sight(self, use: Use) -> None:
        parent = parent_of(use)
        is_called = isinstance(parent, Call) and parent.callee is use.expression
        if use.statement in self._loop.scope and not (self._batches.has_own_fetch or is_called):
            raise self._loop.refusal(
                use.statement,
                f"whether `{use.expression.code}` grows with the loader's length is not in sight",
            )

    def _aliases_of_loader(self) -> set[str]:
        loader = self._batches.loader
        if not loader:
            return set()
        origins = self._loop.origins(Use(self._loop.statement, loader))
        return {loader.code, *(alias.code for _, alias in origins if variable(alias))}


def _saves_or_evaluates(statement: Statement) -> bool:
    return any(names.model(last_name(value)) for call in calls(statement) for value in inputs(call))
