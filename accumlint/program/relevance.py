"""The statements that training depends on, as opposed to logging, metrics and saving.

It goes by names alone, whatever their scope, and so errs on the side of too many.
"""

from collections import defaultdict
from collections.abc import Mapping

from accumlint.program import flow, nodes
from accumlint.program.nodes import Def, Statement


def statements_behind(
    events: list[Statement], callees: Mapping[Statement, list[Def]]
) -> set[Statement]:
    """The events, and all that decides whether they run and what they are given.

    `callees` has every statement in sight, with the functions that it may call. A call that leads
    to an event must itself be among the events.
    """
    writers: dict[str, list[Statement]] = defaultdict(list)
    callers: dict[Statement, list[Statement]] = defaultdict(list)
    exits: dict[Statement | None, list[Statement]] = defaultdict(list)
    for statement, functions in callees.items():
        declared = statement.names if isinstance(statement, nodes.Outer) else ()
        for name in (*map(flow.last_part, flow.mutated(statement)), *declared):
            writers[name].append(statement)
        for function in functions:
            callers[function].append(statement)
        if isinstance(statement, nodes.JUMPS):
            exits[_left_by(statement)].append(statement)

    needed: set[Statement] = set()
    pending = list(events)
    while pending:
        statement = pending.pop()
        if statement in needed:
            continue
        needed.add(statement)
        pending += exits.pop(statement, ())
        pending += filter(None, [statement.parent])
        for function in callees.get(statement, ()):
            pending += exits.pop(function, ())
        for expression in statement.expressions:
            pending += writers.pop(expression.last_name, ())
        if statement.function and _outlives_its_call(statement):
            pending += callers.pop(statement.function, ())
    return needed


def _outlives_its_call(statement: Statement) -> bool:
    is_local = all(isinstance(target, nodes.Name | nodes.Display) for target in statement.targets)
    return not is_local or isinstance(statement, nodes.Evaluate | nodes.Outer)


def _left_by(jump: Statement) -> Statement | None:
    if isinstance(jump, nodes.Break | nodes.Continue):
        return jump.innermost_loop
    return jump.function
