"""Where a loop's batches come from, which decides the shape that it is given."""

import re
from dataclasses import dataclass, field

from accumlint.accumulation import vocabulary
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.program import names, nodes
from accumlint.program.flow import Use, calls, inputs, parts, stored_in, variable, written
from accumlint.program.nodes import Call, Expression, Statement, last_name
from accumlint.timeline.events import Fetch, Forward, only

_STREAMING = re.compile(r"IterableDataset|streaming\s*=\s*True|webdataset|DataPipe")
_COUNTING = ("range", "trange", "count")


@dataclass
class BatchSource:
    """With `has_own_fetch`, each pass takes a batch in its body. Otherwise the header yields it.

    `index` is the header's count of passes, from `start`, and `targets` are the header's other
    variables. `length` spells the number of passes. `sources` are the expressions in the body that
    bring new data, and `feeding` the statements from which the loss is computed.
    """

    feeding: set[Statement]
    sources: list[Use]
    has_own_fetch: bool = False
    index: str = ""
    start: int = 0
    targets: set[str] = field(default_factory=set)
    length: str = ""
    loader: Expression | None = None
    is_length_assumed: bool = False


def batches_of(loop: PlainLoop) -> BatchSource:
    inputs = list(loop.flow.trace(loop.losses, lambda _, found: found.statement in loop.scope))
    fetched = {fetch.at.node for fetch in only(Fetch, loop.all_events)}
    sources = [use for use in inputs if use.expression in fetched or _draws(use.expression)]
    batches = BatchSource({use.statement for use in inputs}, sources)
    header = loop.statement
    if isinstance(header, nodes.For):
        if getattr(header.cst, "asynchronous", None):
            raise loop.refusal(header, "`async for` loops are not converted")
        _read_header(loop, header, batches, inputs)
    elif any(isinstance(part, nodes.Walrus) and _draws(part.value) for part in header.expressions):
        raise loop.refusal(header, "the loop takes its batch in its test: write it as a `for` loop")
    else:
        batches.has_own_fetch = True
    if batches.has_own_fetch:
        _require_new_data(loop, batches, inputs)
    _require_no_carried_state(loop, batches)
    return batches


def is_loader_length(expression: Expression) -> bool:
    match expression:
        case Call(callee=nodes.Name(name="len"), arguments=[loader]):
            name = last_name(loader)
            return names.loader(name) and not vocabulary.held_out(name)
    return False


def _draws(expression: Expression) -> bool:
    return isinstance(expression, Call) and vocabulary.drawing(last_name(expression))


def _read_header(
    loop: PlainLoop, header: nodes.For, batches: BatchSource, inputs: list[Use]
) -> None:
    source, numbering = _unwrapped(loop, header.iterable)
    batches.targets = set(written(header))
    if numbering:
        _read_numbering(loop, header, numbering, batches)
    used = {variable(e) for s, e in inputs if s.function is header.function}
    if isinstance(source, Call) and last_name(source) in _COUNTING:
        _read_range(loop, header, source, batches, inputs)
    elif not batches.targets & used:
        batches.has_own_fetch = True
    else:
        _read_loader(loop, header, source, batches)


def _unwrapped(loop: PlainLoop, iterable: Expression) -> tuple[Expression, Call | None]:
    """What is iterated over, without progress bars, and the `enumerate` on the way to it."""
    numbering, seen = None, set()
    while iterable not in seen:
        seen.add(iterable)
        if inner := _wrapped_by(iterable):
            if last_name(iterable) == "enumerate" and isinstance(iterable, Call):
                if numbering:
                    break
                numbering = iterable
            iterable = inner
        elif isinstance(iterable, nodes.Name):
            found = loop.flow.definitions(Use(loop.statement, iterable))
            values = [e for _, e in found if variable(_wrapped_by(e)) != iterable.name]
            is_local = all(statement.function is loop.function for statement, _ in found)
            is_wrapper = len(values) == 1 and (
                _wrapped_by(values[0]) or last_name(values[0]) in _COUNTING
            )
            iterable = values[0] if is_local and is_wrapper else iterable
    return iterable, numbering


def _wrapped_by(expression: Expression) -> Expression | None:
    name = last_name(expression)
    if isinstance(expression, Call) and (
        name in ("enumerate", "iter") or vocabulary.progress_bar(name)
    ):
        return next(iter(expression.arguments), dict(expression.keywords).get("iterable"))
    return None


def _read_numbering(loop: PlainLoop, header: nodes.For, call: Call, batches: BatchSource) -> None:
    start = call.arguments[1] if call.arguments[1:] else dict(call.keywords).get("start")
    if start and start.code not in ("0", "1"):
        raise loop.refusal(header, f"the loop's index starts at `{start.code}`, not at 0 or 1")
    if not (isinstance(header.target, nodes.Display) and variable(header.target.items[0])):
        raise loop.refusal(header, "the loop's index has no name of its own")
    batches.index, batches.start = variable(header.target.items[0]), int(start.code if start else 0)
    batches.targets -= {batches.index}


