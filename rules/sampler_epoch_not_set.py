"""A shuffling `DistributedSampler` serves several epochs without `set_epoch`.

## Why it matters

The sampler shuffles by its seed and the epoch that it was last told. Untold, every epoch has the
same batches in the same order, and each process sees the same share of the data for ever.

## Example

```python
sampler = torch.utils.data.DistributedSampler(dataset, num_replicas=2, rank=0)
loader = torch.utils.data.DataLoader(dataset, batch_size=8, sampler=sampler)
for epoch in range(3):
    for x, y in loader:
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()
```

Use instead:

```python
sampler = torch.utils.data.DistributedSampler(dataset, num_replicas=2, rank=0)
loader = torch.utils.data.DataLoader(dataset, batch_size=8, sampler=sampler)
for epoch in range(3):
    sampler.set_epoch(epoch)
    for x, y in loader:
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()
```

## When it stays silent

- Code in sight calls `set_epoch` or changes a sampler, or the loop changes the dataset.
- A framework, or other code that cannot be read, is given the loader or the sampler.
- The sampler does not shuffle, is made anew for each epoch, or is of a class of the project's own.

## Fix

Safe: `set_epoch` starts each epoch, under a test if the sampler may be of another kind. It is
unsafe if the loop looks something up by a batch's position. There is none unless a loop over a
`range` counts the epochs.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise

from accumlint.events import Fetch, Loader, LoaderChange, May, NewIterator, may_happen, only
from accumlint.rule_api import (
    Edits,
    Fault,
    Grade,
    Repair,
    Severity,
    Timeline,
    Unfixable,
    Workbench,
    flow,
    nodes,
    rewriting,
    training_in,
)

CODE = "ACC504"


def check(timeline: Timeline) -> Iterator[Fault]:
    pairs = list(_epochs(timeline))
    for first, second in pairs:
        loops = [p.loop.statement for p in first.at.passes if second.at.is_within(p.loop)]
        epochs = loops[-1] if loops else None
        around = [event for event in timeline.events if epochs in event.at.path]
        is_changed = any(change.loader is first.loader for change in only(LoaderChange, around))
        own = (event for event in around if event.at.loop and event.at.loop.statement is epochs)
        if is_changed or not epochs or may_happen(May.STEP, own):
            continue
        assert first.loader.sampler
        beside = {one.loader: one for one, _ in pairs if one.at.passes == first.at.passes}
        depth = first.at.path.index(epochs) + 1
        header = epochs.iterable if isinstance(epochs, nodes.For) else epochs.expressions[0]
        yield Fault(
            severity=Severity.WARNING,
            message="the `DistributedSampler` is never told the epoch,"
            " so every epoch has the same batches in the same order",
            event=replace(first, at=replace(first.at, node=header, path=first.at.path[:depth])),
            label="each pass repeats the first one's order",
            help="call the sampler's `set_epoch` at the start of each epoch",
            related=((first.loader.sampler, "shuffles by the epoch"),),
            repairs=partial(_repairs, list(beside.values()), epochs),
            stands_alone=True,
        )


def _epochs(timeline: Timeline) -> Iterator[tuple[NewIterator, NewIterator]]:
    """Pairs of iterators over such a loader, from which one optimizer is fed in turn."""
    fed: dict[object, dict[NewIterator, None]] = {}
    for window in training_in(timeline).windows:
        passes = {current for backward in window.backwards for current in backward.at.passes}
        fetches = (f for f in only(Fetch, window.events) if passes.issuperset(f.at.passes))
        for made in (made for fetch in fetches for made in fetch.iterators if made.repeats_order):
            key = window.step.optimizer, made.loader, made.at.site
            fed.setdefault(key, {})[made] = None
    # Later pairs only repeat the fault, or span a loop around the epochs.
    return (pair for iterators in fed.values() for pair in islice(pairwise(iterators), 1))


def _repairs(
    iterators: list[NewIterator], epochs: nodes.Statement, bench: Workbench
) -> Iterator[Repair]:
    epoch, naming = _epoch_of(bench, epochs)
    path = iterators[0].at.path
    first = path[path.index(epochs) + 1]
    lines = [line for each in iterators for line in _telling(bench, each, epochs, epoch)]
    doubt = ""
    if _outlives(bench, iterators[0], epochs):
        doubt = f"`{epoch}` starts again in each pass of the loop around it"
    elif any(_looks_up_by_position(bench, each.at.statement, epoch) for each in iterators):
        doubt = "what the loop looks up by a batch's position may belong to that batch's samples"
    yield Repair(
        title=f"Insert `{lines[-1].strip()}`" if len(iterators) == 1 else "Set the samplers' epoch",
        grade=Grade.SAFE,
        edits=(*naming, bench.layout.insert_before(first, lines)),
        doubt=doubt,
    )


def _looks_up_by_position(bench: Workbench, batches: nodes.Statement, epoch: str) -> bool:
    """As `soft_labels[i]` does. A schedule's entry goes by the epoch too."""
    match batches:
        case nodes.For(
            target=nodes.Display(items=[nodes.Name(name=position), _]),
            iterable=nodes.Call(last_name="enumerate"),
        ) if bench.layout.program.holds(batches):
            body = list(nodes.walk(batches.body))
        case _:
            return False
    looked_up = (e for s in body for e in s.expressions if e not in s.targets)
    indices = (
        {p.code for p in flow.parts(e.index)} for e in looked_up if type(e) is nodes.Subscript
    )
    is_rebound = any(position in flow.written(statement) for statement in body)
    return not is_rebound and any(position in each and epoch not in each for each in indices)


