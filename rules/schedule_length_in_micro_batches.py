"""The scheduler steps once per update, but its length counts micro-batches.

## Why it matters

The run ends when 1/N of the schedule has passed: warm-up lasts N times too long, and the rate never
decays. Accelerate's prepared schedulers step once per update, wherever the call stands, and
DeepSpeed steps the one that it was given. The same holds for the length of a warm-up, a cycle or a
stage, and for the parts of a `SequentialLR`.

## Example

```python
updates = len(loader)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
```

Use instead:

```python
updates = (len(loader) + accum - 1) // accum
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
for i, (x, y) in enumerate(loader):
    (criterion(model(x), y) / accum).backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
```

## When it stays silent

- The length is divided by anything but the loader's batch size, or multiplied by the number of
  processes.
- The length is not visibly made from the loop's own loader or bound, or from N.

## Fix

Unsafe, because it changes the learning rate of the whole run. Each epoch's count is rounded up:
otherwise a flushed last window would make `OneCycleLR` raise. There is none for a part of a
`SequentialLR`, whose milestones must change with it.
"""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

from accumlint.events import Fetch, SchedulerStep, only
from accumlint.rule_api import (
    Edits,
    Fault,
    Grade,
    OriginKind,
    Quantity,
    Repair,
    Scheduler,
    Severity,
    Timeline,
    Training,
    Unfixable,
    Update,
    Window,
    Workbench,
    evidence,
    names,
    nodes,
    pace_label,
    quoted,
    rewriting,
    training_in,
)

CODE = "ACC403"


def check(timeline: Timeline) -> Iterator[Fault]:
    training = training_in(timeline)
    for update in training.updates:
        window = update.windows[-1]
        for call in _once_per_update(training, update, window) if update.accumulates else ():
            lengths = call.scheduler.lengths
            wrong = (n for n in lengths if _counts_micro_batches(n.quantity, timeline, update))
            if length := next(wrong, None):
                outcome = (
                    "its length counts micro-batches, so only a part of the schedule runs"
                    if length is call.scheduler.length
                    else f"a phase counts micro-batches, and lasts {update.times} times too long"
                )
                yield Fault(
                    severity=Severity.WARNING,
                    message=f"{quoted(call)} runs once per update but {outcome}",
                    event=call,
                    label="runs once per update",
                    help=f"divide the schedule's length by {update.times}, rounding up",
                    step=update.step,
                    related=((length.spelling, "counts micro-batches"), pace_label(update)),
                    evidence=evidence(timeline, update, call),
                    repairs=partial(_repairs, call.scheduler, lengths.index(length), update),
                    stands_alone=True,
                    cause=length.spelling,
                )


def _once_per_update(training: Training, update: Update, window: Window) -> list[SchedulerStep]:
    calls = [
        call
        for call in only(SchedulerStep, training.events)
        if call.at.micro_batch in window.micro_batches
        and training.serves(call, update.step.optimizer)
    ]
    return [
        call
        for call in calls
        if sum(c.scheduler is call.scheduler for c in calls) == 1
        and call.at.loop is window.step.at.loop
    ]


def _counts_micro_batches(length: Quantity, timeline: Timeline, update: Update) -> bool:
    loop = update.guard.period.loop if update.guard else None
    if loop and not length.is_literal and length != update.quantity:
        own_bounds = {update.passes, *timeline.bounds.get(loop.statement, ())}
        if length in own_bounds and length.power_of(update.quantity or Quantity()) >= 0:
            return True
    terms = [term for term in length.terms() if not term.is_literal]
    return bool(terms) and all(_grows_with_micro_batches(term, update) for term in terms)


def _grows_with_micro_batches(term: Quantity, update: Update) -> bool:
    window = update.quantity
    batches = update.guard.period.loop.length if update.guard else None
    if any(names.process_count(origin.key.rpartition(".")[2]) for origin, _ in term.powers):
        return False  # a prepared scheduler advances once for each process
    if window and not window.is_literal and term.power_of(window) > 0 and term != window:
        return not window.counts_data or _is_undivided(term / window)
    if update.loop and update.passes:
        return term / update.passes in update.sizes
    for size in _batch_sizes(update):
        # Samples over the loader's own batch size, and over nothing else.
        samples = term * size
        is_of_samples = any(
            o.kind is OriginKind.LENGTH and not o.counts_batches for o, _ in samples.powers
        )
        if is_of_samples and _is_undivided(samples) and not _is_undivided(term):
            return True
    # Any divisor may be N under another name.
    is_of_batches = batches is not None and batches.counts_data and term.power_of(batches) > 0
    return is_of_batches and _is_undivided(term)


