"""The loss is scaled for the window, but wrongly.

## Why it matters

Divided twice, as when a framework divides too, the gradient is N times too small. Divided after
backward, or in a copy that backward never sees, it is N times too large, although the logged loss
looks right. Multiplying, or dividing by another literal than the window's, is wrong in the same
way.

A sum that is divided by its window's count of tokens needs no other division, and that count must
be the window's: not the whole run's, the last micro-batch's, or one that is still growing. Gluon's
`step(k)` needs a count of samples, if the loss has one value for each.

## Example

```python
for i, (x, y) in enumerate(loader):
    loss = criterion(model(x), y)
    loss.backward()
    loss = loss / accum
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

Use instead:

```python
for i, (x, y) in enumerate(loader):
    loss = criterion(model(x), y)
    loss = loss / accum
    loss.backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
```

## When it stays silent

- The loss is multiplied by N to cancel a framework's division, or scaled by the world size.
- A copy is scaled after backward, for logging only.

## Fix

Unsafe, because a learning rate may have been tuned to the wrong scale, and logged values may
change.
"""

from collections.abc import Callable, Iterator
from functools import partial

from accumlint.events import MEANS, Backward, Event, Fetch, Normalisation, Reduction, Scaling, only
from accumlint.rule_api import (
    Fault,
    Grade,
    Quantity,
    Repair,
    Severity,
    Timeline,
    Unfixable,
    Update,
    Workbench,
    counts,
    evidence,
    factors,
    flow,
    nodes,
    quoted,
    relocation,
    rewriting,
    scaling,
    training_in,
)

CODE = "ACC202"
EXPLAINS = ("ACC201",)


def check(timeline: Timeline) -> Iterator[Fault]:
    for update in training_in(timeline).updates if not timeline.has_single_windows else ():
        for backward in update.windows[-1].backwards:
            window = update.quantity if update.accumulates else backward.divisor
            if window and not scaling.is_scaled_elsewhere(update) and not update.step.divisor:
                yield from _misscaled(timeline, update, backward, window)
                yield from _divided_in_vain(timeline, update, backward, window)
            if window and update.accumulates:
                yield from _divided_again(timeline, update, backward, window)
        if update.accumulates and update.windows[-1].backwards:
            yield from _miscounted(timeline, update)


def _miscounted(timeline: Timeline, update: Update) -> Iterator[Fault]:
    backward, step = update.windows[-1].backwards[-1], update.step
    fault = partial(_fault, timeline, update, backward)
    for division, reason, remedy in counts.miscounts(update):
        repairs = partial(_reset, timeline, division, update) if "reset" in reason else None
        yield fault(division, f"the count that this divides by {reason}", remedy, repairs)
    is_per_sample = [(t.reduction, t.factor) for t in backward.loss.terms] == [
        (Reduction.PER_SAMPLE, Quantity())
    ]
    fetches = only(Fetch, update.windows[-1].events)
    sizes = {made.loader.batch_size for fetch in fetches for made in fetch.iterators}
    is_batched = any(size and size.default != 1 for size in sizes)
    is_by_batches = step.divisor and update.quantity and step.divisor.quantity == update.quantity
    if is_by_batches and is_per_sample and is_batched and not scaling.is_scaled_elsewhere(update):
        message = (
            f"{quoted(step)} divides by the number of micro-batches, but the loss is summed over"
            " samples, so the gradient is too large by the batch size"
        )
        yield fault(step, message, "pass the number of samples in the whole window", None)