def _outlives(bench: Workbench, iterator: NewIterator, epochs: nodes.Statement) -> bool:
    """Whether the sampler is made outside a loop, as of federated rounds, that holds the epochs."""
    path, sampler = iterator.at.path, iterator.loader.sampler
    around = [s for s in path[: path.index(epochs)] if isinstance(s, nodes.Loop)]
    inside = bench.effects.flow.within(around[-1:])
    return bool(around) and not any(sampler in statement.expressions for statement in inside)


def _telling(
    bench: Workbench, iterator: NewIterator, loop: nodes.Statement, epoch: str
) -> list[str]:
    """The lines that tell one loader's sampler the epoch."""
    loader = iterator.loader
    sampler = _variable(bench, loader.sampler, loop)
    if sampler and _is_the_only_value(bench, sampler, loader):
        return [f"{sampler}.set_epoch({epoch})"]
    if not isinstance(loader.maker, nodes.Call) or "batch_sampler" in dict(loader.maker.keywords):
        raise Unfixable("the sampler has no sure name here")
    sampler = f"{_loader_name(bench, iterator, loop)}.sampler"
    indent = bench.layout.indent_step(iterator.at.path[iterator.at.path.index(loop) + 1])
    return [f'if hasattr({sampler}, "set_epoch"):', f"{indent}{sampler}.set_epoch({epoch})"]


def _epoch_of(bench: Workbench, loop: nodes.Statement) -> tuple[str, Edits]:
    """The loop's count, with the edit that gives it a name if it has none."""
    if isinstance(loop, nodes.For) and isinstance(loop.target, nodes.Name):
        named = bench.effects.flow.definitions(flow.Use(loop, loop.iterable))
        is_named = isinstance(loop.iterable, nodes.Name) and len(named) == 1
        counted = named[0].expression if is_named else loop.iterable
        while isinstance(counted, nodes.Call) and counted.last_name == "tqdm" and counted.arguments:
            counted = counted.arguments[0]
        name = loop.target.name
        is_range = isinstance(counted, nodes.Call) and counted.last_name in ("range", "trange")
        if is_range and name == "_" and not any(map(_reads_blank, bench.effects.statements)):
            name = bench.fresh_name("epoch")
            return name, rewriting.replace(bench, loop.target, name)
        if (
            is_range
            and name != "_"
            and not any(name in flow.written(s) for s in nodes.walk(loop.body))
        ):
            return name, ()
    raise Unfixable("the loop does not name its epoch")


def _reads_blank(statement: nodes.Statement) -> bool:
    stored = {part for target in statement.targets for part in flow.parts(target)}
    return any(part.code == "_" and part not in stored for part in statement.expressions)


def _variable(bench: Workbench, made: nodes.Expression | None, loop: nodes.Statement) -> str:
    """The variable that the call is assigned to, if the loop means the same by that name."""
    if not (made and bench.layout.program.holds(made)):
        return ""
    statement = bench.statement_of(made)
    if not (isinstance(statement, nodes.Assign) and statement.value is made):
        return ""
    name, scopes = flow.variable(statement.targets[0]), (statement.function, loop.function)
    is_field = name.startswith("self.") and len({f and f.parent for f in scopes}) == 1
    return name if is_field or bench.effects.flow.scope_of(name, loop) is scopes[0] else ""


def _is_the_only_value(bench: Workbench, name: str, loader: Loader) -> bool:
    assert loader.sampler
    statement = bench.statement_of(loader.sampler)
    tests = (s for s in statement.ancestors() if isinstance(s, nodes.If | nodes.Try))
    is_optional = any("__name__" not in nodes.mentioned_names(test) for test in tests)
    return not is_optional and len(bench.effects.flow.writers(name, statement)) == 1


def _loader_name(bench: Workbench, iterator: NewIterator, loop: nodes.Statement) -> str:
    """The loader as the epochs' loop spells it, unless that may be a progress bar or a list."""
    name, path = flow.variable(iterator.operand), iterator.at.path
    for caller, inner in reversed(list(pairwise(path[path.index(loop) :]))):
        if inner.function and inner.function is not caller.function:
            name = "" if _may_be_wrapped(name, inner) else _as_given(name, inner.function, caller)
    for spelling in (_variable(bench, iterator.loader.maker, loop), name):
        if spelling and not _may_be_wrapped(spelling, loop):
            return spelling
    raise Unfixable("the loader has no name here")


def _as_given(name: str, function: nodes.Def, caller: nodes.Statement) -> str:
    calls = (call for call in flow.calls(caller) if call.last_name == function.name)
    return flow.variable(next((flow.argument_for(function, call, name) for call in calls), None))


def _may_be_wrapped(name: str, beside: nodes.Statement) -> bool:
    files = nodes.walk(beside.outermost.siblings)
    writers = [statement for statement in files if name in flow.written(statement)]
    return any(
        name in flow.read(writer)
        or "tqdm" in nodes.mentioned_names(writer)
        or not isinstance(getattr(writer, "value", None), nodes.Call | nodes.Name)
        for writer in writers
    )
