"""Start-up, workers, and what happens when a process or a disk fails."""

import json
import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from commands import (
    BOTH,
    CORRECT,
    UNCLEARED,
    accumlint,
    findings,
    imported_by,
    in_process_of_its_own,
    installed_pack,
    last_line,
    notebook_of,
    write,
)

from accumlint import check_paths
from accumlint.runner.jobs import Job
from accumlint.text import reading
from accumlint.text.findings import Report

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("in_scratch_directory"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits"),
]

FAILING_RULE = '''\
"""Fails on a loop whose optimizer is doomed."""
import ctypes
from accumlint.events import Step, only
CODE = "LAB1"
def check(timeline):
    if any("doomed" in step.at.node.code for step in only(Step, timeline.events)):
        {}
    return ()
'''
DOOMED = UNCLEARED.replace(b"optimizer", b"doomed_optimizer")
ONE_CORE = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
# With a second thread, workers are spawned as on macOS and Windows.
SPAWNING = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
# A shell starts its background jobs with Ctrl-C ignored.
IN_FOREGROUND = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
STARTS = pytest.mark.parametrize("prelude", [ONE_CORE, SPAWNING], ids=["forked", "spawned"])


def test_a_commit_without_training_code_imports_no_engine():
    write("x = 1", "a.py")
    write(notebook_of(b"x = 1"), "b.ipynb")
    write('[tool.accumlint]\nextend-select = ["unflushed-tail", "ACC5"]', "pyproject.toml")
    write("*.log\n__pycache__/\n", ".gitignore")
    modules = imported_by("check", "--fix", "--force-exclude", "a.py", "b.ipynb")
    engine = ("accumlint.checker", "accumlint.program", "accumlint.replay", "accumlint.rule_api")
    slow = ("libcst", "pathspec", "multiprocessing", "importlib.metadata", "pygls", "torch")
    assert "accumlint.text.byte_filter" in modules
    assert modules.isdisjoint((*engine, *slow))
    write(BOTH, "a.py")
    assert imported_by("check", "a.py").issuperset(engine), "these names are out of date"


def test_the_largest_file_is_checked_first(monkeypatch):
    for name, padding in {"a.py": 10, "b.py": 30, "c.py": 20}.items():
        write(CORRECT + b"#" * padding, name)
    order = []
    monkeypatch.setattr(Job, "run", lambda job: order.append(job.path.name) or job.result(Report()))
    assert [result.path.name for result in check_paths(["."])] == ["a.py", "b.py", "c.py"]
    assert order == ["b.py", "c.py", "a.py"]


def test_check_never_imports_torch():
    write(b"import torch\n" + BOTH)
    assert imported_by("check", "--fix", "--unsafe-fixes") & {"torch", "libcst"} == {"libcst"}


def test_the_projects_own_modules_are_not_run():
    write(CORRECT)
    for name in ("click", "json", "libcst", "random", "signal"):
        write("raise SystemExit('it ran')", f"{name}.py")
    run = in_process_of_its_own("check")
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize("flags", [[], ["-E"]], ids=["plain", "no environment"])
def test_a_spawned_worker_runs_none_of_the_projects_modules(flags):
    """`-E` hides `PYTHONSAFEPATH`, which Python 3.10 does not know."""
    write(UNCLEARED)
    for name in {*sys.stdlib_module_names, "accumlint", "libcst", "sitecustomize"}:
        write(f"open('{name} ran', 'w')", f"{name}.py")
    start = write(f"{SPAWNING}\nfrom accumlint.cli import main\nmain()", "bin/start.py")
    command = [sys.executable, *flags, start, "check", "--fix", "train.py"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stderr, list(Path().glob("* ran"))) == (0, "", [])
    assert Path("train.py").read_bytes() == CORRECT


def test_what_a_rule_prints_does_not_disturb_a_spawned_worker():
    pack = installed_pack(loud=FAILING_RULE.format("print('hello')"))
    write(DOOMED)
    run = in_process_of_its_own(
        "check", "--output-format", "json", prelude=SPAWNING, environment=pack
    )
    assert [item["code"] for item in json.loads(run.stdout)] == ["ACC102"]


