"""The generator itself, without the linter: no disagreement may be its own fault."""

from dataclasses import fields

from .case import Case
from .design import Design
from .disguise import disguised
from .drawing import distinct_draws, settled


def drawn(count):
    return [draw.design for draw in distinct_draws(count, 0)]


def without_slips(design):
    slips = (f.name for f in fields(design) if getattr(design, f.name) in f.metadata["slips"])
    return settled(design.without(*slips))


def test_a_seed_gives_the_same_loops():
    assert distinct_draws(20, 1) == distinct_draws(20, 1) != distinct_draws(20, 2)


def test_no_correction_swallows_a_value():
    designs = drawn(3000)
    for choice in fields(Design):
        values = {*choice.metadata["usual"], *choice.metadata["slips"]}
        assert {getattr(design, choice.name) for design in designs} == values, choice.name


def test_surroundings_leave_a_correct_loop_correct():
    for design in map(without_slips, drawn(100)):
        case = Case(design)
        assert not case.differences, f"{design}\n{case}"


def test_only_a_slip_raises():
    for design in drawn(100):
        case = Case(design)
        assert not case.run.is_broken, f"{case.run.history.error}\n{case}"


def test_a_disguise_changes_no_run():
    for case in map(Case, drawn(30)):
        assert case.rewritten(disguised(case.text)).differences == case.differences, str(case)


def test_setting_n_to_one_in_the_text_gives_the_design_with_n_of_one():
    # A checkpoint's literal period is no setting, and stays as it is.
    cases = (Case(design).with_length_one for design in drawn(500) if design.checkpoint != "index")
    for case in filter(None, cases):
        assert case.files == Case(case.design).files
