"""How a window's losses are scaled: the facts that the rules on scaling share."""

import re

from accumlint.program import names
from accumlint.timeline.event_context import Period
from accumlint.timeline.events import (
    MEANS,
    Backward,
    May,
    Reduction,
    Scaling,
    StepDivisor,
    Term,
    may_happen,
    only,
)
from accumlint.timeline.quantity import Quantity
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.windows import Update

_UNITS = (Quantity(1), Quantity(-1))


def is_undivided(backward: Backward, update: Update) -> bool:
    """Whether a mean loss reaches the step with nothing that could have divided it by N."""
    if backward.divisor or is_scaled_elsewhere(update) or _may_be_divided(backward, update):
        return False
    terms = backward.loss.terms
    # One factor on the whole loss may be 1/N in disguise. Several are the weights of its terms.
    is_weighted = len({_weight(term) for term in terms}) > 1 and not common_scalings(terms)
    plain = [t.reduction for t in terms if t.factor in _UNITS or (is_weighted and _weight(t))]
    if divisor := update.step.divisor:
        return update.guard is not None and any(_leaves_window_out(divisor, r) for r in plain)
    return any(reduction in MEANS for reduction in plain)


def is_scaled_elsewhere(update: Update) -> bool:
    window = update.quantity or Quantity()
    rate_is_divided = any(rate.power_of(window) < 0 for rate in update.step.rates)
    return rate_is_divided or may_happen(May.SCALE | May.AVERAGE, update.windows[-1].events)


def common_scalings(terms: tuple[Term, ...]) -> set[Scaling]:
    """The operations that scale the whole of a loss."""
    return set.intersection(*(set(term.scalings) for term in terms)) if terms else set()


def divides_by(backward: Backward, window: Quantity) -> bool:
    share = Quantity() / window
    return backward.divisor == window or any(
        term.factor.power_of(window) < 0 or term.factor == share for term in backward.loss.terms
    )


def is_meant_as_window(period: Period, timeline: Timeline) -> bool:
    """Whether a period's name, or a division by it, says that it is there to accumulate."""
    window, events = period.quantity, timeline.events
    if any(map(names.window, re.findall(r"\w+", period.spelling))):
        return True
    factors = [scaled.factor for scaled in only(Scaling, events)]
    # A short last window makes the divisor `min(n, ...)`.
    is_capped = any(f"min({window}," in str(factor) for factor in factors)
    return (
        is_capped
        or not {window, Quantity() / window}.isdisjoint(factors)
        or any(divides_by(backward, window) for backward in only(Backward, events))
        or may_happen(May.AVERAGE, events)
    )


def _weight(term: Term) -> Quantity | None:
    """The term's factor, unless that may count samples."""
    if re.search(r"\?|len\(|size|shape|num_|count", str(term.factor)):
        return None
    return Quantity(abs(term.factor.coefficient), term.factor.powers)


def _may_be_divided(backward: Backward, update: Update) -> bool:
    length, loss = update.quantity or Quantity(), backward.loss
    share = 1 / (length.default or update.length)
    for term in loss.terms:
        # In `loss * rows / batch_size`, the two may happen to be equal in this replay.
        shares = [s.factor for s in term.scalings if s.factor != Quantity() / length]
        divisors = (o.key for f in (term.factor, *shares) for o, power in f.powers if power < 0)
        has_divisor = term.reduction in MEANS and any("math.pi" not in key for key in divisors)
        is_share = term.factor not in _UNITS and term.factor.default == share
        if term.reduction in (Reduction.SUM, Reduction.HIDDEN) or has_divisor or is_share:
            return True
    # Unreadable code that was given N, or the settings that hold it, may have divided.
    holders = tuple(key + joint for key in loss.settings for joint in ".[")
    return any(o.key in loss.settings or o.key.startswith(holders) for o, _ in length.powers)


def _leaves_window_out(divisor: StepDivisor, reduction: Reduction) -> bool:
    """Gluon's k should be N for a mean loss, and N batches for a loss per sample."""
    if reduction is Reduction.PER_SAMPLE:
        return divisor.is_one_batch
    return reduction is Reduction.MEAN and divisor.quantity == Quantity(1)