@STARTS
def test_ctrl_c_during_the_check_changes_nothing_and_leaves_no_worker(prelude):
    ctrl_c = "import os, time; os.killpg(os.getppid(), 2); time.sleep(600)"
    pack = installed_pack(stop=FAILING_RULE.format(ctrl_c))
    path = write(DOOMED)
    how = {"environment": pack, "start_new_session": True, "timeout": 120}
    run = in_process_of_its_own("check", "--fix", prelude=IN_FOREGROUND + prelude, **how)
    assert (run.returncode, run.stdout, run.stderr) == (130, "", "error: interrupted\n")
    assert path.read_bytes() == DOOMED


@pytest.mark.parametrize(
    ("steps", "fixed"),
    [("ctrl_c(), rename(a, b)", ["a.py"]), ("rename(a, b), ctrl_c()", ["a.py", "b.py"])],
    ids=["before a rename", "after it"],
)
def test_ctrl_c_while_writing_lists_the_files_that_are_fixed(steps, fixed):
    paths = [write(UNCLEARED, name) for name in ("a.py", "b.py", "c.py")]
    prelude = f"""
import pathlib, signal
rename, ctrl_c = pathlib.Path.replace, lambda: signal.raise_signal(signal.SIGINT)
pathlib.Path.replace = lambda a, b: ({steps}) if b.name == "b.py" else rename(a, b)
"""
    run = in_process_of_its_own("check", "--fix", prelude=IN_FOREGROUND + prelude)
    listed = [line.partition(": fixed[ACC102]: ")[0] for line in run.stderr.splitlines()]
    assert (run.returncode, listed) == (130, [*fixed, "error: interrupted"])
    assert [path.name for path in paths if path.read_bytes() == CORRECT] == fixed
    assert list(Path().glob("*.tmp")) == []


def in_shell(arguments, **options):
    command = f"{shlex.quote(sys.executable)} -m accumlint {arguments}"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run(command, shell=True, text=True, **streams)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("check >/dev/full", "No space left on device"),
        ("check --diff >/dev/full", "No space left on device"),
        ("check --fix - <train.py >/dev/full", "No space left on device"),
        ("explain >/dev/full", "No space left on device"),
        ("check --fix >&-", "it is closed"),
        ("--version >&-", "it is closed"),
        ("check", "Broken pipe"),
    ],
)
def test_output_that_cannot_be_written_is_an_error_of_one_line(arguments, cause):
    path = write(UNCLEARED)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as abandoned:
        run = in_shell(arguments, stdout=abandoned)
    message = f"error: could not write to standard output: {cause}\n"
    assert (run.returncode, run.stderr, path.read_bytes()) == (2, message, UNCLEARED)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--help >/dev/full", "No space left on device"),
        ("check --help >/dev/full", "No space left on device"),
        ("check - <&-", "standard input is closed"),
    ],
)
def test_other_trouble_with_a_stream_is_one_line_too(arguments, cause):
    run = in_shell(arguments)
    assert (run.returncode, run.stderr.count("\n"), cause in run.stderr) == (2, 1, True)


def test_fixes_whose_report_is_lost_are_listed_on_standard_error():
    write(UNCLEARED)
    fixed, error = in_shell("check --fix >/dev/full").stderr.splitlines()
    assert fixed.startswith("train.py: fixed[ACC102]: ")
    assert error.startswith("error: could not write")


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_standard_error_is_not_needed_for_a_result(redirection):
    write(CORRECT)
    run = in_shell(f"check --output-format json {redirection}")
    assert (run.returncode, run.stdout) == (0, "[]\n")


@pytest.mark.parametrize(("padding", "expected"), [(0, 1), (50_000, 2)], ids=["small", "large"])
def test_a_second_worker_starts_only_for_enough_work(padding, expected):
    for number in range(6):
        write(BOTH + b"#" * padding, f"{number}.py")
    counts = []
    results = check_paths(
        ["."], workers=2, progress=lambda *_: counts.append(len(multiprocessing.active_children()))
    )
    assert [r.report for r in results] == [r.report for r in check_paths(["."])]
    assert (max(counts), multiprocessing.active_children()) == (expected, [])


