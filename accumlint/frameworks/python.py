"""Builtins, containers, `itertools`, `math` and progress bars."""

from collections.abc import Callable
from dataclasses import replace

from accumlint.program import names, nodes
from accumlint.symbolic import conditions, losses, numbers, storage, streams
from accumlint.symbolic.numbers import as_number
from accumlint.symbolic.state import Raised, Run
from accumlint.symbolic.values import (
    NONE,
    Condition,
    Constant,
    DictValue,
    Function,
    Instance,
    Invocation,
    ListValue,
    Mode,
    Number,
    Partial,
    Stream,
    Super,
    Symbol,
    Value,
)
from accumlint.timeline.event_context import LoopRun
from accumlint.timeline.events import Backward, CachedLoader, Fetch

_ONE = Number.literal(1)
_PROGRESS_BARS = {"tqdm", "tqdm_notebook", "progress_bar", "track", "log_every", "Tqdm"}


def interpret(run: Run, call: Invocation) -> Value | None:
    if isinstance(call.callee, storage.Method):
        return _method(run, call.callee.of, call)
    if call.name in ("tqdm", "trange") or (call.name in _PROGRESS_BARS and call.arguments):
        return _progress_bar(run, call)
    if call.receiver:
        return _protocol(run, call.receiver, call)
    handler = _FUNCTIONS.get(call.path)
    return handler(run, call) if handler and (call.arguments or handler in _NULLARY) else None


def _protocol(run: Run, receiver: Value, call: Invocation) -> Value | None:
    match call.name, call.arguments:
        case "get", [Constant() as key, *_]:
            return storage.item(run, receiver, key)
        case "__len__", []:
            return streams.length_of(run, receiver)
        case "__iter__", []:
            return streams.start(run, streams.stream_of(run, receiver), run.spelling(-1))
        case "__next__" | "next", [] if isinstance(receiver, Stream):
            return _take_next(run, receiver)
    return None


def _method(run: Run, owner: Value, call: Invocation) -> Value | None:
    match owner, call.name, call.arguments:
        case ListValue(), "append" | "add" | "extend", [value]:
            added = (
                value.items if call.name == "extend" and isinstance(value, ListValue) else [value]
            )
            if call.name == "append":
                added = [losses.keep(run, value, owner.items[-1:], run.spelling(0))]
            run.note_mutation(owner)
            owner.items += added[:32]
            owner.grown_in = run.loop
            owner.complete &= not run.passes and call.name != "extend"
            return NONE
        case Number(is_total=True), "item" | "float" | "to" | "clone" | "clamp" | "clamp_min", _:
            return owner
        case Number(is_total=True), "zero_" | "fill_", _ if spelling := run.spelling(-1):
            storage.assign(run, spelling, Number.literal(0))
            return NONE
        case ListValue(), "clear", []:
            run.note_mutation(owner)
            owner.items.clear()
            return NONE
        case DictValue(), "keys" | "values" | "items", []:
            pairs = [ListValue([*pair]) for pair in owner.entries.values()]
            parts = [p if call.name == "items" else p.items[call.name == "values"] for p in pairs]
            return ListValue(parts, owner.complete)
        case DictValue(), "update", _:
            run.note_mutation(owner)
            for other in call.arguments:
                owner.entries.update(other.entries if isinstance(other, DictValue) else {})
            owner.entries.update((repr(k), (Constant(k), v)) for k, v in call.keywords.items())
            owner.complete &= not call.arguments and "**" not in call.keywords
            return NONE
        case DictValue(), "get" | "pop", [key, *default]:
            return _look_up(run, owner, key, default, removes=call.name == "pop")
        case ListValue(), "pop" | "remove" | "discard" | "popleft", _:
            run.note_mutation(owner)
            is_last = call.name == "pop" and not call.arguments and owner.complete
            owner.complete = is_last
            return owner.items.pop() if is_last and owner.items else None
    return _protocol(run, owner, call)


