"""Whoever reads what a fix moves, deletes or rewrites still finds it."""

import builtins
from collections.abc import Iterator

from accumlint.checker.proofs.change import Change, Obstacle
from accumlint.checker.proofs.conditions import local_premises
from accumlint.program import flow, idioms, names, nodes
from accumlint.program.flow import Flow, Use
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Event

_WHOLE_SCOPE = {"locals", "vars", "globals"}


def obstacles(change: Change) -> Iterator[Obstacle]:
    for old, new in change.moves:
        yield from _changed_inputs(change, old, new)
    for old in (*change.moved, *change.removed):
        for key in flow.written(old) - {""}:
            yield from _abandoned_readers(change, old, key)
    yield from _restarted_counters(change)


def _changed_inputs(change: Change, old: Statement, new: Statement) -> Iterator[Obstacle]:
    """The moved statement, and each test that moves with it, must read what it read before."""
    before, after = change.before.effects.flow, change.after.effects.flow
    placed = set(change.placed)
    guards = {guard.path[-1] for event in change.new_events(Event) for guard in event.at.guards}
    along = [new, *(s for s in new.ancestors() if s in placed and s not in guards)]
    read = {key for statement in along for key in flow.read(statement)}
    read -= {key for statement in along[1:] for key in flow.written(statement)}
    if not change.stays_in_function(old, new):
        for name in sorted(filter(str.isidentifier, read)):
            if before.scope_of(name, old) or after.scope_of(name, new):
                yield Obstacle(f"`{name}` means something else in the function that steps")
        uses_self = any("self" in nodes.mentioned_names(statement) for statement in along)
        if uses_self and _class_of(old) is not change.origins.get(_class_of(new) or new):
            yield Obstacle("`self` means something else in the function that steps")
        return
    left = [change.kept[s] for s in old.ancestors() if s in change.kept]
    for passed in (*change.passed_by(old, new), *(s for s in left if not new.is_inside(s))):
        if keys := read & flow.written(passed):
            yield Obstacle(f"{change.line(passed)} changes `{min(keys)}` in between")


def _class_of(statement: Statement) -> Statement | None:
    return statement.function.parent if statement.function else None


def _abandoned_readers(change: Change, writer: Statement, key: str) -> Iterator[Obstacle]:
    copies = change.counterparts(writer)
    if not copies and any(key in flow.written(new) for new in change.added):
        return  # it is written in another way
    only_adjusts = not copies and key in flow.read(writer)  # as `loss = loss / n` does
    values = change.before.effects.flow
    later = (s for s in values.writers(key, writer) if values.order[s] > values.order[writer])
    others = copies or [new for twin in later for new in change.counterparts(twin)]
    readers = _readers(values, writer, key)
    if not (readers or key.isidentifier()):
        yield Obstacle(f"code in another file may read `{key}` on every micro-batch")
    for reader in readers:
        for new in change.counterparts(reader):
            if only_adjusts or not any(_is_served(change, writer, other, new) for other in others):
                yield Obstacle(f"{change.line(reader)} reads `{key}`", is_fatal=not only_adjusts)


def _readers(values: Flow, writer: Statement, key: str) -> list[Statement]:
    """The statements that may read what this one stores, by any spelling."""
    if key.isidentifier():
        uses = values.readers(key, writer)
        direct = [u.statement for u in uses if any(s is writer for s, _ in values.definitions(u))]
        scope = (s for s in values.statements if s.function is writer.function)
        wholesale = [s for s in scope if _WHOLE_SCOPE & {c.last_name for c in flow.calls(s)}]
        return [s for s in (*direct, *wholesale) if s is not writer]
    holders = {flow.variable(getattr(target, "owner", None)) for target in writer.targets}
    loop = writer.innermost_loop
    nearby = set(values.within([loop])) if loop else set(values.statements)
    return [
        statement
        for statement in values.statements
        if statement is not writer
        if flow.last_part(key) in map(flow.last_part, flow.read(statement))
        or (statement in nearby and _hands_on(statement, holders))
    ]


def _hands_on(statement: Statement, holders: set[str]) -> bool:
    """Whether it uses one of these objects as a whole, and so may read any of its parts."""
    for use in (Use(statement, e) for e in statement.expressions if flow.variable(e) in holders):
        parent = flow.parent_of(use)
        if not isinstance(parent, nodes.Attribute | nodes.Subscript):
            return use.expression not in statement.targets
        is_called = any(call.callee is parent for call in flow.calls(statement))
        if not flow.variable(parent) or (is_called and not names.model(parent.last_name)):
            return True
    return False


def _is_served(change: Change, old: Statement, writer: Statement, reader: Statement) -> bool:
    """Whether the reader only runs later in a pass in which the writer has run."""
    order, loop = change.after.effects.flow.order, writer.innermost_loop
    if reader.is_inside(writer):
        return True
    is_later = reader.function is writer.function and order[reader] > order[writer]
    new_premises = local_premises(writer) - local_premises(old)
    is_same_pass = loop is None or reader.is_inside(loop) or not new_premises
    return is_later and is_same_pass and new_premises <= local_premises(reader)


def _restarted_counters(change: Change) -> Iterator[Obstacle]:
    """A counter may start elsewhere only if nothing but the window's guard reads it."""
    guards = {guard.test for event in change.old_events(Event) for guard in event.at.guards}
    periods = {g.period.operation for event in change.old_events(Event) for g in event.at.guards}
    for old in change.rewritten:
        if not (isinstance(old, nodes.Assign) and isinstance(old.value, nodes.Literal)):
            continue
        for key in flow.written(old):
            for use in change.before.effects.flow.readers(key, old):
                around = {use.expression}
                while parent := flow.parent_of(use):
                    use = Use(use.statement, parent)
                    around.add(parent)
                is_guard = around & periods or (around & guards and len(around) <= 2)
                if not (is_guard or idioms.is_increment(use.statement)):
                    yield Obstacle(f"{change.line(use.statement)} reads `{key}`")


def unbound_names(change: Change) -> Iterator[Obstacle]:
    """New code may use only the names that have a value where it stands."""
    values = change.after.effects.flow
    for new in (*change.added, *(change.kept[old] for old in change.rewritten)):
        known = flow.read(change.origins[new]) if new in change.origins else set()
        for name in sorted(filter(str.isidentifier, flow.read(new) - known)):
            if not (values.is_bound(name, new) or _is_ambient(change, name, new)):
                yield Obstacle(f"`{name}` has no value at that place")
            loops = [s for s in values.writers(name, new) if isinstance(s, nodes.For)]
            if loops and not any(map(new.is_inside, loops)):
                yield Obstacle(f"outside its loop, `{name}` is only the last of several")


def _is_ambient(change: Change, name: str, statement: Statement) -> bool:
    """A builtin, or a name that the same function already used without defining it."""
    values = change.after.effects.flow
    if values.writers(name, statement):
        return False
    neighbours = (
        s for s in change.before.effects.statements if change.stays_in_function(s, statement)
    )
    return hasattr(builtins, name) or any(name in flow.read(s) for s in neighbours)
