"""How a window's losses are scaled: the facts that the rules on scaling share."""

import re
from dataclasses import replace

from accumlint.program import names
from accumlint.timeline import counts
from accumlint.timeline.event_context import Period
from accumlint.timeline.events import (
    MEANS,
    Backward,
    Clear,
    May,
    Reduction,
    Scaling,
    StepDivisor,
    Term,
    Unknown,
    may_happen,
    only,
)
from accumlint.timeline.quantity import OriginKind, Quantity
from accumlint.timeline.timeline import Timeline
from accumlint.timeline.windows import Update

_AMOUNTS = (OriginKind.LENGTH, OriginKind.COUNT, OriginKind.UNKNOWN)
_UNITS = (Quantity(1), Quantity(-1))


def is_undivided(backward: Backward, update: Update) -> bool:
    """Whether a mean loss reaches the step with nothing that could have divided it by N."""
    if backward.divisor or _has_divisor(backward, update):
        return False
    terms = backward.loss.terms
    # One factor on the whole loss may be 1/N in disguise. Several are the weights of its terms.
    is_weighted = len({_weight(term) for term in terms}) > 1 and not common_scalings(terms)
    is_weighted = is_weighted or _is_one_of_several(backward, update)
    plain = [t for t in terms if t.factor in _UNITS or (is_weighted and _weight(t))]
    if not plain or _may_be_divided_at_its_source(backward, update) or is_scaled_elsewhere(update):
        return False
    if divisor := update.step.divisor:
        is_left_out = any(_leaves_window_out(divisor, term.reduction) for term in plain)
        return update.guard is not None and is_left_out
    is_mean = any(term.reduction in (*MEANS, Reduction.HIDDEN) for term in plain)
    return is_mean and not update.step.optimizer.may_have_a_divided_rate


def normalisation(backward: Backward, update: Update) -> str:
    """How the loss is seen to be brought to the window's scale, or "" if it is not."""
    terms, window = backward.loss.terms, update.windows[-1]
    if all(counts.is_counted(term, update) for term in terms):
        return "a sum, divided by the count of the whole window"
    if update.step.divisor or (backward.divisor and backward.divisor == update.quantity):
        return "the framework divides"
    if any(divides_by(backward, size) for size in filter(None, [update.quantity])):
        return f"divided by {update.times}"
    capped = (
        o for t in terms for o, power in t.factor.powers if power < 0 and o.operation == "min"
    )
    if any(update.quantity in origin.operands for origin in capped):
        return f"divided by {update.times}, or by less in a short window"
    start = window.first_serial
    divisors = [o for term in terms for o, power in term.factor.powers if power < 0]
    if all(term.reduction is Reduction.SUM for term in terms):
        # A divisor from the micro-batch itself may make it a mean, or its share of the window.
        is_in_doubt = any(origin.born >= start > 0 for origin in divisors)
        return "" if is_in_doubt else "a sum over the window's samples"
    if any(Quantity.of(o).has(*_AMOUNTS) and o.born < start for o in divisors):
        return "divided by a count that the window's micro-batches share"
    # Means that are divided by a count of their tokens or samples are divided twice.
    factors = (o for term in terms for o, power in term.factor.powers if power > 0)
    is_weighed = any(Quantity.of(o).has(*_AMOUNTS) for o in factors)
    are_means = not is_weighed and all(t.reduction in MEANS for t in terms)
    is_by_count = are_means and counts.normalisations(window)
    return "the gradients are divided" if is_averaged_by_hand(update) and not is_by_count else ""


def is_averaged_by_hand(update: Update) -> bool:
    return any(e.may & May.AVERAGE for e in only(Unknown, update.windows[-1].with_gradients))


def is_scaled_elsewhere(update: Update) -> bool:
    filling = update.windows[-1].filling
    # Gradients that are taken out before each clear are added up, and averaged, elsewhere.
    is_collected = bool(only(Clear, filling)) and may_happen(May.READ, filling)
    return (
        update.step.divides_rate([update.quantity or Quantity()])
        or is_collected
        or may_happen(May.SCALE | May.AVERAGE, update.windows[-1].with_gradients)
    )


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
    if names.window_in(period.spelling):
        return True
    factors = [scaled.factor for scaled in only(Scaling, events)]
    # A short last window makes the divisor `min(n, ...)`.
    is_capped = any(window in factor.operands_of("min") for factor in factors)
    return (
        is_capped
        or not {window, Quantity() / window}.isdisjoint(factors)
        or any(divides_by(backward, window) for backward in only(Backward, events))
        or may_happen(May.AVERAGE, events)
    )


def _weight(term: Term) -> Quantity | None:
    """The term's factor, unless that may count samples."""
    if term.factor.has(*_AMOUNTS):
        return None
    return Quantity(abs(term.factor.coefficient), term.factor.powers)


def _is_one_of_several(backward: Backward, update: Update) -> bool:
    """Whether each backward of its micro-batch has another setting for a weight."""
    batch = backward.at.micro_batch
    others = [b for b in update.windows[-1].backwards if b.at.micro_batch == batch]
    length = update.quantity or Quantity()
    terms = (term for other in others for term in other.loss.terms)
    weights = [
        _weight(replace(t, factor=t.factor * length) if t.factor.power_of(length) < 0 else t)
        for t in terms
    ]
    is_plain = all(w and len(w.powers) == 1 and w.powers[0][1] == 1 for w in weights)
    return len(others) > 1 and is_plain and len(set(weights)) == len(weights)


def _has_divisor(backward: Backward, update: Update) -> bool:
    length = update.quantity or Quantity()
    share = 1 / (length.default or update.length)
    for term in backward.loss.terms:
        # In `loss * rows / batch_size`, the two may happen to be equal in this replay.
        shares = [s.factor for s in term.scalings if s.factor != Quantity() / length]
        divisors = (o for f in (term.factor, *shares) for o, power in f.powers if power < 0)
        is_whole = term.reduction in (*MEANS, Reduction.HIDDEN)
        has_divisor = is_whole and any(
            origin.kind is not OriginKind.CONSTANT for origin in divisors
        )
        is_share = term.factor not in _UNITS and term.factor.default == share
        if term.reduction is Reduction.SUM or has_divisor or is_share:
            return True
    return False


def _may_be_divided_at_its_source(backward: Backward, update: Update) -> bool:
    """Whether unread code that made the loss may have summed it, or divided it by N."""
    length, loss = update.quantity or Quantity(), backward.loss
    holders = tuple(key + joint for key in loss.settings for joint in ".[")
    was_given = any(o.key in loss.settings or o.key.startswith(holders) for o, _ in length.powers)
    spelled = set(re.findall(r"\w+", update.spelling)[-1:])
    for term in loss.terms:
        candidates = term.source.candidates if term.source else []
        is_open = (
            was_given
            or term.reduction is Reduction.HIDDEN
            or bool(term.source and term.source.is_hook)
        )
        knowing = [c for c in candidates if c.words & spelled or any(map(names.window, c.words))]
        suspects = [c for c in candidates if c.sums or (is_open and c in knowing)]
        # A loop that serves many implementations is faulty for each plain one.
        if 2 * len(suspects) >= len(candidates) and (candidates or is_open):
            return True
    return False


def _leaves_window_out(divisor: StepDivisor, reduction: Reduction) -> bool:
    """Gluon's k should be N for a mean loss, and N batches for a loss per sample."""
    if reduction is Reduction.PER_SAMPLE:
        return divisor.is_one_batch
    return reduction is Reduction.MEAN and divisor.quantity == Quantity(1)
