"""Windows whose summed losses are divided by a count of their tokens or samples."""

import re
from collections.abc import Iterator

from accumlint.timeline.events import May, Normalisation, Reduction, Term, may_happen, only
from accumlint.timeline.quantity import OriginKind, Quantity
from accumlint.timeline.windows import Update, Window


def normalisations(window: Window) -> list[Normalisation]:
    """The divisions by a running count that reach the window's gradients."""
    terms = (term for backward in window.backwards for term in backward.loss.terms)
    # With a second count beside it, as in `loss / tokens * batches`, it is an average.
    plain = (t for t in terms if sum(s.factor.has(OriginKind.UNKNOWN) for s in t.scalings) < 2)
    scaling = {scaled.at.node for term in plain for scaled in term.scalings}
    found = only(Normalisation, window.with_gradients)
    return [each for each in found if each.is_of_gradients or each.at.node in scaling]


def miscounts(update: Update) -> Iterator[tuple[Normalisation, str, str]]:
    """The divisions by a count that is not the window's, each with the reason and the remedy."""
    found = [normalisations(window) for window in update.windows]
    if may_happen(May.SCALE | May.AVERAGE, update.windows[-1].filling if found[-1] else ()):
        return  # the gradients may be rescaled as the count grows
    for division in found[-1][-1:]:
        same = [[n for n in each if n.at.node is division.at.node] for each in found]
        starts = [each[-1].counted.start for each in same if each]
        has_one_start = len({n.counted.start for n in same[-1]}) == 1
        if len(set(starts)) < len(starts):
            reason = "is never reset, so each update is smaller than the last"
            yield division, reason, "set the count to 0 after each step"
        elif has_one_start and len({n.counted.stop for n in same[-1]}) > 1:
            reason = "is still growing, so a window's first micro-batches weigh the most"
            yield division, reason, "divide the gradients by it, just before the step"
        elif has_one_start and _is_of_last_micro_batch(division, update):
            reason = f"is only the last micro-batch's, and so about {update.times} times too small"
            yield division, reason, "add up the counts of the whole window"


def is_counted(term: Term, update: Update) -> bool:
    """Whether a sum over one micro-batch is divided by the count of its whole window."""
    window = update.windows[-1]
    if not _is_sum(term):
        return False
    scaling = {scaled.at.node for scaled in term.scalings}
    own = [n for n in normalisations(window) if n.is_of_gradients or n.at.node in scaling]
    spans_window = bool(own) and all(n.counted.start <= window.micro_batches[0] for n in own)
    return spans_window or _is_counted_ahead(term, window)


def _is_sum(term: Term) -> bool:
    """A mean times a count of its own micro-batch is one too."""
    return term.reduction is Reduction.SUM or any(
        power > 0 and _is_tally(origin.key) for origin, power in term.factor.powers
    )


def _is_counted_ahead(term: Term, window: Window) -> bool:
    if any(
        o.key.endswith(":num_items_in_batch") and power == -1 for o, power in term.factor.powers
    ):
        return True  # by the Hugging Face Trainer
    start = window.first_serial
    made = [(origin, power) for origin, power in term.factor.powers if 0 < origin.born < start]
    # With the window's length beside it, the count may be that of an average micro-batch.
    if [power for _, power in made] != [-1]:
        return False
    is_of_a_setting = re.match(r"[\w.:]+\.sum\(\)", made[0][0].key)
    return _is_tally(made[0][0].key) and not is_of_a_setting


def _is_tally(key: str) -> bool:
    return bool(re.search(r"^builtins\.sum\(|\.sum\(\)(#\d+)?(\.item\(\))?(#\d+)?$", key))


def _is_of_last_micro_batch(division: Normalisation, update: Update) -> bool:
    """Times N, it would stand for the window's count."""
    window, length = update.windows[-1], update.quantity or Quantity()
    terms = [term for backward in window.backwards for term in backward.loss.terms]
    is_divided = any(b.divisor for b in window.backwards) or any(
        scaled.factor == Quantity() / length for term in terms for scaled in term.scalings
    )
    is_late = division.counted.start == window.micro_batches[-1] > window.micro_batches[0]
    return is_late and not is_divided and all(map(_is_sum, terms))
