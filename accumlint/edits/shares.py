"""A micro-batch's share of its window, where the window's length has no name."""

from accumlint.edits import rewriting
from accumlint.edits.layout import Unfixable
from accumlint.edits.workbench import Edits, Workbench
from accumlint.program import flow, nodes
from accumlint.program.effects import Effect

_SIZED = ("list", "tuple", "chunk", "split", "tensor_split", "range")
_ACTS = Effect.EVENTS & ~Effect.ITERATE | Effect.STORE


def weighed(bench: Workbench, loop: nodes.For, loss: nodes.Expression | None) -> tuple[str, Edits]:
    """A title, and the edits that give each pass's loss its share."""
    body = list(nodes.walk(loop.body))
    if any(isinstance(statement, nodes.JUMPS) for statement in body):
        raise Unfixable("not every pass of the loop may count")
    source = loop.iterable
    while isinstance(source, nodes.Call) and source.last_name in ("enumerate", "tqdm"):
        source = flow.inputs(source)[0]
    changed = {name for statement in (loop, *body) for name in flow.mutated(statement)}
    is_steady = changed.isdisjoint(map(flow.variable, flow.parts(source)))
    keeps_index = not any(loop.target.code in flow.written(statement) for statement in body)
    if is_steady and keeps_index and (share := _of_rows(loop, source)):
        return "Weigh the loss by its share of the rows", rewriting.scale(bench, loss, "*", share)
    name = flow.variable(source)
    listing: Edits = ()
    if not (name and is_steady and _is_sized(bench, loop, source)):
        givers = (bench.effects.of_call(function) for function in bench.effects.callees[loop])
        if bench.effects.own(loop) & Effect.HANDOFF or any(each & _ACTS for each in givers):
            raise Unfixable("what gives the micro-batches may act between them")
        name = bench.fresh_name("micro_batches")
        making = bench.layout.insert_before(loop, [f"{name} = list({source.code})"])
        listing = (making, *rewriting.replace(bench, source, name))
    edits = rewriting.scale(bench, loss, "/", f"len({name})")
    return f"Divide the loss by `len({name})`", listing + edits


def _of_rows(loop: nodes.For, source: nodes.Expression) -> str:
    """For `range(0, len(x), rows)`, whose last slice may be short."""
    match source:
        case nodes.Call(
            callee=nodes.Name(name="range"), arguments=[nodes.Literal(value=0), total, rows]
        ) if source is loop.iterable and loop.target.code != "_":
            size = rewriting.operand(total.code)
            return f"min({rows.code}, {size} - {loop.target.code}) / {size}"
    return ""


def _is_sized(bench: Workbench, loop: nodes.For, source: nodes.Expression) -> bool:
    values = [value for _, value in bench.effects.flow.definitions(flow.Use(loop, source))]
    return bool(values) and all(
        value.code.startswith("[") or (isinstance(value, nodes.Call) and value.last_name in _SIZED)
        for value in values
    )
