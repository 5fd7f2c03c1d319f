"""What must hold of every case. Each function describes a disagreement, or returns None."""

from dataclasses import replace

from call_order import replayed_order

from accumlint.symbolic.state import WINDOW

from .disguise import disguised
from .loops import source_of
from .training import opening_calls

# No slip raises these, so they come from a careless fix or from the generator itself.
_BROKEN_CODE = ("NameError", "UnboundLocalError", "SyntaxError", "ImportError")


def false_alarm(case):
    if case.design.tail == "flush" and case.differences:
        return None  # a fault may remain in the flush, which this run's whole windows never reach
    for when, version in (("", case), (" once fixed", case.fixed)):
        if version.alarms and not version.differences:
            return f"{' '.join(version.alarms)}{when}, but it trains like the reference"
    return None


def missed_fault(case):
    assert not _is_broken(case), case.differences
    if case.differences and not case.is_flagged:
        return f"no finding, but it differs: {', '.join(case.differences)}"
    return None


def unsound_fix(case):
    fixed = case.fixed
    if fixed is case or not fixed.differences:
        return None
    if _is_broken(fixed) or not case.differences or not fixed.is_flagged:
        return f"once fixed it differs: {', '.join(fixed.differences)}"
    return None


def unstable_fix(case):
    return None if case.fixed.fixed is case.fixed else "a second run of the fixer changes it again"


def wrong_order(case):
    """One of the replays has the flags of the real run, and either its N or a stand-in."""
    analysis, design = case.reading.analysis, case.design
    is_once = design.backward == "once" or design.guard_slip == "holds_backward"
    if is_once and (design.has_inner_loop or design.has_short_tail):
        return None  # with one backward to a window, the replay's loops have other lengths
    replays = [replayed_order(timeline, analysis.program) for timeline in analysis.timelines]
    replays = [_observable(replay, case) for replay in replays]
    stand_in = source_of(replace(case.design, length=str(WINDOW)))
    for calls in map(opening_calls, dict.fromkeys([case.text, stand_in])):
        calls = _observable(calls, case)
        if design.has_inner_loop and design.step_at != "step":
            # A loop that steps on each pass is no window, and is replayed for two passes.
            calls = _up_to_second_backward(calls)
        if any(replay[: len(calls)] == calls for replay in replays):
            return None
    return f"no replay starts with {', '.join(f'{kind} {line}' for kind, line in calls)}"


def changed_by_disguise(case):
    before, after = case.reading.findings, case.rewritten(disguised(case.text)).reading.findings
    return None if before == after else f"{_listed(before)} became {_listed(after)}"


PROPERTIES = (
    false_alarm,
    missed_fault,
    unsound_fix,
    unstable_fix,
    wrong_order,
    changed_by_disguise,
)


def _up_to_second_backward(calls):
    backwards = [index for index, (kind, _) in enumerate(calls) if kind == "Backward"]
    return calls[: backwards[1] + 1] if len(backwards) > 1 else calls


def _observable(calls, case):
    """The recorder infers edits by hand from the gradients that the next backward or step meets."""
    lines, has_gradients, seen = case.text.splitlines(), False, []
    for kind, line in calls:
        is_idle = "grad = None" in lines[line - 1] and not has_gradients
        is_unordered = case.design.clear == "by_hand" and kind not in ("Backward", "Step", "Clear")
        if not (is_idle or is_unordered or "grad /=" in lines[line - 1]):
            seen.append((kind, line))
        has_gradients = kind == "Backward" or (has_gradients and kind != "Clear")
    return seen


def _is_broken(case):
    return any(difference.startswith(_BROKEN_CODE) for difference in case.differences)


def _listed(findings):
    listed = (f"{code} {severity} at statement {number}" for code, severity, number in findings)
    return ", ".join(listed) or "no finding"
