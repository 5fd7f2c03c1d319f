"""The slice: the statements that training depends on, as opposed to logging, metrics and saving.

A function's own variables are told apart by their scope. Attributes, items, globals and what is
changed in place go by their last name alone, and so err on the side of too many.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from accumlint.program import flow, nodes
from accumlint.program.nodes import Def, Statement

# A name, with the function whose variable it is, or None.
_Variable = tuple[Def | None, str]
# No call in sight names these.
_CALLED_IMPLICITLY = {"forward", "training_step", "compute_loss"}


class Slicer:
    """`callees` has every statement in sight, with the functions that it may call."""

    def __init__(self, callees: Mapping[Statement, list[Def]]) -> None:
        self._callees = callees
        self._locals, self._aliases = _locals_of(callees), _aliases_in(callees)
        self._writers: dict[_Variable, list[Statement]] = defaultdict(list)
        self._callers: dict[Def, list[Statement]] = defaultdict(list)
        self._exits: dict[Statement | None, list[Statement]] = defaultdict(list)
        self._results: dict[str, list[Statement]] = defaultdict(list)
        self._outliving: set[Statement] = set()  # what they write is there after their call
        for statement, functions in callees.items():
            for scope, name in self._written(statement):
                self._writers[scope, name].append(statement)
                if scope is not statement.function:
                    self._outliving.add(statement)
            for function in functions:
                self._callers[function].append(statement)
            if isinstance(statement, nodes.JUMPS) and statement.parent:
                self._exits[_left_by(statement)].append(statement.parent)
            if isinstance(statement, nodes.Return) and statement.function:
                self._results[statement.function.name].append(statement)

    def behind(self, events: Iterable[Statement], calls: Iterable[Statement]) -> set[Statement]:
        """The events, the calls that lead to them, and all that decides on them or supplies them.

        What such a call returns counts only if that is needed too.
        """
        writers, results = dict(self._writers), dict(self._results)
        implicit = [name for name in results if name in _CALLED_IMPLICITLY or name[-2:] == "__"]
        wanted = [*events, *(statement for name in implicit for statement in results.pop(name))]
        run, needed, valued = list(calls), set[Statement](), set[Statement]()
        while wanted or run:
            is_valued = bool(wanted)
            statement = (wanted or run).pop()
            if statement in (valued if is_valued else needed):
                continue
            needed.add(statement)
            if is_valued:
                valued.add(statement)
            wanted += filter(None, [statement.parent, *self._exits.get(statement, ())])
            function, value = statement.function, getattr(statement, "value", None)
            unused = None if is_valued or not isinstance(value, nodes.Call) else value.callee
            for expression, name in _read(statement):
                if isinstance(expression, nodes.Name):
                    wanted += writers.pop((self._scope_of(name, function), name), ())
                wanted += writers.pop((None, name), ())
                if expression is not unused:
                    wanted += results.pop(name, ())
            for callee in self._callees.get(statement, ()) if not unused else ():
                wanted += results.pop(callee.name, ())
            if function and statement in self._outliving:
                run += self._callers.get(function, ())
        return needed

    def _written(self, statement: Statement) -> Iterator[_Variable]:
        bound = _bound(statement)
        function = statement.function
        yield from ((self._scope_of(name, function), name) for name in bound)
        for name in _changed_in_place(statement):
            yield from ((None, other) for other in (name, *self._aliases[function, name]))

    def _scope_of(self, name: str, function: Def | None) -> Def | None:
        while function and name not in self._locals[function]:
            function = function.function
        return function


def _locals_of(statements: Iterable[Statement]) -> dict[Def, set[str]]:
    found: dict[Def, set[str]] = defaultdict(set)
    declared: list[tuple[Def, list[str]]] = []
    for statement in statements:
        if isinstance(statement, Def):
            found[statement].update(parameter.name for parameter in statement.parameters)
        if (function := statement.function) and isinstance(statement, nodes.Outer):
            declared.append((function, statement.names))
        elif function:
            found[function] |= _bound(statement)
    for function, names in declared:
        found[function].difference_update(names)
    return found


def _aliases_in(statements: Iterable[Statement]) -> dict[_Variable, set[str]]:
    """After `items = self.queue`, what changes `items` changes `queue`."""
    found: dict[_Variable, set[str]] = defaultdict(set)
    for statement in (s for s in statements if isinstance(s, nodes.Assign)):
        sides = [*statement.destinations, statement.value]
        names = {e.last_name for e in sides if isinstance(e, nodes.Name | nodes.Attribute)}
        for name in names if len(names) > 1 else ():
            found[statement.function, name] |= names
    return found


@nodes.kept
def _changed_in_place(statement: Statement) -> set[str]:
    """The last names of the objects and attributes that it changes. `/=` changes a tensor."""
    names = {flow.last_part(key) for key in flow.mutated(statement) - _bound(statement)}
    names.update(e.name for e in _targets(statement) if isinstance(e, nodes.Attribute))
    if isinstance(statement, nodes.AugmentedAssign) and statement.value.operator in "*/":
        names |= _bound(statement)
    return names


@nodes.kept
def _bound(statement: Statement) -> set[str]:
    """The plain names that get a new value, unlike `a` in `a.b = 1` and `a.append(1)`."""
    if isinstance(statement, Def | nodes.ClassDef):
        return {statement.name}
    if isinstance(statement, nodes.Import):
        return set(statement.bindings)
    if isinstance(statement, nodes.Outer):
        return set(statement.names)
    return {target.name for target in _targets(statement) if isinstance(target, nodes.Name)}


def _targets(statement: Statement) -> list[nodes.Expression]:
    targets = [*statement.targets]
    targets += (e.target for e in statement.expressions if type(e) is nodes.Walrus)
    for target in targets:  # grows with what is unpacked
        if isinstance(target, nodes.Display | nodes.Starred):
            targets += flow.children(target)
    return targets


@nodes.kept
def _read(statement: Statement) -> list[tuple[nodes.Expression, str]]:
    targets = () if isinstance(statement, nodes.AugmentedAssign) else _targets(statement)
    read = (e for e in statement.expressions if type(e) is not nodes.Call and e not in targets)
    return [(expression, name) for expression in read if (name := _name_in(expression))]


def _name_in(expression: nodes.Expression) -> str:
    """A string may name an attribute, as it does for `getattr`."""
    is_text = isinstance(expression, nodes.Literal) and isinstance(expression.value, str)
    return str(getattr(expression, "value", "")) if is_text else expression.last_name


def _left_by(jump: Statement) -> Statement | None:
    if isinstance(jump, nodes.Break | nodes.Continue):
        return jump.innermost_loop
    return jump.function
