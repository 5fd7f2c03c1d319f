"""`accumlint verify SCRIPT`: what it makes of a run."""

import re
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from commands import accumlint, last_line, write

from .test_verify_script_processes import LOOP, SETUP

pytestmark = pytest.mark.usefixtures("in_scratch_directory", "in_a_fork")

CLEAR = "        optimizer.zero_grad()\n"
CLEARED_EARLY = LOOP.replace(CLEAR, "").replace("    loss = ", f"{CLEAR[4:]}    loss = ")
UNSCALED = LOOP.replace(" / accum", "")
SOUND = "No fault seen in 4 updates on cpu."


def verify(loop, *arguments, setup=SETUP):
    write(setup + dedent(loop))
    return accumlint("verify", "train.py", "--no-compare", *arguments)


def rulings(run):
    """Of the script as written."""
    written = run.stdout.partition("The fixes of")[0]
    return re.findall(r"^([a-z ]+): \S+: \w+\[(ACC\d+)\]", written, re.MULTILINE)


def updates(run):
    """The window, what reached the step, and the loss's factor."""
    rows = (re.split(r"\s\s+", line.strip()) for line in run.stdout.splitlines())
    return [tuple(row[2:5]) for row in rows if row[0].isdigit()]


def test_a_sound_run_shows_its_timeline_with_source_lines():
    run = verify(LOOP, "--updates", "2")
    timeline = """\
        Running train.py for 2 updates

                                     micro-batch            1 2 3 | 4 5 6
          train.py:12  new iterator  enumerate(loader)      o . . | . . .
          train.py:13  forward       model(x)               o o o | o o o
          train.py:14  backward      loss.backward()        o o o | o o o
          train.py:16  step          optimizer.step()       . . o | . . o
          train.py:17  clear         optimizer.zero_grad()  . . o | . . o
        """
    if sys.version_info < (3, 11):  # it knows a call's line only, and the outermost call is shown
        timeline = re.sub(r"  (?=[1o.] [2o.] [3o.] \|)", " " * 9, timeline)
        timeline = timeline.replace("model(x)".ljust(28), "F.cross_entropy(model(x), y)")
    assert run.exit_code == 0
    assert run.stdout.startswith(dedent(timeline))
    assert updates(run) == [("1-3", "1-3", "1/3"), ("4-6", "4-6", "1/3")]
    assert last_line(run.stdout) == "No fault seen in 2 updates on cpu."
    assert "Not judged" not in run.stdout
    assert "large batch" not in run.stdout


def test_a_fault_is_shown_before_and_after_its_fix():
    run = verify(CLEARED_EARLY, "--updates", "2")
    assert run.exit_code == 1
    assert rulings(run) == [("confirmed", "ACC101")]
    assert [reached for _, reached, _ in updates(run)] == ["3", "6", "1-3", "4-6"]
    assert re.search(r"optimizer.zero_grad\(\)  +x x x \| x x x", run.stdout)
    assert f"\n+{CLEAR}" in run.stdout
    assert run.stdout.endswith(
        "As written: Faulty in 2 updates on cpu. Findings: 1 confirmed.\n"
        "Once fixed: No fault seen in 2 updates on cpu.\n"
    )
    assert Path("train.py").read_text() == SETUP + CLEARED_EARLY