def _divided_again(
    timeline: Timeline, update: Update, backward: Backward, window: Quantity
) -> Iterator[Fault]:
    """A sum that is divided by its window's count is already that window's share."""
    for term in (t for t in backward.loss.terms if counts.is_counted(t, update)):
        divisions = [s for s in term.scalings if s.factor == Quantity() / window]
        is_offset = any(s.factor.power_of(window) > 0 or s.factor == window for s in term.scalings)
        if is_offset or len(divisions) + (backward.divisor == window) != 1:
            continue
        who = "" if divisions else " by the framework"
        message = (
            f"the loss is divided by its window's count and{who} again by {update.times},"
            f" so the gradient is {update.times} times too small"
        )
        remedy = "divide once" if divisions else f"multiply the loss by {update.times}"
        repairs = partial(_undo, divisions[0], goal=None) if divisions else None
        culprit = divisions[0] if divisions else backward
        yield _fault(timeline, update, backward, culprit, message, remedy, repairs)


def _misscaled(
    timeline: Timeline, update: Update, backward: Backward, window: Quantity
) -> Iterator[Fault]:
    share, terms = Quantity() / window, backward.loss.terms
    fault = partial(_fault, timeline, update, backward)
    by_framework = backward.divisor == window
    for term in (term for term in terms if term.reduction in MEANS):
        divisions = [s for s in term.scalings if s.factor == share and not _may_weigh(s, backward)]
        is_offset = any(s.factor.power_of(window) > 0 or s.factor == window for s in term.scalings)
        if len(divisions) + by_framework == 2 and not is_offset:
            again = (
                "the framework divides the loss too"
                if by_framework
                else "the loss is divided twice"
            )
            message = f"{again}, so the gradient is {update.times} times too small"
            yield fault(
                divisions[-1],
                message,
                "divide once",
                partial(_undo, divisions[-1], goal=_is_divided_once),
            )
    scaled = None if backward.divisor else _only_scaling(backward, share)
    if scaled and scaled.factor == window:
        message = f"the loss is multiplied by {update.times} instead of divided"
        yield fault(scaled, message, "divide instead", partial(_divide_instead, scaled, update))
    elif scaled and update.spelling and _is_other_literal(scaled, window):
        message = f"the loss is divided by another number than the window's {window.default:g}"
        remedy = f"divide by {update.times}"
        yield fault(scaled, message, remedy, partial(_divide_instead, scaled, update))


def _only_scaling(backward: Backward, share: Quantity) -> Scaling | None:
    """What scales a whole loss of means, if all else are literal weights of its terms."""
    terms = backward.loss.terms
    common = scaling.common_scalings(terms)
    others = {s for term in terms for s in term.scalings} - common
    is_plain = all(s.factor.is_literal and s.factor.default != share.default for s in others)
    if not (len(common) == 1 and is_plain and all(term.reduction in MEANS for term in terms)):
        return None
    return next((s for s in common if not _may_weigh(s, backward)), None)


def _may_weigh(scaled: Scaling, backward: Backward) -> bool:
    """Whether a literal is as likely one term's weight, or makes the mean of several terms."""
    if not scaled.factor.is_literal or backward.loss.totals:
        return False
    is_mean = scaled.factor == Quantity() / Quantity(len(scaled.sources))
    return is_mean or scaled.sources != backward.loss.sources


def _is_other_literal(division: Scaling, window: Quantity) -> bool:
    operation, number = division.at.node, division.operand
    is_division = isinstance(operation, nodes.Binary) and operation.operator == "/"
    is_count = isinstance(number, nodes.Literal) and type(number.value) is int and number.value > 1
    is_fixed = window.is_literal or (window.default or 0) > 1
    return (
        is_division
        and is_count
        and is_fixed
        and division.factor.default != 1 / (window.default or 1)
    )


def _divided_in_vain(
    timeline: Timeline, update: Update, backward: Backward, window: Quantity
) -> Iterator[Fault]:
    """A division by N that the author wrote for backward, and that backward never sees."""
    if not (update.accumulates and scaling.is_undivided(backward, update)):
        return
    order = timeline.events.index
    for division in only(Scaling, timeline.events):
        statement = division.at.statement
        is_whole = getattr(statement, "value", None) is division.at.node
        is_its_loss = division.sources == backward.loss.sources
        if not (is_whole and is_its_loss and division.factor == Quantity() / window):
            continue
        rebinds = nodes.last_name(backward.spelling) in nodes.assigned_names(statement)
        is_early = order(division) < order(backward)
        if rebinds or is_early or isinstance(statement, nodes.Evaluate):
            message = "backward never sees this division, so the gradient is not divided"
            repairs = partial(_divide_in_time, division, backward, update)
            yield _fault(
                timeline, update, backward, division, message, "divide before backward", repairs
            )


