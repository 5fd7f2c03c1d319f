"""Micro-batch losses are summed, and backward runs once for the window.

## Why it matters

The gradients are right, but the activations of all N micro-batches are in memory at once. That is
the memory of the large batch, which accumulation was meant to avoid, and it is no faster.

## Example

```python
total = 0
for i, (x, y) in enumerate(loader):
    total += criterion(model(x), y)
    if (i + 1) % accum == 0:
        (total / accum).backward()
        optimizer.step()
        optimizer.zero_grad()
        total = 0
```

Use instead:

```python
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- The sum is over the terms of one batch, time steps, an episode or devices.
- The micro-batches depend on each other, as in a contrastive loss.

## Fix

Unsafe, because the replay cannot see all that depends on the total. There is none if anything steps
or clears inside the window.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import MEANS, Backward, Clear, Fetch, Keep, Reduction, Scaling, Step, only
from accumlint.rule_api import (
    Fault,
    Grade,
    OriginKind,
    Repair,
    Severity,
    Timeline,
    Unfixable,
    Workbench,
    flow,
    is_window_loop,
    nodes,
    relocation,
    rewriting,
    scaling,
    training_in,
)

CODE = "ACC601"


def check(timeline: Timeline) -> Iterator[Fault]:
    for window in training_in(timeline).windows:
        for backward in window.backwards:
            kept = [
                k
                for k in only(Keep, timeline.events)
                if k in backward.loss.totals and k.previous in backward.loss.totals
            ]
            if (
                kept
                and _is_a_micro_batch(timeline, kept[-1], backward)
                and not _has_joint_term(backward)
            ):
                yield Fault(
                    severity=Severity.WARNING,
                    message="each micro-batch's activations stay in memory"
                    " until the window's one backward",
                    event=kept[-1],
                    label="keeps this micro-batch's graph",
                    help="call backward on each micro-batch: the gradients are the same",
                    step=window.step,
                    related=((backward.at.node, "frees them all at once"),),
                    repairs=partial(_repairs, timeline, kept[-1], backward),
                )


def _is_a_micro_batch(timeline: Timeline, keep: Keep, backward: Backward) -> bool:
    """Whether it is new data with a forward of its own, and not a time step or a loss term."""
    assert keep.previous
    this, loop = keep.at.passes[-1], keep.at.passes[-1].loop
    forwards = keep.loss.forwards
    is_independent = bool(forwards) and all(this in forward.at.passes for forward in forwards)
    fetches = [f for f in only(Fetch, timeline.events) if f.at.loop is loop]
    sources = {fetch.iterators and fetch.iterators[0].loader for fetch in fetches}
    takes_batches = any(f.iterators or _is_drawn(f) for f in fetches)
    is_new_data = (takes_batches and len(sources) == 1) or (bool(fetches) and is_window_loop(loop))
    is_new_data |= _unpacks_batches(keep)
    periods = (guard.period for guard in backward.at.guards if guard.period.loop is loop)
    # A `range` that takes no data counts time steps, which are cut into chunks too.
    is_range = (
        isinstance(loop.statement, nodes.For) and loop.statement.iterable.last_name == "range"
    )
    if fetches or not is_range:
        is_new_data |= any(scaling.is_meant_as_window(period, timeline) for period in periods)
    spans_passes = any(this not in other.at.passes for other in backward.loss.totals)
    return is_independent and is_new_data and spans_passes and keep.previous.at.loop is not None


def _unpacks_batches(keep: Keep) -> bool:
    """Whether each item of its loop is an input for the same model, and a target for a mean."""
    loop = keep.at.passes[-1].loop.statement
    if not isinstance(loop, nodes.For) or any(t.reduction not in MEANS for t in keep.loss.terms):
        return False
    item, source = loop.target, loop.iterable
    if isinstance(source, nodes.Call) and source.last_name == "enumerate" and source.arguments:
        item, source = getattr(item, "items", [item])[-1], source.arguments[0]
    parts = {part.code for part in getattr(item, "items", ())}
    calls = [f.at.node for f in keep.loss.forwards if isinstance(f.at.node, nodes.Call)]
    if len(calls) != 1 or len(parts) != 2 or source.last_name in ("zip", "items"):
        return False
    fed = parts & {part.code for given in flow.inputs(calls[0])[:1] for part in flow.parts(given)}
    is_one_model = calls[0].callee.code not in parts and bool(flow.variable(calls[0].callee))
    is_mean = all(term.reduction is not Reduction.OUTPUT for term in keep.loss.terms)
    return is_one_model and bool(fed) and (is_mean or keep.loss.is_finished)


def _is_drawn(fetch: Fetch) -> bool:
    """As by `next(batches)`. The `zip` in a loop's header only pairs what is already there."""
    return isinstance(fetch.at.node, nodes.Call) and not isinstance(fetch.at.statement, nodes.For)