FAULTS = {
    "ACC102": LOOP.replace(CLEAR, ""),
    "ACC104": LOOP.replace("(i + 1)", "i"),
    "ACC105": LOOP.replace(" == 0", ""),
    "ACC201": UNSCALED,
    "ACC202": LOOP.replace("loss.backward", "(loss / accum).backward"),
    "ACC301": LOOP.replace(
        "    if ", "    nn.utils.clip_grad_norm_(model.parameters(), 1)\n    if "
    ),
    "ACC401": "scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 24 // accum)\n"
    f"{LOOP}    scheduler.step()\n",
    "ACC501": """
        for step in range(8):
            for _ in range(accum):
                x, y = next(iter(loader))
                (F.cross_entropy(model(x), y) / accum).backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_run_confirms(code):
    run = verify(FAULTS[code])
    assert (run.exit_code, rulings(run)) == (1, [("confirmed", code)])


def test_the_scripts_arguments_decide_what_is_confirmed_or_refuted():
    loop = LOOP.replace("    loss = ", f"    if '--eager' in sys.argv:\n{CLEAR}    loss = ")
    assert rulings(verify(loop, "--", "--eager"))[0][1] == "ACC101"
    assert verify(loop, "--", "--eager").exit_code == 1
    assert verify(loop).exit_code == 0


def test_a_finding_is_refuted_by_a_factor_that_the_source_does_not_show():
    setup = SETUP + (
        "plain = F.cross_entropy\n"
        "setattr(F, 'cross_' + 'entropy', lambda *given: plain(*given) * (1 / 3))\n"
    )
    run = verify(UNSCALED, setup=setup)
    assert (run.exit_code, rulings(run)) == (0, [("refuted", "ACC201")])
    assert "the loss's factor is 1/3 in windows of 3" in run.stdout


def test_a_run_that_does_not_accumulate_refutes_nothing():
    setup = SETUP.replace("accum = 3", "accum = int(sys.argv[1])")
    run = verify(CLEARED_EARLY, "1", setup=setup)
    assert (run.exit_code, rulings(run)) == (0, [("could not be judged", "ACC101")])
    assert "this run did not accumulate" in run.stdout


def test_it_sees_through_a_wrapper_that_cannot_be_read():
    setup = f"{SETUP}hooks = {{'begin': getattr(optimizer, 'zero' + '_grad')}}\n"
    loop = LOOP.replace("    loss = ", "    hooks[sys.argv[1]]()\n    loss = ")
    run = verify(loop, "begin", setup=setup)
    assert (run.exit_code, rulings(run)) == (1, [("only seen at run time", "ACC101")])
    assert accumlint("check", "train.py").exit_code == 0


def test_a_fault_in_an_imported_file_is_placed_there():
    body = "".join(f"    {line}\n" for line in CLEARED_EARLY.splitlines())
    write(
        f"import torch.nn.functional as F\ndef fit(model, loader, optimizer, accum):\n{body}",
        "lab.py",
    )
    run = verify("import lab\nlab.fit(model, loader, optimizer, accum)\n")
    assert run.exit_code == 1
    assert "only seen at run time: lab.py:4:9: error[ACC101]" in run.stdout
    assert not Path("__pycache__").exists()


def test_a_suppressed_finding_does_not_fail_the_run():
    run = verify(CLEARED_EARLY.replace("zero_grad()", "zero_grad()  # accumlint: ignore[ACC101]"))
    assert (run.exit_code, last_line(run.stdout)) == (0, SOUND)


def test_the_configuration_says_what_fails():
    write("[tool.accumlint]\nfail-on = 'error'\n", "pyproject.toml")
    run = verify(UNSCALED)
    assert (run.exit_code, rulings(run)) == (0, [("confirmed", "ACC201")])
    assert "As written: Only findings below `fail-on` in 4 updates" in run.stdout


@pytest.mark.parametrize(
    ("old", "new", "doubt"),
    [
        (
            "F.cross_entropy(model(x), y) / accum",
            "torch.dot(F.cross_entropy(model(x), y, reduction='none'), torch.ones(4) / 12)",
            "the loss's factor at train.py:14: the autograd graph does not show",
        ),
        (
            "optimizer.step()",
            "for p in model.parameters(): p.grad /= 2\n        optimizer.step()",
            "the loss's factor at train.py:14: the script changes the gradients itself",
        ),
        (
            "y) / accum",
            "y, reduction='sum') / 12",
            "the loss's factor at train.py:14: the loss is a sum",
        ),
    ],
    ids=["hidden reduction", "gradients rescaled by hand", "sum"],
)
def test_it_says_what_it_could_not_judge(old, new, doubt):
    run = verify(LOOP.replace(old, new))
    assert run.exit_code == 0
    assert f"Not judged:\n  {doubt}" in run.stdout


def test_terms_whose_weights_add_up_to_one_are_a_mean():
    terms = "(0.9 * F.cross_entropy(model(x), y) + 0.1 * model(x).pow(2).mean())"
    run = verify(LOOP.replace("F.cross_entropy(model(x), y)", terms), "--updates", "2")
    assert updates(run)[0] == ("1-3", "1-3", "0.3, 1/30")
    assert (run.exit_code, "Not judged" in run.stdout) == (0, False)


def test_one_update_is_too_few_to_judge_the_clearing():
    run = verify(FAULTS["ACC102"], "--updates", "1")
    assert (run.exit_code, rulings(run)) == (0, [("could not be judged", "ACC102")])
    assert "both need two updates" in run.stdout


@pytest.mark.parametrize(
    ("layer", "mode", "named"),
    [
        ("nn.BatchNorm1d(7)", "train", ["BatchNorm"]),
        ("nn.Dropout(0.1)", "train", ["dropout"]),
        ("nn.BatchNorm1d(7), nn.Dropout(0.1)", "eval", []),
        ("nn.LayerNorm(7), nn.Dropout(0)", "train", []),
    ],
)
def test_it_names_what_keeps_a_correct_loop_from_a_large_batch(layer, mode, named):
    run = verify(f"model.{mode}()\n{LOOP}", setup=SETUP.replace("nn.Tanh()", layer))
    listed = run.stdout.partition("Even a correct loop differs from a large batch:\n")[2]
    assert re.findall(r"^  (\w+) .*\(train.py:14\)", listed, re.MULTILINE) == named
    assert (run.exit_code, last_line(run.stdout)) == (0, SOUND)


def test_a_step_that_the_scaler_skips_still_ends_its_window():
    run = verify(
        """
        scaler = torch.amp.GradScaler("cpu")
        for i, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x * (torch.inf if i == 4 else 1)), y) / accum
            scaler.scale(loss).backward()
            if (i + 1) % accum == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """
    )
    assert run.exit_code == 0
    assert [window for window, *_ in updates(run)] == ["1-3", "4-6", "7-9", "10-12", "13-15"]
    assert run.stdout.count("overflow, skipped") == 1


def test_a_script_that_ends_early_is_judged_on_what_it_did():
    run = verify(LOOP, "--updates", "50")
    assert run.exit_code == 0
    assert "No fault seen in 8 updates on cpu, after which the script ended." in run.stdout


@pytest.mark.parametrize(
    ("loop", "cause"),
    [
        ("model(torch.ones(5)).sum().backward()", "no update was seen: the script ended without"),
        ("while True: model(torch.ones(5)).sum().backward()", "no update was seen in 2,048"),
        (f"{LOOP}        raise KeyError('late')", "the script raised KeyError: 'late'"),
        ("sys.exit(3)", "the script called exit(3)"),
    ],
    ids=["no step", "no step and no end", "error after an update", "exit"],
)
def test_a_run_that_could_not_be_observed_gives_the_cause(loop, cause):
    run = verify(loop)
    assert run.exit_code == 2
    assert f"error: could not observe train.py: {cause}" in run.stderr
    assert "No fault seen" not in run.stdout


def test_what_cannot_be_run_is_an_error():
    assert "error: train.py:12:" in verify("for x in").stderr
    write("{", "train.ipynb")
    run = accumlint("verify", "train.ipynb")
    assert (run.exit_code, "could not read the notebook" in run.stderr) == (2, True)
    assert accumlint("verify", "absent.py").exit_code == 2
    assert "--updates needs a SCRIPT" in accumlint("verify", "--updates", "2").stderr


def test_cuda_without_a_gpu_runs_nothing(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    run = verify("open('ran', 'w')", "--device", "cuda")
    assert (run.exit_code, Path("ran").exists()) == (2, False)


def test_the_help_says_that_the_script_is_executed():
    assert "this EXECUTES the script" in accumlint("verify", "--help").stdout