def _is_undivided(term: Quantity) -> bool:
    return abs(term.coefficient) > 0.999 and all(power > 0 for _, power in term.powers)


def _batch_sizes(update: Update) -> set[Quantity]:
    fetches = only(Fetch, update.windows[-1].events)
    loop = update.guard.period.loop.statement if update.guard else None
    iterators = (i for fetch in fetches if fetch.at.statement is loop for i in fetch.iterators)
    return {iterator.loader.batch_size for iterator in iterators if iterator.loader.batch_size}


def _repairs(
    scheduler: Scheduler, index: int, update: Update, bench: Workbench
) -> Iterator[Repair]:
    length = scheduler.lengths[index]
    if length.is_borrowed:
        raise Unfixable("the milestones must change with it")
    if not update.quantity:
        return
    constructor = bench.statement_of(length.spelling)
    source, count = _source_of(bench, length.spelling)
    in_reach = (n for backward in update.windows[-1].backwards for n in backward.numbers.values())
    spellings = sorted({*in_reach, update.spelling} - {""}, key=lambda n: (len(n), n))
    products = [
        (product, kept)
        for statement in dict.fromkeys((source, constructor))
        for product in statement.expressions
        if type(product) is nodes.Binary and product.operator == "*"
        for kept, factor in ((product.left, product.right), (product.right, product.left))
        if factor.code in spellings or names.window(factor.last_name)
    ]
    dropped = tuple(
        edit for p, kept in products for edit in rewriting.drop_operand(bench, p, keep=kept)
    )
    lengths = [
        e for e in source.expressions if isinstance(e, nodes.Call) and e.callee.code == "len"
    ]
    title = "Count the schedule's length in updates"
    goal = partial(_is_divided, length.spelling, update.quantity)
    if dropped:
        yield Repair(title=title, grade=Grade.UNSAFE, edits=dropped, goal=goal)
    # Each epoch may flush a short window, so it is the epoch's count that is rounded up.
    for n in spellings if lengths or not (dropped or scheduler.raises_past_its_end) else ():
        rounded = _rounded_up(bench, [*lengths] or [count], rewriting.operand(n))
        yield Repair(title=title, grade=Grade.UNSAFE, edits=dropped + rounded, goal=goal)


def _rounded_up(bench: Workbench, counts: list[nodes.Expression], n: str) -> Edits:
    edits: Edits = ()
    for code in dict.fromkeys(count.code for count in counts):
        equal = [count for count in counts if count.code == code]
        name = "updates_per_epoch" if code.startswith("len(") else "total_updates"
        rounded = f"({code} + {n} - 1) // {n}"
        if len(equal) == len(counts):
            return rewriting.replace_or_name(bench, equal, rounded, name)
        edits += tuple(
            e for count in equal for e in rewriting.replace_grouped(bench, count, rounded)
        )
    return edits


def _source_of(
    bench: Workbench, length: nodes.Expression
) -> tuple[nodes.Statement, nodes.Expression]:
    """Where the length is computed: at the constructor, or in a variable that only it needs."""
    constructor = bench.statement_of(length)
    if not isinstance(length, nodes.Name | nodes.Attribute):
        return constructor, length
    name = nodes.last_name(length)
    others = [s for s in bench.readers_of(name, constructor) if s is not constructor]
    sources = [s for s in others if name in nodes.assigned_names(s)]
    warm_ups = [s for s in others if any("warm" in n.lower() for n in nodes.assigned_names(s))]
    is_private = all(s in sources or s in warm_ups or isinstance(s, nodes.Evaluate) for s in others)
    if (
        is_private
        and isinstance(length, nodes.Name)
        and len(sources) == 1
        and isinstance(sources[0], nodes.Assign)
        and sources[0].function is constructor.function
    ):
        return sources[0], sources[0].value
    if warm_ups or sum(e.code == length.code for e in constructor.expressions) > 1:
        raise Unfixable("a warm-up made from the same count would keep the old unit")
    return constructor, length


def _is_divided(spelling: nodes.Node, window: Quantity, before: Timeline, after: Timeline) -> bool:
    """The edit divides by the loop's own N, and not by another variable of that name."""
    pairs = zip(only(SchedulerStep, before.events), only(SchedulerStep, after.events), strict=True)
    lengths = (
        p for old, new in pairs for p in zip_longest(old.scheduler.lengths, new.scheduler.lengths)
    )
    return all(
        new is not None and old.quantity / window in new.quantity.terms()
        for old, new in lengths
        if old and old.spelling is spelling
    )