def _has_joint_term(backward: Backward) -> bool:
    """Whether one addend needs the forward passes of several micro-batches at once."""
    addends = (keep.loss.forwards for keep in backward.loss.totals if not keep.loss.totals)
    return any(len({f.at.passes for f in forwards}) > 1 for forwards in addends)


def _repairs(
    timeline: Timeline, keep: Keep, backward: Backward, bench: Workbench
) -> Iterator[Repair]:
    adding, call, loss = keep.at.statement, backward.at.statement, keep.operand
    if not (loss and adding.function is call.function and _is_plain_sum(timeline, backward)):
        return
    total, division = _name_of_total(adding), _late_division(backward)
    others = [s for s in bench.readers_of(total, adding) if s not in (adding, call)]
    if any(statement.blocks for statement in others):
        raise Unfixable(f"a test depends on `{total}`")

    writers = (s for s in others if total in nodes.assigned_names(s))
    operations = (e for s in (call, *writers) for e in (*s.expressions, getattr(s, "value", None)))
    if any(getattr(operation, "operator", "") in ("+", "-") for operation in operations):
        raise Unfixable(f"something else is added to `{total}`")

    def backward_of(code: str) -> str:
        share = f"({rewriting.operand(code)} / {division})" if division else rewriting.operand(code)
        return f"{share}.backward()"

    edits = relocation.delete_statement(bench, call)
    if all(_only_resets(statement, total) for statement in others):
        edits += rewriting.replace(bench, adding, backward_of(loss.code))
        own = (s for s in others if s.function is adding.function)  # a `nonlocal` needs the rest
        edits += tuple(edit for s in own for edit in relocation.delete_statement(bench, s))
    else:  # the total is also logged
        name = loss.name if isinstance(loss, nodes.Name) else bench.fresh_name("loss")
        naming = [] if isinstance(loss, nodes.Name) else [f"{name} = {loss.code}"]
        edits += (bench.layout.insert_before(adding, [*naming, backward_of(name)]),)
        edits += rewriting.replace(bench, loss, f"{name}.detach()")
    title = "Call backward on each micro-batch"
    yield Repair(
        title=title,
        grade=Grade.UNSAFE,
        edits=edits,
        goal=_steps_alike,
        reshapes=True,
        leads_to=("ACC201", "ACC202"),
        changes_training=False,
    )


def _is_plain_sum(timeline: Timeline, backward: Backward) -> bool:
    """Whether a bare `backward()` meets one total, and nothing trains while that grows."""
    call, totals = backward.at.node, backward.loss.totals
    first = min(map(timeline.events.index, totals))
    between = timeline.events[first : timeline.events.index(backward)]
    return (
        isinstance(call, nodes.Call)
        and not (call.arguments or call.keywords or backward.loss.is_scaled)
        and not any(isinstance(event, Clear | Step | Backward) for event in between)
        and len({keep.at.statement for keep in totals}) == 1
        and backward.loss.sources == {source for keep in totals for source in keep.loss.sources}
    )


def _name_of_total(adding: nodes.Statement) -> str:
    match adding.targets:
        case [nodes.Name(name=name)]:
            return name
    raise Unfixable


def _only_resets(statement: nodes.Statement, total: str) -> bool:
    is_literal = isinstance(statement, nodes.Assign) and isinstance(statement.value, nodes.Literal)
    return is_literal and nodes.assigned_names(statement) == {total}


def _late_division(backward: Backward) -> str:
    """The number that the complete total is divided by, if any."""
    early = {s for keep in backward.loss.totals for term in keep.loss.terms for s in term.scalings}
    late = {s for term in backward.loss.terms for s in term.scalings} - early
    if len(late) > 1 or not all(map(_is_fixed_division, late)):
        raise Unfixable
    return next((rewriting.operand(s.operand.code) for s in late if s.operand), "")


def _is_fixed_division(division: Scaling) -> bool:
    """A count that is only complete at the end of the window cannot divide earlier."""
    operation = division.at.node
    is_division = isinstance(operation, nodes.Binary) and operation.operator == "/"
    return is_division and not division.factor.has(OriginKind.UNKNOWN)


def _steps_alike(before: Timeline, after: Timeline) -> bool:
    """The same updates, each of which gets every backward of its window and no other."""
    training = training_in(after)
    return len(training.windows) == len(training_in(before).windows) and all(
        window.backwards and training.gradients_at(window) == list(window.backwards)
        for window in training.windows
    )
