"""The properties hold on generated loops, and each of them can fail."""

import pytest
from hypothesis import HealthCheck, given, seed, settings

from . import case as case_module
from . import properties
from .case import Case
from .design import Design, designs
from .survey import Disagreement, distinct_designs, shrunk

LOOPS = 200
CORRECT, UNCLEARED = Design(), Design(clear_at="nowhere")


@seed(0)
@settings(max_examples=LOOPS, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(designs())
def test_the_linter_agrees_with_pytorch(design):
    case = Case(design)
    for check in properties.PROPERTIES:
        disagreement = check(case)
        assert not disagreement, f"{check.__name__}: {disagreement}\n\n{case.text}"


def test_a_seed_gives_the_same_loops():
    assert distinct_designs(20, 1) == distinct_designs(20, 1) != distinct_designs(20, 2)


def misread(design, as_design):
    """A case that runs as one loop and is linted as another."""
    case = Case(design)
    case.reading = Case(as_design).reading
    return case


def test_a_false_alarm_is_noticed():
    assert "ACC102" in properties.false_alarm(misread(CORRECT, UNCLEARED))


def test_a_missed_fault_is_noticed():
    assert "gradients" in properties.missed_fault(misread(UNCLEARED, CORRECT))


@pytest.mark.parametrize("old, new", [("lr=0.1", "lr=0.2"), ("loss.backward", "cost.backward")])
def test_an_unsound_fix_is_noticed(old, new):
    case = Case(UNCLEARED)
    assert not properties.unsound_fix(case)
    case.fixed = case.rewritten(case.fixed.text.replace(old, new))
    assert properties.unsound_fix(case)


def test_a_fix_that_leaves_work_for_a_second_run_is_noticed():
    case = Case(UNCLEARED)
    case.fixed = Case(Design(scaling="none"))
    assert properties.unstable_fix(case)


def test_another_order_is_noticed():
    assert properties.wrong_order(misread(Design(clear_at="end"), CORRECT))


def test_a_finding_that_moves_is_noticed():
    case = misread(Design(clear_at="top"), Design(clear_at="end"))
    assert properties.changed_by_disguise(case)


def test_a_disagreement_shrinks_to_its_cause(monkeypatch):
    monkeypatch.setattr(case_module, "_MEMORY_CODES", ())
    design = Design(home="class", driver="while", optimizer="adam", backward="once")
    found = shrunk(Disagreement(design, properties.false_alarm, ""))
    assert found.design == Design(backward="once")
