"""`accumlint verify`: the real linter and fixer, judged by PyTorch."""

import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from click.testing import CliRunner

from accumlint.checker.linter import fix_source
from accumlint.cli import main
from accumlint.config.catalogue import rules
from accumlint.config.context import Context
from accumlint.runtime.comparison import compare
from accumlint.runtime.fixture import read_fixture, run_loop, shipped_fixtures
from accumlint.runtime.memory import Saving
from accumlint.runtime.reference import train_reference
from accumlint.runtime.verdict import verify_fixture
from accumlint.text.findings import Label, Report, Span
from accumlint.text.source import Source

CPU = torch.device("cpu")
FIXTURES = {fixture.name: fixture for fixture in shipped_fixtures()}
# A clip and its `unscale_` move together, so the fix of either mends both.
ONE_FIX = ("ACC301", "ACC304")
FAULTS_AMONG_OTHERS = [
    (name, code)
    for name, fixture in FIXTURES.items()
    if len(fixture.expected_codes) > 1 and fixture.expected_codes != ONE_FIX
    for code in fixture.expected_codes
]
HEADLINE_RULES = {"ACC101", "ACC102", "ACC201", "ACC301", "ACC401", "ACC501"}
# These need several processes or MXNet, and `verify` runs plain PyTorch in one process.
RULES_FOR_OTHER_LIBRARIES = {"ACC604", "ACC605", "ACC701"}


@pytest.fixture
def run_verify(monkeypatch):
    def run(names, *arguments):
        chosen = [FIXTURES[name] for name in names]
        monkeypatch.setattr("accumlint.runtime.fixture.shipped_fixtures", lambda: chosen)
        return CliRunner().invoke(main, ["verify", *arguments], catch_exceptions=False)

    return run


@pytest.fixture
def spoil_fixer(monkeypatch):
    """Make the fixer replace a piece of its own, right, result."""

    def spoil(old, new):
        def wrong_fix(source, codes, *, unsafe):
            text = fix_source(source, codes, unsafe=unsafe).source.text
            assert text.count(old) == 1
            return SimpleNamespace(source=Source(text.replace(old, new)))

        monkeypatch.setattr("accumlint.runtime.verdict.fix_source", wrong_fix)

    return spoil


@pytest.mark.parametrize("name", FIXTURES)
def test_fixture_passes_on_the_cpu(name):
    assert verify_fixture(FIXTURES[name], CPU).failures == ()


@pytest.mark.cuda
def test_every_fixture_passes_on_cuda(run_verify):
    result = run_verify(FIXTURES, "--device", "cuda")
    assert result.exit_code == 0, result.output
    assert "passed on cuda" in result.stdout


@pytest.mark.parametrize(("name", "left"), FAULTS_AMONG_OTHERS)
def test_each_of_several_faults_is_a_mismatch_by_itself(name, left):
    fixture = FIXTURES[name]
    others = frozenset(fixture.expected_codes) - {left}
    fixed = fix_source(fixture.source, Context(others), unsafe=True)
    run = run_loop(name, fixed.source, CPU)
    assert fixed.applied
    assert not compare(run, train_reference(fixture.recipe, CPU)).matches


def test_every_rule_has_fixtures_of_its_own():
    counts = Counter(fixture.expected_codes for fixture in FIXTURES.values())
    # ACC0xx is housekeeping, which says nothing about training.
    codes = [rule.code for rule in rules() if not rule.code.startswith("ACC0")]
    wanted = {code: 3 if code in HEADLINE_RULES else 2 for code in codes}
    short = {code for code, count in wanted.items() if counts[(code,)] < count}
    assert short - RULES_FOR_OTHER_LIBRARIES == set()


def test_every_declared_code_is_a_rule():
    declared = {code for f in FIXTURES.values() for code in (*f.expected_codes, *f.opt_in_codes)}
    assert declared - {rule.code for rule in rules()} == set()