def test_the_logs_for_code_hosts_keep_the_other_files_findings_when_one_fails():
    pack = installed_pack(broken=FAILING_RULE.format("1 / 0"))
    write(DOOMED, "a.py")
    write(UNCLEARED, "b.py")

    def log(name):
        run = in_process_of_its_own("check", "--output-format", name, environment=pack)
        assert run.returncode == 2
        return json.loads(run.stdout)

    [run] = log("sarif")["runs"]
    [invocation] = run["invocations"]
    assert invocation["executionSuccessful"]
    assert len(invocation["toolExecutionNotifications"]) == 1
    assert [result["ruleId"] for result in run["results"]] == ["ACC102"]
    entries = [(entry["location"]["path"], entry["severity"]) for entry in log("gitlab")]
    assert entries == [("a.py", "critical"), ("b.py", "major")]


@STARTS
def test_a_crash_names_its_file_and_spares_the_others(prelude):
    pack = installed_pack(crash=FAILING_RULE.format("ctypes.string_at(0)"))
    doomed, other = write(DOOMED, "a.py"), write(UNCLEARED, "b.py")
    run = in_process_of_its_own("check", "--fix", prelude=prelude, environment=pack)
    cause = "the process that was parsing or checking it died (Segmentation fault)"
    assert (run.returncode, run.stderr) == (2, f"error: a.py: not checked: {cause}\n")
    assert (doomed.read_bytes(), other.read_bytes()) == (DOOMED, CORRECT)
    assert last_line(run.stdout).startswith("Checked 1 file and 1 loop. Failed on 1 file.")


@pytest.mark.parametrize(
    "expression",
    [
        "+".join(["a"] * 300_000),
        "f(" * 3_000 + ")" * 3_000,
        # The closing brackets in the string make the file look shallow.
        f"'{'}' * 70_000}', " + "{1:" * 70_000 + "1" + "}" * 70_000,
    ],
    ids=["chain", "calls", "disguised"],
)
def test_what_overflows_the_parser_is_named_and_the_others_are_checked(expression):
    write(CORRECT + f"x = {expression}\n".encode(), "deep.py")
    write(UNCLEARED)
    run = in_process_of_its_own("check", "--output-format", "concise")
    [line] = [line for line in (run.stdout + run.stderr).splitlines() if "deep.py" in line]
    assert "not checked" in line
    assert "train.py:4:9: error[ACC102]" in run.stdout


def test_an_exception_in_a_rule_names_its_file_and_is_not_cached():
    pack = installed_pack(oops=FAILING_RULE.format("raise KeyError('oops')"))
    write(DOOMED, "a.py")
    other = write(UNCLEARED, "b.py")
    run = in_process_of_its_own("check", "--fix", environment=pack)
    assert (run.returncode, run.stderr) == (2, "error: a.py: internal error: KeyError('oops')\n")
    assert other.read_bytes() == CORRECT
    verbose = in_process_of_its_own("check", "--verbose", environment=pack)
    assert verbose.stderr.startswith("Traceback (most recent call last):")
    piped = in_process_of_its_own("check", "--fix", "-", environment=pack, input=DOOMED.decode())
    assert piped.stdout == DOOMED.decode()


def test_a_full_disk_loses_nothing():
    path = write(UNCLEARED)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    environment = {"PYTHONDONTWRITEBYTECODE": "1"}
    run = in_process_of_its_own("check", "--fix", prelude=limit, environment=environment)
    assert (run.returncode, run.stderr) == (
        2,
        "error: train.py: changes not written: File too large\n",
    )
    assert (path.read_bytes(), list(Path().glob("*.tmp"))) == (UNCLEARED, [])


def test_a_kill_while_writing_loses_nothing():
    path = write(UNCLEARED)
    kill = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)"
    assert in_process_of_its_own("check", "--fix", prelude=kill).returncode == -signal.SIGKILL
    assert (path.read_bytes(), findings()) == (UNCLEARED, [("train.py", "ACC102")])


def test_no_worker_outlives_a_killed_run():
    pack = installed_pack(kill=FAILING_RULE.format("import os; os.kill(os.getppid(), 9)"))
    path = write(DOOMED)
    # This returns only once the worker has closed the pipes that it inherited.
    run = in_process_of_its_own("check", "--fix", environment=pack, timeout=120)
    assert (run.returncode, run.stderr, path.read_bytes()) == (-signal.SIGKILL, "", DOOMED)


