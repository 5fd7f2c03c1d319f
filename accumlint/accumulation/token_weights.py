"""Weighing each micro-batch by its tokens, where the loss is a mean over those."""

from dataclasses import dataclass

from accumlint.accumulation.cadence import Cadence
from accumlint.accumulation.plain_loop import PlainLoop
from accumlint.edits.layout import Layout, Unfixable
from accumlint.edits.model_losses import MeanOver
from accumlint.edits.token_counts import Addends, Count, TokenCounter, UnknownModel
from accumlint.edits.weighing import follow_one_another
from accumlint.program.flow import Use
from accumlint.program.nodes import Statement
from accumlint.timeline.events import Reduction

_CHOICES = "|".join(kind.value for kind in MeanOver)


@dataclass
class TokenWeights:
    """`counts` has the count to take before each statement that leads to a backward pass.

    It is empty unless the loss is a mean over tokens. `model` is as in `Addends`.
    """

    counts: dict[Statement, Count]
    bare_divisors: list[Use]
    model: MeanOver | None


def token_weights(
    loop: PlainLoop, cadence: Cadence, home: list[Statement], told: MeanOver | None
) -> TokenWeights:
    """`home` is the block that is run for each micro-batch. The counts live in its function."""
    found = {loss: _addends(loop, loss, home, told) for loss in loop.losses}
    weights = TokenWeights({}, [], next((a.model for a in found.values() if a.model), None))
    if not any(addends.counts for addends in found.values()):
        _require_no_token_mean(loop)
        return weights
    for loss, addends in found.items():
        place = loop.caller_of(loss.statement, home[0].function)
        count = weights.counts.setdefault(place, min(addends.counts, key=str, default=Count("")))
        if addends.counts != {count} or cadence.is_data(addends.others):
            raise loop.refusal(
                loss.statement,
                "the loss has terms that are means over different things,"
                " and one weight cannot suit them all",
            )
        weights.bare_divisors += (
            d for d in addends.bare_divisors if d not in weights.bare_divisors
        )
    if follow_one_another(list(weights.counts)):
        raise loop.refusal(
            loop.statement, "a batch has several backward passes, each over its own tokens"
        )
    return weights


def _addends(loop: PlainLoop, loss: Use, home: list[Statement], told: MeanOver | None) -> Addends:
    layout, effects = Layout(loop.analysis.program), loop.analysis.effects
    links = {h: link for h, link in loop.links.items() if h is not home[0].function}
    try:
        return TokenCounter(
            layout, effects, loop.caller_of(loss.statement, home[0].function), links, told
        ).addends(loss)
    except UnknownModel as reason:
        raise loop.refusal(loss.statement, f"{reason}: pass `--mean-over {_CHOICES}`") from None
    except Unfixable as reason:
        raise loop.refusal(
            loss.statement,
            f"each micro-batch must be weighed by what it averages over, but {reason}",
        ) from None


def _require_no_token_mean(loop: PlainLoop) -> None:
    for backward in loop.backwards:
        if any(term.reduction is Reduction.TOKEN_MEAN for term in backward.loss.terms):
            raise loop.refusal(
                backward.at.statement,
                "the loss is a mean over tokens, and its labels are not in sight to be counted",
            )
