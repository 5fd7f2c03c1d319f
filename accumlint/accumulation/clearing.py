"""Moving a clear from before the backward to the end of the update, where it is usually written."""

from accumlint.accumulation.guards import GuardedBlock, GuardPlan, Signal
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.checker.proofs import gradients
from accumlint.program import nodes
from accumlint.program.effects import Effect
from accumlint.program.flow import argument_for, read, variable, written
from accumlint.program.nodes import Call, Statement
from accumlint.timeline.events import Clear, ScalerUpdate, Step, only


def movable_clears(loop: PlainLoop, plan: GuardPlan) -> list[Statement]:
    """The early clears, if all can move. Otherwise they stay, and run as a window opens."""
    clears = [statement for statement in plan.under(Signal.OPENS) if loop.has([statement], Clear)]
    updates = _updates(loop, plan)
    functions = {s.function for s in (*clears, *(guard.statements[0] for guard in updates))}
    can_move = (
        len(functions) == 1
        and _is_one_update_per_pass(updates)
        and all(can_precede_loop(loop, clear) for clear in clears)
        and not _reads_gradients_late(loop)
    )
    return clears if can_move else []


def move_clears(loop: PlainLoop, plan: GuardPlan, clears: list[Statement]) -> None:
    """Call this before any guard is written."""
    draft = loop.draft
    plan.release(clears)
    for clear in clears:
        rows = draft.own_rows(clear)
        lines = [draft.source.line(row).removeprefix(draft.margin(clear)) for row in rows]
        draft.take(rows)
        for guard in _updates(loop, plan):
            last = [s for s in guard.statements if loop.has([s], Step, ScalerUpdate)][-1]
            draft.follow(last, *lines)


def can_precede_loop(loop: PlainLoop, clear: Statement) -> bool:
    """Whether the statement is one call that always runs, and means the same before the loop."""
    if not (isinstance(clear, nodes.Evaluate) and len(loop.draft.rows(clear)) == 1):
        return False
    if loop.analysis.effects.of([clear]) & Effect.EVENTS != Effect.CLEAR:
        return False
    wanted = read(clear)
    statement: Statement = clear
    roots = {e.name for e in clear.expressions if isinstance(e, nodes.Name)}
    while True:
        inner = [s for s in statement.ancestors() if s in loop.scope]
        if not all(isinstance(ancestor, nodes.With) for ancestor in inner):
            return False
        if not (helper := statement.function) or helper not in loop.links:
            return not any(wanted & written(s) for s in (loop.statement, *loop.scope))
        statement, call = loop.links[helper]
        assert isinstance(call, Call)
        for name in roots.intersection(parameter.name for parameter in helper.parameters):
            receiver = call.callee.owner if isinstance(call.callee, nodes.Attribute) else None
            if variable(argument_for(helper, call, name) or receiver) != name:
                return False


def _updates(loop: PlainLoop, plan: GuardPlan) -> list[GuardedBlock]:
    return [guard for guard in plan.guards if loop.has(guard.statements, Step)]


def _is_one_update_per_pass(updates: list[GuardedBlock]) -> bool:
    """Several guards may hold a step only as the arms of one `if`."""
    parents = {guard.statements[0].parent for guard in updates}
    blocks = {id(guard.statements[0].siblings) for guard in updates}
    return len(parents) == 1 and len(blocks) == len(updates)


def _reads_gradients_late(loop: PlainLoop) -> bool:
    """Whether code after the step may look at the gradients that it applied."""
    steps = (statement for statement, events in loop.events.items() if only(Step, events))
    return any(gradients.are_read_after(loop.analysis, step) for step in steps)


def for_a_clean_start(loop: PlainLoop, plan: GuardPlan, *, flushes: bool) -> list[Statement]:
    """The clears to repeat before a loop that may end within a window, for its next run."""
    ends_on_an_update = flushes and not plan.may_stop_within_a_window
    if ends_on_an_update or loop.has(plan.under(Signal.OPENS), Clear):
        return []
    clears = [s for s in plan.under(Signal.CLOSES) if loop.has([s], Clear)]
    if not (clears and all(can_precede_loop(loop, s) for s in clears)):
        raise loop.refusal(
            loop.statement, "the loop may end within a window, and leave its gradients"
        )
    return clears
