"""Which losses to divide, so that a window's gradients add up to the large batch's."""

from accumlint.accumulation import vocabulary
from accumlint.accumulation.batches import BatchSource
from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.program import nodes
from accumlint.program.flow import Use, calls
from accumlint.program.nodes import Call, last_name, mentioned_names
from accumlint.timeline.events import Backward, Reduction, Term


def mean_losses(loop: PlainLoop, batches: BatchSource, cadence: Cadence) -> list[Use]:
    """The losses to divide. Sums over samples add up to the large batch's as they are."""
    penalties = [s for s in batches.feeding if _is_penalty(s)]
    sums_data = any(
        _is_sum(call) and cadence.is_data([Use(statement, call)])
        for statement in batches.feeding
        for call in calls(statement)
    )
    is_mean: dict[Use, set[bool]] = {}
    for backward in loop.backwards:
        assert backward.spelling
        kinds = {_is_mean(loop, backward, term) for term in backward.loss.terms} or {True}
        if penalties:  # a sum over weights does not grow with the batch, as a mean does not
            kinds = kinds | {True} if sums_data or kinds == {False} else {True}
        is_mean.setdefault(Use(backward.at.statement, backward.spelling), set()).update(kinds)
    for loss, kinds in is_mean.items():
        if len(kinds) > 1:
            raise loop.refusal(
                loss.statement,
                f"`{loss.expression.code}` has both sums over the batch and other terms,"
                " which need different factors",
            )
    return [loss for loss, kinds in is_mean.items() if kinds == {True}]


def _is_mean(loop: PlainLoop, backward: Backward, term: Term) -> bool:
    # True where the term is multiplied by the batch's size, and False where it is divided.
    sizes = {
        power > 0
        for scaling in term.scalings
        if scaling.operand and _is_batch_size(loop, Use(scaling.at.statement, scaling.operand))
        for _, power in scaling.factor.powers
    }
    if term.reduction is not Reduction.SUM:
        if sizes:
            raise loop.refusal(backward.at.statement, "the loss is scaled by the batch's size")
        return True
    if not sizes and any(power < 0 for _, power in term.factor.powers):
        raise loop.refusal(
            backward.at.statement, "the loss is a sum, divided by what may be the batch's size"
        )
    return sizes == {False}


def _is_batch_size(loop: PlainLoop, operand: Use) -> bool:
    origins = loop.flow.trace([operand], lambda _, found: found.statement in loop.scope)
    spelled = [last_name(expression) for _, expression in origins]
    return any(vocabulary.batch_size(n) or n in ("len", "size", "shape") for n in spelled[:12])


def _is_sum(call: Call) -> bool:
    reduction = dict(call.keywords).get("reduction")
    is_builtin = isinstance(call.callee, nodes.Name)
    return (last_name(call) == "sum" and not is_builtin) or getattr(reduction, "value", 0) == "sum"


def _is_penalty(statement: nodes.Statement) -> bool:
    around = [statement, *(s for s in statement.ancestors() if isinstance(s, nodes.For))][:2]
    return any({"parameters", "named_parameters"} & mentioned_names(s) for s in around)
