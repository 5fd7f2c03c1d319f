"""The ways to make a call run once per update, each with its title, the most natural first."""

from collections.abc import Iterator, Sequence

from accumlint.edits import relocation, rewriting
from accumlint.edits.guards import counter_of
from accumlint.edits.layout import Unfixable
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import flow, nodes
from accumlint.program.effects import Effect
from accumlint.timeline.event_context import Guard
from accumlint.timeline.events import Clip, Event, Step, only
from accumlint.timeline.windows import Update

Candidate = tuple[str, Edits]


def with_the_step(
    bench: Workbench, calls: Sequence[Event], update: Update, subject: str, *, after: bool
) -> Iterator[Candidate]:
    """Move calls beside the step, or else repeat its guard where they stand."""
    with bench.attempt():
        for edits in relocation.beside_the_step(bench, calls, after=after):
            yield f"Move {subject} {'after' if after else 'before'} the step", edits
    with bench.attempt():
        if update.accumulates and (test := closing_test(update)):
            _require_one_guard(bench, update)
            _require_same_count(bench, calls[0].at.statement, update)
            yield f"Put {subject} under `if {test}:`", relocation.under_test(bench, calls, test)


def measuring_in_place(bench: Workbench, clip: Clip) -> Iterator[Candidate]:
    """Clip before the step, and leave a call without a limit to give the norm that is logged."""
    call, statement = clip.at.node, clip.at.statement
    if not (isinstance(call, nodes.Call) and call.last_name == "clip_grad_norm_") or clip.unscales:
        return
    limit = dict(call.keywords).get("max_norm") or next(iter(call.arguments[1:]), None)
    is_used = statement.targets or call is not getattr(statement, "value", None)
    is_told = any(relocation.tests_the_limit(s, statement) for s in statement.following())
    if limit and is_used and not is_told:
        measuring = rewriting.replace(bench, limit, 'float("inf")')
        for edits in relocation.copy_before_the_step(bench, clip):
            yield "Clip before the step, and only measure the norm here", (*measuring, *edits)


def clear_at_the_start(
    bench: Workbench, update: Update, lines: list[str], old: Event | None
) -> Iterator[Candidate]:
    """Clear as a window opens, which leaves `.grad` to whoever reads it after the step."""
    backward = update.windows[-1].backwards[0].at
    opening = next((s for s in backward.path if s not in update.step.at.path), backward.statement)
    if update.guard:
        opening = next((s for s in backward.path if s not in update.guard.path), opening)
    step, title = bench.layout.indent_step(opening), "Clear the gradients as each window opens"
    is_early = old and any(s in old.at.statement.following() for s in backward.path)
    for test in _opening_tests(update.guard) if update.guard else [""]:
        with bench.attempt():
            if old and is_early and test:
                yield title, relocation.under_test(bench, [old], test)
            elif old and not test:
                yield title, relocation.move(bench, old, opening, after=False)
            elif test:
                removal = relocation.delete(bench, old) if old else ()
                guarded = [f"if {test}:", *(step + line for line in lines)]
                yield title, (*removal, bench.layout.insert_before(opening, guarded))


def closing_test(update: Update) -> str:
    """Code that is true on a window's last micro-batch, or "" if none can be repeated."""
    if guard := update.guard:
        holder, test = guard.path[-1], guard.test
        if guard.condition or not isinstance(test, nodes.Expression):
            return guard.condition
        is_inside = isinstance(holder, nodes.If) and any(
            s in holder.then for s in update.step.at.path
        )
        if not _is_repeatable(test):
            return ""
        return test.code if is_inside else rewriting.opposite(test)
    loop = update.loop.statement if update.loop else None
    if isinstance(loop, nodes.For) and isinstance(loop.target, nodes.Name) and update.spelling:
        return f"{loop.target.name} == {update.spelling} - 1" if loop.target.name != "_" else ""
    return ""


def require_plain_windows(bench: Workbench, guard: Guard) -> None:
    """Refuse if a test in the loop joins the window's remainder with another, as `or is_last`."""
    values, loop, operation = bench.effects.flow, guard.period.loop, guard.period.operation
    body = values.within([loop.statement] if loop.statement else [])
    for test in (s for s in body if isinstance(s, nodes.If) and s is not guard.path[-1]):
        uses = values.trace(flow.uses(test), lambda _, found: found.statement in body)
        parts = [use.expression for use in uses]
        operations = (part for part in parts if isinstance(part, nodes.Binary))
        divisors = {part.right.code for part in operations if part.operator == "%"}
        if operation and operation.right.code in divisors and nodes.Logical in map(type, parts):
            raise Unfixable("the loop also ends its windows by another test")


def _require_one_guard(bench: Workbench, update: Update) -> None:
    """A flush before a `break` would no longer get a call that waits for the guard's test."""
    loop = update.step.at.loop.statement if update.step.at.loop else None
    steps = (step for timeline in bench.timelines for step in only(Step, timeline.events))
    test = update.guard.test if update.guard else None
    paced = {s.at.statement for s in steps if not test or test in (g.test for g in s.at.guards)}
    for statement in bench.effects.flow.within([loop] if loop else []):
        is_call = not bench.effects.callees[statement]
        if is_call and bench.effects.own(statement) & Effect.STEP and statement not in paced:
            raise Unfixable("the loop also steps outside its guard")


def _require_same_count(bench: Workbench, call: nodes.Statement, update: Update) -> None:
    """A copy of the guard's test asks something else if its count changes in between."""
    holder = update.guard.path[-1] if update.guard else None
    for statement in bench.effects.flow.between(call, holder) if holder else ():
        if holder and (changed := flow.read(holder) & flow.written(statement)):
            raise Unfixable(f"`{min(changed)}` changes between the call and the guard")


def _is_repeatable(test: nodes.Expression) -> bool:
    parts = list(flow.parts(test))
    calls = (part for part in parts if isinstance(part, nodes.Call))
    return all(c.last_name == "len" for c in calls) and nodes.Walrus not in map(type, parts)


def _opening_tests(guard: Guard) -> list[str]:
    """The replay tells which is right. After a flush, only the loop's index starts a window."""
    operation, counter, loop = guard.period.operation, counter_of(guard), guard.period.loop
    if not (operation and counter and guard.period.exact):
        return []
    is_index = loop.statement and counter.last_name in nodes.assigned_names(loop.statement)
    if not guard.period.is_remainder:
        counts_up = guard.period.spelling in (operation.left.code, operation.right.code)
        return [f"{counter.code} == {start}" for start in (0, 1) if counts_up]
    if not (is_index or isinstance(guard.test, nodes.Comparison | nodes.Unary)):
        return []
    shifted = (rewriting.shifted(operation.left, shift) for shift in (-1, 0))
    return [f"{count} % {operation.right.code} == 0" for count in shifted]
