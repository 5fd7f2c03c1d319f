"""What a statement reads and who reads its result, which decide whether it may move."""

from collections.abc import Iterable

from accumlint.program import names, nodes
from accumlint.program.effects import Effects
from accumlint.program.nodes import Def, Statement, assigned_names, mentioned_names, walk


def written_by(block: Iterable[Statement]) -> set[str]:
    return {name for statement in walk(list(block)) for name in assigned_names(statement)}


def read_by(statement: Statement) -> set[str]:
    """The names that the statement itself reads."""
    return {
        expression.name
        for expression in statement.expressions
        if isinstance(expression, nodes.Name | nodes.Attribute)
        and expression not in statement.targets
    } | (assigned_names(statement) if isinstance(statement, nodes.AugmentedAssign) else set())


def stretch(effects: Effects, first: Statement, second: Statement) -> list[Statement]:
    """The statements that stand between two others in the text."""
    if first in effects.foreign or second in effects.foreign:
        return []
    start, end = sorted(map(effects.statements.index, (first, second)))
    return effects.statements[start + 1 : end]


def means_the_same(
    effects: Effects, moved: list[Statement], start: Statement, destination: Statement
) -> bool:
    """Whether the statements read the same values at the destination as they do at `start`."""
    read = {name for statement in moved for name in mentioned_names(statement)}
    read -= {name for s in moved for name in assigned_names(s)}
    if start.function is not destination.function:
        variables = {e.name for s in moved for e in s.expressions if isinstance(e, nodes.Name)}
        shared = _shared_receiver(start.function, destination.function)
        local = _local_names(start.function) | _local_names(destination.function)
        return not variables & local - shared
    passed = [*stretch(effects, start, destination), *start.ancestors()]
    around = set(destination.ancestors())
    return not any(read & assigned_names(s) for s in passed if s not in moved and s not in around)


def keeps_its_readers(effects: Effects, moved: list[Statement], destination: Statement) -> bool:
    """Whether all that reads the statements' results still runs right after them."""
    written = {name for statement in moved for name in assigned_names(statement)}
    is_local = all(isinstance(t, nodes.Name) for statement in moved for t in statement.targets)
    served = {*moved, *walk([destination, *destination.following()])}
    stores = (t for statement in moved for t in statement.targets if not isinstance(t, nodes.Name))
    holders = {getattr(store, "owner", store).code for store in stores}
    around = moved[0].innermost_loop
    for statement in walk([around] if around and holders else []):
        if statement not in served and any(_hands_on(e, holders) for e in statement.expressions):
            return False
    return not any(
        written & read_by(statement)
        for statement in (effects.statements if written else ())
        if statement not in served and (not is_local or _sees(statement, moved[0].function))
    )


def _hands_on(call: nodes.Expression, holders: set[str]) -> bool:
    """Whether it is a call that is given one of these objects, and so may read any of its parts."""
    if not isinstance(call, nodes.Call):
        return False
    given = [*call.arguments, *(value for _, value in call.keywords)]
    if isinstance(call.callee, nodes.Attribute) and not names.model(call.last_name):
        given.append(call.callee.owner)
    return any(argument.code in holders for argument in given)


def _sees(statement: Statement, scope: Def | None) -> bool:
    function = statement.function
    while function and function is not scope:
        function = function.function
    return function is scope


def _shared_receiver(first: Def | None, second: Def | None) -> set[str]:
    if not (first and second and isinstance(first.parent, nodes.ClassDef)):
        return set()
    return {"self"} if first.parent is second.parent else set()


def _local_names(function: Def | None) -> set[str]:
    if not function:
        return set()
    variables = {
        expression.name
        for statement in walk(function.body)
        for expression in statement.expressions
        if isinstance(expression, nodes.Name) and expression.name in assigned_names(statement)
    }
    return variables | {parameter.name for parameter in function.parameters}
