"""Moving, deleting and inserting statements. Candidates come with the most natural first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from accumlint.edits import anchors, rewriting
from accumlint.edits.layout import Unfixable
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import flow, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.program.nodes import Statement, walk
from accumlint.text.findings import Edit
from accumlint.timeline.events import (
    Clear,
    Clip,
    Event,
    May,
    ScalerUpdate,
    Step,
    Unscale,
    may_happen,
)
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.windows import Window

_RESULT_IS_USED = "the call's result is used where it stands"


@dataclass(frozen=True)
class _Move:
    """For `if i % n == 0: clear()`, the `if` is `removed` and only the call is `carried`."""

    removed: Statement
    carried: Statement
    event: Event


def beside_the_step(bench: Workbench, events: Sequence[Event], *, after: bool) -> Iterator[Edits]:
    """Move calls, with their conditions, to each update that the last of them serves."""
    main = events[-1]
    served = list(anchors.served_windows(bench.timelines, main))
    moves = _moves(bench.effects, events)
    _require_all_steps_seen(bench, moves[-1], [window for _, window in served])
    # A scaler's calls raise unless they run exactly when its step does.
    with_the_step = any(isinstance(event, Unscale | ScalerUpdate) for event in events)
    for depth in range(with_the_step, 3):
        found = {}
        for timeline, window in served:
            place = anchors.anchor_of(bench.effects, window, main.at.path, depth)
            if after:
                found[anchors.end_of_update(timeline, window, place, main)] = window
            else:
                found[anchors.start_of_update(bench.effects, place, main)] = window
        with bench.attempt():
            edits = bench.layout.remove_all([part.removed for part in moves])
            for place in anchors.one_per_block(found, last=after):
                if not (after or isinstance(main, Clear)):
                    _require_gradients_final(place, found[place])
                lines = _lines_at(bench, moves, place, found[place])
                edits += (_insert(bench, place, lines, after=after),)
            yield edits


def copy_before_the_step(bench: Workbench, event: Event) -> Iterator[Edits]:
    """Repeat a call, with its conditions and without its result, before each of its steps."""
    served = [window for _, window in anchors.served_windows(bench.timelines, event)]
    statement = event.at.statement
    part = _Move(statement, statement, event)
    _require_all_steps_seen(bench, part, served)
    places = {
        anchors.anchor_of(bench.effects, window, event.at.path, 0): window for window in served
    }
    indent = bench.layout.indent(statement)
    call = [line.removeprefix(indent) for line in bench.layout.text(event.at.node).splitlines()]
    edits: Edits = ()
    for place in anchors.one_per_block(places, last=False):
        _require_gradients_final(place, places[place])
        if any(
            isinstance(s, nodes.Try | nodes.For) and not place.is_inside(s)
            for s in statement.ancestors()
        ):
            raise Unfixable("the call would leave its block")
        lines = _under(bench, _conditions_left_behind(part, places[place]), call, place)
        edits += (bench.layout.insert_before(place, lines),)
    yield edits


def under_test(bench: Workbench, events: Sequence[Event], test: str) -> Edits:
    """Put calls, with their conditions, under an `if` where they stand."""
    parts = _moves(bench.effects, events)
    statements = [part.removed for part in parts]
    if any(part.removed is not part.carried for part in parts):
        raise Unfixable
    if statements[1:] != statements[0].following()[: len(statements) - 1]:
        raise Unfixable
    return wrap(bench, statements, f"if {test}:")


def move(bench: Workbench, event: Event, place: Statement, *, after: bool) -> Edits:
    """Move a call, with its conditions, beside a statement of the same function."""
    (part,) = _moves(bench.effects, [event])
    return move_statements(bench, [part.removed], place, after=after)


def move_statements(
    bench: Workbench, statements: list[Statement], place: Statement, *, after: bool
) -> Edits:
    lines = [line for statement in statements for line in bench.layout.lines(statement)]
    return (*bench.layout.remove_all(statements), _insert(bench, place, lines, after=after))


def wrap(bench: Workbench, statements: list[Statement], header: str) -> Edits:
    """Put neighbouring statements under an `if`."""
    layout = bench.layout
    step = layout.indent_step(statements[0])
    lines = [
        header,
        *(step + line for s in statements for line in layout.lines(s, with_heading=True)),
    ]
    return (layout.replace_all(statements, lines),)


def unwrap(bench: Workbench, guard: nodes.If) -> Edits:
    """Put the body of an `if` in its place."""
    if guard.otherwise:
        raise Unfixable
    lines = [line for s in guard.then for line in bench.layout.lines(s, with_heading=True)]
    return (bench.layout.replace(guard, lines),)


def delete(bench: Workbench, event: Event) -> Edits:
    """Delete a call, with the conditions that hold nothing else."""
    return delete_statement(bench, _moves(bench.effects, [event])[0].removed)


def without_duplicates(bench: Workbench, events: Sequence[Event], window: Window) -> Edits:
    """Delete calls that each stand again just before the step. No edits if one does not."""
    own = {event.at.node for event in events}
    last = (e for e in window.events if e.at.micro_batch == window.step.at.micro_batch)
    twins = [(e.at.node.code, getattr(e, "target", None)) for e in last if e.at.node not in own]
    if not all((e.at.node.code, getattr(e, "target", None)) in twins for e in events):
        return ()
    removed = [part.removed for part in _moves(bench.effects, events)]
    if any(bench.layout.comments(statement) for statement in removed):
        raise Unfixable("the duplicate has a comment")
    return bench.layout.remove_all(removed)


def delete_statement(bench: Workbench, statement: Statement) -> Edits:
    """Delete a statement. Its comments stay where they are."""
    layout = bench.layout
    comments = [comment for inner in walk([statement]) for comment in layout.comments(inner)]
    kept = (layout.insert_before(statement, comments),) if comments else ()
    return (*kept, layout.remove(statement))


def insert_after_update(
    bench: Workbench,
    timeline: Timeline,
    window: Window,
    lines: list[str],
    *,
    only_with_it: bool = False,
) -> Iterator[Edits]:
    """The lines also run when a condition skips the step, unless they go `only_with_it`."""
    for depth in (1 if only_with_it else 0, 2):
        with bench.attempt():
            anchor = anchors.anchor_of(bench.effects, window, (), depth)
            if anchor.blocks and bench.effects.of([anchor]) & Effect.CLEAR:
                continue  # another arm has its own
            place = anchors.end_of_update(timeline, window, anchor, window.step)
            yield (bench.layout.insert_after(place, lines),)


def as_often_as(bench: Workbench, event: Event, place: Statement, lines: list[str]) -> list[str]:
    """The lines under the tests that an event stands under and a place near it does not."""
    own = _headers((*reversed(list(place.ancestors())), place)).values()
    local = (h for test, h in _headers(event.at.path).items() if test.function is place.function)
    return _under(bench, [header for header in local if header not in own], lines, place)


def clearing(bench: Workbench, step: Step) -> list[str]:
    """The lines that clear what a step applies."""
    if step.divisor:
        return for_each_parameter(bench, step, ["{}.zero_grad()"])
    if not step.spelling:
        raise Unfixable("the optimizer has no name here")
    return [f"{step.spelling.code}.zero_grad()"]


def for_each_parameter(bench: Workbench, step: Step, body: list[str]) -> list[str]:
    """A loop over a Gluon trainer's parameters, with `{}` in its body for each of them."""
    parameters = step.optimizer.gluon_parameters
    if not (parameters and nodes.last_name(parameters).endswith(("collect_params", "dict"))):
        raise Unfixable
    name, indent = bench.fresh_name("parameter"), bench.layout.indent_step(step.at.statement)
    lines = (indent + line.format(name).replace("\t", indent) for line in body)
    return [f"for {name} in {parameters.code}.values():", *lines]


