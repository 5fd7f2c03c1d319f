"""benchmarks/fuzz.py: a quick seeded run over the fixtures, and that it notices each failure."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MUTANTS = 120
# Runs the fuzzer with `fix_source` replaced by a function of the real one's result.
SABOTAGE = """\
import os, signal, sys
from dataclasses import replace
from accumlint.checker import linter
from accumlint.text.source import Source
sys.path.insert(0, {benchmarks!r})
import fuzz

def spin():
    while True:
        pass

def sabotaged(source, context, unsafe, real=linter.fix_source):
    fixed = real(source, context, unsafe=unsafe)
    return ({outcome}) if fixed.applied else fixed

linter.fix_source = sabotaged
sys.exit(fuzz.main())
"""

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="the fuzzer forks")


def fuzz(*arguments, program=(ROOT / "benchmarks" / "fuzz.py",)):
    command = [sys.executable, *program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_mutants_of_the_fixtures_break_nothing():
    run = fuzz(ROOT / "fixtures", "--mutants", MUTANTS)
    assert run.returncode == 0, run.stdout + run.stderr
    # Mutants that no longer look like training would leave the fixer untested.
    assert int(re.search(r"(\d+) fixed", run.stdout)[1]) > MUTANTS / 3


@pytest.mark.parametrize(
    "outcome, signature",
    [
        ("1 / 0", "ZeroDivisionError in"),
        ("spin()", "hang in"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "death with status -9"),
        ("replace(fixed, source=Source(fixed.source.text + '\\n)'))", "a fix breaks the syntax"),
        ("replace(fixed, source=source)", "fixes do not converge"),
    ],
)
def test_a_failure_is_reported_and_saved(tmp_path, outcome, signature):
    (tmp_path / "loop.py").write_bytes((ROOT / "fixtures" / "clear_before_step.py").read_bytes())
    script = SABOTAGE.format(benchmarks=str(ROOT / "benchmarks"), outcome=outcome)
    saved = tmp_path / "saved"
    run = fuzz(tmp_path, "--mutants", 2, "--limit", 1.5, "--save", saved, program=("-c", script))
    assert run.returncode == 1
    assert signature in run.stdout
    assert list(saved.iterdir())


def test_a_folder_without_training_code_is_refused(tmp_path):
    run = fuzz(tmp_path)
    assert run.returncode == 1
    assert "calls backward" in run.stderr
