"""`accumlint verify SCRIPT`: the real subprocess, and that nothing of it is left behind."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

import psutil
import pytest
from commands import accumlint, last_line, write

from accumlint.runtime.observing.process import _wait

pytestmark = pytest.mark.usefixtures("in_scratch_directory")

SETUP = """\
import sys
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(96, 5), torch.randint(3, (96,))), batch_size=4)
model = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
accum = 3
"""
LOOP = """\
for i, (x, y) in enumerate(loader):
    loss = F.cross_entropy(model(x), y) / accum
    loss.backward()
    if (i + 1) % accum == 0:
        optimizer.step()
        optimizer.zero_grad()
"""
# It ignores polite signals, and starts a child and a daemon in a session of its own.
STUBBORN = """\
import os, signal, subprocess, sys, time
for polite in (signal.SIGINT, signal.SIGTERM):
    signal.signal(polite, signal.SIG_IGN)
subprocess.Popen(["sleep", "100"])
subprocess.run(["sh", "-c", "sleep 100 &"], start_new_session=True)
open("started", "w").close()
"""
SLEEPING = f"{STUBBORN}print('loading')\ntime.sleep(100)\n"


def left_behind():
    """The other processes that work in the test's directory."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and Path(process.cwd()) == Path.cwd():
                found.append(process)
    return found


@pytest.fixture(autouse=True)
def scratch(in_scratch_directory, monkeypatch):
    """Not in `tmp_path`, which leaves no room in a socket's name for a loader's workers."""
    with TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr("tempfile.tempdir", folder)
        yield Path(folder)
        for process in left_behind():  # only after a failure
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_script_runs_as_under_python_and_so_does_its_fix():
    note = """\
import json, os, neighbour
with open("runs", "a") as runs:
    facts = __name__, __file__, sys.argv, sys.stdin.read(), os.environ["CUDA_VISIBLE_DEVICES"]
    print(json.dumps(facts), file=runs)
"""
    text = SETUP + note + LOOP.replace("        optimizer.zero_grad()\n", "")
    script = write(text, "lab/train.py")
    write("", "lab/neighbour.py")
    write("raise ImportError('the working directory is not on the path')", "psutil.py")
    run = accumlint(
        "verify", "lab/train.py", "--no-compare", "--device=cpu", "--", "--updates", "a b"
    )
    assert run.exit_code == 1, run.output
    assert run.stdout.endswith(
        "As written: Faulty in 4 updates on cpu. Findings: 1 confirmed.\n"
        "Once fixed: No fault seen in 4 updates on cpu.\n"
    )
    facts = ["__main__", str(script.absolute()), ["lab/train.py", "--updates", "a b"], "", "-1"]
    assert list(map(json.loads, Path("runs").read_text().splitlines())) == [facts, facts]
    assert script.read_text() == text
    assert sorted(path.name for path in Path("lab").iterdir()) == ["neighbour.py", "train.py"]


def test_a_script_that_catches_everything_is_stopped_with_its_workers(scratch):
    setup = SETUP.replace("batch_size=4", "batch_size=4, num_workers=1")
    handlers = (
        "    except:\n        open('caught', 'w')\n    finally:\n        open('saved', 'w')\n"
    )
    write(f"{STUBBORN}{setup}while True:\n    try:\n{indent(LOOP, ' ' * 8)}{handlers}")
    run = accumlint("verify", "train.py", "--no-compare")
    assert (run.exit_code, last_line(run.stdout)) == (0, "No fault seen in 4 updates on cpu.")
    assert sorted(path.name for path in Path().iterdir()) == ["started", "train.py"]
    assert left_behind() == []
    assert not list(scratch.glob("accumlint-*"))


def test_the_scripts_own_error_is_shown_with_its_output():
    write(f"{STUBBORN}print('loading')\nopen('data.bin')\n")
    run = accumlint("verify", "train.py")
    assert run.exit_code == 2
    assert run.stderr.startswith("loading\nTraceback (most recent call last):\n")
    assert "open('data.bin')" in run.stderr
    assert "observing" not in run.stderr
    assert "could not observe train.py: the script raised FileNotFoundError" in run.stderr
    assert left_behind() == []


def test_a_script_that_is_killed_before_its_daemon_was_seen(monkeypatch):
    def wait_late(children, *rest):
        for child in children.values():
            child.wait()
        return _wait(children, *rest)

    monkeypatch.setattr("accumlint.runtime.observing.process._wait", wait_late)
    children = psutil.Process().children()
    write(f"{STUBBORN}os.kill(os.getpid(), signal.SIGKILL)\n")
    run = accumlint("verify", "train.py")
    assert (run.exit_code, "the script was ended by signal 9" in run.stderr) == (2, True)
    assert left_behind() == []
    assert psutil.Process().children() == children


def test_a_time_out():
    write(SLEEPING)
    run = accumlint("verify", "train.py", "--timeout", "1")
    assert (run.exit_code, "timed out after 1 s" in run.stderr) == (2, True)
    assert left_behind() == []


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_ending_accumlint_ends_all_that_the_script_started(scratch, sent, status):
    write(SLEEPING)
    # A test run in the background would pass on that Ctrl-C is ignored.
    start = "import signal as s; s.signal(s.SIGINT, s.default_int_handler)\n"
    command = [sys.executable, "-c", f"{start}from accumlint.cli import main; main()"]
    with subprocess.Popen([*command, "verify", "train.py"], stdout=subprocess.DEVNULL) as parent:
        wait_until(Path("started").exists)
        assert len(left_behind()) >= 4
        parent.send_signal(sent)
        assert parent.wait(30) == status
    if sent == signal.SIGKILL:  # the script's side has yet to notice
        wait_until(lambda: not left_behind())
    assert left_behind() == []
    assert not list(scratch.glob("accumlint-*"))


def test_memory_does_not_grow_with_the_window():
    """The gradients take 16 MB, so a copy for each micro-batch would take 768 MB."""
    setup = SETUP.replace(
        "nn.Tanh()", "nn.Linear(7, 2000), nn.Linear(2000, 2000), nn.Linear(2000, 7)"
    )
    setup = setup.replace("accum = 3", "accum = 24").replace("(96,", "(192,")
    peak = "    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=peaks, flush=True)\n"
    write(f"{setup}import resource\npeaks = open('peaks', 'w')\n{LOOP}{peak}")
    run = accumlint("verify", "train.py", "--no-compare", "--updates", "2")
    assert run.exit_code == 0, run.output
    kilobytes = list(map(int, Path("peaks").read_text().split()))
    assert len(kilobytes) == 48
    assert kilobytes[-1] - kilobytes[2] < 5 * 16_000
