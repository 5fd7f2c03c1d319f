"""For a loop that fetches its own batches: the stretch that is repeated for each micro-batch."""

from dataclasses import dataclass, field

from accumlint.accumulation import vocabulary
from accumlint.accumulation.batches import BatchSource
from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.draft import Line
from accumlint.accumulation.guards import GuardPlan, Signal, commutes
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.units import Units
from accumlint.accumulation.window_length import fresh_name
from accumlint.program import names, nodes
from accumlint.program.flow import Use, addend, inputs, read, uses, variable, written
from accumlint.program.nodes import Call, Statement, mentioned_names


@dataclass
class InnerLoop:
    """`lifted` statements leave the stretch to run before it, and `joining` ones follow it in.

    `loss` names the loss, if later code reads it and is to be given the whole window's.
    """

    stretch: list[Statement]
    lifted: list[Statement] = field(default_factory=list)
    joining: list[Statement] = field(default_factory=list)
    loss: str = ""


def stretch_of(loop: PlainLoop, batches: BatchSource, cadence: Cadence) -> list[Statement]:
    """From the first statement that the loss is computed from, to the last backward."""
    needed = {s for s in batches.feeding if cadence.reads_data(s) or _uses_weights(s)}
    block = loop.statement.body
    while True:
        holders = [s for s in block if needed.intersection(loop.flow.within([s]))]
        carriers = [s for s in block if s in loop.carriers]
        first = min(map(block.index, [*holders, *carriers]))
        stretch = block[first : block.index(carriers[-1]) + 1]
        fetches = {use.statement for use in batches.sources}
        for late in stretch[-1].following():
            if fetches.intersection(loop.flow.within([late])):
                raise loop.refusal(late, "the next batch is fetched after the backward pass")
        inner = _blocks_on_the_way(loop, cadence, stretch[0]) if len(stretch) == 1 else []
        if len(inner) != 1:
            return stretch
        block = inner[0]


def plan_inner_loop(
    loop: PlainLoop, cadence: Cadence, plan: GuardPlan, units: Units, stretch: list[Statement]
) -> InnerLoop:
    lifted = _lift_preparations(loop, plan, stretch)
    for jump in nodes.walk([s for s in stretch if s not in lifted]):
        if isinstance(jump, nodes.Break) and cadence.leaves_pass(jump):
            raise loop.refusal(jump, "this `break` would leave only the new inner loop")
    joining = _sample_counts(loop, cadence, units, stretch)
    return InnerLoop(stretch, lifted, joining, _loss_read_later(loop, stretch))


def write_inner_loop(loop: PlainLoop, inner: InnerLoop, header: str, divisor: str) -> None:
    draft, first = loop.draft, inner.stretch[0]
    rows, margin = draft.extent(inner.stretch), draft.margin(first)
    before = [line for statement in inner.lifted for line in draft.take(draft.own_rows(statement))]
    inside = [line for statement in inner.joining for line in draft.take(draft.own_rows(statement))]
    after: list[Line] = []
    if inner.loss:
        losses = fresh_name(loop, "micro_losses")
        before.append(Line(f"{margin}{losses} = []"))
        inside.append(Line(f"{margin}{losses}.append({inner.loss}.detach())"))
        total = f"sum({losses}) / {divisor}" if divisor else f"sum({losses})"
        after.append(Line(f"{margin}{inner.loss} = {total}"))
    draft.put_after(rows[-1], inside)
    draft.nest(header, rows, first)
    draft.put_before(rows.start, before)
    draft.put_after(rows[-1], after)


def _uses_weights(statement: Statement) -> bool:
    """A penalty on the weights has a graph too, which each backward needs afresh."""
    return any(vocabulary.weights(name) or names.model(name) for name in mentioned_names(statement))


def _blocks_on_the_way(
    loop: PlainLoop, cadence: Cadence, carrier: Statement
) -> list[list[Statement]]:
    """The carrier's blocks that lead to a backward, unless it takes the batch itself."""
    blocks, given = carrier.blocks, uses(carrier)
    for helper, (statement, call) in loop.links.items():
        if statement is carrier and isinstance(call, Call):
            blocks, given = [helper.body], [Use(carrier, value) for value in inputs(call)]
    if cadence.is_data(given):
        return []
    return [block for block in blocks if any(s in loop.carriers for s in block)]


def _lift_preparations(
    loop: PlainLoop, plan: GuardPlan, stretch: list[Statement]
) -> list[Statement]:
    """Take from their guards the statements that can simply run before the inner loop."""
    lifted: list[Statement] = []
    for guard in (guard for guard in plan.guards if guard.signal is Signal.OPENS):
        for statement in filter(stretch.__contains__, guard.statements):
            passed = [s for s in stretch[: stretch.index(statement)] if s not in lifted]
            lifted += [statement] if commutes(loop, statement, passed) else []
    plan.release(lifted)
    return lifted


def _sample_counts(
    loop: PlainLoop, cadence: Cadence, units: Units, stretch: list[Statement]
) -> list[Statement]:
    """The counts of samples or tokens that steer training, and so must see each micro-batch."""
    steering = {variable(expression) for _, expression in units.reached}
    for jump in (s for s in loop.scope if isinstance(s, nodes.Break | nodes.Return)):
        if cadence.leaves_pass(jump) and isinstance(jump.parent, nodes.If):
            steering |= read(jump.parent)
    repeated, later = set(loop.flow.within(stretch)), stretch[-1].following()
    counts = [
        statement
        for statement in loop.scope
        if addend(statement) and written(statement) & steering and statement not in repeated
        if any(vocabulary.size(n) or vocabulary.batch_size(n) for n in mentioned_names(statement))
    ]
    for count in counts:
        if count not in later or not commutes(loop, count, later[: later.index(count)]):
            raise loop.refusal(count, "this count steers training, and would miss micro-batches")
    return counts


def _loss_read_later(loop: PlainLoop, stretch: list[Statement]) -> str:
    keys = {variable(backward.spelling) for backward in loop.backwards}
    repeated = set(nodes.walk(stretch))
    if len(keys) != 1 or not repeated.issuperset(b.at.statement for b in loop.backwards):
        return ""
    (key,) = keys
    if not (key and "[" not in key and any(key in written(s) for s in repeated)):
        return ""
    later = (use for use in loop.flow.readers(key, stretch[0]) if use.statement not in repeated)
    is_read = any(
        found.statement in repeated for use in later for found in loop.flow.definitions(use)
    )
    return key if is_read or not key.isidentifier() else ""
