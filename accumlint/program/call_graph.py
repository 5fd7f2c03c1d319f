"""Which functions each statement may call, judged from names before the replay."""

from collections import defaultdict
from collections.abc import Container, Iterator

from accumlint.program import flow, idioms, names, nodes
from accumlint.program.nodes import Call, Def, Expression, Statement, last_name, walk
from accumlint.program.summaries import is_telling

# Whether it is called as a method, and by which name.
_Name = tuple[bool, str]
_TRAINING_METHODS = {"backward", "step", "zero_grad"}


class CallGraph:
    """`wrappers` has the decorations that change when or how their function trains.

    `decorators` has the functions behind those, with the ones that they define. The `exported`
    functions of the checked file are those that another file in sight imports.
    """

    def __init__(
        self, statements: list[Statement], foreign: Container[Statement], exported: Container[str]
    ) -> None:
        imports = (s for s in statements if isinstance(s, nodes.Import))
        bindings = (pair for statement in imports for pair in statement.bindings.items())
        self._imported = {name: path.rpartition(".")[2] for name, path in bindings}
        self._definitions: dict[_Name, list[Def]] = defaultdict(list)
        self._methods: dict[str, list[nodes.Attribute]] = defaultdict(list)
        self._passed: dict[tuple[Def, str], list[Def]] = defaultdict(list)
        self._foreign = foreign
        self._makers = _makers_by_name(statements)
        classes = (s for s in statements if isinstance(s, nodes.ClassDef))
        self._bases = {each.name: set(map(last_name, each.bases)) for each in classes}
        self.wrappers: set[Expression] = set()
        self.decorators: set[Def] = set()
        functions = [s for s in statements if isinstance(s, Def)]
        self._index_definitions(functions, statements, exported)
        for statement in statements:
            self._index_alias(statement)
        for function in functions:
            self._index_wrappers(function)
        for statement in statements:
            self._index_arguments(statement)
        self.callees = {s: list(self._callees(s)) for s in statements}

    def name_of(self, call: Call) -> _Name:
        return self._name(call.callee)

    def defines(self, call: Call) -> bool:
        return self.name_of(call) in self._definitions

    def namesakes(self, call: Call) -> list[Def]:
        """The project's functions that a call on an unknown object may mean."""
        found = [] if _is_library_method(call) else self._definitions.get(self.name_of(call), [])
        return [function for function in found if self._may_mean(call, function)]

    def callers(self, function: Def) -> list[Statement]:
        return [statement for statement, called in self.callees.items() if function in called]

    def bound_methods(self, call: Call) -> list[Call]:
        """What `reset()` stands for after `reset = optimizer.zero_grad`, or a `partial` of it."""
        return [Call(call.cst, method, [], []) for method in self._methods.get(call.last_name, ())]

    def _may_mean(self, call: Call, function: Def) -> bool:
        """Another file's method of a common name, such as `step`, must be tied to the object."""
        owner, receiver = function.parent, idioms.receiver_name(call)
        if not (receiver and isinstance(owner, nodes.ClassDef) and function in self._foreign):
            return True
        is_tied = receiver in ("self", "super", owner.name) or self._is_made(receiver, owner)
        return is_tied or is_telling(call.last_name)

    def _is_made(self, name: str, of: nodes.ClassDef) -> bool:
        """By the class or one derived from it, or by a function that is in sight."""
        makers = {self._imported.get(maker, maker) for maker in self._makers.get(name, ())}
        for maker in list(makers):
            for function in self._definitions.get((False, maker), ()):
                makers.update(
                    last_name(s.value)
                    for s in walk(function.body)
                    if isinstance(s, nodes.Return | nodes.Assign)
                )
        return of.name in makers or any(of.name in self._bases.get(maker, ()) for maker in makers)

    def _name(self, callee: Expression) -> _Name:
        name, is_method = last_name(callee), isinstance(callee, nodes.Attribute)
        return is_method, name if is_method else self._imported.get(name, name)

    def _functions(self, value: Expression) -> list[Def]:
        """The functions that an expression may stand for."""
        value = _without_partial(value)
        if isinstance(value, nodes.Lambda):
            return [value.function]
        is_named = isinstance(value, nodes.Name | nodes.Attribute)
        return self._definitions.get(self._name(value), []) if is_named else []

    def _index_definitions(
        self, functions: list[Def], statements: list[Statement], exported: Container[str]
    ) -> None:
        callable_classes: dict[str, list[Def]] = defaultdict(list)
        for function in functions:
            owner = function.parent
            self._definitions[isinstance(owner, nodes.ClassDef), function.name].append(function)
            if not isinstance(owner, nodes.ClassDef):
                if function in self._foreign or function.name in exported:  # `module.function()`
                    self._definitions[True, function.name].append(function)
            elif function.name == "__init__":
                self._definitions[False, owner.name].append(function)
            elif function.name in ("__call__", "forward"):
                callable_classes[owner.name].append(function)
        for statement in statements:
            if isinstance(statement, nodes.Assign):
                for function in callable_classes.get(last_name(statement.value), ()):
                    self._definitions[self._name(statement.targets[0])].append(function)

    def _index_alias(self, statement: Statement) -> None:
        if not isinstance(statement, nodes.Assign):
            return
        target, value = statement.targets[0], _without_partial(statement.value)
        if isinstance(value, nodes.Attribute) and value.name in _TRAINING_METHODS:
            self._methods[target.last_name].append(value)
        elif functions := self._functions(value):
            self._definitions[self._name(target)] += list(functions)

    def _index_wrappers(self, function: Def) -> None:
        name = isinstance(function.parent, nodes.ClassDef), function.name
        for decoration in function.decorations:
            maker = decoration.callee if isinstance(decoration, Call) else decoration
            for decorator in list(self._functions(maker)):
                nested = [s for s in walk([decorator]) if isinstance(s, Def)]
                if _changes_training(nested):
                    self.wrappers.add(decoration)
                    self.decorators.update(nested)
                    self._definitions[name] += nested[1:]
                    for outer in (f for f in nested if f.parameters):
                        self._passed[outer, outer.parameters[0].name].append(function)

    def _index_arguments(self, statement: Statement) -> None:
        for call in flow.calls(statement):
            given = {
                value: found for value in flow.inputs(call) if (found := self._functions(value))
            }
            for callee in self._functions(call.callee) if given else ():
                for parameter in callee.parameters:
                    argument = flow.argument_for(callee, call, parameter.name)
                    if argument in given:
                        self._passed[callee, parameter.name] += given[argument]

    def _callees(self, statement: Statement) -> Iterator[Def]:
        is_definition = (
            isinstance(statement, nodes.Assign) and type(statement.value) is nodes.Lambda
        )
        for call in () if is_definition else flow.calls(statement):
            # `self.task.train_step()` within `train_step` is another object's.
            is_other = idioms.receiver_name(call) not in ("", "self")
            yield from (
                f for f in self.namesakes(call) if not (is_other and f is statement.function)
            )
            # A list of hooks is told by name which of their methods to call.
            for given in call.arguments:
                if isinstance(given, nodes.Literal) and is_telling(str(given.value)):
                    yield from self._definitions.get((True, str(given.value)), ())
            scope = statement.function if self._passed else None
            while scope and isinstance(call.callee, nodes.Name):
                yield from self._passed.get((scope, call.callee.name), ())
                scope = scope.function


