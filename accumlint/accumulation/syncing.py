"""The DDP models whose all-reduce should wait for the window's last micro-batch."""

from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.program import names
from accumlint.program.flow import Use, calls, variable
from accumlint.program.nodes import last_name
from accumlint.timeline.events import Backward, Event, SyncSwitch


def replicated_models(loop: PlainLoop) -> list[Use]:
    """Each model with the statement of the loop that first calls it."""
    found: dict[str, Use] = {}
    forwards = {f for backward in loop.backwards if backward.syncs for f in backward.loss.forwards}
    reach = {loop.function, *loop.links}
    for forward in forwards:
        path = [s for s in forward.at.path if s in loop.scope and s.function in reach]
        if not path or forward.switch is not SyncSwitch.DDP:
            continue
        spellings = [forward.spelling] if path[-1] is forward.at.statement else []
        spellings += (c.callee for c in calls(path[-1]) if _is_model(loop, Use(path[-1], c.callee)))
        if model := next(filter(variable, spellings), None):
            use = Use(path[-1], model)
            found[variable(model)] = _before_both(loop, found.get(variable(model), use), use)
    return sorted(found.values(), key=lambda use: loop.draft.span(use.expression))


def has_ddp_switch(event: Event) -> bool:
    forwards = event.loss.forwards if isinstance(event, Backward) else ()
    return any(forward.switch is SyncSwitch.DDP for forward in forwards)


def _is_model(loop: PlainLoop, callee: Use) -> bool:
    origins = loop.flow.trace([callee], lambda use, _: bool(variable(use.expression)))
    is_wrapped = any(last_name(e) in ("DistributedDataParallel", "DDP") for _, e in origins)
    return is_wrapped or names.model(last_name(callee.expression))


def _before_both(loop: PlainLoop, first: Use, second: Use) -> Use:
    """The statement that holds or precedes both calls, which may stand in different arms."""
    theirs = [second.statement, *second.statement.ancestors()]
    for mine in (first.statement, *first.statement.ancestors()):
        if shared := [s for s in theirs if s.siblings is mine.siblings]:
            return Use(min(mine, shared[0], key=loop.draft.span), first.expression)
    return first
