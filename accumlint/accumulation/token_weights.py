"""Weighing each micro-batch by its tokens, where the loss is a mean over those."""

from collections import defaultdict
from dataclasses import dataclass

from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.edits.layout import Layout, Unfixable
from accumlint.edits.tokens.divisors import Divisor, summed_by
from accumlint.edits.tokens.loss_reader import Addends, LossReader
from accumlint.edits.tokens.masks import is_from_a_mask, selecting_mask
from accumlint.edits.tokens.model_losses import MeanOver, UnknownMean
from accumlint.edits.tokens.restating import Restater
from accumlint.edits.tokens.weighing import Count, follow_one_another
from accumlint.program import nodes
from accumlint.program.flow import Use
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Backward, Reduction

_CHOICES = "|".join(kind.value for kind in MeanOver)


@dataclass
class TokenWeights:
    """`counts` has the count to take before each statement that leads to a backward pass.

    It is empty unless the loss is a mean over tokens. `divisors` and `model` are as in `Addends`.
    """

    counts: dict[Statement, Count]
    divisors: list[Divisor]
    model: MeanOver | None


def token_weights(
    loop: PlainLoop, cadence: Cadence, home: list[Statement], told: MeanOver | None
) -> TokenWeights:
    """`home` is the block that is run for each micro-batch. The counts live in its function."""
    backwards = {backward.at.statement: backward for backward in loop.backwards}
    found = {statement: _addends(loop, b, home, told) for statement, b in backwards.items()}
    model = next((addends.model for addends in found.values() if addends.model), None)
    if not any(addends.counts for addends in found.values()):
        _require_no_token_mean(loop)
        if told is not MeanOver.SAMPLES:
            _require_no_uncounted_mask(loop)
        return TokenWeights({}, [], model)
    counts: dict[Statement, set[Count]] = defaultdict(set)
    for statement, addends in found.items():
        at_place = counts[loop.caller_of(statement, home[0].function)]
        at_place |= addends.counts
        if not addends.counts or len(at_place) > 1 or cadence.is_data(addends.others):
            raise loop.refusal(statement, _why_no_weight_suits(at_place))
    if follow_one_another(list(counts)):
        raise loop.refusal(
            loop.statement, "a batch has several backward passes, each over its own tokens"
        )
    divisors = dict.fromkeys(divisor for addends in found.values() for divisor in addends.divisors)
    return TokenWeights({place: count for place, (count,) in counts.items()}, [*divisors], model)


def _why_no_weight_suits(counts: set[Count]) -> str:
    reason = "the loss has terms that are means over different things, so no one weight suits them"
    if all(count.is_assumed for count in counts):
        return f"if some labels are -100, {reason}; if none is, pass `--mean-over samples`"
    return reason


def _addends(
    loop: PlainLoop, backward: Backward, home: list[Statement], told: MeanOver | None
) -> Addends:
    statement, function = backward.at.statement, home[0].function
    layout, effects = Layout(loop.analysis.program), loop.analysis.effects
    links = {helper: link for helper, link in loop.links.items() if helper is not function}
    reader = LossReader(layout, effects, loop.caller_of(statement, function), links, told)
    try:
        return reader.addends(backward)
    except UnknownMean as reason:
        raise loop.refusal(statement, f"{reason}: pass `--mean-over {_CHOICES}`") from None
    except Unfixable as reason:
        raise loop.refusal(
            statement, f"each micro-batch must be weighed by what it averages over, but {reason}"
        ) from None


def _require_no_token_mean(loop: PlainLoop) -> None:
    for backward in loop.backwards:
        if any(term.reduction is Reduction.TOKEN_MEAN for term in backward.loss.terms):
            raise loop.refusal(
                backward.at.statement,
                "the loss is a mean over tokens, and its labels are not in sight to be counted",
            )


def _require_no_uncounted_mask(loop: PlainLoop) -> None:
    """`model(x[mask]).mean()` and `(losses * mask / mask.sum()).sum()` are token means too."""
    restater = Restater(Layout(loop.analysis.program), loop.flow, loop.statement)
    terms = (term for backward in loop.backwards for term in backward.loss.terms)
    is_sum = {term.reduction for term in terms} == {Reduction.SUM}
    for use in loop.flow.trace(loop.losses, lambda _, found: found.statement in loop.scope):
        statement, value = use
        # `inputs[mask] = noise[mask]` keeps every sample.
        stores = any(isinstance(target, nodes.Subscript) for target in statement.targets)
        is_masked = not (is_sum or stores) and selecting_mask(restater, use) is not None
        if isinstance(value, nodes.Binary) and value.operator == "/":
            summed = summed_by(restater.value_of(Use(statement, value.right)))
            is_masked = summed is not None and is_from_a_mask(restater, summed)
        if is_masked:
            raise loop.refusal(
                statement,
                "this mask may change what the loss is a mean over, in a way that cannot be"
                " counted; if it keeps the same share of each batch, pass `--mean-over samples`",
            )
