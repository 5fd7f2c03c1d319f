"""Weighing each micro-batch by its tokens, where the loss is a mean over those."""

from collections import defaultdict
from dataclasses import dataclass

from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.edits.layout import Layout, Unfixable
from accumlint.edits.tokens.counter import Addends, TokenCounter
from accumlint.edits.tokens.divisors import Divisor
from accumlint.edits.tokens.model_losses import MeanOver, UnknownMean
from accumlint.edits.tokens.weighing import Count, follow_one_another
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
    counter = TokenCounter(layout, effects, loop.caller_of(statement, function), links, told)
    try:
        return counter.addends(backward)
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
