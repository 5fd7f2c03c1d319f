"""What must hold of every case. Each function describes a disagreement, or returns None."""

from dataclasses import replace

from call_order import replayed_order

from accumlint.symbolic.state import WINDOW

from .case import UNSAFE
from .disguise import disguised
from .harms import HARMS, fix_raises
from .loops import files_of
from .training import opening_calls


def false_alarm(case):
    if not case.differences and case.alarms:
        return f"{' '.join(case.alarms)}, but it trains like the reference"
    return None


def false_alarm_once_fixed(case):
    for options, fixed in case.changed:
        if detail := false_alarm(fixed):
            return f"after `{options}`, {detail}"
    return None


def missed_fault(case):
    assert not case.run.is_broken, (
        f"the generator wrote a loop that raises {case.run.history.error}"
    )
    return _unflagged(case)


def missed_once_fixed(case):
    """A fault that was missed beside another, or that the fix hid."""
    for options, fixed in case.changed:
        if case.differences and not fix_raises(case) and (detail := _unflagged(fixed)):
            return f"after `{options}`, {detail}"
    return None


def unstable_fix(case):
    fixed = case.fixed[UNSAFE]
    is_stable = fixed is case or not (fixed.findings and fixed.fixing.applied)
    return None if is_stable else "a second run of the fixer changes it again"


def wrong_order(case):
    """One of the replays has the flags of the real run, and either its N or a stand-in."""
    analysis, design = case.reading.analysis, case.design
    is_once = design.backward == "once" or design.guard_slip == "holds_backward"
    if is_once and (design.has_inner_loop or design.has_short_tail):
        return None  # with one backward to a window, the replay's loops have other lengths
    if "hook" in (design.clear_via, design.step_via) or design.wrapper == "fallback":
        return None  # a hook's calls are recorded before its step, and a replay takes no handler
    replays = [replayed_order(timeline, analysis.program) for timeline in analysis.timelines]
    replays = [_observable(replay, case) for replay in replays]
    stand_in = files_of(replace(design, length=str(WINDOW)))
    candidates = [case.files] if stand_in == case.files else [stand_in, case.files]
    if design.length_from == "literal":
        candidates.reverse()  # the likelier one first, to spare a run
    for calls in map(opening_calls, candidates):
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


# The first two groups are the promise that the linter makes.
GROUPS = {
    "false alarms": (false_alarm, false_alarm_once_fixed),
    "harmful fixes": HARMS,
    "missed faults": (missed_fault, missed_once_fixed),
    "the rest": (unstable_fix, wrong_order, changed_by_disguise),
}
PROPERTIES = tuple(check for checks in GROUPS.values() for check in checks)


def _unflagged(case):
    if case.differences and not case.is_flagged:
        return f"no finding, but it differs: {', '.join(case.differences)}"
    return None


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


def _listed(findings):
    listed = ("{} {} in {} at statement {}".format(*finding) for finding in findings)
    return ", ".join(listed) or "no finding"