def _look_up(
    run: Run, owner: DictValue, key: Value, default: list[Value], *, removes: bool
) -> Value:
    is_certain = isinstance(key, Constant)
    if is_certain and key.key not in owner.entries and key.key in owner.removed:
        return default[0] if default else NONE
    found = storage.item(run, owner, key)
    if is_certain and removes:
        run.note_mutation(owner)
        owner.entries.pop(key.key, None)
        owner.removed |= {key.key}
    return found


def _progress_bar(run: Run, call: Invocation) -> Value | None:
    if call.name == "trange":
        return _range(run, call) if call.arguments else None
    iterable = call.argument(0, "iterable")
    return streams.stream_of(run, iterable, run.spelling(0)) if iterable else None


def _counter(run: Run, start: Number, stride: Number) -> Callable[[int, LoopRun], Number]:
    run.note_count(start)

    def at(index: int, loop: LoopRun) -> Number:
        count = Number(
            index * (stride.value or 1), loop=loop, exact=stride.value == 1, since=run.now
        )
        position = numbers.combine(run, "+", count, replace(start, loop=None, since=0))
        return replace(position, loop=loop)

    return at


def _range(run: Run, call: Invocation) -> Value:
    bounds = [as_number(run, argument) for argument in call.arguments]
    start, stop, stride = (
        [Number.literal(0), *bounds, _ONE] if len(bounds) == 1 else [*bounds, _ONE][:3]
    )
    span = stop if start.value == 0 else numbers.combine(run, "-", stop, start)
    if stop.quantity and start.value == 1:  # `range(1, n + 1)`
        settings = [term for term in stop.quantity.terms() if not term.is_literal]
        if len(settings) == 1 and settings[0] != stop.quantity:
            span = as_number(run, Number(None, settings[0]))
    length = span if stride == _ONE else numbers.combine(run, "/", span, stride)
    is_tiny = length.quantity and length.quantity.is_literal and length.value in (0, 1, 2)
    spelling = run.spelling(0) if len(bounds) == 1 else None
    return Stream(
        _counter(run, start, stride),
        count=int(length.value or 0) if is_tiny else None,
        length=length,
        length_code=spelling.code if spelling else "",
    )


def _count(run: Run, call: Invocation) -> Value:
    start = as_number(run, call.argument(0, "start") or Number.literal(0))
    return Stream(_counter(run, start, _ONE))


def _enumerate(run: Run, call: Invocation) -> Value:
    spelling = run.spelling(0)
    inner = streams.start(run, streams.stream_of(run, call.arguments[0], spelling), spelling)
    count = _counter(run, as_number(run, call.argument(1, "start") or Number.literal(0)), _ONE)
    return replace(inner, item=lambda i, loop: ListValue([count(i, loop), inner.item(i, loop)]))


def _zip(run: Run, call: Invocation) -> Value:
    parts = [
        streams.start(run, streams.stream_of(run, argument, run.spelling(index)))
        for index, argument in enumerate(call.arguments)
    ]
    sized = next((part for part in parts if part.length_code), parts[0])
    counts = [part.count for part in parts if part.count is not None]
    return Stream(
        lambda i, loop: ListValue(
            [part.item(i, loop) for part in parts], not call.has_unknown_arguments
        ),
        count=min(counts, default=None),
        length=sized.length,
        # The shortest loader ends it, and which that is cannot be told.
        length_code=sized.length_code if sum(bool(p.iterators) for p in parts) < 2 else "",
        iterators=tuple(iterator for part in parts for iterator in part.iterators),
        is_data=any(part.is_data for part in parts),
    )


def _islice(run: Run, call: Invocation) -> Value:
    inner = streams.stream_of(run, call.arguments[0])
    spelling = run.spelling(1) if len(call.arguments) == 2 else None
    length = as_number(run, call.arguments[1]) if spelling else None
    code = spelling.code if spelling else ""
    return Stream(inner.item, None, length, code, is_data=inner.is_data)