def test_an_opt_in_rule_is_selected_only_where_it_is_declared():
    undeclared = replace(FIXTURES["tail_divided_by_full_window"], expected_codes=())
    declared = replace(undeclared, opt_in_codes=("ACC204",))
    mismatch = "the original loop differs from the reference: gradients, weights"
    assert verify_fixture(undeclared, CPU).failures == (mismatch,)
    assert verify_fixture(declared, CPU).failures == (
        "the original loop has ACC204, expected no findings",
        mismatch,
    )


def test_the_table(run_verify):
    result = run_verify(["four_faults", "correct_summed_chunks"], "--device", "cpu")
    assert result.exit_code == 0, result.output
    _, _, headings, faulty, correct, _, *summary = result.stdout.splitlines()
    assert headings.split() == ["fixture", "findings", "original", "fixed", "result"]
    assert " ".join(faulty.split()).startswith(
        "1/2 four_faults ACC101,201,301,401 gradients weights rates match "
    )
    assert " ".join(correct.split()).startswith("2/2 correct_summed_chunks - match ")
    assert faulty.index(" ok") == correct.index(" ok") == headings.index(" result")
    assert summary == [
        "All 2 fixtures passed on cpu:",
        "  1  faulty, and matching only once fixed",
        "  1  correct, and matching as written",
    ]


def test_the_table_says_what_was_measured_and_what_was_not_fixed(run_verify):
    names = ["held_graphs_until_guard", "running_total_after_backward", "stale_graph_deferred_step"]
    result = run_verify(names, "--device", "cpu")
    assert result.exit_code == 0, result.output
    lines = [line.strip() for line in result.stdout.splitlines()]
    assert lines[4:9:2] == [
        "peak bytes of saved activations: 3,744 as written, 936 once fixed",
        "peak autograd graphs kept alive: 24 as written, 2 once fixed",
        "no fix: the second run is correct_deferred_step",
    ]
    assert lines[-2:] == [
        "2  wasteful, and holding less memory once fixed",
        "1  faulty with no fix, beside a correct sibling that matches",
    ]


@pytest.mark.parametrize(
    ("name", "old", "new", "difference"),
    [
        pytest.param("unscaled_adam", "loss / ", "loss / 2 / ", "gradients", id="scale, Adam"),
        pytest.param("unscaled_amp_counter", "loss / ", "loss * ", "gradients", id="scale, SGD"),
        pytest.param(
            "clear_at_top_of_loop", "optimizer.zero_grad()", "pass", "gradients", id="clear lost"
        ),
        pytest.param(
            "clip_with_unscale_amp",
            "scaler.unscale_(optimizer)",
            "pass",
            "gradients",
            id="unscale lost",
        ),
        pytest.param("schedule_cosine", "scheduler.step()", "pass", "rates", id="scheduler lost"),
        pytest.param(
            "iterator_each_step", "StopIteration", "KeyError", "StopIteration", id="no restart"
        ),
        pytest.param("four_faults", "optimizer.step()", "pass", "no update", id="step lost"),
        pytest.param(
            "average_in_inner_loop", "ema.update(model)", "pass", "average", id="average lost"
        ),
        pytest.param(
            "eval_mode_after_first_epoch",
            "net.eval()",
            "net.eval(); norm.train = lambda mode: None",
            "gradients",
            id="batch norm stays frozen",
        ),
        pytest.param(
            "repeated_plateau_evaluation",
            "== 0 and global_step",
            "== 0 and not global_step",
            "rates",
            id="evaluation lost",
        ),
        pytest.param(
            "held_graphs_until_guard", ".backward()", ".neg().backward()", "gradients", id="memory"
        ),
    ],
)
def test_a_wrong_fix_fails_the_run(run_verify, spoil_fixer, name, old, new, difference):
    spoil_fixer(old, new)
    result = run_verify([name, "correct_summed_chunks"], "--device", "cpu")
    assert result.exit_code == 1
    (reason,) = (line for line in result.stdout.splitlines() if "fixed loop differs" in line)
    assert difference in reason
    assert result.stdout.endswith("1 of 2 fixtures failed on cpu.\n")


