"""Iteration: what a value yields, and the events of taking data from a loader."""

from dataclasses import replace

from accumlint.program import names, nodes
from accumlint.program.effects import Effect, Effects
from accumlint.symbolic import roles
from accumlint.symbolic.state import Run
from accumlint.symbolic.values import (
    DictValue,
    Function,
    Invocation,
    ListValue,
    Number,
    Stream,
    Symbol,
    Value,
    symbols_in,
)
from accumlint.timeline.event_context import LoopRun
from accumlint.timeline.events import Fetch, May, NewIterator
from accumlint.timeline.quantity import Origin, OriginKind, Quantity

_LONGEST_LIST = 8


def stream_of(run: Run, value: Value, spelling: nodes.Expression | None = None) -> Stream:
    if isinstance(value, Stream):
        return value
    if isinstance(value, DictValue):
        value = ListValue([key for key, _ in value.entries.values()], value.complete)
    sized = isinstance(spelling, nodes.Name | nodes.Attribute)
    code = f"len({spelling.code})" if spelling and sized else ""
    is_data = names.batches(nodes.last_name(spelling))
    if isinstance(value, ListValue) and (value.items or value.complete):
        items = value.items[:_LONGEST_LIST]
        count = len(items) if value.complete else None
        length = length_of(run, value)
        if value.fetched_in:
            code, is_data = value.fetched_in.length_code or code, True
        return Stream(lambda i, _: listed(run, items, i), count, length, code, is_data=is_data)
    source = value if isinstance(value, Symbol) else run.unknown()
    loader = roles.loader_of(run, source)
    return Stream(
        lambda index, loop: _item(run, source, index, loop),
        count=1 if loader and loader.has_one_batch else None,
        length=length_of(run, source),
        length_code=code if loader else "",
        loaders=(loader,) if loader else (),
        is_data=is_data or bool(loader) or _wraps_loader(run, source),
        may_train=_may_train(run, source.made_by),
    )


def _wraps_loader(run: Run, source: Symbol) -> bool:
    maker = source.made_by
    given = maker.inputs if maker and isinstance(maker.callee, Function) else []
    return any(roles.loader_of(run, symbol) for symbol in symbols_in(given))


def _may_train(run: Run, maker: Invocation | None) -> bool:
    if maker and isinstance(maker.callee, Function):
        return bool(run.effects.of_call(maker.callee.definition) & Effect.TRAINING)
    return maker is not None and any(roles.optimizers_in(run, maker.inputs))


def length_of(run: Run, value: Value) -> Number:
    if isinstance(value, Stream) and value.length:
        return value.length
    if isinstance(value, ListValue) and value.fetched_in and value.fetched_in.length:
        return value.fetched_in.length
    if isinstance(value, ListValue) and value.complete:
        return Number.literal(len(value.items))
    if isinstance(value, ListValue) and value.grown_in:
        return Number(len(value.items), loop=value.grown_in, since=run.now)
    is_loader = isinstance(value, Symbol) and roles.loader_of(run, value) is not None
    is_dataset = isinstance(value, Symbol) and value.is_named(names.dataset) and not value.born
    is_collection = is_loader or is_dataset
    quantity = Quantity.of(
        Origin(
            f"len({value.key})",
            None,
            is_collection,
            is_loader,
            kind=OriginKind.LENGTH,
            born=value.born,
        )
    )
    if is_collection:
        return Number(run.epoch_length, quantity)
    return Number(None, quantity, since=value.born)


def start(run: Run, stream: Stream, operand: nodes.Expression | None = None) -> Stream:
    """The iterator that `iter(stream)` gives."""
    if not stream.loaders:
        return stream
    is_unset = any(each.sampler for each in stream.loaders) and not _may_reorder(run)
    made = tuple(
        NewIterator(run.here(), loader, operand, is_unset and loader.sampler is not None)
        for loader in stream.loaders
    )
    for event in made:
        run.emit(event)
    return replace(stream, loaders=(), iterators=stream.iterators + made, taken=0)


def _may_reorder(run: Run) -> bool:
    """Whether code in sight sets a sampler's epoch, unless it does so for another training loop."""
    for statement in run.effects.about(None, _sampler_settings):
        loops = [outer for outer in statement.ancestors() if isinstance(outer, nodes.Loop)]
        if not (run.effects.of(loops) & Effect.BACKWARD and set(loops).isdisjoint(run.path)):
            return True
    return False


def _sampler_settings(effects: Effects, _: None) -> list[nodes.Statement]:
    def sets(statement: nodes.Statement) -> bool:
        owners = (t.owner for t in statement.targets if isinstance(t, nodes.Attribute))
        is_stored = any("sampler" in owner.last_name.lower() for owner in owners)
        return is_stored or "set_epoch" in nodes.mentioned_names(statement)

    return list(filter(sets, [*effects.statements, *effects.foreign]))


def take(run: Run, stream: Stream, index: int, loop: LoopRun) -> Value:
    if stream.may_train:
        run.emit_unknown(May.ANYTHING)
    if stream.is_data:
        statement = run.statement
        assert isinstance(statement, nodes.For)
        only_takes = (
            len(statement.body) <= 2 and not run.effects.of(statement.body) & Effect.TRAINING
        )
        is_last = only_takes and isinstance(statement.body[-1], nodes.Break)
        run.emit(Fetch(run.here(statement.iterable), stream.iterators, is_last))
    return stream.item(index, loop)


def unpack(run: Run, value: Value, count: int) -> list[Value]:
    if isinstance(value, ListValue) and value.complete and len(value.items) == count:
        return list(value.items)
    if isinstance(value, Symbol):
        parts: list[Value] = []
        for index in range(count):
            part = value.part(f"[{index}]")
            part.position = value.position
            if index and part.graph:  # only its name makes a criterion's second result a loss
                part.graph.is_finished = False
            find = value.attributes.get if part.born else value.attributes.setdefault
            parts.append(find(f"[{index}]", part))
        return parts
    return [run.unknown(run.distinct_key(f"?[{index}]")) for index in range(count)]


def listed(run: Run, items: list[Value], index: int) -> Value:
    """Past the items in sight, a list holds others like them."""
    sample = items[index % len(items)]
    if index < len(items) or not isinstance(sample, Symbol):
        return sample
    return Symbol(sample.key, born=run.now, made_by=sample.made_by, graph=sample.graph)


def _item(run: Run, source: Symbol, index: int, loop: LoopRun) -> Symbol:
    item = source.part("[*]", born=run.now)
    if item.graph:  # a model that yields its outputs runs a forward pass for each
        item.graph = replace(item.graph, forwards=frozenset())
    item.position = Number(index, loop=loop, exact=False, since=run.now)
    return item
