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
import itertools

for step, (x, y) in zip(range(steps), itertools.chain.from_iterable(itertools.repeat(loader))):
    optimizer.zero_grad()
    criterion(model(x), y).backward()
    optimizer.step()
```

## When it stays silent

- The project has a `cycle` of its own.
- The argument is not a loader.

## Fix

Safe: the loader is iterated anew for each epoch. An empty loader then hangs the loop instead of
ending it.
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
    nodes,
    quoted,
    rewriting,
)

CODE = "ACC502"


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
    callee, loader = call.callee, bench.layout.text(cached.operand)
    module = f"{callee.owner.code}." if isinstance(callee, nodes.Attribute) else ""
    edits = rewriting.replace(bench, call, f"{module}chain.from_iterable({module}repeat({loader}))")
    if not module:
        edits += _import_instead(bench, callee.code)
    yield Repair(title="Iterate over the loader anew for each epoch", grade=Grade.SAFE, edits=edits)


def _import_instead(bench: Workbench, cycle: str) -> Edits:
    """Import `chain` and `repeat` where `cycle` is imported, and drop it with its last use."""
    statements = bench.effects.statements
    imports = [s for s in statements if isinstance(s, nodes.Import) and cycle in s.bindings]
    if len(imports) != 1:
        raise Unfixable
    bindings = dict(imports[0].bindings)
    for name in ("chain", "repeat"):
        if name not in bindings and bench.binds(name):
            raise Unfixable
        bindings[name] = f"itertools.{name}"
    if (
        sum(
            isinstance(e, nodes.Name) and e.name == cycle for s in statements for e in s.expressions
        )
        == 1
    ):
        del bindings[cycle]
    originals = {name: path.rpartition(".")[2] for name, path in bindings.items()}
    listed = sorted(
        name if name == real else f"{real} as {name}" for name, real in originals.items()
    )
    return rewriting.replace(bench, imports[0], f"from itertools import {', '.join(listed)}")