def _cycle(run: Run, call: Invocation) -> Value:
    inner = streams.stream_of(run, call.arguments[0])
    if inner.loaders or inner.iterators:
        loader = next(iter(inner.loaders), None)
        run.emit(CachedLoader(run.here(), run.spelling(0) if loader else None, loader))
    return _endless(run, inner)


def _repeated(run: Run, call: Invocation) -> Value | None:
    """`chain.from_iterable(repeat(loader))`, which goes over the loader anew each time."""
    source = call.arguments[0]
    maker = source.made_by if isinstance(source, Symbol) else None
    if not (maker and maker.path == "itertools.repeat" and maker.arguments):
        return None
    return _endless(run, streams.stream_of(run, maker.arguments[0]))


def _endless(run: Run, stream: Stream) -> Value:
    def item(index: int, loop: LoopRun) -> Value:
        size = stream.count or run.size_of(stream.length.quantity if stream.length else None)
        return stream.item(index % size if size else index, loop)

    return run.unknown() if stream.count == 0 else Stream(item, is_data=stream.is_data)


def _iter(run: Run, call: Invocation) -> Value:
    return streams.start(run, streams.stream_of(run, call.arguments[0]), run.spelling(0))


def _next(run: Run, call: Invocation) -> Value:
    source = call.arguments[0]
    is_listed = isinstance(source, Symbol) and any(s.position for s in source.lineage())
    if is_listed and run.varies(source):
        return run.unknown()  # one batch of each task makes the terms of one loss
    return _take_next(run, streams.stream_of(run, source))


def _take_next(run: Run, stream: Stream) -> Value:
    if stream.count == 0:
        if isinstance(run.statement.parent, nodes.Try):
            raise Raised
        return run.unknown()
    if _was_backpropagated(run, stream):  # micro-batches written out one after the other
        run.begin_micro_batch()
    if stream.count is None:
        run.emit(Fetch(run.here(), stream.iterators, is_under_no_grad=Mode.NO_GRAD in run.modes))
    run.note_unrepeatable()
    stream.taken += 1
    item = stream.item(stream.taken - 1, run.loop or LoopRun(run.statement))
    match item:
        case ListValue(items=[Number() as index, batch]) if index.loop:
            return ListValue([replace(index, is_drawn=True), batch])
    return item


def _was_backpropagated(run: Run, stream: Stream) -> bool:
    """Whether this micro-batch has already taken a batch from the stream and trained on it."""
    current, backward_seen = run.here().micro_batch, False
    for event in reversed(run.events):
        if event.at.micro_batch != current:
            break
        if isinstance(event, Fetch) and stream.iterators and event.iterators == stream.iterators:
            return backward_seen
        backward_seen |= isinstance(event, Backward)
    return False


def _collection(run: Run, call: Invocation) -> Value:
    source = call.arguments[0] if call.arguments else ListValue([])
    if isinstance(source, ListValue):
        return ListValue(list(source.items), source.complete)
    if isinstance(source, Stream):
        return replace(source, loaders=(), iterators=())
    stream = streams.stream_of(run, source)
    return ListValue([stream.item(0, LoopRun(run.statement))] if stream.count != 0 else [], False)


def _dict(run: Run, call: Invocation) -> Value:
    entries = {
        repr(name): (Constant(name), storage.labelled(run, name, value))
        for name, value in call.keywords.items()
    }
    return DictValue(dict(entries), complete=not call.arguments and "**" not in call.keywords)


