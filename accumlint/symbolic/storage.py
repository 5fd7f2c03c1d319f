"""Reading and writing variables, attributes and items."""

import builtins
from dataclasses import replace
from typing import TypeVar

from accumlint.program import names, nodes
from accumlint.program.effects import Effect
from accumlint.symbolic import roles, streams
from accumlint.symbolic.numbers import named
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    Class,
    Constant,
    DictValue,
    Frame,
    Function,
    Holder,
    Instance,
    Invocation,
    ListValue,
    Number,
    Super,
    Symbol,
    Value,
)
from accumlint.timeline.events import May

_CACHES = {"cached_property", "cache", "lru_cache"}
_BUILTINS = frozenset(dir(builtins))
_Found = TypeVar("_Found", bound=Value | None)


class Method(Symbol):
    """A method of a container, a number or an iterator."""

    def __init__(self, of: Value, name: str) -> None:
        super().__init__(f"{of.key}.{name}", name=name, born=of.born)
        self.of = of


def load(run: Run, name: str) -> Value:
    frame: Frame | None = run.frame
    while frame:
        outermost = frame
        value = frame.variables.get(name)
        if run.accesses is not None:
            run.accesses.append((frame, name, value, False))
        if value:
            return value
        frame = frame.enclosing
    if name in _BUILTINS:
        return run.imported(f"builtins.{name}")
    run.note_unrepeatable()  # it is found from now on
    return outermost.variables.setdefault(name, Symbol(name, name=name))


def attribute(run: Run, owner: Value, name: str) -> Value:
    if isinstance(owner, Super):
        inherited = owner.instance.of.find(name, after=owner.of)
        return _bound(run, inherited, owner.instance) if inherited else _child(owner.instance, name)
    if isinstance(owner, Class):
        member = _read(run, owner, name, owner.find(name))
        return _bound(run, member, owner) if member else Symbol(f"{owner.key}.{name}", name=name)
    if isinstance(owner, Function) and _read(run, owner, name, owner.attributes.get(name)):
        return owner.attributes[name]
    if not isinstance(owner, Symbol):
        return Method(owner, name)
    if value := owner.attributes.get(name):
        return _read(run, owner, name, value)
    if owner.path:
        return run.imported(f"{owner.path}.{name}")
    if isinstance(owner, Instance) and (member := owner.of.find(name)):
        _read(run, owner, name, None)
        if not isinstance(member, Function):
            _read(run, owner.of, name, member)
        return _bound(run, member, owner)
    if name == "__class__" and isinstance(owner, Instance):
        return owner.of
    if name == "module":  # the model inside a parallel wrapper
        return owner
    return _kept(run, owner, name, _child(owner, name))


def method(run: Run, owner: Value, name: str) -> Value:
    """An attribute that is only called. Those of data are many, and not worth keeping."""
    is_data = type(owner) is Symbol and owner.born and name != "module"
    if isinstance(owner, Symbol) and is_data and name not in owner.attributes:
        _read(run, owner, name, None)
        return _child(owner, name)
    return attribute(run, owner, name)


def item(run: Run, owner: Value, index: Value) -> Value:
    if isinstance(owner, DictValue):
        if index.key in owner.entries:
            return owner.entries[index.key][1]
        values = [value for _, value in owner.entries.values()]
        # One loader or model stands for the others, but one number does not.
        is_mixed = len({value.key for value in values if isinstance(value, Number)}) > 1
        if values and not (is_mixed or isinstance(index, Constant)):
            _note_guess(run, values)
            return values[0]
    elif isinstance(owner, ListValue) and owner.items and isinstance(index, Number | Symbol):
        run.note_count(index)
        position = index.value if isinstance(index, Number) else None
        if position is None:
            _note_guess(run, owner.items)
        sample = owner.items[int(position or 0) % len(owner.items)]
        is_loader = isinstance(sample, Symbol) and roles.loader_of(run, sample)
        is_other = is_loader and position and not owner.complete
        return streams.listed(run, owner.items, int(position or 0)) if is_other else sample
    elif isinstance(owner, Symbol):
        if isinstance(index, Constant) and isinstance(index.value, str):
            return _kept(run, owner, index.value, _child(owner, index.value, is_item=True))
        born = max(owner.born, index.born)
        part = owner.part(f"[{index.key}]", born=born)
        if born and not owner.graph:
            return part
        return _kept(run, owner, f"[{index.key}]", part) if not index.born else part
    name = index.value if isinstance(index, Constant) and isinstance(index.value, str) else ""
    return Symbol(f"{owner.key}[{index.key}]", name=name, born=index.born)


def _note_guess(run: Run, values: list[Value]) -> None:
    """The first of several optimizers is only a guess, so another may be the one that clears."""
    statement = run.statement
    is_command = type(statement) is nodes.Evaluate and not run.effects.own(statement) & Effect.STEP
    if run.passes and is_command and len(set(roles.optimizers_in(run, values))) > 1:
        run.emit_unknown(May.CLEAR, "this may be any of the optimizers")


