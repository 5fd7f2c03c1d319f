"""Making a loader's iterator once, before the loop, and again whenever it runs out."""

import re
from collections.abc import Iterator

from accumlint.edits.layout import Unfixable
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import flow, idioms, names, nodes
from accumlint.program.nodes import Statement
from accumlint.text.findings import Edit
from accumlint.timeline.events import Backward, Event, Fetch, only
from accumlint.timeline.quantity import Quantity

_TENSOR_MAKERS = {"ones", "zeros", "full", "arange", "eye", "rand", "randn", "randperm"}
_SIZES = {"size", "shape", "len"}


def hoist(bench: Workbench, fetch: Fetch) -> Edits:
    layout = bench.layout
    made, taking = fetch.iterators[0].at.statement, fetch.at.statement
    loader = fetch.iterators[0].operand
    if loader is None or made.siblings is not taking.siblings or not _is_plain(fetch, loader):
        raise Unfixable("the batch is not taken by a plain statement")
    loop, is_conditional = _outermost_loop(bench, made, loader)
    restart = f"{_iterator_maker(bench, fetch)}({loader.code})"
    edits = []
    if made is taking:
        iterator, comments = bench.fresh_name(_iterator_name(loader)), []
    else:
        iterator, comments = _own_variable(bench, made, taking), layout.comments(made)
        edits.append(layout.remove(made))
    # Under a condition the loader may not exist, so the first fetch makes the iterator.
    start = f"{iterator} = {'iter(())' if is_conditional else restart}"
    edits.append(layout.insert_before(loop, [*comments, start]))

    step = layout.indent_step(taking)
    is_whole = isinstance(taking, nodes.Assign) and taking.value is fetch.at.node
    if isinstance(taking, nodes.Assign) and is_whole:
        target = " = ".join(destination.code for destination in taking.destinations)
    else:
        target = bench.fresh_name("batch")
    take = f"{step}{target} = next({iterator})"
    lines = ["try:", take, "except StopIteration:", f"{step}{iterator} = {restart}", take]
    if is_whole:
        if comment := layout.final_comment(taking):
            lines[1] += f"  {comment}"
        return (*edits, layout.replace(taking, lines))
    in_place = Edit(layout.span(fetch.at.node), target)
    return (*edits, layout.insert_before(taking, lines), in_place)


def may_need_full_batches(bench: Workbench, fetch: Fetch, events: list[Event]) -> bool:
    """Whether the `events` of a pass take other data too, or the code fixes the batch size."""
    loader = fetch.iterators[0].loader
    if loader.drops_last or loader.batch_size == Quantity(1):
        return False
    if any(other.at.site != fetch.at.site for other in only(Fetch, events)):
        return True
    factors = _size_spellings(loader.maker)
    is_used = any(
        part.code in factors or names.batch_size(part.last_name or part.code.strip("\"'"))
        for part in _arguments_around(bench, fetch.at.statement)
    )
    return (
        is_used
        or _meets_fixed_rows(bench, fetch, only(Backward, events))
        or _is_shaped_elsewhere(bench, factors)
        or _stacks_its_passes(bench, fetch.at.statement)
    )


def _stacks_its_passes(bench: Workbench, taking: Statement) -> bool:
    """Whether the loop fills a list with more than losses, whose entries must have one shape."""
    inside = (c for s in nodes.walk(taking.following()) for c in flow.calls(s))
    lists = {
        idioms.receiver_name(call)
        for call in inside
        if call.last_name == "append"
        if not any(names.loss(p.last_name) or p.last_name == "item" for p in flow.parts(call))
    }
    calls = (call for statement in bench.effects.statements for call in flow.calls(statement))
    stacking = (call for call in calls if call.last_name in ("stack", "array", "asarray"))
    return any(given.last_name in lists for call in stacking for given in call.arguments[:1])


def _meets_fixed_rows(bench: Workbench, fetch: Fetch, backwards: list[Backward]) -> bool:
    """Whether a loss comes of rows at fixed places, a tensor of fixed size, or a carried state."""
    values, taking = bench.effects.flow, fetch.at.statement
    inside = set(nodes.walk(list(filter(None, [taking.innermost_loop]))))
    roots = (use for backward in backwards for use in flow.uses(backward.at.statement))
    for use in values.trace(roots, lambda _, found: found.statement is not taking):
        match use.expression:
            case nodes.Subscript(index=nodes.Slice(bounds=[_, *_])):
                return True
            case nodes.Call(last_name=name, arguments=[size, *_]) if name in _TENSOR_MAKERS:
                sources = values.trace([flow.Use(use.statement, size)], lambda *_: True)
                if not any(source.expression.last_name in _SIZES for source in sources):
                    return True
            case nodes.Name() if use.statement in inside:
                later = {use.statement, *use.statement.following()}
                if any(s in later and type(s) is nodes.Assign for s, _ in values.definitions(use)):
                    return True
    return False


def _is_shaped_elsewhere(bench: Workbench, factors: set[str]) -> bool:
    """Whether a model or a helper shapes a tensor by a stored batch size, or fails on one row."""
    finder = bench.effects.project.finder
    sizes = "|".join([r"self\.batch_size", *map(re.escape, sorted(factors))])
    shaping = re.compile(
        rf"\b(?:view|reshape|expand|zeros|ones|empty|randn?)\(\(?(?:{sizes}) *[,)]|BatchNorm1d"
    )
    return any(map(shaping.search, finder.texts({"torch"})))


