"""For a loop that fetches its own batches: the stretch that is repeated for each micro-batch."""

from dataclasses import dataclass, field

from accumlint.accumulation import vocabulary
from accumlint.accumulation.batches import BatchSource
from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.guards import GuardPlan, Signal, commutes
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.accumulation.units import Units
from accumlint.program import names, nodes
from accumlint.program.flow import Use, addend, inputs, read, uses, variable, written
from accumlint.program.nodes import Call, Statement, mentioned_names


@dataclass
class InnerLoop:
    """`lifted` statements leave the stretch to run before it, and `joining` ones follow it in."""

    stretch: list[Statement]
    lifted: list[Statement] = field(default_factory=list)
    joining: list[Statement] = field(default_factory=list)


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
    return InnerLoop(stretch, lifted, joining)


def write_inner_loop(
    loop: PlainLoop,
    inner: InnerLoop,
    header: str,
    *,
    before: list[str],
    inside: list[str],
    after: list[str],
) -> None:
    """The lists have new code for before the inner loop, for its end, and for after it."""
    draft, first = loop.draft, inner.stretch[0]
    rows = draft.extent(inner.stretch)
    lifted, joining = draft.take_all(inner.lifted), draft.take_all(inner.joining)
    draft.put_after(rows[-1], [*joining, *draft.beside(first, inside)])
    draft.nest(header, rows, first)
    draft.put_before(rows.start, [*lifted, *draft.beside(first, before)])
    draft.put_after(rows[-1], draft.beside(first, after))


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
