"""What a fix must not do. Each function compares a loop with its fixed self, as a property does."""

from collections import Counter
from functools import wraps
from itertools import pairwise

from accumlint.runtime.comparison import compare

from .training import FORWARD, STEP


def _of_each_fix(harm):
    """The property that neither `--fix` nor `--fix --unsafe-fixes` does this harm."""

    @wraps(harm)
    def check(case):
        for options, fixed in case.changed:
            if detail := harm(case, fixed):
                return f"after `{options}`, {detail}"
        return None

    return check


def _of_whole_runs(harm):
    """A run that raised is cut short, and says nothing about its bystanders."""

    @wraps(harm)
    def check(case, fixed):
        if case.run.history.error or fixed.run.history.error:
            return None
        return harm(case.run.trace, fixed.run.trace)

    return _of_each_fix(check)


@_of_each_fix
def fix_raises(case, fixed):
    """An original that a slip cuts short is no excuse for an exception of another kind."""
    if fixed.run.history.error and (fixed.run.is_broken or not case.run.history.error):
        return f"it raises {fixed.run.history.error}"
    return None


@_of_each_fix
def fix_breaks_match(case, fixed):
    if not case.differences and fixed.differences and not fixed.run.history.error:
        return f"a loop that matched differs: {', '.join(fixed.differences)}"
    return None


@_of_each_fix
def fix_changes_length_one(case, fixed):
    """With N = 1 there is no window, so a fix that is about one has nothing to change."""
    before, after = case.with_length_one, fixed.with_length_one
    # The fixed loop is run first: if it matches the reference, the original need not run.
    if not (after and after.differences) or before.differences:
        return None
    differences = compare(after.run.history, before.run.history).differences or after.differences
    return f"with N = 1 it trains otherwise: {', '.join(differences)}"


@_of_whole_runs
def fix_silences_bystander(before, after):
    """This takes in a periodic action whose test no longer meets the guard."""
    lost = _counts(before).keys() - _counts(after).keys()
    return f"`{min(lost)}` never runs" if lost else None


@_of_whole_runs
def fix_changes_pace(before, after):
    now = _counts(after)
    for label, count in _counts(before).items():
        if label.startswith("batch ") and now[label] not in (0, count):
            return f"`{label}` runs {now[label]} times, not {count}"
    return None


@_of_whole_runs
def fix_reorders_bystander(before, after):
    """A follower may move along with the step, or stay on every micro-batch behind it."""
    for label in _counts(before).keys() & _counts(after).keys():
        if label.startswith("update ") and _follows(before, label) and not _follows(after, label):
            return f"`{label}` no longer follows every step"
        if label == "checkpoint" and _waits(before, label) and not _waits(after, label):
            return f"`{label}` comes before its micro-batch's step"
    return None


@_of_whole_runs
def fix_empties_reader(before, after):
    """Only last readings count: an early one may rightly find that no update has happened yet."""
    last = dict(after)
    for label, value in dict(before).items():
        if label in last and _is_found(label, value) and not _is_found(label, last[label]):
            return f"`{label}` reads {last[label]}"
    return None


HARMS = (
    fix_raises,
    fix_breaks_match,
    fix_changes_length_one,
    fix_silences_bystander,
    fix_changes_pace,
    fix_reorders_bystander,
    fix_empties_reader,
)


def _counts(trace):
    return Counter(label for label, _ in trace if label not in (FORWARD, STEP))


def _neighbours(trace, label):
    """The pairs of adjacent labels, among only the forward passes, the steps and this label."""
    labels = [FORWARD, *(seen for seen, _ in trace if seen in (FORWARD, STEP, label)), FORWARD]
    return set(pairwise(labels))


def _follows(trace, label):
    """Whether it runs after every step, before the next forward pass."""
    pairs = _neighbours(trace, label)
    return (STEP, label) in pairs and (STEP, FORWARD) not in pairs


def _waits(trace, label):
    """Whether it runs only once a step has followed the last forward pass."""
    return (FORWARD, label) not in _neighbours(trace, label)


def _is_found(label, value):
    return bool(value) if label.endswith("gradient") else value is not None