def _fault(
    timeline: Timeline,
    update: Update,
    backward: Backward,
    scaled: Event,
    message: str,
    remedy: str,
    repairs: Callable[[Workbench], Iterator[Repair]] | None,
) -> Fault:
    related = () if scaled is backward else ((backward.at.node, "the backward"),)
    shown = evidence(timeline, update, backward)
    label = "scales the loss" if isinstance(scaled, Scaling | Backward) else "scales the update"
    return Fault(
        severity=Severity.WARNING,
        message=message,
        event=scaled,
        label=label,
        help=remedy,
        step=update.step,
        related=related,
        evidence=shown,
        repairs=repairs,
    )


def _reset(
    timeline: Timeline, division: Normalisation, update: Update, bench: Workbench
) -> Iterator[Repair]:
    """The count is the one variable that the loop raises and the division reads."""
    statement = next(
        s for s in reversed(division.at.path) if s.function is update.step.at.statement.function
    )
    raised = {flow.variable(s.targets[0]) for s in bench.effects.increments}
    for name in sorted(raised & flow.read(statement)):
        readers = (use.statement for use in bench.effects.flow.readers(name, statement))
        if any(s not in division.at.path and s not in bench.effects.increments for s in readers):
            raise Unfixable(f"other code may need `{name}` as the whole run's count")
        for edits in relocation.insert_after_update(
            bench, timeline, update.windows[-1], [f"{name} = 0"]
        ):
            yield Repair(title=f"Set `{name}` to 0 after the step", grade=Grade.UNSAFE, edits=edits)


def _undo(
    division: Scaling,
    bench: Workbench,
    *,
    goal: Callable[[Timeline, Timeline], bool] | None,
) -> Iterator[Repair]:
    edits = factors.undo(bench, division)
    yield Repair(title="Remove the second division", grade=Grade.UNSAFE, edits=edits, goal=goal)


def _divide_instead(scaled: Scaling, update: Update, bench: Workbench) -> Iterator[Repair]:
    if update.spelling:
        edits = factors.divide_instead(bench, scaled, update.spelling)
        title = f"Divide by {update.times}"
        yield Repair(title=title, grade=Grade.UNSAFE, edits=edits, goal=_is_divided_once)


def _divide_in_time(
    division: Scaling, backward: Backward, update: Update, bench: Workbench
) -> Iterator[Repair]:
    goal, call = _is_divided_once, backward.at.statement
    late = division.at.statement
    if call.following()[:1] == [late] and late.targets:
        edits = relocation.move_statements(bench, [late], call, after=False)
        yield Repair(title="Divide before backward", grade=Grade.UNSAFE, edits=edits, goal=goal)
    if update.spelling:
        edits = rewriting.scale(bench, backward.spelling, "/", update.spelling)
        yield Repair(
            title=f"Divide what is backpropagated by {update.times}",
            grade=Grade.UNSAFE,
            edits=edits,
            goal=goal,
        )


def _is_divided_once(before: Timeline, after: Timeline) -> bool:
    """Every loss that the edit has changed now has exactly one 1/N."""
    windows = {
        b: u.quantity for u in training_in(after).updates for w in u.windows for b in w.backwards
    }
    for old, new in zip(only(Backward, before.events), only(Backward, after.events), strict=True):
        window = windows.get(new)
        if old.loss.terms != new.loss.terms and window:
            powers = {
                term.factor.power_of(window) or -(term.factor == Quantity() / window)
                for term in new.loss.terms
            }
            if powers != ({0} if new.divisor else {-1}):
                return False
    return True