def require_results_unread(bench: Workbench, statements: list[Statement], guard: nodes.If) -> None:
    """What goes under a guard must not be read outside it. Every fix is now held to this."""
    _require_no_reader(bench, list(walk(statements)), set(walk([guard, *statements])), None)


def require_results_bound(
    bench: Workbench, guarded: list[Statement], loop: Statement | None
) -> None:
    """The loop must not need what only a guard's block assigns. Every fix is now held to this."""
    values = bench.effects.flow
    alone = [
        statement
        for statement in guarded
        if all(
            set(values.writers(key, statement)) <= set(guarded) for key in flow.written(statement)
        )
    ]
    _require_no_reader(bench, alone, set(guarded), loop)


def _require_no_reader(
    bench: Workbench, writers: list[Statement], served: set[Statement], loop: Statement | None
) -> None:
    for writer, key in ((s, key) for s in writers for key in flow.written(s)):
        for reader, _ in bench.effects.flow.readers(key, writer):
            if reader not in served and (loop is None or reader.is_inside(loop)):
                raise Unfixable(f"`{key}` is read outside the guard")


def exits_between(bench: Workbench, start: Statement, end: Statement) -> list[nodes.If]:
    """The tests on which control jumps away between two statements."""
    between = bench.effects.flow.between(start, end)
    return [s for s in between if isinstance(s, nodes.If) and isinstance(s.then[-1], nodes.JUMPS)]