def assign(run: Run, target: nodes.Expression, value: Value) -> None:
    match target:
        case nodes.Name():
            _write(
                run, _frame_for(run, target.name), target.name, labelled(run, target.name, value)
            )
        case nodes.Display():
            if isinstance(value, ListValue) and any(
                type(t) is nodes.Starred for t in target.items[-1:]
            ):
                value = ListValue(
                    [*value.items[: len(target.items) - 1], run.unknown()], value.complete
                )
            contents = streams.unpack(run, value, len(target.items))
            for part, content in zip(target.items, contents, strict=True):
                assign(run, part, content)
        case nodes.Starred():
            assign(run, target.value, run.unknown())
        case nodes.Attribute():
            store(run, run.evaluate(target.owner), Constant(target.name), value)
        case nodes.Subscript():
            store(run, run.evaluate(target.owner), run.evaluate(target.index), value)


def labelled(run: Run, name: str, value: Value) -> Value:
    """The value as it is stored under a name, which from now on is evidence of its role."""
    if isinstance(value, Constant) and type(value.value) is bool and _is_switch(run, name):
        # `fp16 = True` is there to be changed, so both of its arms are replayed.
        key = f"{name}={value.value}"
        run.settle(key, value.value)
        return Symbol(key, name=name)
    if isinstance(value, Symbol) and name not in value.names:
        value.names.append(name)
    if isinstance(value, Number) and names.learning_rate(name):
        run.rates |= {*filter(None, [value.quantity, value.factor])}
    return named(run, name, value)


def store(run: Run, owner: Value, index: Value, value: Value) -> None:
    name = index.value if isinstance(index, Constant) and isinstance(index.value, str) else ""
    if name:
        value = labelled(run, name, value)
    if isinstance(owner, Symbol):
        roles.note_change(run, owner)
        run.note_store(owner, name, value)
        if (
            not name
            and owner.graph
            and run.varies(index)
            and (graph := getattr(value, "graph", None))
        ):
            # After `losses[key] = loss / n` in a loop over the keys, any entry may be that one.
            run.note_mutation(owner)
            owner.graph = graph
            owner.attributes.clear()
        _write(run, owner, name or f"[{index.key}]", value)
    elif isinstance(owner, Function) and name:
        _write(run, owner, name, value)
    elif isinstance(owner, Class) and name:
        run.note_unrepeatable()
        owner.members[name] = value
    elif isinstance(owner, DictValue):
        run.note_mutation(owner)
        owner.entries[index.key] = index, value
    elif isinstance(owner, ListValue) and owner.items and isinstance(index, Number):
        run.note_mutation(owner)
        run.note_count(index)
        owner.items[int(index.value or 0) % len(owner.items)] = value


def _read(run: Run, holder: Holder, name: str, value: _Found) -> _Found:
    if run.accesses is not None:
        run.accesses.append((holder, name, value, False))
    return value


def _write(run: Run, holder: Frame | Symbol | Function, name: str, value: Value) -> Value:
    (holder.variables if isinstance(holder, Frame) else holder.attributes)[name] = value
    if run.accesses is not None:
        run.accesses.append((holder, name, value, True))
    return value


def _kept(run: Run, owner: Symbol, name: str, part: Symbol) -> Value:
    """A part is made when it is first asked for. That of a setting was always there."""
    if name in owner.attributes or not owner.born:
        return _read(run, owner, name, owner.attributes.setdefault(name, part))
    _read(run, owner, name, None)
    return _write(run, owner, name, part)


def _is_switch(run: Run, name: str) -> bool:
    is_chosen = run.path and isinstance(run.statement.parent, nodes.If)
    return name in run.effects.arm_switches and not (run.passes or is_chosen)


def _frame_for(run: Run, name: str) -> Frame:
    frame = run.frame
    if name in frame.outer_names:
        while frame.enclosing:
            frame = frame.enclosing
            if name in frame.variables:
                break
    return frame


def _child(owner: Symbol, name: str, *, is_item: bool = False) -> Symbol:
    return owner.part(f"[{name}]" if is_item else f".{name}", name=name)


def _bound(run: Run, member: Value, receiver: Instance | Class) -> Value:
    if not isinstance(member, Function):
        return member
    decorators = member.definition.decorators
    if "classmethod" in decorators:
        return replace(member, receiver=receiver.of if isinstance(receiver, Instance) else receiver)
    if "staticmethod" in decorators or isinstance(receiver, Class):
        return member
    bound = replace(member, receiver=receiver)
    is_property = "property" in decorators or "cached_property" in decorators
    if not is_property:
        return bound
    value = run.invoke(Invocation(bound, [], {}))
    if _CACHES.intersection(decorators):
        _write(run, receiver, member.definition.name, value)
    return value
