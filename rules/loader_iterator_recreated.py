"""A loop makes a new iterator over its loader for each batch that it takes.

## Why it matters

A new iterator starts from the beginning. An unshuffled loader then gives the same batch for ever.
A shuffled one samples with replacement, so an epoch's draws see about 64% of the data, and with
worker processes each batch also pays for starting them.

## Example

```python
for step in range(steps):
    x, y = next(iter(loader))
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
```

Use instead:

```python
batches = iter(loader)
for step in range(steps):
    try:
        x, y = next(batches)
    except StopIteration:
        batches = iter(loader)
        x, y = next(batches)
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
```

## When it stays silent

- The iterator is restarted when it runs out, or once an epoch.
- It is a single peek, or a preview now and then.
- Each pass uses another loader, or the dataset is a stream.
- Models or settings are compared on one batch, or the function's name says that it overfits.
- No model sees the batches: they are only shown, up to three are kept, or a `while` picks samples.
- One batch holds the whole dataset, or the sampler draws with replacement.
- The batch sampler is not PyTorch's, the sampler is not known to cover the data, the dataset
  ignores its index, or `collate_fn` its samples, as with random episodes.
- Its origin is out of sight, and the project has a loader that keeps one iterator for good.
- The loop asks the loader whether there is more.
- The object is not a loader: a dict, a set, `parameters()`, or one of the project's own class.

## Fix

Safe: the iterator is made before the loop and restarted when it runs out. `itertools.cycle` would
keep every batch and never reshuffle. `iter(loader)` draws from the global random generator, so
later random numbers change. The loop now also gets the short last batch, so without
`drop_last=True` the fix is unsafe if the code uses the batch size, takes other data too, or
computes its loss from a slice, a tensor of fixed size or a carried state, or stacks what its passes
keep, or the project has a `BatchNorm1d`, which raises on one row. It is unsafe too if another loop
beside it goes over the whole loader, or if the loop is set to run once. There is no fix if the loop
is in another function than the fetch.

The finding is an error if the loader is visibly unshuffled, and otherwise a warning. If the loop
changes the loader or its sampler, a new iterator is needed to see that: it is a note, with no fix.
So is a probe: a batch that a training loop only uses under `no_grad`, or takes after its backward.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from accumlint.events import (
    Backward,
    Event,
    Fetch,
    Forward,
    LoaderChange,
    May,
    NewIterator,
    Step,
    may_happen,
    only,
)
from accumlint.rule_api import (
    Evidence,
    Fault,
    Grade,
    Repair,
    Row,
    Severity,
    Timeline,
    Workbench,
    flow,
    hoisting,
    names,
    nodes,
    quoted,
)

CODE = "ACC501"
_FEW_PASSES = 3
_SHORT_BATCH = "the loader's last batch may be short, and the loop has only seen full ones"


def check(timeline: Timeline) -> Iterator[Fault]:
    fetches = only(Fetch, timeline.events)
    batches_taken = Counter(iterator for fetch in fetches for iterator in fetch.iterators)
    lone: dict[object, list[tuple[NewIterator, Fetch]]] = defaultdict(list)
    for fetch in fetches:
        for iterator in fetch.iterators:
            if batches_taken[iterator] == 1 and _is_all_that_is_taken(iterator, fetch):
                lone[iterator.at.site, iterator.loader].append((iterator, fetch))
    for series in lone.values():
        for (iterator, fetch), (following, _) in pairwise(series):
            this, then = iterator.at.passes[-1], following.at.passes[-1]
            if this.loop is then.loop and this.index + 1 == then.index:
                events = [event for event in timeline.events if this in event.at.passes]
                is_preview = _is_preview(iterator, events, batches_taken)
                if not (is_preview or _is_to_overfit(fetch) or iterator.loader.draws_anew):
                    yield _fault(iterator, fetch, events)
                break


def _is_all_that_is_taken(iterator: NewIterator, fetch: Fetch) -> bool:
    """A `for` that the replay cut short is not one that breaks after its first batch."""
    made = iterator.at
    if iterator.loader.is_memoryless or _is_asked_for_more(iterator) or _is_picked(iterator):
        return False
    if not made.passes or made.passes[-1].loop.statement is None or made.guards:
        return False
    lists = (e for e in fetch.at.statement.expressions if isinstance(e, nodes.Comprehension))
    repeated = {part for each in lists for part in flow.parts(each.element)}
    if fetch.at.node in repeated and made.node not in repeated:
        return False
    return fetch.at.passes == made.passes or fetch.is_last


def _is_asked_for_more(iterator: NewIterator) -> bool:
    """A loader that `while not loader.empty():` asks keeps its own place."""
    loop = iterator.at.loop.statement if iterator.at.loop else None
    calls = flow.calls(loop) if isinstance(loop, nodes.While) else []
    asked = {call.callee.owner.code for call in calls if isinstance(call.callee, nodes.Attribute)}
    return iterator.operand is not None and iterator.operand.code in asked


def _is_picked(iterator: NewIterator) -> bool:
    """In `loaders[k]`, the replay lets one loader stand for all, whichever `k` the pass has."""
    loop, loader = iterator.at.loop.statement if iterator.at.loop else None, iterator.operand
    if not (loop and isinstance(loader, nodes.Subscript)):
        return False
    keys = set(map(flow.variable, flow.parts(loader.index)))
    # A key that is drawn comes again, and an unshuffled loader then gives the same batch.
    writers = [loop] if iterator.loader.is_unshuffled else nodes.walk([loop])
    return any(keys & flow.written(statement) for statement in writers)


def _is_to_overfit(fetch: Fetch) -> bool:
    """Only a name can say that one batch is meant, as a test that the model learns at all."""
    return any(s.function and names.overfitting(s.function.name) for s in fetch.at.path)


def _is_preview(made: NewIterator, events: list[Event], taken: Counter[NewIterator]) -> bool:
    """Whether the pass is a whole epoch, in which one batch is shown or validated."""
    depth = len(made.at.passes)
    nested = [
        fetch
        for fetch in only(Fetch, events)
        if any(taken[iterator] > 1 for iterator in fetch.iterators) and len(fetch.at.passes) > depth
    ]
    backwards = only(Backward, events)
    inner = {type(event) for event in events if len(event.at.passes) > depth}
    own = {type(event) for event in events if len(event.at.passes) == depth}
    # After an epoch, a backward that no step follows is for a saliency map or the like.
    if Backward in own and (Step in own or not {Fetch, Step} <= inner):
        return False
    loop = made.at.passes[-1].loop.statement
    counts_epochs = loop is not None and any(map(names.epoch, nodes.assigned_names(loop)))
    trained_before = any(events.index(backward) < events.index(made) for backward in backwards)
    if _is_only_looked_at(made, events):
        return True
    if nested or trained_before or {Fetch, Step} <= inner:
        return True
    return counts_epochs or _compares(loop) or (not backwards and may_happen(May.STEP, events))


def _is_only_looked_at(made: NewIterator, events: list[Event]) -> bool:
    """Batches that no model sees are drawn to show them, or to try out the loader."""
    if may_happen(May.STEP, events) or any(
        isinstance(e, Forward | Backward | Step) for e in events
    ):
        return False
    loop, passes = made.at.passes[-1].loop.statement, made.at.passes[-1].loop.length
    body = list(nodes.walk([loop] if loop else []))
    words = {word for statement in body for word in nodes.mentioned_names(statement)}
    evaluates = "no_grad" in words or any(f.is_under_no_grad for f in only(Fetch, events))
    collects = not isinstance(loop, nodes.Loop) or any(map(_collects, body))
    is_few = passes is not None and passes.is_literal and passes.coefficient <= _FEW_PASSES
    is_few |= isinstance(loop, nodes.While)  # it draws until it has the samples that it wants
    return not (evaluates or (collects and not is_few) or any(map(names.model, words)))


def _collects(statement: nodes.Statement) -> bool:
    """As `batches.append(b)`, `batches += [b]` and `batches[k] = b` do, for later use."""
    is_stored = any(isinstance(target, nodes.Subscript) for target in statement.targets)
    is_added = isinstance(statement, nodes.AugmentedAssign) and statement.value.operator == "+"
    has_list = any(isinstance(part, nodes.Display) for part in statement.expressions)
    is_appended = not nodes.mentioned_names(statement).isdisjoint(("append", "extend"))
    return is_stored or is_appended or (is_added and has_list)


def _compares(loop: nodes.Statement | None) -> bool:
    """Whether the loop goes over models or settings, for all of which one batch is meant."""
    if not isinstance(loop, nodes.For):
        return False
    words = nodes.mentioned_names(loop)
    return not (words & {"range", "trange", "count"} or any(map(names.loader, words)))


def _is_probe(fetch: Fetch, events: list[Event]) -> bool:
    """Whether the pass trains on other data, and only looks at this batch."""
    backwards = only(Backward, events)
    has_other_data = any(other.at.site != fetch.at.site for other in only(Fetch, events))
    is_late = all(backward.at.tick < fetch.at.tick for backward in backwards)
    is_idle = is_late or fetch.is_under_no_grad or _is_only_evaluated(fetch)
    return bool(backwards) and has_other_data and is_idle


def _is_only_evaluated(fetch: Fetch) -> bool:
    """Whether all that use the batch, but to move or reshape it, stand under `no_grad`."""
    taking = fetch.at.statement
    batch = flow.written(taking)
    users = [
        statement
        for statement in nodes.walk(taking.following())
        if batch & flow.read(statement)
        if not (statement.targets and flow.written(statement) <= batch)
    ]
    return bool(users) and all(
        any("no_grad" in nodes.mentioned_names(outer) for outer in user.ancestors())
        for user in users
    )


def _fault(iterator: NewIterator, fetch: Fetch, events: list[Event]) -> Fault:
    changes = [c for c in only(LoaderChange, events) if c.loader is iterator.loader]
    related = [(change.at.node, "the loop changes the loader") for change in changes[:1]]
    if iterator.at.statement is not fetch.at.statement:
        related.append((iterator.at.node, "a new iterator on every pass"))
    is_meant = bool(changes) or _is_probe(fetch, events)
    if is_meant:
        severity, outcome = Severity.NOTE, "which starts its workers anew each time"
    elif iterator.loader.is_unshuffled:
        severity, outcome = Severity.ERROR, "and it is not shuffled, so every batch is the first"
    else:
        severity, outcome = Severity.WARNING, "so batches repeat before all the data has been seen"
    remedy = "make the iterator once, before the loop, and restart it when it runs out"
    if changes:
        remedy = "give the loader a sampler that yields all the batches"
    elif is_meant:
        remedy = "for a fixed probe, take the batch once, before the loop"
    every_pass = (True,) * 4
    rows = Row("new iterator", every_pass, True), Row("take a batch", every_pass, False)
    return Fault(
        severity=severity,
        message=f"{quoted(fetch)} restarts the loader for every batch, {outcome}",
        event=fetch,
        label="takes the first batch of a new iterator",
        help=remedy,
        related=tuple(related),
        evidence=Evidence("pass", (len(every_pass),), rows),
        repairs=None if is_meant else partial(_repairs, fetch, events),
    )


def _is_gone_through_too(fetch: Fetch) -> bool:
    loader = flow.variable(fetch.iterators[0].operand)
    around = [s for s in fetch.at.statement.ancestors() if isinstance(s, nodes.Loop)]
    loops = (s for s in nodes.walk([*around[-1:]]) if isinstance(s, nodes.For) and s not in around)
    return any(loader in flow.read(loop) for loop in loops)


def _repairs(fetch: Fetch, events: list[Event], bench: Workbench) -> Iterator[Repair]:
    title = "Make the iterator once, and restart it when it runs out"
    doubt = _SHORT_BATCH if hoisting.may_need_full_batches(bench, fetch, events) else ""
    if _is_gone_through_too(fetch):
        doubt = "another loop goes over the loader, so one fixed batch may be meant here"
    length = fetch.iterators[0].at.passes[-1].loop.length
    if length and length.default == 1:
        doubt = "the loop is set to run once, so its iterator would still give one batch"
    yield Repair(title=title, grade=Grade.SAFE, edits=hoisting.hoist(bench, fetch), doubt=doubt)
