"""benchmarks/speed.py, on a tiny local repository. No test here judges accumlint's own time."""

import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from .test_accuracy import (  # noqa: F401
    BENCHMARKS,
    CORRECT,
    UNCLEARED,
    commit,
    in_scratch_directory,
    label,
    stand_in,
)
from .test_planted import HEADING, row

# Its child burns a second of CPU on one file. It says of another that the fuel ran out.
UNEVEN = stand_in(
    dedent("""
    import os, sys, time
    names = [os.path.basename(argument) for argument in sys.argv]
    if "heavy.py" in names and not os.fork():
        while time.process_time() < 1:
            pass
        os._exit(0)
    if "heavy.py" in names:
        os.wait()
    if "train.py" in names and "--extend-select=ACC003" in names:
        print("the loop was not judged: it is too large to replay")
    """)
)
FILES = "--clones=clones", "--labels=labels.tsv", "--plants=plants.tsv"


@pytest.fixture(autouse=True)
def repository():
    first = commit({"train.py": UNCLEARED, "heavy.py": CORRECT}, "clones/owner+name")
    label((first, "train.py", "-", "-"), ("0" * 40, "lost.py", "-", "-"))
    Path("plants.tsv").write_text(f"{HEADING}\n{row(first, 'heavy.py', 'ACC102')}\n")


def speed(*arguments):
    command = [sys.executable, BENCHMARKS / "speed.py", "--repeats=1", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def rows(run):
    assert run.returncode == 0, run.stderr
    return [line[2:-2].split(" | ") for line in run.stdout.splitlines() if line.startswith("| ")][
        1:
    ]


def test_the_slowest_file_of_the_other_version_counts_its_children():
    run = speed(*FILES, "--beside", UNEVEN, "--only=slowest")
    [(work, _, _, baseline, _)] = rows(run)
    assert re.fullmatch(r"The slowest of 2 files .* version's \(owner/name/heavy.py\)", work)
    assert float(baseline.removesuffix(" s")) > 0.5
    assert "Out of fuel: 0 of 2 files\n" in run.stdout
    assert run.stderr == "left out: owner/name/lost.py: the clones lack it\n"


def test_the_files_that_run_out_of_fuel_are_named(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import speed

    monkeypatch.setattr(speed, "THIS_VERSION", speed.program_of(UNEVEN))
    options = speed._parser().parse_args([*FILES, "--beside", UNEVEN, "--repeats=1"])
    remark = speed.slowest_file(speed.Bench(tmp_path, options))
    assert remark == "Out of fuel: 1 of 2 files\n  owner/name/train.py"


def test_the_chosen_groups_are_measured_and_no_others():
    groups = (f"--only={name}" for name in ("scripts", "one", "server", "faults"))
    run = speed(*FILES, "--beside", UNEVEN, "--loops=1", *groups)
    assert [work for work, *_ in rows(run)] == [
        "1 labelled scripts, against the other version",
        "The median script (6 lines), against a bare parse",
        "The server's answer to an edit in 6 lines, against a parse",
        "10 faulty loops in a file, against 1: `check`",
        "10 faulty loops in a file, against 1: `check --fix`",
    ]
    assert re.search(r"Largest process: [1-9]\d+ MB", run.stdout)


def test_a_group_that_lacks_its_options_is_refused():
    run = speed("--only=scripts", "--clones=clones")
    assert run.returncode == 2
    assert run.stderr.endswith("--only scripts needs --beside\n")


def test_a_program_that_fails_gives_no_figure():
    run = speed(*FILES, "--beside", stand_in("raise SystemExit(2)"), "--only=scripts")
    assert (run.returncode, "labelled scripts" in run.stdout) == (1, False)
    assert run.stderr.splitlines()[-1].startswith("error: failed: ")