def test_a_file_saved_during_the_run_keeps_what_was_saved():
    saving = "open('train.py', 'a').write('# saved\\n' * (open('train.py').read()[-2] == ')'))"
    path = write(DOOMED)
    pack = installed_pack(save=FAILING_RULE.format(saving))
    run = in_process_of_its_own("check", "--fix", environment=pack)
    message = "error: train.py: changes not written: it changed while it was being checked\n"
    assert (run.returncode, run.stderr, path.read_bytes()) == (2, message, DOOMED + b"# saved\n")


def test_a_link_stays_a_link_and_its_target_is_fixed_once():
    target = write(UNCLEARED, "real/train.py")
    Path("link.py").symlink_to(target)
    run = accumlint("check", "--fix")
    assert (run.exit_code, Path("link.py").is_symlink(), target.read_bytes()) == (0, True, CORRECT)


def test_a_file_is_judged_on_what_it_imports_once_that_is_fixed():
    helper = b"def update_weights(loss, optimizer):\n    loss.backward()\n    optimizer.step()\n"
    loop = b"for x, y in loader:\n    update_weights(criterion(model(x), y), optimizer)\n"
    write(b"from helpers import update_weights\noptimizer.zero_grad()\n" + loop, "a.py")
    write(
        helper + b"def demo():\n" + b"".join(b"    " + line for line in loop.splitlines(True)),
        "helpers.py",
    )
    assert findings("a.py") == [("a.py", "ACC102")]
    assert findings() == [("helpers.py", "ACC102")]
    assert findings("--fix", "--unsafe-fixes") == findings() == []


def test_odd_files_get_a_cause_or_are_passed_over(monkeypatch):
    monkeypatch.setattr(reading, "LARGEST_FILE", 10_000)
    write(bytes(range(256)), "binary.py")
    write(bytes(range(256)) + BOTH, "binary_training.py")
    write(bytes(range(256)), "binary.ipynb")
    write(b"<<<<<<< ours\n" + BOTH, "conflict.py")
    write(b"#" * 10_001, "huge.py")
    write(BOTH.decode().encode("utf-16"), "powershell.py")
    Path("loop.py").symlink_to("loop.py")
    Path("folder").symlink_to(".")
    run = accumlint("check", "--fix", "--output-format", "json")
    causes = {Path(item["filename"]).name: item["message"] for item in json.loads(run.stdout)}
    expected = {
        "binary.ipynb": "could not read the notebook: it is not UTF-8",
        "binary_training.py": "could not parse: ",
        "conflict.py": "could not parse: ",
        "huge.py": "could not read: it has more than 10,000 bytes",
        "loop.py": "could not read: Too many levels of symbolic links",
        "powershell.py": "could not decode: Python cannot run UTF-16",
    }
    assert {name: cause[: len(expected[name])] for name, cause in causes.items()} == expected


def test_imports_are_followed_through_a_cycle():
    write("from train import train\ndef reset(optimizer):\n    optimizer.zero_grad()\n", "tools.py")
    early = UNCLEARED.replace(b"        loss =", b"        reset(optimizer)\n        loss =")
    write(b"from tools import reset\n" + early)
    write("from right import reset  # zero_grad", "left.py")
    write("from left import reset  # zero_grad", "right.py")
    write(b"from left import reset\n" + early, "endless.py")
    assert findings() == [("tools.py", "ACC101")]


@pytest.mark.parametrize(("quiet", "shown"), [(0, True), (600, False)], ids=["long", "short"])
def test_a_terminal_shows_the_progress_of_a_long_run(quiet, shown):
    write("", "a.py")
    write("", "b.py")
    prelude = f"from accumlint.cli import progress; progress.QUIET_SECONDS = {quiet}"
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", buffering=0) as output:
        in_process_of_its_own("check", prelude=prelude, stderr=terminal)
        os.write(terminal, b".")  # so that the read cannot block
        os.close(terminal)
        seen = output.read(1000).rstrip(b".")
    assert seen == (b"\rChecked 1/2 files\r" + b" " * 17 + b"\r" if shown else b"")
    assert in_process_of_its_own("check", prelude=prelude).stderr == ""