def _rounded(run: Run, call: Invocation) -> Value:
    value = call.arguments[0]
    if losses.graph_of(value):
        return run.unknown()
    if isinstance(value, Condition) and value.value is not None:
        return Number.literal(value.value)
    if isinstance(value, Number) and value.value is not None:
        return replace(value, value=-(-value.value // 1) if call.name == "ceil" else value.value)
    return value


def _extreme(run: Run, call: Invocation) -> Value | None:
    """`max(1, n)` only guards against zero, so it is still n."""
    others = [value for value in call.arguments if value != _ONE]
    if call.name == "max" and len(others) == 1 < len(call.arguments):
        return others[0]
    return None


def _sum(run: Run, call: Invocation) -> Value | None:
    addends = call.arguments[0]
    if isinstance(addends, Symbol) and addends.graph and addends.is_named(names.loss):
        return addends.part(".sum")  # the terms in a model's dict of losses
    if not (isinstance(addends, ListValue) and any(map(losses.graph_of, addends.items))):
        return None
    total = addends.items[0]
    for addend in addends.items[1:]:
        total = losses.calculate(run, "+", total, addend)
    return total


def _getattr(run: Run, call: Invocation) -> Value | None:
    match call.arguments:
        case [owner, Constant(value=str(name)), *_]:
            return storage.attribute(run, owner, name)
    return None


def _inspection(run: Run, call: Invocation) -> Value:
    """A fact about an object, which stays the same as long as the object does."""
    subject, asked = call.arguments[0], call.arguments[-1].key
    asks_for_tensor = call.name == "is_tensor" or asked.endswith(("Tensor", "'item'", "'detach'"))
    if asks_for_tensor and losses.is_loss(subject):
        return Constant(True)
    key = f"{call.name}({','.join(value.key for value in call.arguments)})"
    return Symbol(key, born=call.arguments[0].born)


def _partial(run: Run, call: Invocation) -> Value:
    function, *arguments = call.arguments
    preset = Invocation(function, arguments, call.keywords)
    return replace(function, preset=preset) if isinstance(function, Function) else Partial(preset)


def _setattr(run: Run, call: Invocation) -> Value | None:
    match call.arguments:
        case [owner, Constant(value=str()) as name, value]:
            storage.store(run, owner, name, value)
            return NONE
    return None


def _type(run: Run, call: Invocation) -> Value | None:
    subject = call.arguments[0]
    return subject.of if isinstance(subject, Instance) else None


def _super(run: Run, call: Invocation) -> Value | None:
    function = run.frame.function
    if function and function.owner and function.definition.parameters:
        instance = storage.load(run, function.definition.parameters[0].name)
        if isinstance(instance, Instance):
            return Super(instance, function.owner)
    return None


_NULLARY = (_count, _collection, _dict, _super)
_FUNCTIONS: dict[str, Callable[[Run, Invocation], Value | None]] = {
    "builtins.range": _range,
    "builtins.enumerate": _enumerate,
    "builtins.zip": _zip,
    "builtins.iter": _iter,
    "builtins.next": _next,
    "builtins.len": lambda run, call: streams.length_of(run, call.arguments[0]),
    "builtins.list": _collection,
    "builtins.tuple": _collection,
    "builtins.dict": _dict,
    "builtins.bool": lambda run, call: conditions.condition_of(run, call.arguments[0]),
    "builtins.int": _rounded,
    "builtins.float": _rounded,
    "builtins.round": _rounded,
    "builtins.max": _extreme,
    "builtins.sum": _sum,
    "builtins.getattr": _getattr,
    "builtins.setattr": _setattr,
    "builtins.hasattr": _inspection,
    "builtins.isinstance": _inspection,
    "builtins.callable": _inspection,
    "builtins.super": _super,
    "builtins.type": _type,
    "torch.is_tensor": _inspection,
    "functools.partial": _partial,
    "itertools.count": _count,
    "itertools.cycle": _cycle,
    "itertools.chain.from_iterable": _repeated,
    "itertools.islice": _islice,
    "math.ceil": _rounded,
    "math.floor": _rounded,
    "numpy.ceil": _rounded,
    "pyre_extensions.none_throws": lambda run, call: call.arguments[0],
    "typing.cast": lambda run, call: call.arguments[-1],
}
