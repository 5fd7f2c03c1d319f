"""Which models a statement leaves in training or in evaluation mode, judged from names.

The replay skips most of an evaluation, and guesses its way through the rest. So the calls of
`train` and `eval` in a statement and in its helpers are summed up here, on the side of `train`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from accumlint.program import flow, idioms, names, nodes
from accumlint.program.call_graph import CallGraph
from accumlint.program.nodes import Call, Def, Expression, Statement

# These are given a model, or belong to one, and leave its mode as it is.
_MODELESS = {
    *("forward", "generate", "parameters", "named_parameters", "modules", "named_modules"),
    *("state_dict", "load_state_dict", "zero_grad", "to", "cuda", "cpu", "no_sync", "accumulate"),
    *("unwrap_model", "deepcopy", "isinstance", "hasattr", "getattr"),
}
_ONLY_ASK = {"hasattr", "isinstance"}
# Any other may put the mode back.
_PLAIN_DECORATORS = {"no_grad", "inference_mode", "autocast", "staticmethod", "classmethod"}
# Methods that hand on to their namesakes multiply the ways to a model with each level.
_MOST_MODELS = 32


@dataclass(frozen=True)
class ModeCall:
    """A call that sets the mode of `subject`, or of any model if that is None.

    `fields` lead from the subject to the model. `is_training` is None if it cannot be told.
    """

    call: Call
    subject: Expression | None
    is_training: bool | None
    fields: tuple[str, ...] = ()


class Modes:
    def __init__(self, statements: list[Statement], graph: CallGraph) -> None:
        self._graph = graph
        self._summaries: dict[Statement, list[ModeCall]] = {}
        self.switches = {c: s for s in statements for c in flow.calls(s) if self._is_switch(c)}
        self._switched = {_receiver(call).last_name for call in self.switches}
        self._fields = {name for s in statements for name in nodes.assigned_names(s)}

    def __bool__(self) -> bool:
        return bool(self._switched)

    def left_by(self, statement: Statement) -> list[ModeCall]:
        """For each model, the call that decides its mode after the statement."""
        if statement not in self._summaries:
            self._summaries[statement] = []  # a recursive call adds nothing
            if not isinstance(statement, Def | nodes.ClassDef):
                self._summaries[statement] = _last_of_each(self._calls_in(statement))
        return self._summaries[statement]

    def _calls_in(self, statement: Statement) -> list[ModeCall]:
        own = [found for call in flow.calls(statement) for found in self._of_call(call)]
        inner = [found for block in statement.blocks for found in self._of_block(block)]
        if isinstance(statement, nodes.With):  # the manager has the last word, on the way out
            return [*inner, *(replace(found, is_training=None) for found in own)]
        if isinstance(statement, nodes.If):
            evaluating = [found for found in inner if found.is_training is False]
            others = [found for found in inner if found not in evaluating]
            inner = others if _marks_a_phase(statement) else evaluating + others
        return own + inner

    def _of_block(self, block: list[Statement]) -> list[ModeCall]:
        found = _last_of_each([each for statement in block for each in self.left_by(statement)])
        is_arm = bool(block) and not isinstance(block[0].parent, Def | nodes.With)
        if is_arm and found and _ends_the_loop(block):
            return [each for each in found if each.is_training is not False]
        return found

    def _of_call(self, call: Call) -> Iterator[ModeCall]:
        if self._is_switch(call):
            subject = _receiver(call)
            mode = flow.inputs(call)[0] if flow.inputs(call) else None
            is_training = call.last_name == "train" if not mode else getattr(mode, "value", None)
            is_stated = isinstance(is_training, bool)
            yield ModeCall(
                call,
                subject if flow.variable(subject) else None,
                is_training if is_stated else None,
            )
        elif functions := self._graph.namesakes(call):
            for function in functions:
                seen = (
                    _from_caller(each, function, call) for each in self._of_block(function.body)
                )
                if not _PLAIN_DECORATORS.issuperset(function.decorators):
                    seen = (replace(each, is_training=None) for each in seen)
                yield from (e for e in seen if len(functions) == 1 or e.is_training is not False)
        elif not (call.last_name in _MODELESS or names.recording(call.last_name)):
            is_field = call.last_name in self._fields or names.model(call.last_name)
            owner = [] if is_field else [getattr(call.callee, "owner", None)]
            for value in filter(None, [*owner, *flow.inputs(call)]):
                name = value.last_name
                is_model = name == "self" or name in self._switched or names.model(name)
                if is_model and flow.variable(value):
                    yield ModeCall(call, value, None)

    def _is_switch(self, call: Call) -> bool:
        """`trainer.train(model, loader)` is none."""
        if not (isinstance(call.callee, nodes.Attribute) and call.last_name in ("train", "eval")):
            return False
        if len(flow.inputs(call)) > (call.last_name == "train"):
            return False
        return _receiver(call).last_name != "self" or not self._graph.namesakes(call)


def _receiver(call: Call) -> Expression:
    assert isinstance(call.callee, nodes.Attribute)
    return call.callee.owner


def _last_of_each(found: list[ModeCall]) -> list[ModeCall]:
    last: dict[object, ModeCall] = {}
    for each in found:
        key = flow.variable(each.subject), each.fields
        last.pop(key, None)
        last[key] = each
    if len(last) > _MOST_MODELS:
        return [ModeCall(found[-1].call, None, None)]
    return list(last.values())


def _ends_the_loop(arm: list[Statement]) -> bool:
    """By a jump, or by a flag that a `while` or another jump waits for."""
    if isinstance(arm[-1], nodes.Break | nodes.Return | nodes.Raise):
        return True
    flags = {n for s in arm if idioms.assigns_boolean(s) for n in nodes.assigned_names(s)}
    others = nodes.walk(arm[0].outermost.siblings) if flags else ()
    return any(
        flags & nodes.mentioned_names(s)
        for s in others
        if isinstance(s, nodes.While)
        or (isinstance(s, nodes.If) and type(s.then[-1]) is nodes.Break)
    )


def _marks_a_phase(test: nodes.If) -> bool:
    """`if epoch == last:` or `if converged:` may end the training, or freeze it on purpose."""
    asked = nodes.mentioned_names(test)
    loops = [outer for outer in test.ancestors() if isinstance(outer, nodes.Loop)]
    sources = [s for s in nodes.walk([*loops[-1:]]) if asked & nodes.assigned_names(s)]
    is_counted = any(names.epoch(name) or names.position(name) for name in asked)
    parts = (part for statement in (test, *sources) for part in statement.expressions)
    periods = {p.right.code for p in parts if isinstance(p, nodes.Binary) and p.operator == "%"}
    return (is_counted or bool(sources)) and periods <= _lengths_of(loops[:1])


def _lengths_of(loops: list[nodes.Loop]) -> set[str]:
    """The spellings of a period that comes round only on the loop's last pass."""
    found = set()
    for part in (e for loop in loops if isinstance(loop, nodes.For) for e in loop.expressions):
        match part:
            case Call(
                callee=nodes.Name(name="range"),
                arguments=[nodes.Literal(value=1), nodes.Binary(operator="+") as end],
            ):
                found.add(end.left.code)
            case Call(callee=nodes.Name(name="range"), arguments=[end]):
                found.add(end.code)
            case _:
                found.add(f"len({part.code})")
    return found


def _from_caller(found: ModeCall, function: Def, call: Call) -> ModeCall:
    """A helper's call, with its subject as the helper's caller knows it."""
    name, *fields = flow.variable(found.subject).split(".")
    root = next((e for e in flow.parts(found.subject or call) if e.code == name), None)
    parameters = [parameter.name for parameter in function.parameters]
    given = root if name.isidentifier() and all(map(str.isidentifier, fields)) else None
    if not given or any(_replaces(s, name) for s in nodes.walk(function.body)):
        given = None
    elif isinstance(function.parent, nodes.ClassDef) and [name] == parameters[:1]:
        given = getattr(call.callee, "owner", None) if function.name == call.last_name else None
    elif name in parameters:
        given = flow.argument_for(function, call, name)
    subject = given if flow.variable(given) else None
    return replace(found, subject=subject, fields=(*fields, *found.fields) if subject else ())


def _replaces(statement: Statement, name: str) -> bool:
    """`model = deepcopy(model)` does, and `model = model.cuda()` does not."""
    given = (value.code for call in flow.calls(statement) for value in call.arguments[:1])
    is_copied = name in given and not nodes.mentioned_names(statement) & _ONLY_ASK
    return name in flow.written(statement) and (is_copied or name not in flow.read(statement))