def _makers_by_name(statements: list[Statement]) -> dict[str, set[str]]:
    """The classes and functions that each name is made by, annotated with, or taken from."""
    makers: dict[str, set[str]] = defaultdict(set)
    for statement in statements:
        if isinstance(statement, Def):
            for parameter in statement.parameters:
                makers[parameter.name].add(last_name(parameter.annotation))
        elif isinstance(statement, nodes.Assign | nodes.For):
            for name in nodes.assigned_names(statement):
                makers[name].update(
                    e.last_name for e in statement.expressions if e not in statement.targets
                )
    return {
        name: found.union(*(makers.get(other, ()) for other in found))
        for name, found in makers.items()
    }


def _without_partial(value: Expression) -> Expression:
    is_partial = isinstance(value, Call) and value.last_name == "partial" and value.arguments
    return value.arguments[0] if isinstance(value, Call) and is_partial else value


def _changes_training(decorator: list[Def]) -> bool:
    """Whether a decorator's wrapper trains, scales the result, or counts and may skip calls."""
    body = list(walk(decorator[0].body))
    mentioned = {name for statement in body for name in nodes.mentioned_names(statement)}
    has_test = any(isinstance(statement, nodes.If) for statement in body)
    counts = has_test and any(map(idioms.is_increment, body))
    takes_remainder = any(
        isinstance(statement, nodes.If) and "%" in statement.test.code for statement in body
    )
    trains = mentioned & {"grad", *_TRAINING_METHODS}
    return any(map(_scales_a_call, body)) or (
        len(decorator) > 1 and bool(trains or counts or takes_remainder)
    )


def _scales_a_call(statement: Statement) -> bool:
    """Whether it returns a multiple of `function(*arguments)`."""
    products = (e for e in statement.expressions if type(e) is nodes.Binary and e.operator in "*/")
    sides = (side for product in products for side in (product.left, product.right))
    given = (value for side in sides if isinstance(side, Call) for value in side.arguments)
    return any(isinstance(value, nodes.Starred) for value in given)


def _is_library_method(call: Call) -> bool:
    """`model.train()` is not the file's own `train`, nor `optimizer.step()` its `step`."""
    name, receiver = last_name(call), idioms.receiver_name(call)
    if name in ("train", "eval"):
        return names.model(receiver) or names.optimizer(receiver)
    return name == "step" and (names.optimizer(receiver) or names.scheduler(receiver))