def _read_range(
    loop: PlainLoop, header: nodes.For, call: Call, batches: BatchSource, inputs: list[Use]
) -> None:
    picks = _depend_on(loop, _selectors(inputs, batches), batches.targets)
    bounds = [Use(header, bound) for bound in call.arguments]
    origins = [e for _, e in loop.flow.trace(bounds, lambda _, found: True)]
    spans_data = any(
        vocabulary.size(last_name(e)) or vocabulary.batch_size(last_name(e)) for e in origins
    )
    counts_epochs = any(names.epoch(last_name(e)) and not _is_per_epoch(e) for e in origins)
    if not picks and (not spans_data or counts_epochs):
        batches.has_own_fetch = True
        return
    if not spans_data or last_name(call) == "count":
        raise loop.refusal(
            header, "the loop's count selects its batch, and its bound is not the data's length"
        )
    if not picks and not batches.sources:
        raise loop.refusal(header, "the loop takes no new batch on each pass")
    codes = [bound.code for bound in call.arguments]
    if len(codes) == 1 or (len(codes) == 2 and codes[0] == "0"):
        start, batches.length = 0, codes[-1]
    elif len(codes) == 2 and codes[0] == "1" and codes[1].endswith(" + 1"):
        start, batches.length = 1, codes[1].removesuffix(" + 1")
    elif picks:
        batches.length = f"len(range({', '.join(codes)}))"
        return
    else:
        raise loop.refusal(header, f"the loop's index starts at `{codes[0]}`, not at 0 or 1")
    if not batches.index:
        batches.index, batches.start = variable(header.target), start
    if not picks:
        batches.targets = set()


def _is_per_epoch(expression: Expression) -> bool:
    return vocabulary.batches_per_epoch(last_name(expression))


def _read_loader(
    loop: PlainLoop, header: nodes.For, source: Expression, batches: BatchSource
) -> None:
    origins = loop.flow.trace([Use(header, source)], lambda use, _: use.expression is source)
    limits = (e for _, e in origins if isinstance(e, Call) and e.arguments)
    if any(last_name(e) in ("islice", "enumerate", *_COUNTING) for e in limits):
        raise loop.refusal(header, "the loop's header counts or limits its batches")
    if not batches.index and any(map(vocabulary.step_count, stored_in(header.target))):
        raise loop.refusal(header, "the loader yields a step count of its own")
    if isinstance(source, nodes.Display):
        raise loop.refusal(header, "the loop does not go over a loader")
    batches.loader, length = source, f"len({source.code})"
    measured = {c.code for s in loop.flow.statements for c in calls(s) if last_name(c) == "len"}
    if any(isinstance(part, Call) for part in parts(source)):
        return
    has_no_length = f"len(list({source.code}))" in measured
    if length in measured:
        batches.length = length
    elif not has_no_length and _is_sized_loader(loop, Use(header, source)):
        batches.length, batches.is_length_assumed = length, True


def _is_sized_loader(loop: PlainLoop, loader: Use) -> bool:
    """Whether it is a `DataLoader`, by its origin or its name, of data that is no stream."""
    makers = [maker for _, maker in loop.origins(loader) if isinstance(maker, Call)]
    if _STREAMING.search(loop.draft.source.text) or any(_is_endless(loop, m) for m in makers):
        return False
    spellings = (loader.expression, *makers)
    return any(names.loader(last_name(e)) or names.loaders(last_name(e)) for e in spellings)


def _is_endless(loop: PlainLoop, maker: Call) -> bool:
    helper, name = loop.flow.helper_of(maker), last_name(maker)
    return bool(helper and helper.is_generator) or names.endless(name) or name in ("zip", "chain")


def _selectors(inputs: list[Use], batches: BatchSource) -> list[Use]:
    """The subscripts, and the arguments of fetches, that choose which data the loss is given."""
    fetches = [use for use in batches.sources if last_name(use.expression) != "next"]
    indexes = [Use(s, e.index) for s, e in inputs if isinstance(e, nodes.Subscript)]
    return [*indexes, *(use for use in fetches if names.batches(last_name(use.expression)))]


def _depend_on(loop: PlainLoop, roots: list[Use], keys: set[str]) -> bool:
    origins = loop.flow.trace(roots, lambda _, found: found.statement in loop.scope)
    return any(variable(expression) in keys for _, expression in origins)


def _require_new_data(loop: PlainLoop, batches: BatchSource, inputs: list[Use]) -> None:
    header = loop.statement
    if not batches.sources:
        reason = "the loop takes no new batch on each pass, so there is nothing to accumulate"
        if isinstance(header, nodes.Def):
            reason = f"`{header.name}` is given its batch by a loop that is not in this file"
        raise loop.refusal(header, reason)
    counters = {
        key for s in loop.scope if isinstance(s, nodes.AugmentedAssign) for key in written(s)
    }
    fed = {
        key
        for s in batches.feeding
        if not isinstance(s, nodes.AugmentedAssign)
        for key in written(s)
    }
    if _depend_on(loop, _selectors(inputs, batches), counters - fed | {batches.index} - {""}):
        raise loop.refusal(header, "a count of the loop's passes selects its batch")


def _require_no_carried_state(loop: PlainLoop, batches: BatchSource) -> None:
    """A recurrent state ties each batch to the last, so two small ones are not one large one."""
    for forward in only(Forward, loop.all_events):
        statement, call = forward.at.statement, forward.at.node
        if statement not in batches.feeding or not isinstance(call, Call):
            continue
        for argument in (part for given in inputs(call) for part in parts(given)):
            key = variable(argument)
            if key in written(statement) and key not in batches.targets:
                origins = loop.flow.definitions(Use(statement, argument))
                inside = [found for found in origins if found.statement in loop.scope]
                if all(key in map(variable, parts(value)) for _, value in inside):
                    raise loop.refusal(statement, f"`{key}` carries over from batch to batch")
