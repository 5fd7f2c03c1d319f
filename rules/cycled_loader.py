"""`itertools.cycle` is used to go over a loader again and again.

## Why it matters

`cycle` stores every item of the first pass and replays those objects. The whole dataset stays in
memory, every epoch has the same order, and random augmentation is frozen after the first.

## Example

```python
import itertools

for step, (x, y) in zip(range(steps), itertools.cycle(loader)):
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
```

Use instead:

```python
def repeat_epochs(loader):
    while True:
        is_empty = True
        for batch in loader:
            is_empty = False
            yield batch
        if is_empty:
            return


for step, (x, y) in zip(range(steps), repeat_epochs(loader)):
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
```

## When it stays silent

- The project has a `cycle` of its own.
- The argument is not a loader.

## Fix

A small generator goes over the loader anew for each epoch, and ends, as `cycle` does, if the loader
is empty. It is safe if the loader is seen to be a `DataLoader`. Otherwise it is unsafe, because
something that can be gone through only once would then end after one epoch. It is also unsafe
under a `DistributedSampler`, which still repeats its order. There is none if the batches go into a
list, which would then grow with every epoch, or if `isinstance` asks for a `cycle`.
"""

from collections.abc import Iterator
from functools import partial

from accumlint.events import CachedLoader, only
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
    quoted,
    rewriting,
)

CODE = "ACC502"
_SAME_ORDER = "a `DistributedSampler` also needs `set_epoch` to reshuffle"
_HELPER = "repeat_epochs"
_HELPER_CODE = f"""\
def {_HELPER}(loader):
    while True:
        is_empty = True
        for batch in loader:
            is_empty = False
            yield batch
        if is_empty:
            return
"""


def check(timeline: Timeline) -> Iterator[Fault]:
    for call in only(CachedLoader, timeline.events):
        yield Fault(
            severity=Severity.WARNING,
            message=f"{quoted(call)} keeps every batch in memory,"
            " and never reshuffles or augments again",
            event=call,
            label="replays the first epoch's batches",
            help="iterate over the loader anew for each epoch",
            repairs=partial(_repairs, call),
        )


def _repairs(cached: CachedLoader, bench: Workbench) -> Iterator[Repair]:
    call = cached.at.node
    if not (isinstance(call, nodes.Call) and cached.operand):
        return
    edits = rewriting.replace(bench, call.callee, _HELPER) + _with_helper(bench, call.callee)
    is_certain = cached.loader and cached.loader.is_certain
    doubt = _SAME_ORDER if cached.loader and cached.loader.sampler else ""
    lists = (c for c in flow.calls(cached.at.statement) if c.last_name in ("list", "tuple"))
    if any(call in flow.parts(each) for each in lists):
        raise Unfixable("the list would hold a batch of its own for every step")
    calls = (each for statement in bench.effects.statements for each in flow.calls(statement))
    tests = (each for each in calls if each.last_name == "isinstance")
    if any(part.code == call.callee.code for test in tests for part in flow.parts(test)):
        raise Unfixable("the file tests whether a loader is a `cycle`")
    yield Repair(
        title=f"Use a generator, `{_HELPER}`, that goes over the loader anew for each epoch",
        grade=Grade.SAFE if is_certain else Grade.UNSAFE,
        edits=edits,
        doubt=doubt,
    )


def _with_helper(bench: Workbench, cycle: nodes.Expression) -> Edits:
    """Define the generator above its use, and drop the import of `cycle` with its last use."""
    body, root = bench.effects.body, nodes.dotted_name(cycle).partition(".")[0]
    mentions = [e for s in bench.effects.statements for e in s.expressions if e.last_name == root]
    is_last_use = sum(isinstance(e, nodes.Name) for e in mentions) == 1
    statements = bench.effects.statements
    imports = [s for s in statements if isinstance(s, nodes.Import) and root in s.bindings]
    edits = rewriting.without_import(bench, imports[0], root) if imports and is_last_use else ()
    if any(isinstance(s, nodes.Def) and s.name == _HELPER and s.is_generator for s in body):
        return edits
    if bench.binds(_HELPER):
        raise Unfixable(f"the name `{_HELPER}` is taken")
    use = bench.statement_of(cycle)
    top = next(statement for statement in body if use in nodes.walk([statement]))
    step = bench.layout.indent_step(use)
    lines = _HELPER_CODE.replace("    ", step).splitlines()
    above = body[: body.index(top)]
    is_first = not above or (bool(edits) and above == imports and len(imports[0].bindings) == 1)
    return *edits, bench.layout.define_before(top, lines, is_first=is_first)