def _insert(bench: Workbench, place: Statement, lines: list[str], *, after: bool) -> Edit:
    above = [place] if after else place.siblings[: place.siblings.index(place)][-1:]
    is_one_block = all(not line[:1].strip() for line in lines[1:])
    for other in above if is_one_block else ():
        # Two arms that are moved one after the other become two arms again.
        half = other if isinstance(other, nodes.If) and not other.otherwise else None
        if half and lines[0] == f"if {rewriting.opposite(half.test)}:":
            return bench.layout.insert_after(other, ["else:", *lines[1:]])
    return (bench.layout.insert_after if after else bench.layout.insert_before)(place, lines)


def _moves(effects: Effects, events: Sequence[Event]) -> list[_Move]:
    calls = {event.at.statement for event in events}
    moves = {}
    for event in events:
        *around, call = event.at.path
        given = (
            part for outer in flow.calls(call) for v in flow.inputs(outer) for part in flow.parts(v)
        )
        if (
            isinstance(call, nodes.Evaluate)
            and isinstance(event, Clip)
            and event.at.node in set(given)
        ):
            raise Unfixable(_RESULT_IS_USED)
        whole = [*(s for s in around if _holds_only(effects, s, calls)), call]
        paced = {statement for guard in event.at.guards for statement in guard.path}
        moves[whole[0]] = _Move(whole[0], next((s for s in whole if s not in paced), call), event)
    return list(moves.values())


def _holds_only(
    effects: Effects, statement: Statement, calls: set[Statement], depth: int = 3
) -> bool:
    """Whether the statement exists for these calls alone, so that it moves as a whole."""
    kinds = effects.of(calls) & Effect.TRAINING

    def belongs(leaf: Statement) -> bool:
        callees = effects.callees[leaf]
        if leaf in calls or isinstance(leaf, nodes.Pass):
            return True
        is_idle = isinstance(leaf, nodes.Evaluate) and not (callees or effects.of([leaf]))
        if is_idle and any(tests_the_limit(leaf.parent, call) for call in calls):
            return True  # it tells of the clipping
        if leaf.blocks:
            return isinstance(leaf, nodes.If | nodes.For | nodes.With) and not callees
        is_twin = bool(effects.of([leaf]) & kinds) and not any(leaf in c.siblings for c in calls)
        if not isinstance(leaf, nodes.Evaluate):
            return is_twin and not callees and any(_same_targets(leaf, call) for call in calls)
        if callees:
            bodies = (inner for callee in callees for inner in callee.body)
            return depth > 0 and all(_holds_only(effects, s, calls, depth - 1) for s in bodies)
        # A docstring, or the same kind of call in another arm.
        return isinstance(leaf.value, nodes.Literal) or is_twin

    return all(map(belongs, walk([statement])))


