"""The properties hold on generated loops, and each of them can fail."""

import pytest

from . import case as case_module
from . import harms, properties
from .case import SAFE, UNSAFE, Case
from .design import Design
from .drawing import distinct_draws
from .survey import Disagreement, shrunk, verdict_on

LOOPS = 200
# Unread code that may clear silences a rule, and can hide a call from the replay.
SILENCES = (
    properties.missed_fault,
    properties.missed_once_fixed,
    properties.changed_by_disguise,
    properties.wrong_order,
)
MOST_SILENT = 12
CORRECT, UNCLEARED = Design(), Design(clear_at="nowhere")


def test_the_linter_agrees_with_pytorch():
    designs = [draw.design for draw in distinct_draws(LOOPS, seed=0)]
    found = [each for design in designs for each in verdict_on(design).disagreements]
    silences = [each for each in found if each.check in SILENCES and not each.is_crash]
    assert not [f"{each}\n{Case(each.design)}" for each in found if each not in silences]
    assert len({each.design for each in silences}) <= MOST_SILENT, [*map(str, silences)]


def misread(design, as_design):
    """A case that runs as one loop and is linted as another."""
    case, other = Case(design), Case(as_design)
    case.reading, case.findings = other.reading, other.findings
    return case


def misfixed(case, fixed, options=UNSAFE):
    """A case that one command turns into `fixed`, and the other leaves alone."""
    case.fixed = {SAFE: case, UNSAFE: case, options: fixed}
    return case


def test_a_false_alarm_is_noticed():
    assert "ACC102" in properties.false_alarm(misread(CORRECT, UNCLEARED))


def test_a_false_alarm_on_the_fixed_loop_is_noticed():
    case = misfixed(Case(UNCLEARED), misread(CORRECT, UNCLEARED))
    assert "ACC102" in properties.false_alarm_once_fixed(case)


def test_a_missed_fault_is_noticed():
    assert "gradients" in properties.missed_fault(misread(UNCLEARED, CORRECT))


def test_a_fix_that_only_hides_the_fault_is_noticed():
    case = misfixed(Case(UNCLEARED), misread(UNCLEARED, CORRECT))
    assert "gradients" in properties.missed_once_fixed(case)


STEP, CLEAR = "                optimizer.step()\n", "                optimizer.zero_grad()\n"
CLAMP = "                constrain(model)\n"
LOG = '            print("batch cost", loss.item())\n'
GUARD = "            if (i + 1) % accum_steps == 0:\n"
BAD_FIXES = {
    "an unbound name": (harms.fix_raises, CORRECT, "loss.backward", "cost.backward"),
    "another rate": (harms.fix_breaks_match, CORRECT, "lr=0.1", "lr=0.2"),
    "N written out": (
        harms.fix_changes_length_one,
        Design(scaling="none"),
        "loss.backward",
        "(loss / 3).backward",
    ),
    "a guard shifted without its checkpoint": (
        harms.fix_silences_bystander,
        Design(guard_slip="early", checkpoint="index"),
        "if i % accum_steps",
        "if (i + 1) % accum_steps",
    ),
    "a log taken under the guard": (
        harms.fix_changes_pace,
        Design(logging="every_batch"),
        LOG + GUARD,
        f"{GUARD}    {LOG}",
    ),
    "a step behind its clamp": (
        harms.fix_reorders_bystander,
        Design(clamp="helper"),
        STEP + CLAMP,
        CLAMP + STEP,
    ),
    "a checkpoint before its step": (
        harms.fix_reorders_bystander,
        Design(checkpoint="updates"),
        GUARD,
        f'{GUARD}                print("checkpoint", model)\n',
    ),
    "zeros for a reader": (
        harms.fix_empties_reader,
        Design(clear_at="nowhere", gradients_read="in_caller"),
        STEP,
        STEP + CLEAR.replace("()", "(set_to_none=False)"),
    ),
}


@pytest.mark.parametrize("options", [SAFE, UNSAFE])
@pytest.mark.parametrize("harm, design, old, new", BAD_FIXES.values(), ids=BAD_FIXES)
def test_a_harmful_fix_is_noticed(harm, design, old, new, options):
    case = Case(design)
    assert not harm(misfixed(case, case.rewritten(f"{case.text}# harmless\n"), options))
    detail = harm(misfixed(case, case.rewritten(case.text.replace(old, new)), options))
    assert detail.startswith(f"after `{options}`")


def test_a_slip_that_raises_does_not_excuse_a_fix_that_does():
    case = Case(Design(scaler="always", scaler_slip="early_update"))
    assert case.run.history.error
    assert not harms.fix_raises(misfixed(case, case.rewritten(f"{case.text}# harmless\n")))
    broken = case.rewritten(case.text.replace("scaler.update()", "scaler.updates()"))
    assert "AttributeError" in harms.fix_raises(misfixed(case, broken))


def test_a_step_may_take_its_follower_along():
    stepping = Case(Design(step_at="after_backward", clamp="helper"))
    case = misfixed(stepping, Case(Design(clamp="helper")))
    assert not any(harm(case) for harm in harms.HARMS)


def test_a_fix_that_leaves_work_for_a_second_run_is_noticed():
    assert properties.unstable_fix(misfixed(Case(UNCLEARED), Case(Design(scaling="none"))))


def test_another_order_is_noticed():
    assert properties.wrong_order(misread(Design(clear_at="end"), CORRECT))


def test_a_finding_that_moves_is_noticed():
    case = misread(Design(clear_at="top"), Design(clear_at="end"))
    assert properties.changed_by_disguise(case)


def test_a_known_class_is_counted_apart():
    verdict = verdict_on(Design(guard="samples", scaling="twice"))
    assert (verdict.known, verdict.disagreements) == ({"N is not in sight"}, ())


def test_a_known_class_never_excuses_a_harmful_fix():
    design = Design(guard="samples", scaling="twice")
    assert not Disagreement(design, harms.fix_raises, "").known_class


def test_a_disagreement_shrinks_to_its_cause(monkeypatch):
    monkeypatch.setattr(case_module, "_MEMORY_CODES", ())
    design = Design(home="class", driver="while", backward="once", clamp="data", caller="flag")
    found = shrunk(Disagreement(design, properties.false_alarm, ""))
    assert found.design == Design(backward="once")
