"""The imported code that training depends on although it does not train itself.

That is what makes an optimizer, a scheduler, a loss or a loader that is started by hand, and what a
guard calls.
"""

from collections.abc import Iterator

from accumlint.program import flow, names, nodes
from accumlint.program.flow import Flow, Use
from accumlint.program.nodes import Expression, Statement

_TRAINING_CALLS = {"backward", "manual_backward", "step", "zero_grad"}
_MODEL_METHODS = {"parameters", "named_parameters", "train", "eval"}


class Needs:
    """`trainers` spells the imported functions that are known to train."""

    def __init__(self, statements: list[Statement], trainers: set[str]) -> None:
        self._values = Flow(statements)
        self._calls = [
            Use(statement, call)
            for statement in statements
            for call in flow.calls(statement)
            if _is_training(call)
            or (nodes.dotted_name(call.callee) in trainers and statement.innermost_loop)
        ]
        self._training = [use.statement for use in self._calls]

    def calls_in_training(self, *, given_a_loss: bool = False) -> Iterator[Expression]:
        """The callees in the loops and the helpers that train, and the makers of their objects."""
        scopes = dict.fromkeys(s.innermost_loop or s.function or s for s in self._training)
        for statement in self._values.within(scopes):
            calls = (c for c in flow.calls(statement) if _takes_a_loss(c) or not given_a_loss)
            for callee in (call.callee for call in calls):
                yield callee
                made = self._values.definitions(Use(statement, getattr(callee, "owner", callee)))
                yield from (value.callee for _, value in made if isinstance(value, nodes.Call))

    def suppliers(self, *, for_results: bool) -> Iterator[Expression]:
        """The callees behind the training calls, and if `for_results`, behind what is returned."""
        values, statements = self._values, self._values.statements
        roots = [*self._calls, *(Use(s, s.test) for s in _guards(values, self._training))]
        for statement, call in self._calls:
            if isinstance(call, nodes.Call) and not _is_training(call):
                roots += (Use(statement, given) for given in flow.inputs(call))
        # A home-made loader may go on where it stopped, and not start again.
        calls = [call for statement in statements for call in flow.calls(statement)]
        if any(call.last_name == "iter" for call in calls):
            yield from (call.callee for call in calls if call.last_name.endswith("Loader"))
        if for_results:
            roots += (
                Use(s, s.value) for s in statements if isinstance(s, nodes.Return) and s.value
            )
        attributes = (
            e for s in statements for e in s.expressions if isinstance(e, nodes.Attribute)
        )
        models = {e.owner.last_name for e in attributes if e.name in _MODEL_METHODS}
        seen = set(roots)
        for use in roots:  # grows with what each value is made from
            if isinstance(use.expression, nodes.Call):
                yield use.expression.callee
            sources = [found for found in _sources(values, use, models) if found not in seen]
            seen.update(sources)
            roots += sources


def trains(statement: Statement) -> bool:
    return any(map(_is_training, flow.calls(statement)))


def _takes_a_loss(call: nodes.Call) -> bool:
    return any(isinstance(a, nodes.Name) and names.loss(a.name) for a in flow.inputs(call))


def _is_training(call: nodes.Call) -> bool:
    return call.last_name in _TRAINING_CALLS


def _guards(values: Flow, training: list[Statement]) -> Iterator[nodes.If]:
    """The tests within a loop or a step helper that may keep a training call from running."""
    helpers = {statement.function for statement in training}
    callers = [s for s in values.statements if any(f in helpers for _, f in values.helpers(s))]
    for statement in (*training, *callers):
        for outer in (statement, *statement.ancestors()):
            if isinstance(outer, nodes.Loop) or not (outer.innermost_loop or outer.function):
                continue
            earlier = outer.siblings[: outer.siblings.index(outer)]
            exits = (s for s in earlier if isinstance(s, nodes.If))
            yield from (s for s in exits if isinstance(s.then[-1], nodes.Continue | nodes.Return))
            if isinstance(outer, nodes.If):
                yield outer


def _sources(values: Flow, use: Use, models: set[str]) -> Iterator[Use]:
    statement, expression = use
    if not isinstance(expression, nodes.Call):
        if expression.last_name not in models and not names.model(expression.last_name):
            yield from values.definitions(use) if flow.variable(expression) else ()
            is_setting = isinstance(expression, nodes.Attribute) and flow.variable(expression)
            yield from (
                Use(statement, part) for part in flow.children(expression) if not is_setting
            )
        return
    yield from values.definitions(use)
    callee = expression.callee
    if isinstance(callee, nodes.Attribute) and not flow.variable(callee).startswith("self."):
        # A method or a library's function passes its operands on, as `scaler.scale(loss)` does.
        yield from (Use(statement, part) for part in (callee.owner, *expression.arguments[:2]))
    elif isinstance(callee, nodes.Attribute):
        yield from (Use(statement, part) for part in (callee, callee.owner))
        if _is_training(expression) or callee.name == "scale":
            yield from (Use(statement, part) for part in expression.arguments[:1])
    elif not values.helper_of(expression):
        yield Use(statement, callee)