def _size_spellings(maker: nodes.Expression | None) -> set[str]:
    """`ways * shots`, `ways` and `shots`, for `DataLoader(data, batch_size=ways * shots)`."""
    if not isinstance(maker, nodes.Call):
        return set()
    size = next(iter(maker.arguments[1:]), dict(maker.keywords).get("batch_size"))
    parts = flow.parts(size) if size else ()
    return {part.code for part in parts if part is size or flow.variable(part)}


def _arguments_around(bench: Workbench, statement: Statement) -> Iterator[nodes.Expression]:
    """What calls are given in a statement's function and its helpers, other than for a loader."""
    around = (s for s in bench.effects.statements if s.function is statement.function)
    for call in (c for s in bench.effects.flow.within(around) for c in flow.calls(s)):
        for value in () if names.loader(call.last_name) else flow.inputs(call):
            yield from flow.parts(value)


def _iterator_maker(bench: Workbench, fetch: Fetch) -> str:
    """`enumerate` stays if nothing reads its index, which will no longer be 0 each time."""
    creation, taking = fetch.iterators[0].at.node, fetch.at.statement
    if not (isinstance(creation, nodes.Call) and nodes.last_name(creation) == "enumerate"):
        return "iter"
    match taking.targets:
        case [nodes.Display(items=[nodes.Name(name=index), _])]:
            readers = bench.readers_of(index, taking)
            if all(index in nodes.assigned_names(reader) for reader in readers):
                return "enumerate"
    raise Unfixable("the index from `enumerate` is in use")


def _is_plain(fetch: Fetch, loader: nodes.Expression) -> bool:
    """Whether the batch is taken exactly once by its statement, from a loader that has a name."""
    call, statement = fetch.at.node, fetch.at.statement
    repeats = (nodes.Comprehension, nodes.Conditional, nodes.Logical, nodes.Lambda)
    return (
        isinstance(call, nodes.Call)
        and len(call.arguments) <= 1
        and len(fetch.iterators) == 1
        and not statement.blocks
        and not any(isinstance(part, repeats) for part in statement.expressions)
        and isinstance(loader, nodes.Name | nodes.Attribute | nodes.Subscript)
        and "(" not in loader.code
        and _is_direct(fetch)
    )


def _is_direct(fetch: Fetch) -> bool:
    """Whether nothing, such as `enumerate`, stands between the iterator and `next`."""
    call, creation = fetch.at.node, fetch.iterators[0].at
    assert isinstance(call, nodes.Call)
    owner = call.callee.owner if isinstance(call.callee, nodes.Attribute) else None
    source = call.arguments[0] if call.arguments else owner
    stored = creation.statement.value if isinstance(creation.statement, nodes.Assign) else None
    return source is creation.node or (isinstance(source, nodes.Name) and stored is creation.node)


def _outermost_loop(
    bench: Workbench, statement: Statement, loader: nodes.Expression
) -> tuple[Statement, bool]:
    """The outermost loop that keeps the loader as it is, and whether an `if` is in between."""
    needed = set(re.findall(r"\w+", loader.code))
    found, is_conditional, passed_condition = None, False, False
    for ancestor in statement.ancestors():
        if any(needed & nodes.assigned_names(s) for s in nodes.walk([ancestor])) or _may_change(
            bench, ancestor, loader
        ):
            break
        if isinstance(ancestor, nodes.Loop):
            found, is_conditional = ancestor, passed_condition
        elif not isinstance(ancestor, nodes.With):
            if found:
                break
            passed_condition = True
    if not found:
        raise Unfixable("no loop in this function keeps the loader as it is")
    exits = (nodes.Continue, nodes.Break, nodes.Return)
    earlier = list(nodes.walk([found]))
    earlier = earlier[: earlier.index(statement)]
    is_guarded = any(
        isinstance(s, exits) and s.parent and needed & nodes.mentioned_names(s.parent)
        for s in earlier
    )
    return found, is_conditional or is_guarded


def _may_change(bench: Workbench, block: Statement, loader: nodes.Expression) -> bool:
    """Whether any path, also through helpers, replaces the loader or changes what it draws from."""
    statements = list(nodes.walk([block]))
    followed: set[nodes.Def] = set()
    for statement in statements:  # grows by the bodies of the helpers
        for function in set(bench.effects.callees[statement]) - followed:
            followed.add(function)
            statements += nodes.walk(function.body)
        changed = [target for target in statement.targets if not isinstance(target, nodes.Name)]
        if isinstance(statement, nodes.Evaluate) and isinstance(statement.value, nodes.Call):
            changed += filter(None, [getattr(statement.value.callee, "owner", None)])
        words = {word for part in changed for word in nodes.dotted_name(part).split(".")}
        words.update(statement.names if isinstance(statement, nodes.Outer) else ())
        if loader.last_name in words or any(map(names.data_source, words)):
            return True
    return False


def _own_variable(bench: Workbench, made: Statement, taking: Statement) -> str:
    """The iterator's variable, if these two statements are all that use it."""
    match made.targets:
        case [nodes.Name(name=name)] if set(bench.readers_of(name, made)) == {made, taking}:
            return name
    raise Unfixable("other statements use the iterator")


def _iterator_name(loader: nodes.Expression) -> str:
    name = nodes.last_name(loader)
    stem = name.removesuffix("loader").removesuffix("data").strip("_")
    return (
        f"{stem}_batches"
        if stem.isidentifier() and names.loader(name) and stem != name
        else "batches"
    )
