"""The ways to mend a window's guard. The replay decides which of them is right."""

from collections.abc import Callable, Iterator

from accumlint.edits import relocation, rewriting
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import flow, names, nodes
from accumlint.program.effects import Effect
from accumlint.timeline.event_context import Guard
from accumlint.timeline.events import Backward, Event, Step, only
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.training import training_in
from accumlint.timeline.windows import Update

GuardFix = tuple[str, Edits]


def has_whole_windows(faulty: Timeline, before: Timeline, after: Timeline) -> bool:
    """The goal of a fix that reshapes windows: N micro-batches in each, and none of them lost."""
    training = training_in(after)
    if before is not faulty:
        return bool(training.windows) or not training_in(before).windows
    paced = [update for update in training.updates if update.guard and update.spelling]
    if any(_strands_last_window(after, update) for update in paced):
        return False
    return bool(paced) and all(
        len(window.micro_batches) == update.length
        and not update.is_inverted
        and set(window.backwards) <= set(training.gradients_at(window))
        for update in paced
        for window in update.all_windows[:2]
    )


def _strands_last_window(timeline: Timeline, update: Update) -> bool:
    """As when the half of a guard that tests for the last batch is inverted with the rest."""
    assert update.guard
    loop = update.guard.period.loop
    trained = [b for b in only(Backward, timeline.events) if b.at.is_within(loop)]
    is_whole = trained and len({b.at.micro_batch for b in trained}) % update.length == 0
    stepped = {step.at.micro_batch for step in only(Step, timeline.events)}
    return bool(is_whole) and trained[-1].at.micro_batch not in stepped


def counter_of(guard: Guard) -> nodes.Expression | None:
    """The variable that a guard tests, without the offset in `i + 1` or `i - last`."""
    operation = guard.period.operation
    if not operation:
        return None
    is_mirrored = operation.left.code == guard.period.spelling
    counter = operation.right if is_mirrored else operation.left
    while type(counter) is nodes.Binary and (
        isinstance(counter.right, nodes.Literal)
        or (counter.operator == "-" and isinstance(counter.right, nodes.Name))
    ):
        counter = counter.left
    return counter


def guard_fixes(bench: Workbench, event: Event, guard: Guard) -> Iterator[GuardFix]:
    holder = guard.path[-1]
    ways: tuple[Callable[[Workbench, Guard, nodes.If], Iterator[GuardFix]], ...]
    ways = (_regroup, _invert, _count, _count_batches, _remove)
    if not isinstance(holder, nodes.If):
        return
    if isinstance(event, Backward):
        is_only_condition = (
            event.at.statement.parent is holder and type(holder.test) is not nodes.Logical
        )
        if is_only_condition:
            edits = relocation.move(bench, event, holder, after=False)
            yield "Call backward before the guard", edits
        return
    for way in ways:
        with bench.attempt():
            yield from way(bench, guard, holder)


def _regroup(bench: Workbench, guard: Guard, holder: nodes.If) -> Iterator[GuardFix]:
    remainder = guard.period.operation
    total = bench.parent_of(remainder) if remainder else None
    if remainder and isinstance(total, nodes.Binary) and total.operator == "+":
        code = f"({total.left.code} + {remainder.left.code}) % {remainder.right.code}"
        yield f"Put the sum in parentheses: `{code}`", _with_twins(bench, holder, total, code)


def _invert(bench: Workbench, guard: Guard, holder: nodes.If) -> Iterator[GuardFix]:
    remainder, test = guard.period.operation, holder.test
    if not (remainder and guard.period.is_remainder):
        return
    if remainder in holder.expressions:
        # The rest of the test, such as "or this is the last batch", stays as it is.
        parent = bench.parent_of(remainder)
        test = remainder if not parent or isinstance(parent, nodes.Logical) else parent
    if test is not remainder and not isinstance(test, nodes.Logical):
        yield "Invert the guard", _with_twins(bench, holder, test, rewriting.opposite(test))
    if remainder in holder.expressions:
        for shift in (0, 1):
            counter = rewriting.shifted(remainder.left, shift)
            for operator in ("==", "!="):
                code = f"{counter} % {remainder.right.code} {operator} 0"
                yield f"Test `{code}`", _with_twins(bench, holder, test, code)


def _with_twins(bench: Workbench, holder: nodes.If, test: nodes.Expression, code: str) -> Edits:
    """A copy of the broken test may pace the clip, the clear or the schedule."""
    updating = Effect.CLEAR | Effect.CLIP | Effect.SCHEDULE | Effect.UNSCALE
    others = (s for s in holder.siblings if isinstance(s, nodes.If) and s is not holder)
    twins = (
        part
        for other in others
        if (effects := bench.effects.of(other.then)) & updating
        if not effects & (Effect.BACKWARD | Effect.STEP)
        for part in other.expressions
        if part.code == test.code
        if type(bench.parent_of(part)) is type(bench.parent_of(test)) or part is other.test
    )
    return tuple(edit for part in (test, *twins) for edit in rewriting.replace(bench, part, code))


def _count(bench: Workbench, guard: Guard, holder: nodes.If) -> Iterator[GuardFix]:
    counter, layout = counter_of(guard), bench.layout
    if not isinstance(counter, nodes.Name | nodes.Attribute):
        return
    name = nodes.last_name(counter)
    raising = [s for s in bench.effects.increments if name in nodes.assigned_names(s)]
    if not raising and isinstance(counter, nodes.Name):
        for insert in (layout.insert_before, layout.insert_after):
            yield (
                f"Raise `{counter.code}` on every micro-batch",
                (insert(holder, [f"{counter.code} += 1"]),),
            )
    # A counter that anything else reads may be counting for that.
    uses = {*raising, holder}
    readers = [s for s in bench.readers_of(name, holder) if s not in uses]
    if guard.period.is_remainder or not all(name in nodes.assigned_names(s) for s in readers):
        return
    is_field = isinstance(counter, nodes.Attribute)
    if not (is_field and any(bench.effects.project.finder.mentioning({f".{name}"}))):
        yield (
            f"Set `{counter.code}` back to 0 after the step",
            (layout.insert_after(holder.then[-1], [f"{counter.code} = 0"]),),
        )


def _count_batches(bench: Workbench, guard: Guard, holder: nodes.If) -> Iterator[GuardFix]:
    """Lightning's `global_step` counts updates, and its step is handed the batch's index."""
    counter, function = counter_of(guard), holder.function
    if not (counter and function):
        return
    # The guards of other optimizers test the same counter, and must stay in step with this one.
    tests = (s for s in nodes.walk(function.body) if isinstance(s, nodes.If))
    pacing = [s for s in tests if s is holder or bench.effects.of([s]) & Effect.TRAINING]
    operations = (e for s in pacing for e in s.expressions if _is_same(e, guard.period.operation))
    counters = [part for e in operations for part in flow.parts(e) if part.code == counter.code]
    for parameter in (p for p in function.parameters if names.position(p.name)):
        edits = (
            edit for part in counters for edit in rewriting.replace(bench, part, parameter.name)
        )
        yield f"Test `{parameter.name}` in the guard", tuple(edits)


def _is_same(expression: nodes.Expression, operation: nodes.Binary | None) -> bool:
    return type(expression) is type(operation) and expression.code == getattr(operation, "code", "")


def _remove(bench: Workbench, guard: Guard, holder: nodes.If) -> Iterator[GuardFix]:
    if len(holder.then) == 1:
        yield "Remove the guard around the step", relocation.unwrap(bench, holder)


# The names under which rule packs know these.
Mending, mendings = GuardFix, guard_fixes