def tests_the_limit(test: Statement | None, clip: Statement) -> bool:
    """As `if norm > limit:` does after `norm = clip_grad_norm_(weights, limit)`."""
    match test:
        case nodes.If(test=nodes.Comparison(left=norm, right=limit)):
            limits = (given.code for call in flow.calls(clip) for given in flow.inputs(call)[1:2])
            return norm.code in flow.written(clip) and limit.code in limits
    return False


def _same_targets(one: Statement, other: Statement) -> bool:
    return bool(one.targets) and flow.written(one) == flow.written(other)


def _lines_at(bench: Workbench, moves: list[_Move], place: Statement, window: Window) -> list[str]:
    lines: list[str] = []
    for part in moves:
        if not (part.carried.blocks or isinstance(part.carried, nodes.Evaluate | nodes.Assign)):
            raise Unfixable(_RESULT_IS_USED)
        headers = _conditions_left_behind(part, window)
        lines += _under(bench, headers, bench.layout.lines(part.carried), place)
    # A framework that gates the step by itself does not gate this call.
    gate = next((guard for guard in window.step.at.guards if guard.condition), None)
    is_under_gate = any(
        isinstance(s, nodes.If) and gate and gate.condition == s.test.code
        for s in place.ancestors()
    )
    if gate and not is_under_gate and not any(g.condition for g in moves[-1].event.at.guards):
        return _under(bench, [f"if {gate.condition}:"], lines, place)
    return lines


def _under(bench: Workbench, headers: list[str], lines: list[str], place: Statement) -> list[str]:
    step = bench.layout.indent_step(place)
    for header in reversed(headers):
        lines = [header, *(step + line for line in lines)]
    return lines


def _conditions_left_behind(part: _Move, window: Window) -> list[str]:
    """A header for each `if` around a moved call, within its loop, that holds more than it."""
    path, steps = part.event.at.path, window.step.at.path
    loops = [s for s in path if isinstance(s, nodes.Loop) and s in steps]
    if loops:
        path, steps = path[path.index(loops[-1]) :], steps[steps.index(loops[-1]) :]
    holding = set(_headers(steps).values())
    paced = {guard.path[-1] for guard in part.event.at.guards}
    around = _headers(path[: path.index(part.removed) + 1] if part.removed in path else ())
    return [header for s, header in around.items() if header not in holding and s not in paced]


def _headers(path: tuple[Statement, ...]) -> dict[nodes.If, str]:
    """For each `if` on a path, a header that holds exactly when the path's arm is taken."""
    return {
        outer: f"if {outer.test.code if inner in outer.then else rewriting.opposite(outer.test)}:"
        for outer, inner in pairwise(path)
        if isinstance(outer, nodes.If) and inner.parent is outer
    }


def _require_all_steps_seen(bench: Workbench, part: _Move, served: list[Window]) -> None:
    """A step on a path that no replay took would lose the call that is moved."""
    effects = bench.effects
    seen = {s for timeline in bench.timelines for event in timeline.events for s in event.at.path}
    spellings = {nodes.last_name(window.step.spelling) for window in served}
    scopes = {
        part.removed.function,
        *(window.step.at.statement.function for window in served),
    }
    unseen = (
        statement
        for statement in effects.statements
        if statement not in seen and statement.function in scopes and not statement.blocks
        if effects.of([statement]) & Effect.STEP
    )
    if not served or any(
        spellings & nodes.mentioned_names(s) or effects.callees[s] for s in unseen
    ):
        raise Unfixable("the optimizer also steps on a path that was not replayed")


def _require_gradients_final(place: Statement, window: Window) -> None:
    """Clipping must not go before a helper that first averages the gradients."""
    if may_happen(May.AVERAGE, (event for event in window.events if place in event.at.path)):
        raise Unfixable("the helper that steps also averages the gradients")