def test_a_fix_that_trains_right_but_leaves_a_finding_fails(spoil_fixer):
    unused_loop = "def f(model, loader):\n    for _ in range(9): model(next(iter(loader)))\n"
    spoil_fixer("EXPECTED_FINDINGS", f"{unused_loop}EXPECTED_FINDINGS")
    failures = verify_fixture(FIXTURES["unscaled_adam"], CPU).failures
    assert failures == ("the fixed loop has ACC501, expected no findings",)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("held_graphs_until_guard", ".backward()", ".backward(retain_graph=True)"),
        ("running_total_after_backward", ".detach()", ".clone()"),
        ("running_list_in_validation", ".detach()", ".clone()"),
    ],
)
def test_a_fix_that_saves_too_little_memory_fails(spoil_fixer, name, old, new):
    spoil_fixer(old, new)
    verdict = verify_fixture(FIXTURES[name], CPU)
    assert verdict.fixed.matches
    assert verdict.failures[-1].startswith("the fixed loop does not hold")


def test_measuring_nothing_is_not_a_saving(monkeypatch):
    monkeypatch.setattr("accumlint.runtime.verdict.measure_loop", lambda *_: {"graphs": 0})
    failures = verify_fixture(FIXTURES["running_total_after_backward"], CPU).failures
    assert failures == ("the fixed loop does not hold 12 times less",)


def test_a_loop_declared_merely_wasteful_must_train_right_as_written():
    fixture = replace(FIXTURES["unscaled_adam"], saving=Saving("activations", 2))
    assert verify_fixture(fixture, CPU).failures == (
        "the original loop differs from the reference: gradients, weights",
        "the fixed loop does not hold 2 times less",
    )


def test_a_sibling_must_do_the_same_training():
    fixture = replace(FIXTURES["stale_graph_deferred_step"], sibling="correct_remainder_continues")
    assert verify_fixture(fixture, CPU).failures == (
        "the sibling loop differs from the reference: 12 updates of body.0.weight, not 6",
    )


def test_a_sibling_does_not_excuse_a_fix_from_being_run():
    fixture = replace(FIXTURES["clear_at_top_of_loop"], sibling="correct_remainder_continues")
    failure = "the loop is declared to have no fix, but the fixer changed it"
    assert failure in verify_fixture(fixture, CPU).failures


def test_a_correct_loop_declared_faulty_fails():
    fixture = replace(FIXTURES["correct_summed_chunks"], expected_codes=("ACC201",))
    assert verify_fixture(fixture, CPU).failures == (
        "the original loop has no findings, expected ACC201",
        "the original loop is declared faulty, but trains like the reference",
    )


def test_a_faulty_loop_declared_correct_fails():
    fixture = replace(FIXTURES["unscaled_adam"], expected_codes=())
    assert verify_fixture(fixture, CPU).failures == (
        "the original loop has ACC201, expected no findings",
        "the original loop differs from the reference: gradients, weights",
    )


@pytest.mark.parametrize(
    ("report", "failure"),
    [
        (Report(), "the linter did not find the original loop"),
        (
            Report(unread=(Label(Span(0, 1), "too long"),)),
            "the linter could not read the original loop: too long",
        ),
    ],
)
def test_a_loop_that_was_not_read_is_not_clean(monkeypatch, report, failure):
    monkeypatch.setattr("accumlint.runtime.verdict.check_source", lambda source, codes: report)
    assert verify_fixture(FIXTURES["correct_summed_chunks"], CPU).failures == (failure,)


def test_cuda_without_a_gpu(run_verify, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = run_verify(FIXTURES, "--device", "cuda")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "finds no CUDA GPU" in result.stderr


def test_having_no_fixtures_is_not_a_pass(run_verify):
    result = run_verify([])
    assert result.exit_code == 2
    assert "no fixtures" in result.stderr


@pytest.mark.parametrize(
    ("missing", "message"),
    [("torch", "pip install '.[verify]'"), ("torch._C", "installed but cannot be imported")],
)
def test_without_a_working_torch(missing, message):
    program = f"import sys; sys.modules[{missing!r}] = None; from accumlint.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "verify"], capture_output=True, text=True
    )
    assert result.returncode == 2
    assert message in result.stderr


def test_the_documented_fixture_passes():
    page = (Path(__file__).parents[2] / "docs" / "verification.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert verify_fixture(read_fixture("example", Source(example)), CPU).failures == ()
